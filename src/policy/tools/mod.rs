//! What the arguments of well-known programs mean: which name files, and which change something.
//!
//! `table` holds the data and `scan` applies it. `special` covers the few programs whose arguments
//! are no options and operands, and `values` the values that are small languages.

mod scan;
mod special;
mod table;
mod values;

pub use special::{declaration, read};

use super::expand::Arg;
use super::request::Dialect;
use super::usage::Usage;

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
