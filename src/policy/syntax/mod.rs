//! Shell text as commands.
//!
//! tree-sitter supplies the structure, but it is made for editors and disagrees with the shells in
//! many corners. So its tree is a claim to be checked: `reader` accounts for every byte between
//! the tokens, and `words` checks that each run of words is one, while it removes the quotes.

mod complete;
mod dollar;
mod fallback_parse;
mod nodes;
mod parser;
mod reader;
mod redirects;
mod runs;
mod script;
mod words;

pub use complete::is_complete;
pub use fallback_parse::{read_without_tree, simple_words, skeleton};
pub use reader::read;
pub use script::name_length;
pub use script::{Body, Command, Joint, Part, Redirect, Substitution, Word};
