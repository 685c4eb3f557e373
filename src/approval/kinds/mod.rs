//! One file for each kind of question. It has all the kind's words, and says what a yes grants.
//!
//! To add a kind, implement [`Kind`] in a new file and name it in [`Subject`]. The dialog, the
//! client's form, `top` and the audit log get their text from that.

mod connection;
mod edit;
mod git_config;
mod kind;
mod lending;
mod paths;
mod project;
mod ssh;
mod text;
mod unsaved;

use super::subject::Subject;
use kind::Kind;

impl Subject {
    pub(super) fn kind(&self) -> &dyn Kind {
        match self {
            Self::Text => &text::Text,
            Self::Project(question) => question,
            Self::Paths(question) => question,
            Self::GitConfig(question) => question,
            Self::Ssh(question) => question,
            Self::Connection(question) => question,
            Self::Unsaved(question) => question,
            Self::Lending(question) => question,
            Self::Edit(question) => question,
        }
    }
}
