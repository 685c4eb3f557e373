//! What the arguments of well-known programs mean: which name files, and which change something.
//!
//! `table` holds the data and `scan` applies it. `special` covers the few programs whose arguments
//! are no options and operands, and `values` the values that are small languages.

mod scan;
mod special;
mod table;
mod values;

pub use special::{declaration, read};

use super::Dialect;
use super::expand::Arg;
use super::wrappers::Inner;

/// An argument that an allow-list entry covers only by spelling it out.
pub struct Objection {
    pub index: usize,
    pub argument: String,
}

/// What one command does with its arguments.
#[derive(Default)]
pub struct Usage {
    pub paths: Vec<Arg>,
    pub objections: Vec<Objection>,
    pub assignments: Vec<Arg>,
    pub inner: Vec<Inner>,
    pub wraps: bool,
    /// Plain `wget URL`, which its entry covers only where writes are on.
    pub saves_download: bool,
}

impl Usage {
    pub fn object(&mut self, index: usize, argument: &str) {
        if self
            .objections
            .last()
            .is_none_or(|last| last.index != index)
        {
            let argument = argument.to_owned();
            self.objections.push(Objection { index, argument });
        }
    }
}

pub fn usage(name: &str, args: &[Arg], dialect: Dialect) -> Usage {
    match name {
        "find" => special::find(args),
        "ip" => special::ip(args),
        "printf" => special::printf(args, dialect),
        "test" | "[" => special::test(args),
        _ => scan::scan(table::lookup(name, args), args),
    }
}

/// Whether some argument can make this program change something, so that globs must be expanded.
pub fn is_guarded(name: &str) -> bool {
    matches!(name, "find" | "ip" | "printf" | "test" | "[") || table::lookup(name, &[]).is_guarded()
}
