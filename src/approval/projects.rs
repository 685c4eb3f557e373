//! Which project a call under a workspace profile belongs to.

use std::path::{Path, PathBuf};

use crate::config::Profile;
use crate::error::{Code, Result};
use crate::git;
use crate::paths::{SettingsFolders, real};
use crate::permissions::{PathSet, Project};
use crate::store::StateFolder;
use crate::text::inert;

/// The folders that cannot be a project under one profile.
#[derive(Clone)]
pub(crate) struct Projects {
    home: PathBuf,
    /// No project lies in one of these.
    closed: PathSet,
    /// The folder of the state file, which may have projects below it.
    state: Option<PathBuf>,
    settings: SettingsFolders,
}

impl Projects {
    /// This reads the disk.
    pub(crate) fn new(profile: &Profile, state: &StateFolder, home: &Path) -> Self {
        let closed = profile.hidden_paths.iter().cloned().chain([state.data()]);
        Self {
            home: real(home),
            closed: PathSet::new(closed.map(|path| real(&path))),
            state: state.file().parent().map(real),
            settings: SettingsFolders::of(home, &profile.hidden_paths),
        }
    }

    /// The deepest of `granted` that contains `folder`, else the project around it. Inside a granted
    /// one nothing is looked at, since an agent may have written it. `folder` has no links in it.
    pub(crate) fn of<'a>(
        &self,
        folder: &Path,
        granted: impl Iterator<Item = &'a Project>,
    ) -> Result<Project> {
        let deepest = granted
            .filter(|project| folder.starts_with(&project.root))
            .max_by_key(|project| project.root.as_os_str().len());
        let project = deepest
            .cloned()
            .or_else(|| git::project_around(folder, &self.home));
        let refuse = |path: &Path, what: &str| {
            Code::Denied.because(format!(
                "{} cannot be part of a project: it {what}. Give a project's folder as `cwd`",
                inert(&path.to_string_lossy())
            ))
        };
        let too_wide = "is the home folder, or lies above it";
        let project = project.ok_or_else(|| refuse(folder, too_wide))?;
        for path in project.folders() {
            if self.home.starts_with(path) {
                return Err(refuse(path, too_wide));
            }
            if self.state.as_deref() == Some(path) || self.closed.holds(path) {
                return Err(refuse(path, "lies in HIDDEN_PATHS or the server's state"));
            }
            if self.settings.overlap(path) {
                return Err(refuse(
                    path,
                    "holds settings or programs that run outside the sandbox",
                ));
            }
        }
        // The root is an ancestor of `folder`, and so is no link.
        if let Some(git) = &project.git_folder
            && git.canonicalize().is_ok_and(|real| real != *git)
        {
            return Err(refuse(git, "has become a link since it was granted"));
        }
        Ok(project)
    }
}
