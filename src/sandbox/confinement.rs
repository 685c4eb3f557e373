//! What a profile asks of the sandbox, as the server tells it to a keeper.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::system::kernel_abi;
use crate::config::{Config, Confine, Network, Profile, Project, expand_project};
use crate::error::{Code, Result};
use crate::store::StateFolder;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Confinement {
    pub(super) profile: String,
    /// An unconfined profile that asks the person, which a note can point to.
    pub(super) asking_profile: Option<String>,
    pub(super) project: Option<Project>,
    pub(super) read: Vec<PathBuf>,
    pub(super) write: Vec<PathBuf>,
    pub(super) protected: Vec<PathBuf>,
    pub(super) hidden: Vec<PathBuf>,
    pub(super) hidden_env: Vec<String>,
    pub(super) pass_env: Vec<String>,
    pub(super) network: Network,
    pub(super) allowed_domains: Vec<String>,
    /// Whether toolchains in the home folder, and git's user configuration, can be read.
    pub(super) reads_toolchains: bool,
    pub(super) home: PathBuf,
    pub(super) state: StateFolder,
}

impl Confinement {
    /// Whether the kernel confines a command of `profile`. An error if it has to and cannot.
    pub(crate) fn applies(profile: &Profile, is_remote: bool) -> Result<bool> {
        let obstacle = match () {
            () if is_remote && profile.confine != Confine::Off => {
                "a remote host cannot be confined"
            }
            () if !profile.wants_confinement() => return Ok(false),
            () if kernel_abi() == 0 => "this kernel has no Landlock (Linux 5.13 or later)",
            () => return Ok(true),
        };
        if profile.confine != Confine::Required {
            return Ok(false);
        }
        let advice = if profile.is_workspace {
            ""
        } else {
            ", or have the person set CONFINE: auto"
        };
        Err(Code::Denied.because(format!(
            "profile `{}` has CONFINE: required, and {obstacle}. Use another profile{advice}",
            profile.name
        )))
    }

    pub(crate) fn new(
        profile: &Profile,
        project: Option<Project>,
        config: &Config,
        state: &StateFolder,
        home: &Path,
    ) -> Self {
        let root = project.as_ref().map(|project| &*project.root);
        let expand = |paths: &[PathBuf]| -> Vec<_> {
            paths
                .iter()
                .filter_map(|path| expand_project(path, root))
                .collect()
        };
        let (mut protected, mut hidden) = (
            expand(&profile.protected_paths),
            expand(&profile.hidden_paths),
        );
        protected.push(state.grants());
        if profile.is_workspace {
            protected.extend(state.own_files(config, home));
        }
        if profile.is_workspace || !hidden.is_empty() {
            hidden.extend(state.files());
        }
        let (mut read, mut write) = (profile.read_paths.clone(), Vec::new());
        let granted = if profile.writes {
            &mut write
        } else {
            &mut read
        };
        granted.extend_from_slice(&profile.allowed_paths);
        granted.extend(project.iter().flat_map(Project::folders).map(PathBuf::from));
        let asks = |other: &&Profile| other.writes && other.confirm && !other.wants_confinement();
        Self {
            profile: profile.name.clone(),
            asking_profile: config
                .profiles
                .iter()
                .find(asks)
                .map(|other| other.name.clone()),
            reads_toolchains: !hidden.is_empty() || !profile.read_paths.is_empty(),
            project,
            read,
            write,
            protected,
            hidden,
            hidden_env: profile.hidden_env.clone(),
            pass_env: profile.pass_env.clone(),
            network: profile.network,
            allowed_domains: profile.allowed_domains.clone(),
            home: home.into(),
            state: state.clone(),
        }
    }

    pub(super) fn hides_variable(&self, name: &str) -> bool {
        let options = glob::MatchOptions {
            case_sensitive: false,
            ..glob::MatchOptions::new()
        };
        let matches = |pattern: &String| {
            glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches_with(name, options))
        };
        self.hidden_env.iter().any(matches) && !self.pass_env.iter().any(matches)
    }
}
