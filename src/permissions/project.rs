//! What `$PROJECT` stands for.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// All that a workspace makes writable. Its paths have no symlinks in them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Project {
    pub(crate) root: PathBuf,
    /// For a linked worktree or a submodule: the repository's git folder, which lies outside `root`.
    pub(crate) git_folder: Option<PathBuf>,
}

impl Project {
    pub(crate) fn folders(&self) -> impl Iterator<Item = &Path> {
        std::iter::once(&*self.root).chain(self.git_folder.as_deref())
    }

    /// The git folder that all worktrees of its repository have in common.
    pub(crate) fn repository(&self) -> PathBuf {
        (self.git_folder.clone()).unwrap_or_else(|| self.root.join(".git"))
    }

    pub(crate) fn shares_repository_with(&self, other: &Self) -> bool {
        self.repository() == other.repository()
    }
}
