//! Shell text and a profile in, a verdict and its reason out.
//!
//! Allowing needs proof, so only known syntax is accepted. Denying looks as far as it can, also
//! into text that does not parse. Nothing here runs a program or imports from the rest of the
//! crate: the fuzz target and the benchmark include this folder by path.
//!
//! - `syntax` reads text into commands, and `expand` turns their words into arguments.
//! - `walk` follows the commands and their `folders`; `command` judges one, `access` its paths.
//! - `rules`, `deny`, `paths`, `variables`, `tools` and `wrappers` each answer one question.
//! - `tally` turns what was found into the verdict, and `roster` names the programs.
//! - `prefixes` tells what "always" may cover, and `grants` holds what it does.

mod access;
mod command;
mod deny;
mod expand;
mod folders;
mod grants;
mod paths;
mod prefixes;
mod programs;
mod roster;
mod rules;
mod syntax;
mod tally;
#[cfg(test)]
mod tests;
mod tools;
mod variables;
mod walk;
mod wrappers;

use std::collections::BTreeMap;
use std::path::Path;

pub use grants::{ExactCommand, Grant, Grants};
pub use programs::is_shell;
pub use rules::{RuleSet, Rules};
pub use syntax::is_complete;

use walk::Walk;

const MAX_TEXT_BYTES: usize = 1 << 20;
/// Groups, substitutions and wrappers all count. This also bounds every recursion here.
const MAX_NESTING_LEVELS: usize = 64;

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

/// Ordered from the most lenient to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Allow,
    Confirm,
    Deny,
}

impl Verdict {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Confirm => "confirm",
            Self::Deny => "deny",
        }
    }
}

/// What the answer "always" would approve.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Always {
    #[default]
    NotOffered,
    /// Any command that starts with one of these.
    Prefixes(Vec<String>),
    /// This same text, in this folder, with the same variables and standard input.
    ExactCommand,
}

#[derive(Clone, Debug)]
pub struct Judgement {
    pub verdict: Verdict,
    /// One sentence that names the deciding part and the rule.
    pub reason: String,
    /// The rule alone. It holds no text from the command, because it goes to traces.
    pub rule: String,
    /// Some part is not covered by the allow list.
    pub beyond_allow_list: bool,
    /// Base names of the first programs, without repeats.
    pub programs: Vec<String>,
    /// Base names of the first programs in the parts that need a yes, in order, without repeats.
    pub unapproved_programs: Vec<String>,
    /// There are more programs than `programs` holds, or one whose name cannot be told.
    pub has_other_programs: bool,
    pub always: Always,
    /// Starts a shell, interpreter or remote login that would take further typed input.
    pub interactive: bool,
}

impl Judgement {
    /// The person approved this very command. That answers a question, and lifts no refusal.
    pub fn approve_exactly(&mut self) {
        if self.verdict == Verdict::Confirm && self.always != Always::NotOffered {
            self.verdict = Verdict::Allow;
            self.rule = tally::APPROVED_RULE.into();
            self.reason = "this exact command was approved always in this folder".into();
            self.always = Always::NotOffered;
            self.unapproved_programs.clear();
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum TooLarge {
    #[error("the command is longer than the limit of {MAX_TEXT_BYTES} bytes (1 MiB)")]
    Size,
    #[error("the command is nested deeper than the limit of {MAX_NESTING_LEVELS} levels")]
    Nesting,
    #[error(
        "the command passes the limit on the work of judging it; check its syntax, or split it"
    )]
    Work,
}

/// Judges the text, its working folder and its variables. The strictest part decides.
pub fn judge(rules: &Rules, request: &Request<'_>) -> Result<Judgement, TooLarge> {
    let mut walk = Walk::new(rules, request.dialect, request.place, request.approved);
    walk_request(&mut walk, request)?;
    Ok(walk.tally.judgement(rules))
}

/// The same answer as [`judge`], or `None` if that needs the file system. It never looks at a
/// file, so a slow disk cannot hold it up.
pub fn judge_without_files(
    rules: &Rules,
    request: &Request<'_>,
) -> Option<Result<Judgement, TooLarge>> {
    let mut walk = Walk::new(rules, request.dialect, request.place, request.approved);
    walk.files.forbid_calls();
    let walked = walk_request(&mut walk, request);
    (!walk.files.ran_out).then(|| walked.map(|()| walk.tally.judgement(rules)))
}

fn walk_request(walk: &mut Walk<'_>, request: &Request<'_>) -> Result<(), TooLarge> {
    if request.text.len() > MAX_TEXT_BYTES {
        return Err(TooLarge::Size);
    }
    let start = walk.start(request.cwd, request.env);
    walk.text(request.text, &start).map(drop)
}

/// Checks only the deny list, as a best effort, for a line typed to a shell that is not ours.
pub fn deny_listed(rules: &Rules, text: &str) -> Option<Judgement> {
    let open = rules.deny_list_only();
    let mut walk = Walk::new(&open, Dialect::Bash, Place::Remote, &[]);
    let start = walk.start(None, &BTreeMap::new());
    if text.len() > MAX_TEXT_BYTES || walk.text(text, &start).is_err() {
        // Past a limit, whatever was found before it still stands.
        walk.roughly(text, &start).ok();
    }
    Some(walk.tally.judgement(&open)).filter(|found| found.verdict == Verdict::Deny)
}

/// Whether `word` is one of the blank-separated words of `list`.
fn listed(list: &str, word: &str) -> bool {
    // The substring search is much the faster, and most look-ups miss.
    list.contains(word) && list.split_ascii_whitespace().any(|entry| entry == word)
}

fn base_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
