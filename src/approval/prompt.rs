//! A question to the person, and the answers to it. `kinds` has the words for each kind of question.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::changed_code::ChangedCode;
use super::subject::Subject;
use crate::permissions::Project;
use crate::policy::{Always, Judgement};
use crate::text::{inert, inert_lines};

/// What stands before each line of the agent's text.
pub(super) const BAR: &str = "┃ ";
pub(crate) const INTERACTIVE: &str = "the agent can then type anything to this program";

/// Everything that the person is told. Two calls are the same request when these are equal.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Prompt {
    pub(crate) subject: Subject,
    /// The question, such as "Run this command?".
    pub(crate) heading: &'static str,
    pub(crate) text: String,
    /// The programs in the text, those that need the yes first.
    pub(crate) programs: Vec<String>,
    pub(crate) has_other_programs: bool,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) stdin: Option<String>,
    pub(crate) host: Option<String>,
    pub(crate) folder: Option<String>,
    pub(crate) profile: String,
    pub(crate) session: Option<String>,
    pub(crate) why: String,
    /// Whether a yes also lets the agent type to the program unasked.
    pub(crate) interactive: bool,
    pub(crate) always: Always,
    pub(crate) can_remember: bool,
    /// Where a remembered answer holds.
    pub(crate) project: Option<Project>,
    /// Whether the text may be a password, and so is for the person's eyes only.
    pub(crate) is_secret: bool,
    /// For a command outside the walls, which may run what agents can write.
    pub(crate) changed: Option<ChangedCode>,
    pub(crate) reason: Reason,
    pub(crate) masked_text: MaskedText,
}

/// The text as it may be written down. A secret that is found later does not make the question another one.
#[derive(Clone, Debug, Default, Eq)]
pub(crate) struct MaskedText(pub(crate) String);

impl PartialEq for MaskedText {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// Why the agent says that it needs this. Other words do not make the question another one.
#[derive(Clone, Debug, Default, Eq)]
pub(crate) struct Reason(pub(crate) Option<String>);

impl PartialEq for Reason {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Answer {
    Once,
    /// Until the server exits.
    Always,
    /// Until it is revoked.
    Remember,
    Deny,
    /// The question could not be put, for this reason, which names the fix.
    Unavailable(String),
}

impl Answer {
    pub(crate) const fn as_str(&self) -> &'static str {
        match self {
            Self::Once => "once",
            Self::Always => "always",
            Self::Remember => "remember",
            Self::Deny | Self::Unavailable(_) => "deny",
        }
    }
}

pub(super) fn fact(label: &str, value: &str) -> String {
    format!("{label:<7} {}\n", inert(value))
}

pub(super) fn quote_block(out: &mut String, title: &str, text: &str) {
    if !text.is_empty() {
        let _ = write!(out, "\n{title}");
        for line in inert_lines(text).lines() {
            let _ = writeln!(out, "{BAR}{line}");
        }
    }
}

/// The programs that need the yes, then the others.
pub(crate) fn programs_by_need(judgement: &Judgement) -> Vec<String> {
    let first = &judgement.unapproved_programs;
    let others = judgement
        .programs
        .iter()
        .filter(|name| !first.contains(name));
    first.iter().chain(others).cloned().collect()
}

#[cfg(test)]
impl Prompt {
    pub(super) fn example(text: &str) -> Self {
        Self {
            heading: "Run this command?",
            text: text.into(),
            profile: "ask".into(),
            why: "it is not on the allow list".into(),
            ..Self::default()
        }
    }
}
