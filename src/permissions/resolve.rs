//! [`Permissions`], and how they follow from the configuration, a profile, the project and the grants.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::grant::{Grant, Grants, OpenedPath};
use super::hosts::HostSet;
use super::names::ProtectedNames;
use super::paths::{PathSet, is_pattern};
use super::project::Project;
use super::variables::HiddenVariables;
use crate::config::{Config, Network, PROJECT, Profile};

/// All that one call may do. Paths are absolute, and their symlinks are not resolved yet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Permissions {
    pub profile: String,
    /// An unconfined profile that asks the person, which a note can point to.
    pub asking_profile: Option<String>,
    /// Only the verdict reads the two lists of commands, so a keeper is not sent them.
    #[serde(skip)]
    pub allow: Vec<String>,
    #[serde(skip)]
    pub deny: Vec<String>,
    pub writes: bool,
    pub confirm: bool,
    /// The kernel confines local commands.
    pub confined: bool,
    /// Commands are not confined, so the allow list runs under [`Self::walled`] instead.
    pub walls_allow_list: bool,
    /// The verdict leaves paths to the kernel.
    pub is_workspace: bool,
    /// The project of a workspace. It is among `allowed_paths`.
    pub project: Option<Project>,
    /// These can be read, and with `writes` also written.
    pub allowed_paths: Vec<PathBuf>,
    pub read_paths: Vec<PathBuf>,
    /// What the person has opened besides. The profile's other walls hold in there too.
    pub opened: Vec<OpenedPath>,
    /// Where the sandbox finds toolchains, for the verdict.
    #[serde(skip)]
    pub toolchains: Vec<PathBuf>,
    /// The allow list reads nothing in these that is not among the three lists above.
    pub private: Vec<PathBuf>,
    /// The agent's own project.
    pub own_project: Option<Project>,
    pub protected: PathSet,
    /// The entries of `PROTECTED_PATHS` that hold at any depth. They are not in `protected`.
    pub protected_names: ProtectedNames,
    pub hidden: PathSet,
    /// The part of `hidden` that lies among a person's work: what starts with `$PROJECT`, or has a
    /// wildcard before its last name. Files come and go there, so the sandbox prefers mounts for it.
    pub hidden_among_work: PathSet,
    /// The files that say what may run and what has run.
    pub own_files: Vec<PathBuf>,
    pub hidden_variables: HiddenVariables,
    pub network: Network,
    pub allowed_domains: HostSet,
    /// The folders that agents may write without a question. Nothing in them is trusted.
    pub agent_folders: Vec<PathBuf>,
    /// The agent's own project. Agents are likely to write that too.
    pub likely_agent_folders: Vec<PathBuf>,
    /// Entries such as `git status`, which run what a folder configures, need confinement.
    pub distrusts_folders: bool,
    /// Zero if undo is off, or no profile has a use for it.
    pub max_undo_bytes: u64,
    pub home: PathBuf,
    pub state: StatePaths,
}

/// Where the server stores things.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StatePaths {
    pub(crate) file: PathBuf,
    pub(crate) grants: PathBuf,
    /// For each workspace's caches.
    pub(crate) projects: PathBuf,
    /// What is saved for undo. No confined command can read it.
    pub(crate) undo: PathBuf,
    /// What each project has fetched with a lent login. Only keepers write there.
    pub(crate) relay: PathBuf,
    /// What confined commands have put in each repository. Only keepers write there.
    pub(crate) origins: PathBuf,
    /// Every file and folder, those above included.
    pub(crate) all: Vec<PathBuf>,
}

/// What a server finds out once, at its start.
#[derive(Clone, Debug, Default)]
pub(crate) struct Machine {
    pub(crate) home: PathBuf,
    pub(crate) state: StatePaths,
    pub(crate) has_landlock: bool,
}

/// Where a call runs, and what it has been given.
#[derive(Clone, Copy, Default)]
pub(crate) struct CallFacts<'a> {
    /// The project that a workspace may write.
    pub(crate) writable: Option<&'a Project>,
    /// Under any other profile, the project around the call's folder.
    pub(crate) around: Option<&'a Project>,
    /// The project that the agent belongs to.
    pub(crate) own: Option<&'a Project>,
    pub(crate) opened: &'a [OpenedPath],
    /// The projects around the paths that are opened for writing.
    pub(crate) around_opened: &'a [Project],
}

impl Permissions {
    pub(crate) fn resolve(
        config: &Config,
        profile: &Profile,
        machine: &Machine,
        call: CallFacts<'_>,
        grants: &Grants,
    ) -> Self {
        let state = &machine.state;
        let mut agents: Vec<_> = grants.projects().chain(call.writable).collect();
        agents.sort();
        agents.dedup();
        // Where `$PROJECT` takes something away, it stands for every project that is known.
        let known = || {
            let of_call = call
                .own
                .into_iter()
                .chain(call.around)
                .chain(call.around_opened);
            agents.iter().copied().chain(of_call)
        };
        let in_every_project = |paths: &[PathBuf]| -> Vec<_> {
            let each = paths.iter().flat_map(|path| expand_project(path, known()));
            each.collect()
        };
        let mut protected = profile.protected_paths.clone();
        let protected_names =
            ProtectedNames::take_from(&mut protected, known().map(|project| &*project.root));
        let mut hidden = in_every_project(&profile.hidden_paths);
        if profile.is_workspace || !profile.hidden_paths.is_empty() {
            hidden.extend_from_slice(&state.all);
        }
        let mut among_work = profile.hidden_paths.clone();
        among_work
            .retain(|path| path.starts_with(PROJECT) || path.parent().is_some_and(is_pattern));
        // Where it gives something, it is the agent's own project.
        let mut read_paths = Vec::new();
        for path in &profile.read_paths {
            read_paths.extend(expand_project(path, call.own.into_iter()));
            let project = call.own.filter(|_| path.starts_with(PROJECT));
            read_paths.extend(project.and_then(|project| project.git_folder.clone()));
        }
        // A configuration with neither knows of no agent that writes a project unasked.
        let is_wary = config.profiles.iter().any(|other| other.is_workspace)
            || !profile.hidden_paths.is_empty();
        let mut private = in_every_project(&profile.private_paths);
        if !private.is_empty() {
            private.extend(folders(agents.iter().copied()));
        }
        let opened = grants.0.iter().filter_map(Grant::path).chain(call.opened);
        let written = opened.filter(|opened| opened.writes);
        let mut agent_folders = folders(agents.iter().copied());
        agent_folders.extend(written.map(|opened| opened.path.clone()));
        Self {
            profile: profile.name.clone(),
            asking_profile: config.asking_profile().map(|p| p.name.clone()),
            allow: profile.allow.clone(),
            deny: profile.deny.clone(),
            writes: profile.writes,
            confirm: profile.confirm,
            confined: profile.wants_confinement() && machine.has_landlock,
            walls_allow_list: profile.walls_allow_list() && machine.has_landlock,
            is_workspace: profile.is_workspace,
            project: call.writable.cloned(),
            allowed_paths: [profile.allowed_paths.clone(), folders(call.writable)].concat(),
            read_paths,
            opened: call.opened.to_vec(),
            toolchains: Vec::new(),
            private,
            own_project: call.own.cloned(),
            protected: PathSet::new(in_every_project(&protected)),
            protected_names,
            hidden: PathSet::new(hidden),
            hidden_among_work: PathSet::new(in_every_project(&among_work)),
            own_files: [state.all.clone(), config.files(&machine.home)].concat(),
            hidden_variables: HiddenVariables::new(&profile.hidden_env, &profile.pass_env),
            network: profile.network,
            allowed_domains: HostSet(profile.allowed_domains.clone()),
            agent_folders,
            likely_agent_folders: folders(call.own.filter(|_| is_wary)),
            distrusts_folders: is_wary
                && (profile.wants_confinement() || !profile.writes || profile.walls_allow_list()),
            max_undo_bytes: if config
                .profiles
                .iter()
                .any(|it| it.writes && it.wants_confinement())
            {
                config.max_undo_bytes
            } else {
                0
            },
            home: machine.home.clone(),
            state: state.clone(),
        }
    }

    /// The read-only walls in which the allow list of an unconfined profile runs.
    pub(crate) fn walled(self) -> Self {
        Self {
            confined: true,
            writes: false,
            protected: PathSet::default(),
            ..self
        }
    }

    /// The opened paths that can be written, or else those that can only be read.
    pub(crate) fn opened(&self, writes: bool) -> impl Iterator<Item = &PathBuf> {
        let meant = self.opened.iter().filter(move |one| one.writes == writes);
        meant.map(|one| &one.path)
    }

    /// Whether what a confined command changes can be undone.
    pub(crate) fn records_changes(&self) -> bool {
        self.writes && self.max_undo_bytes > 0
    }

    /// Whether the profile says what may be read. Its commands can then also read toolchains.
    pub(crate) fn describes_reading(&self) -> bool {
        !self.hidden.is_empty() || !self.read_paths.is_empty() || !self.private.is_empty()
    }
}

fn folders<'a>(projects: impl IntoIterator<Item = &'a Project>) -> Vec<PathBuf> {
    let folders = projects.into_iter().flat_map(Project::folders);
    folders.map(PathBuf::from).collect()
}

/// One path for each project if `path` starts with `$PROJECT`, else `path` itself.
fn expand_project<'a>(path: &Path, projects: impl Iterator<Item = &'a Project>) -> Vec<PathBuf> {
    let Ok(rest) = path.strip_prefix(PROJECT) else {
        return vec![path.into()];
    };
    let inside = |project: &Project| project.root.components().chain(rest.components()).collect();
    projects.map(inside).collect()
}
