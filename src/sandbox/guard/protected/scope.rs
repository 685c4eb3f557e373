//! The folders that the rules are about. No path here has a symlink in it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::permissions::holds_dependencies;

pub(super) struct Scope {
    pub(super) home: PathBuf,
    pub(super) project: Option<PathBuf>,
    /// The server's own files.
    pub(super) state: Vec<PathBuf>,
    /// What the person has opened for writing.
    pub(super) opened: Vec<PathBuf>,
    /// The linked worktrees of the project's repository that lie outside the project.
    pub(super) worktrees: Vec<PathBuf>,
}

impl Scope {
    pub(super) fn inside_project<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.strip_prefix(self.project.as_ref()?).ok()
    }
}

/// Whether a folder of this name holds what a build or an install has made.
pub(super) fn is_build_output(name: &OsStr) -> bool {
    holds_dependencies(name)
        || matches!(
            name.as_encoded_bytes(),
            b"build" | b"_build" | b"dist" | b"out" | b".next" | b".output" | b"tmp" | b"venv"
        )
}
