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
}
