//! Tells git's own files from the person's, by their paths.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::git;
use crate::paths::{Compare, is_below};
use crate::permissions::Project;

/// What git writes as it goes, and does not depend on.
const REMARKS: &str = "ORIG_HEAD FETCH_HEAD COMMIT_EDITMSG TAG_EDITMSG AUTO_MERGE gc.log gc.pid";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum GitFile {
    /// It never changes, and later commits may use it.
    Object,
    Index,
    /// A reflog, say. If it has changed again since, it can stay as it is.
    Remark,
    Other,
}

/// The project's git folders whose names do not say what they are.
#[derive(Clone, Default)]
pub(super) struct GitPaths(Vec<PathBuf>);

impl GitPaths {
    pub(super) fn of(project: &Project) -> Self {
        let own = git::own_git_folder(&project.root).map(|own| git::common_git_folder(&own));
        let named = |folder: PathBuf| match folder.strip_prefix(&project.root) {
            Ok(inside) => inside.into(),
            Err(_) => folder,
        };
        let folders = own.into_iter().chain(project.git_folder.clone());
        let folders = folders.map(named).filter(|it| !it.as_os_str().is_empty());
        Self(folders.collect())
    }

    /// The git folder that `path` is, or lies in.
    pub(super) fn folder_of<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let is_git = |at: &&Path| {
            at.file_name().is_some_and(|name| name == ".git") || self.0.iter().any(|it| it == at)
        };
        let may_be = path.mentions(".git") || is_below(path, &self.0);
        may_be.then(|| path.ancestors().filter(is_git).last())?
    }

    /// For a path in `objects`, `refs` or `logs`: the git folder that has that area, and the path from there.
    fn area<'a>(&self, path: &'a Path) -> Option<(&'a Path, &'a Path)> {
        let top = self.folder_of(path)?;
        let inside = path.ancestors().take_while(|it| *it != top);
        let folder = inside
            .filter(|it| it.file_name().is_some_and(|it| is_area(&it)))
            .last()?
            .parent()?;
        Some((folder, path.strip_prefix(folder).ok()?))
    }

    /// For a loose ref: its git folder, and its name.
    pub(super) fn as_ref_name<'a>(&self, path: &'a Path) -> Option<(&'a Path, &'a Path)> {
        let is_lock = || path.extension().is_some_and(|it| it == "lock");
        self.area(path)
            .filter(|(_, name)| name.starts_with("refs") && !is_lock())
    }

    pub(super) fn is_reflog(&self, path: &Path) -> bool {
        self.area(path).is_some_and(|it| it.1.starts_with("logs"))
    }

    /// For a `HEAD`, its lock or its log: the git folder of that worktree.
    pub(super) fn as_head<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        (path.is_named("HEAD") || path.is_named("HEAD.lock")).then_some(())?;
        match self.area(path) {
            Some((folder, name)) => (name == "logs/HEAD").then_some(folder),
            None => self.folder_of(path).and(path.parent()),
        }
    }

    pub(super) fn kind(&self, path: &Path) -> Option<GitFile> {
        let inside = path.strip_prefix(self.folder_of(path)?).ok()?;

        let name = inside.file_name().unwrap_or_default();
        Some(match inside.iter().find(is_area).map(OsStr::as_bytes) {
            Some(b"objects") if inside.iter().any(|it| it == "info") => GitFile::Remark,
            Some(b"objects") if name == "multi-pack-index" => GitFile::Remark,
            Some(b"objects") => GitFile::Object,
            // It lists the refs for plain HTTP servers.
            Some(b"refs") if self.area(path).is_some_and(|it| it.0.ends_with("info")) => {
                GitFile::Remark
            }
            // This log is the list of stashes.
            Some(b"logs") if !inside.ends_with("refs/stash") => GitFile::Remark,
            None if name == "index" => GitFile::Index,
            None if name.as_bytes().starts_with(b"sharedindex.") => GitFile::Object,
            None if REMARKS.split(' ').any(|remark| name == remark) => GitFile::Remark,
            _ => GitFile::Other,
        })
    }
}

/// Submodules and worktrees have folders of their own in a git folder, and a branch can have any name.
/// So the first such name on a path counts.
fn is_area(name: &&OsStr) -> bool {
    matches!(name.as_bytes(), b"objects" | b"refs" | b"logs")
}

/// The git folder that has the branches of the worktree whose own is `folder`.
pub(super) fn common_folder(folder: &Path) -> &Path {
    let list = folder
        .parent()
        .filter(|it| it.ends_with("worktrees") && !folder.ends_with(".git"));
    list.and_then(Path::parent).unwrap_or(folder)
}
