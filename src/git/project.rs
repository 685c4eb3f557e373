//! Finds the project that a folder belongs to.

use std::fs;
use std::path::{Path, PathBuf};

use super::config::Config;
use crate::paths::real;
use crate::permissions::Project;

const MAX_CONFIG_BYTES: u64 = 1 << 20;
/// A `.git` file is shorter than this.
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
/// repository points back to `root`, or can belong to no other folder.
pub(crate) fn linked_git_folder(root: &Path) -> Option<PathBuf> {
    let dot_git = root.join(".git");
    if dot_git.is_symlink() {
        return dot_git.canonicalize().ok().filter(|own| is_kept_apart(own));
    }
    let own = own_git_folder(root)?;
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
    let config = Config::parse(&read_text(&own.join("config"), MAX_CONFIG_BYTES)?);
    let points_back = config
        .values("core", "worktree")
        .any(|back| leads_to(back, root));
    (points_back || is_kept_apart(&own)).then_some(own)
}

/// Whether `own` is what `git init --separate-git-dir` makes, which names no worktree. A folder that is
/// bare, or that belongs to a worktree by its name or its settings, is not.
fn is_kept_apart(own: &Path) -> bool {
    let text = read_text(&own.join("config"), MAX_CONFIG_BYTES);
    let config = Config::parse(&text.unwrap_or_default());
    !own.ends_with(".git")
        && ["HEAD", "objects", "refs"]
            .iter()
            .all(|sign| own.join(sign).exists())
        && config.values("core", "bare").last() == Some("false")
        && config.values("core", "worktree").next().is_none()
}

fn read_pointer(file: &Path) -> Option<String> {
    read_text(file, MAX_POINTER_BYTES)
}

fn read_text(file: &Path, max_bytes: u64) -> Option<String> {
    // Reading a named pipe would block.
    file.symlink_metadata()
        .ok()
        .filter(|found| found.is_file() && found.len() <= max_bytes)?;
    Some(fs::read_to_string(file).ok()?.trim_end().into())
}
