//! What `$PROJECT` stands for.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// A longer file is none of git's pointers.
const MAX_POINTER_BYTES: u64 = 8192;

/// All that a workspace makes writable. Its paths have no links in them.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Project {
    pub(crate) root: PathBuf,
    /// For a linked worktree or a submodule: the repository's git folder, which lies outside `root`.
    pub(crate) git_folder: Option<PathBuf>,
}

impl Project {
    /// The git top level of `folder`, else that folder. None for the home folder and all above it.
    /// No git is run, so no setting of git's has a say.
    pub(crate) fn around(folder: &Path, home: &Path) -> Option<Self> {
        let (folder, home) = (
            folder.canonicalize().ok()?,
            home.canonicalize().unwrap_or(home.into()),
        );
        let mut candidates = folder
            .ancestors()
            .take_while(|above| !home.starts_with(above))
            .peekable();
        let own = *candidates.peek()?;
        let root = candidates
            .find(|above| above.join(".git").symlink_metadata().is_ok())
            .unwrap_or(own);
        let git_folder =
            linked_git_folder(root).filter(|git| !git.starts_with(root) && !home.starts_with(git));
        Some(Self {
            root: root.into(),
            git_folder,
        })
    }

    pub(crate) fn folders(&self) -> impl Iterator<Item = &Path> {
        std::iter::once(&*self.root).chain(self.git_folder.as_deref())
    }

    /// The git folder that `root/.git` points to, if that is a file: a worktree's or submodule's own.
    pub(crate) fn own_git_folder(root: &Path) -> Option<PathBuf> {
        let pointer = read_pointer(&root.join(".git"))?;
        root.join(pointer.strip_prefix("gitdir: ")?)
            .canonicalize()
            .ok()
    }
}

/// Anyone who can write `root` can write its `.git` file, so that counts only if the repository points back.
fn linked_git_folder(root: &Path) -> Option<PathBuf> {
    let own = Project::own_git_folder(root)?;
    let leads_to = |pointer: &str, target: &Path| {
        own.join(pointer)
            .canonicalize()
            .is_ok_and(|path| path == target)
    };
    if let Some(back) = read_pointer(&own.join("gitdir")) {
        let common = own
            .parent()
            .filter(|list| list.ends_with("worktrees"))?
            .parent()?;
        return leads_to(&back, &root.join(".git")).then(|| common.into());
    }
    let settings = read_pointer(&own.join("config"))?;
    let mut worktrees = settings
        .lines()
        .filter_map(|line| line.trim().strip_prefix("worktree = "));
    worktrees
        .any(|back| leads_to(back, root))
        .then(|| own.clone())
}

fn read_pointer(file: &Path) -> Option<String> {
    // A named pipe would block.
    file.symlink_metadata()
        .ok()
        .filter(|found| found.is_file() && found.len() <= MAX_POINTER_BYTES)?;
    Some(fs::read_to_string(file).ok()?.trim_end().into())
}
