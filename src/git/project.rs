//! Finds the project that a folder belongs to.

use std::fs;
use std::path::{Path, PathBuf};

use super::config::Config;
use crate::paths::real;
use crate::permissions::Project;

/// A `.git` file, or a submodule's configuration, is shorter than this.
const MAX_POINTER_BYTES: u64 = 8192;
/// Any further worktree is a project of its own, and is asked about.
const MAX_WORKTREES: usize = 256;

/// The git top level of `folder`, else that folder. None for the home folder and all above it.
pub(crate) fn project_around(folder: &Path, home: &Path) -> Option<Project> {
    let folder = folder.canonicalize().ok()?;
    let home = home.canonicalize().unwrap_or(home.into());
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
    Some(Project {
        root: root.into(),
        git_folder,
    })
}

/// The other worktrees of `project`'s repository, the main one included.
pub(crate) fn worktrees(project: &Project) -> Vec<Project> {
    let repository = project.repository();
    let list = fs::read_dir(repository.join("worktrees"))
        .into_iter()
        .flatten();
    let linked = list.flatten().take(MAX_WORKTREES).filter_map(|entry| {
        let pointer = entry
            .path()
            .join(read_pointer(&entry.path().join("gitdir"))?);
        let root = pointer.parent()?.canonicalize().ok()?;
        let git_folder = linked_git_folder(&root).filter(|git| *git == repository)?;
        Some(Project {
            git_folder: Some(git_folder).filter(|git| !git.starts_with(&root)),
            root,
        })
    });
    // One inside the project is part of it. Claude Code keeps its own in a protected folder, though.
    let clients_own = project.root.join(".claude/worktrees");
    let main = repository.parent().filter(|_| repository.ends_with(".git"));
    let main = main.map(|root| Project {
        root: root.into(),
        git_folder: None,
    });
    linked
        .chain(main)
        .filter(|other| {
            !other.root.starts_with(&project.root) || other.root.parent() == Some(&clients_own)
        })
        .collect()
}

/// The git folder that `root/.git` points to, if that is a file: a worktree's or submodule's own.
pub(crate) fn own_git_folder(root: &Path) -> Option<PathBuf> {
    let pointer = read_pointer(&real(&root.join(".git")))?;
    root.join(pointer.strip_prefix("gitdir: ")?)
        .canonicalize()
        .ok()
}

/// The folder that holds the configuration and hooks of the git folder `own`, which a worktree shares.
pub(crate) fn common_git_folder(own: &Path) -> PathBuf {
    real(&own.join(read_pointer(&own.join("commondir")).unwrap_or_default()))
}

/// Anyone who can write `root` can write its `.git` file, so the file counts only if the
/// repository points back to `root`.
fn linked_git_folder(root: &Path) -> Option<PathBuf> {
    let own = own_git_folder(root).filter(|_| !root.join(".git").is_symlink())?;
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
    let config = Config::parse(&read_pointer(&own.join("config"))?);
    let points_back = config
        .values("core", "worktree")
        .any(|back| leads_to(back, root));
    points_back.then_some(own)
}

fn read_pointer(file: &Path) -> Option<String> {
    // Reading a named pipe would block.
    file.symlink_metadata()
        .ok()
        .filter(|found| found.is_file() && found.len() <= MAX_POINTER_BYTES)?;
    Some(fs::read_to_string(file).ok()?.trim_end().into())
}
