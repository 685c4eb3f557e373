//! What the arguments of well-known programs mean: which name files, and which change something.
//!
//! `table` holds the data, `row` says what it means, and `scan` applies it. `special` and `git` cover
//! arguments that are no options and operands, `values` the values that are small languages, and
//! `leaks` the ways to print a variable or reach a host unseen.

mod git;
mod leaks;
mod row;
mod scan;
mod special;
mod table;
mod values;

pub use git::after_leading_options;
pub use leaks::add as add_leaks;
pub use special::{declaration, read};

use super::expand::Arg;
use super::request::Dialect;
use super::usage::Usage;

/// With `cannot_write`, the kernel refuses every write.
pub fn usage(name: &str, args: &[Arg], dialect: Dialect, cannot_write: bool) -> Usage {
    match name {
        "find" => special::find(args),
        "git" if args.first().and_then(Arg::exact) == Some("config") => git::config(args),
        "jq" => leaks::jq(args),
        "ip" => special::ip(args),
        "printf" => special::printf(args, dialect),
        "test" | "[" => special::test(args),
        _ => scan::scan(table::lookup(name, args), args, cannot_write),
    }
}

/// Whether this module describes the program, so that a use without objections only reads.
pub fn is_known(name: &str) -> bool {
    matches!(name, "find" | "jq" | "test" | "[") || !table::lookup(name, &[]).names.is_empty()
}

/// Whether some argument can make this program change something, so that globs must be expanded.
pub fn is_guarded(name: &str) -> bool {
    matches!(name, "find" | "ip" | "printf" | "test" | "[") || table::lookup(name, &[]).is_guarded()
}
