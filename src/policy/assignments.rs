//! Follows the variables that a text sets.
//!
//! A value counts only where its assignment is sure to have run. Elsewhere it is kept for the deny
//! list, and a command that uses it is not understood.

use std::slice;

use super::expand::{Arg, Shape, UNKNOWN};
use super::findings::Finding;
use super::folders::Folders;
use super::syntax::{Part, Word};
use super::variables;
use super::walk::Walk;

/// A text that sets more is not followed, which bounds the work for each loop.
const MAX_VARIABLES: usize = 64;

impl Walk<'_> {
    /// Judges `name=value` with no command after it.
    pub fn set_variable(&mut self, word: &Word, part: &str, at: &Folders) {
        for assignment in self.arguments(slice::from_ref(word), part, at) {
            let name = assignment.text.split('=').next().unwrap_or_default();
            let is_plain = assignment.text.len() > name.len() && self.may_assign(name);
            if is_plain && self.expander.variables.len() < MAX_VARIABLES {
                let value = self.assigned_value(word, assignment.tail(name.len() + 1));
                self.remember(name, value);
            } else {
                self.assign(&assignment, true);
            }
        }
    }

    /// In an assignment braces are plain text, while `~`, and in zsh `=`, expand in more places.
    fn assigned_value(&self, word: &Word, value: Arg) -> Arg {
        let bare = word.parts.iter().filter_map(|part| match part {
            Part::Bare(text) => Some(text.as_str()),
            _ => None,
        });
        let bare: Vec<_> = bare.collect();
        let signs = bare.iter().flat_map(|text| text.matches(['~', '=', '{']));
        let starts_at_home = bare.first().is_some_and(|text| text.contains("=~/"));
        match (signs.count(), value.text.strip_prefix('~')) {
            (1, _) => value,
            (2, Some(rest)) if starts_at_home => {
                let home = self.files.home().to_string_lossy();
                Arg::new(format!("{home}{rest}"), value.shape)
            }
            _ => Arg::new(UNKNOWN, Shape::Partial),
        }
    }

    /// Judges a variable that a program may get. A `lasting` one stays set in the shell.
    pub fn assign(&mut self, assignment: &Arg, lasting: bool) {
        let text = &assignment.text;
        let (name, value) = text.split_once('=').unwrap_or((text, ""));
        if assignment.exact().is_some() && variables::is_harmless(name, value) {
            return;
        }
        // The value may be a secret, and the reason is logged.
        self.findings.note(&format!("{name}=…"), Finding::Variable);
        if lasting {
            // The text is already off the allow list, so the value serves only to deny.
            let value = assignment.tail(text.len() - value.len());
            self.expander.variables.insert(name.to_owned(), value);
        }
    }

    pub fn remember(&mut self, name: &str, value: Arg) {
        self.expander.variables.insert(name.to_owned(), value);
        self.doubtful.remove(name);
        self.assigned.push(name.to_owned());
    }

    /// The assignments since `assigned` had this length may not have run, or not in this shell.
    pub fn doubt_since(&mut self, mark: usize) {
        let mark = mark.min(self.assigned.len());
        self.doubtful.extend(self.assigned.drain(mark..));
    }

    /// A loop's body is judged with the values from before it, so it may not change those.
    /// Returns the length to which `fixed` is cut after the loop.
    pub fn fix_known_variables(&mut self) -> usize {
        let before = self.fixed.len();
        let known = self.expander.variables.keys();
        let sure = known.filter(|name| !self.doubtful.contains(*name));
        self.fixed.extend(sure.take(2 * MAX_VARIABLES).cloned());
        before
    }

    /// Whether the text may set this variable without spoiling what is known.
    pub fn may_assign(&self, name: &str) -> bool {
        let mut taken = self.loop_variables.iter().chain(&self.fixed);
        variables::is_scratch(name) && !taken.any(|known| known == name)
    }

    pub fn is_doubtful(&self, part: &Part) -> bool {
        matches!(part, Part::Variable { name, .. }
            if self.doubtful.contains(name) && self.expander.variables.contains_key(name))
    }
}
