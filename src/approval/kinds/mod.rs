//! One file for each kind of question. It has all the kind's words, and says what a yes grants.
//!
//! To add a kind, implement [`Kind`] in a new file and name it in [`Subject`]. The dialog, the
//! client's form, `top` and the audit log get their text from that.

mod connection;
mod project;
mod text;

pub(crate) use connection::ConnectionQuestion;
pub(crate) use project::ProjectQuestion;

use super::prompt::Prompt;
use crate::permissions::Allowed;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Subject {
    /// A command, or other text of the agent's.
    #[default]
    Text,
    Project(ProjectQuestion),
    Connection(ConnectionQuestion),
}

impl Subject {
    pub(super) fn kind(&self) -> &dyn Kind {
        match self {
            Self::Text => &text::Text,
            Self::Project(question) => question,
            Self::Connection(question) => question,
        }
    }
}

pub(super) trait Kind {
    /// The full text.
    fn render(&self, prompt: &Prompt) -> String;

    /// Three lines, for a client that shows no more.
    fn summary(&self, prompt: &Prompt) -> String;

    /// One line, which a notification may show too.
    fn title(&self, prompt: &Prompt) -> String {
        self.summary(prompt)
            .lines()
            .next()
            .unwrap_or_default()
            .into()
    }

    fn for_audit_log(&self, prompt: &Prompt) -> String {
        prompt.why.clone()
    }

    /// What "always" and "remember" grant. If it is empty, they are not offered.
    fn grants(&self, prompt: &Prompt) -> Vec<Allowed>;

    fn terms(&self, prompt: &Prompt) -> Terms;

    /// How the person can say yes without being asked, to go at the end of an error.
    fn advice_without_asking(&self, _: &Prompt) -> String {
        String::new()
    }
}

/// The words that tell the person what each yes grants.
#[derive(Default)]
pub(super) struct Terms {
    pub(super) once: &'static str,
    /// What "always" and "remember" allow.
    pub(super) what: String,
    /// The same in a few words, where the summary does not make it plain.
    pub(super) brief: Option<String>,
    /// Where "remember" holds. It starts with a space.
    pub(super) place: String,
    /// Why "remember" is recommended, if it is.
    pub(super) usual_choice: Option<&'static str>,
}
