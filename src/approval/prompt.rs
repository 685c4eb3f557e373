//! The question, its full text, and the answers to it.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::config::Project;
use crate::policy::{Always, Judgement};
use crate::store::grants::Connection;
use crate::text::{inert, inert_lines};

/// What stands before each line of the agent's text.
pub(super) const BAR: &str = "┃ ";
pub(crate) const INTERACTIVE: &str = "the agent can then type anything to this program";
const SHORT_BYTES: usize = 240;
const SHORT_LINES: usize = 5;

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
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Subject {
    /// A command, or other text of the agent's.
    #[default]
    Text,
    /// Work in the prompt's project, with what this system cannot enforce.
    Project {
        shortcomings: Vec<String>,
    },
    Connection {
        to: Connection,
        command: FirstAsker,
    },
}

/// The command that led to a question. It is shown, but does not make the question another one.
#[derive(Clone, Debug, Eq)]
pub(crate) struct FirstAsker(pub(crate) String);

impl PartialEq for FirstAsker {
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

impl Prompt {
    pub(crate) fn render(&self) -> String {
        match &self.subject {
            Subject::Text => self.render_text(),
            Subject::Project { shortcomings } => self.render_project(shortcomings),
            Subject::Connection { to, command } => self.render_connection(to, &command.0),
        }
    }

    /// Each line of the agent's text stands behind a bar, so that it cannot imitate the facts. Only
    /// a short text comes before them, since a long one would push them out of sight.
    fn render_text(&self) -> String {
        let is_short = self.text.len() <= SHORT_BYTES && self.text.lines().count() <= SHORT_LINES;
        let (above, below) = if is_short {
            (&*self.text, "")
        } else {
            ("", &*self.text)
        };
        let mut out = format!("{}\n", self.heading);
        quote_block(&mut out, "", above);
        out.push('\n');
        let mut fact = |label: &str, value: &str| out += &fact(label, value);
        let place = self
            .host
            .as_ref()
            .map_or("this machine".into(), |host| format!("REMOTE host {host}"));
        fact(
            "Where",
            &self
                .folder
                .as_ref()
                .map_or(place.clone(), |folder| format!("{place}, in {folder}")),
        );
        fact(
            "Profile",
            &self.session.as_ref().map_or(self.profile.clone(), |id| {
                format!("{}, session {id}", self.profile)
            }),
        );
        fact("Why", &self.why);
        for (label, grant) in self.answers().filter(|(label, _)| *label != "Once") {
            fact(label, &grant);
        }
        if self.interactive {
            fact("Note", INTERACTIVE);
        }
        let extras = [
            (!self.env.is_empty()).then_some("variables"),
            self.stdin.as_ref().map(|_| "standard input"),
        ];
        let lines = below.lines().count();
        let parts = (lines > 0)
            .then(|| format!("{lines} line(s) of text"))
            .into_iter()
            .chain(extras.into_iter().flatten().map(String::from));
        let parts: Vec<_> = parts.collect();
        if !parts.is_empty() {
            fact("Below", &parts.join(", then "));
        }
        let variables = self
            .env
            .iter()
            .map(|(name, value)| inert(&format!("{name}={value}")) + "\n");
        quote_block(&mut out, "", below);
        quote_block(&mut out, "Variables\n", &variables.collect::<String>());
        quote_block(
            &mut out,
            "Standard input\n",
            self.stdin.as_deref().unwrap_or_default(),
        );
        out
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
