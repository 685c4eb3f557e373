//! What the policy is asked to judge.

use std::collections::BTreeMap;
use std::path::Path;

/// The shell that will read the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Bash,
    Zsh,
}

/// The machine on which the text will run.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    /// This machine, with the shell's `$HOME` and `$PATH`.
    Local { home: &'a Path, path: &'a str },
    /// Paths are judged by their text alone, and the home folder is unknown.
    Remote,
}

pub struct Request<'a> {
    pub text: &'a str,
    /// `None` is the home folder. A remote folder may be relative to it, or start with `~`.
    pub cwd: Option<&'a Path>,
    pub env: &'a BTreeMap<String, String>,
    pub dialect: Dialect,
    pub place: Place<'a>,
    /// Prefixes that the person answered "always" to.
    pub approved: &'a [String],
}
