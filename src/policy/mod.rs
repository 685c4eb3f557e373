//! Shell text and a profile in, a verdict and its reason out.
//!
//! Allowing needs proof, so only known syntax is accepted. Denying looks as far as it can, also
//! into text that does not parse. Nothing here runs a program.
//!
//! - `request` and `verdict` hold the question and the answer, and `limits` bounds the work.
//! - `syntax` reads text into commands, and `expand` turns their words into arguments.
//! - `walk` follows the commands and their `folders`; `command` judges one, `access` its paths.
//! - `assignments` follows variables, and `exposure` judges what only confinement would stop.
//! - `rules`, `deny`, `paths`, `secrets`, `network`, `variables`, `tools` and `wrappers` each answer
//!   one question.
//! - `findings` turns what was found into the verdict, and `program_uses` lists the programs.
//! - `prefixes` tells what "always" may cover, and `grants` holds what it does.

mod access;
mod assignments;
mod command;
mod deny;
mod expand;
mod exposure;
mod findings;
mod folders;
mod limits;
mod names;
mod network;
mod paths;
mod prefixes;
mod program_uses;
mod programs;
mod request;
mod rules;
mod secrets;
mod syntax;
#[cfg(test)]
mod tests;
mod tools;
mod usage;
mod variables;
mod verdict;
mod walk;
mod wrappers;

use std::collections::BTreeMap;

pub use limits::TooLarge;
pub use programs::is_shell;
pub use request::{Dialect, Place, Request};
pub use rules::Rules;
pub use syntax::is_complete;
pub use verdict::{Always, Judgement, Verdict};

use limits::MAX_TEXT_BYTES;
use walk::Walk;

/// Judges the text, its working folder and its variables. The strictest part decides.
pub fn judge(rules: &Rules, request: &Request<'_>) -> Result<Judgement, TooLarge> {
    let mut walk = Walk::new(rules, request.dialect, request.place, request.approved);
    if request.text.len() > MAX_TEXT_BYTES {
        return Err(TooLarge::Size);
    }
    let start = walk.start(request.cwd, request.env);
    walk.text(request.text, &start)?;
    Ok(walk.findings.judgement(rules))
}

/// Checks only the deny list, as a best effort, for a line typed to a shell that is not ours.
pub fn deny_listed(rules: &Rules, text: &str) -> Option<Judgement> {
    let open = rules.deny_list_only();
    let mut walk = Walk::new(&open, Dialect::Bash, Place::Remote, &[]);
    let start = walk.start(None, &BTreeMap::new());
    if text.len() > MAX_TEXT_BYTES || walk.text(text, &start).is_err() {
        // Past a limit, whatever was found before it still stands.
        walk.walk_without_tree(text, &start).ok();
    }
    Some(walk.findings.judgement(&open)).filter(|found| found.verdict == Verdict::Deny)
}
