//! The question, its full text, and the answers to it.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::policy::{Always, Judgement};
use crate::text::{inert, inert_lines};

/// What stands before each line of the agent's text.
pub(super) const BAR: &str = "┃ ";
pub(crate) const INTERACTIVE: &str = "the agent can then type anything to this program";
const SHORT_BYTES: usize = 240;
const SHORT_LINES: usize = 5;

/// Everything that the person is told. Two calls are the same request when these are equal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Prompt {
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
    /// Whether the text may be a password, and so is for the person's eyes only.
    pub(crate) is_secret: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Answer {
    Once,
    Always,
    Deny,
    /// The question could not be put, for this reason, which names the fix.
    Unavailable(String),
}

impl Answer {
    pub(crate) fn as_str(&self) -> &'static str {
        match self {
            Self::Once => "once",
            Self::Always => "always",
            Self::Deny | Self::Unavailable(_) => "deny",
        }
    }
}

impl Prompt {
    /// All that "always" grants, if it is offered.
    pub(crate) fn always_grants(&self) -> Option<String> {
        let what = match &self.always {
            Always::NotOffered => return None,
            Always::Prefixes(prefixes) => format!("`{} …`", inert(&prefixes.join(" …`, `"))),
            Always::ExactCommand => "this exact command in this folder".into(),
        };
        Some(format!("allows {what} until the server exits"))
    }

    /// Each line of the agent's text stands behind a bar, so that it cannot imitate the facts. Only
    /// a short text comes before them, since a long one would push them out of sight.
    pub(crate) fn render(&self) -> String {
        let is_short = self.text.len() <= SHORT_BYTES && self.text.lines().count() <= SHORT_LINES;
        let (above, below) = if is_short {
            (&*self.text, "")
        } else {
            ("", &*self.text)
        };
        let mut out = format!("{}\n", self.heading);
        quote_block(&mut out, "", above);
        out.push('\n');
        let mut fact = |label: &str, value: &str| out += &format!("{label:<8}{}\n", inert(value));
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
        if let Some(grant) = self.always_grants() {
            fact("Always", &grant);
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

fn quote_block(out: &mut String, title: &str, text: &str) {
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
            programs: Vec::new(),
            has_other_programs: false,
            env: BTreeMap::new(),
            stdin: None,
            host: None,
            folder: None,
            profile: "ask".into(),
            session: None,
            why: "it is not on the allow list".into(),
            interactive: false,
            always: Always::NotOffered,
            is_secret: false,
        }
    }
}
