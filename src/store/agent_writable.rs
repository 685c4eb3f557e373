//! Tells [`environment::find_program`] which folders agents can write.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::folder::StateFolder;
use super::{grants, written};
use crate::environment;
use crate::git;
use crate::permissions::{Grant, Project};

/// The projects that are granted in `state`, now or later, those that ever were worked in, and some more folders.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct AgentWritableDirs {
    state: StateFolder,
    folders: Vec<PathBuf>,
}

impl AgentWritableDirs {
    /// With the project that this process was started in, unless that is the system itself.
    pub(crate) fn at_start(state: &StateFolder, home: &Path) -> Self {
        let folder = std::env::current_dir().ok();
        let project = folder.and_then(|folder| git::project_around(&folder, home));
        let root = project.map(|project| project.root);
        Self {
            state: state.clone(),
            folders: Vec::from_iter(root.filter(|root| !Path::new("/usr/bin").starts_with(root))),
        }
    }

    /// What this server knows, for a keeper that is to work in `project`.
    pub(crate) fn for_keeper(state: &StateFolder, project: Option<&Project>) -> Self {
        let mut folders = environment::distrusted();
        folders.extend(
            project
                .into_iter()
                .flat_map(Project::folders)
                .map(Into::into),
        );
        Self {
            state: state.clone(),
            folders,
        }
    }

    /// Holds for the rest of this process's life.
    pub(crate) fn apply(&self) {
        environment::distrust(self.folders.iter().map(PathBuf::as_path));
        environment::distrust(written::folders(&self.state).iter().map(PathBuf::as_path));
        let state = self.state.clone();
        environment::distrust_also(move || {
            let granted = grants::with_worktrees(grants::load(&state).unwrap_or_default());
            let opened = granted
                .0
                .iter()
                .filter_map(Grant::path)
                .filter(|one| one.writes);
            let folders = granted.projects().flat_map(Project::folders);
            folders
                .chain(opened.map(|one| &*one.path))
                .map(Into::into)
                .collect()
        });
    }
}
