//! What programs print: cleaned once, kept in a bounded log, and read back in pieces.
//!
//! A log holds valid UTF-8 with no control characters but tab, newline and CR. Offsets never
//! move, so a line that is redrawn is written again: a CR says that the text between it and the
//! start of its line is superseded. Readers leave such text out. An earlier line is superseded by
//! turning its newline into a CR, which is the only change to what has been written.

mod block;
mod charset;
mod clean;
mod errors;
mod line;
mod log;
mod pattern;
mod prompts;
mod read;
mod recent;
mod row;
mod scan;
mod search;

pub use clean::Cleaner;
pub(crate) use log::shorten;
pub use log::{LogReader, LogWriter};
pub(crate) use pattern::{LastPattern, Pattern};
pub(crate) use prompts::{asks, asks_for_secret, is_prompt, is_repl_prompt, names_secret};
pub use read::page;
pub(crate) use read::{Page, head_and_tail, tail};
pub(crate) use recent::Update;
pub use scan::{Scanner, Sequence, Token};
pub(crate) use search::{Matcher, grep, lines_with};

#[cfg(test)]
mod tests;
