//! What a question is about. `kinds` has the words for each subject.

use std::path::PathBuf;

use crate::permissions::{Connection, OpenedPath};
use crate::sandbox::{FileEdits, GitChange, Loan};
use crate::undo::Unsaved;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Subject {
    /// A command, or other text of the agent's.
    #[default]
    Text,
    Project(ProjectQuestion),
    Paths(PathsQuestion),
    Ssh(SshQuestion),
    Connection(ConnectionQuestion),
    GitConfig(GitConfigQuestion),
    Unsaved(UnsavedQuestion),
    Edit(EditQuestion),
    Lending(LendingQuestion),
}

#[derive(Clone, Debug, Eq)]
pub(crate) struct LendingQuestion {
    pub(crate) loan: Loan,
    /// The command that asked first. It is shown, but does not make the question another one.
    pub(crate) command: String,
}

impl PartialEq for LendingQuestion {
    fn eq(&self, other: &Self) -> bool {
        self.loan == other.loan
    }
}

/// The project is the prompt's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ProjectQuestion {
    /// No agent may work there yet.
    pub(crate) is_new: bool,
    /// The agent's own project, if this is another.
    pub(crate) from: Option<PathBuf>,
    /// What this system cannot enforce.
    pub(crate) shortcomings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ShownPath {
    pub(crate) opened: OpenedPath,
    pub(crate) noun: &'static str,
    pub(crate) warning: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PathsQuestion {
    /// Never empty.
    pub(crate) paths: Vec<ShownPath>,
    /// Empty for a session.
    pub(crate) command: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct GitConfigQuestion {
    pub(crate) change: GitChange,
    pub(crate) command: String,
}

/// The host is the prompt's.
#[derive(Clone, Debug, Eq)]
pub(crate) struct SshQuestion {
    /// The command that asked first. It is shown, but does not make the question another one.
    pub(crate) command: String,
}

impl PartialEq for SshQuestion {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[derive(Clone, Debug, Eq)]
pub(crate) struct ConnectionQuestion {
    pub(crate) to: Connection,
    /// The command that asked first. It is shown, but does not make the question another one.
    pub(crate) command: String,
}

impl PartialEq for ConnectionQuestion {
    fn eq(&self, other: &Self) -> bool {
        self.to == other.to
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct UnsavedQuestion {
    /// The first that could not be saved.
    pub(crate) file: Unsaved,
    pub(crate) command: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct EditQuestion {
    pub(crate) edits: FileEdits,
    pub(crate) command: String,
}
