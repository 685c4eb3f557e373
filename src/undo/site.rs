//! What all the changes to one project have in common.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use super::git_paths::GitPaths;
use super::store::Store;
use super::tree::Tree;
use crate::paths::Compare;
use crate::permissions::Project;

/// The `.env` files that have secrets, each with their values.
pub(super) type EnvFiles = Vec<(PathBuf, Vec<String>)>;

pub(super) struct Site {
    pub(super) store: Store,
    pub(super) root: PathBuf,
    pub(super) home: PathBuf,
    pub(super) tree: Tree,
    pub(super) git: GitPaths,
    /// The inodes of the files that were opened for appending without being saved.
    pub(super) appended: Mutex<HashSet<u64>>,
    pub(super) env_files: OnceLock<Box<dyn Fn() -> EnvFiles + Send + Sync>>,
}

impl Site {
    pub(super) fn open(store: &Store, project: &Project, home: &Path) -> io::Result<Self> {
        Ok(Self {
            store: store.clone(),
            root: project.root.clone(),
            home: home.into(),
            tree: Tree::open_exactly(&project.root)?,
            git: GitPaths::of(project),
            appended: Mutex::default(),
            env_files: OnceLock::new(),
        })
    }

    /// An absolute path, as a step has it.
    pub(super) fn named<'a>(&self, path: &'a Path) -> &'a Path {
        path.inside(&self.root).unwrap_or(path)
    }
}
