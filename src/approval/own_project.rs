//! The project that this server's agent belongs to.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::git;
use crate::permissions::Project;

/// It is the one that the server was started in, or else the first that the agent uses.
pub(crate) struct OwnProject {
    home: PathBuf,
    started_in: OnceLock<Option<Project>>,
    claimed: OnceLock<Project>,
}

impl OwnProject {
    pub(crate) fn new(home: &Path) -> Self {
        Self {
            home: home.into(),
            started_in: OnceLock::new(),
            claimed: OnceLock::new(),
        }
    }

    /// The first call reads the disk.
    pub(crate) fn get(&self) -> Option<&Project> {
        let find = || git::project_around(&std::env::current_dir().ok()?, &self.home);
        (self.started_in.get_or_init(find).as_ref()).or(self.claimed.get())
    }

    /// Makes `project` the agent's own if it has none. False if it has another.
    pub(crate) fn claim(&self, project: &Project) -> bool {
        self.get()
            .unwrap_or_else(|| self.claimed.get_or_init(|| project.clone()))
            == project
    }
}

/// A folder such as `~/Documents` is no project just because a command is sent there.
pub(super) fn is_own_repository(project: &Project) -> bool {
    let found = project.root.join(".git").symlink_metadata();
    found.is_ok_and(|found| found.uid() == rustix::process::geteuid().as_raw())
}
