//! Tells git's own files from the person's, by their paths.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::git;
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
        let may_be = !self.0.is_empty()
            || memchr::memmem::find(path.as_os_str().as_bytes(), b".git").is_some();
        path.ancestors()
            .take_while(|_| may_be)
            .filter(is_git)
            .last()
    }

    pub(super) fn kind(&self, path: &Path) -> Option<GitFile> {
        let inside = path.strip_prefix(self.folder_of(path)?).ok()?;
        // Submodules and worktrees have folders of their own in there, and a branch can have any name.
        let is_area = |name: &&OsStr| matches!(name.as_bytes(), b"objects" | b"refs" | b"logs");
        let name = inside.file_name().unwrap_or_default();
        Some(match inside.iter().find(is_area).map(OsStr::as_bytes) {
            Some(b"objects") if inside.iter().any(|it| it == "info") => GitFile::Remark,
            Some(b"objects") if name == "multi-pack-index" => GitFile::Remark,
            Some(b"objects") => GitFile::Object,
            // This log is the list of stashes.
            Some(b"logs") if !inside.ends_with("refs/stash") => GitFile::Remark,
            None if name == "index" => GitFile::Index,
            None if name.as_bytes().starts_with(b"sharedindex.") => GitFile::Object,
            None if REMARKS.split(' ').any(|remark| name == remark) => GitFile::Remark,
            _ => GitFile::Other,
        })
    }
}
