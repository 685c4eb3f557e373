//! A sandbox that is ready for commands. A keeper keeps one for its next jobs, since building it
//! takes longer than a small job does.

mod build;
mod notes;

use std::cell::{Cell, OnceCell, RefCell};
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use rustix::process::{Pid, Signal};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use super::file_edits::Setback;
use super::guard::{Guard, LISTENER_TAKEN, Recording};
use super::landings::Watch;
use super::layout::Layout;
use super::lending::{Lender, Variables};
use super::lookups::Lookups;
use super::mounts::{self};
use super::namespace::Namespace;
use super::network::Network;
use super::questions::Questions;
use super::refusals::Refusals;
use super::registries::Found;
use super::rules::{self, DEVICE, READ, Rules};
use super::storage::{Storage, java_options};
use crate::paths::real;
use crate::permissions::{PathSet, Permissions};
use crate::secrets::Reach;
use crate::sys::{self, Streams};
use crate::text::inert;
use crate::undo::Journal;

/// What only one session or job can reach.
#[derive(Default, PartialEq)]
pub(crate) struct OwnPaths {
    /// The hooks and the current command.
    pub(crate) shell: Option<PathBuf>,
    pub(crate) terminal: Option<PathBuf>,
    /// `TMPDIR`, where there is no project to have one.
    pub(crate) scratch: Option<PathBuf>,
}

pub(crate) struct Sandbox {
    permissions: Permissions,
    layout: Layout,
    storage: Option<Storage>,
    namespace: Option<Arc<Namespace>>,
    /// The person's home folder, if the project's own is mounted over it.
    covered_home: Option<PathBuf>,
    watch: RefCell<Watch>,
    rules: Rules,
    /// Made of `rules`, for the commands that have nothing of their own.
    common_ruleset: OnceCell<OwnedFd>,
    /// None under `NETWORK: any`.
    network: Option<Arc<Network>>,
    /// Only a workspace has one.
    lender: Option<Arc<Lender>>,
    /// They lead commands to the lender.
    lending_variables: Variables,
    /// What the person's settings say of logins for registries.
    registry_logins: Found,
    guard: Option<Guard>,
    questions: Arc<Questions>,
    /// That of the present job or session.
    journal: Option<Arc<Journal>>,
    own: OwnPaths,
    lookups: Arc<dyn Lookups>,
    hidden_variables: Vec<OsString>,
    /// The inherited variables that had a login, and what is left of each.
    without_logins: Vec<(OsString, String)>,
    refusals: Refusals,
    change_times: Vec<Option<SystemTime>>,
    pub(crate) expires: Instant,
}

impl Sandbox {
    /// Brings a running session's walls up to date with the disk. `cwd` is its shell's folder.
    /// An error if something that is now hidden cannot be hidden from it.
    pub(crate) fn refresh(&mut self, cwd: &Path, command: &str) -> io::Result<()> {
        self.guard.iter().for_each(Guard::begin_command);
        self.watch_writes(command);
        // A search under the project's old name would find nothing. The guard follows the project.
        let has_moved = self.guard.as_ref().is_some_and(Guard::has_project_moved);
        if has_moved || self.layout.is_current(&self.permissions) {
            return Ok(());
        }
        let now = self.layout.refreshed(&self.permissions)?;
        let (old, new) = (&self.layout.restrictions, &now.restrictions);
        let exposed = match &self.namespace {
            Some(namespace) => {
                namespace.add(&mounts::restricting(new))?;
                // A mount does not reach a process that is already below it.
                let mut late = new.hidden.iter().filter(|path| !old.hidden.contains(path));
                late.find(|path| real(cwd).starts_with(path))
            }
            None => self.rules.readable(&new.hidden).next(),
        };
        if let Some(path) = exposed {
            return Err(io::Error::other(format!(
                "{} has come under HIDDEN_PATHS since the session began, and cannot be hidden from its shell. Use start_session or exec_once",
                inert(&path.to_string_lossy())
            )));
        }
        self.guard
            .iter()
            .for_each(|guard| guard.restrict(new.clone()));
        self.layout = now;
        Ok(())
    }

    /// What its commands can read.
    pub(crate) fn reach(&self) -> Reach {
        let found = self.layout.restrictions.hidden.iter().cloned();
        Reach {
            readable: [&self.layout.read[..], &self.layout.write].concat(),
            hidden: PathSet::new(found.chain(self.permissions.hidden.iter().map(PathBuf::from))),
        }
    }

    /// `TMPDIR`, as a command sees it.
    fn temporary_folder(&self) -> &Path {
        match (&self.storage, &self.namespace) {
            (Some(_), Some(_)) => Path::new("/tmp"),
            (Some(storage), None) => &storage.tmp,
            (None, _) => self.own.scratch.as_deref().unwrap_or(Path::new("/tmp")),
        }
    }

    /// To be called before the caller's own variables are set.
    pub(crate) fn set_variables(&self, command: &mut Command) {
        command.envs(self.without_logins.iter().cloned());
        for name in &self.hidden_variables {
            command.env_remove(name);
        }
        if self.covered_home.is_none() {
            let file = self.layout.git_settings(&self.permissions.home);
            command.envs(file.map(|file| ("GIT_CONFIG_GLOBAL", file)));
        }
        if let Some(storage) = &self.storage {
            command.envs(storage.variables(
                &self.layout.copies,
                &self.layout.write,
                &self.permissions.home,
                self.covered_home.is_some(),
            ));
        }
        command.envs(self.network.iter().flat_map(|network| network.variables()));
        command.envs(
            self.network
                .iter()
                .flat_map(|network| network.registry_variables()),
        );
        self.lending_variables.add_plain(command);
        let temporary = self.temporary_folder();
        if self.storage.is_some() && self.namespace.is_none() {
            command.env("JAVA_TOOL_OPTIONS", java_options(temporary));
        }
        command
            .env("TMPDIR", temporary)
            .env("TMPPREFIX", temporary.join("zsh"));
    }

    /// To be called after the caller's own variables are set, which may hold settings for git too.
    pub(crate) fn add_git_settings(&self, command: &mut Command) {
        self.lending_variables.add_git_settings(command);
    }

    pub(crate) fn lender(&self) -> Option<&Lender> {
        self.lender.as_deref()
    }

    pub(crate) fn spawn(&self, command: &Command, streams: &Streams<'_>) -> io::Result<Pid> {
        self.guard.iter().for_each(Guard::begin_command);
        let words: Vec<_> = command
            .get_args()
            .map(|word| word.to_string_lossy())
            .collect();
        self.watch_writes(&words.join(" "));
        let ruleset = self.ruleset()?;
        let listener = Cell::new(None);
        let enter = || {
            self.namespace.as_deref().map_or(Ok(()), Namespace::enter)?;
            if self.namespace.is_some() || self.storage.is_some() {
                drop_privileges()?;
            }
            rules::enter(ruleset.as_fd())?;
            listener.set(self.guard.as_ref().map_or(Ok(None), Guard::install)?);
            Ok(())
        };
        let started = sys::spawn(command, streams, Some(&enter));
        // SAFETY: the child opened it in the table that it shared with this process, and it has no other owner.
        let listener = listener
            .get()
            .map(|number| unsafe { OwnedFd::from_raw_fd(number) });
        let pid = started.map_err(|cause| match cause.raw_os_error() {
            Some(libc::EBUSY) if self.guard.is_some() => io::Error::other(LISTENER_TAKEN),
            _ => cause,
        })?;
        if let Some((guard, listener)) = self.guard.as_ref().zip(listener) {
            guard
                .supervise(listener)
                .inspect_err(|_| sys::processes::signal(&[pid], Signal::KILL))?;
        }
        Ok(pid)
    }

    /// What the keeper has to carry between the commands and its server.
    pub(crate) fn questions(&self) -> &Questions {
        &self.questions
    }

    /// For a job that has exited. True until its changes to protected files are settled, which wakes
    /// whoever waits on [`Self::questions`].
    pub(crate) fn settle_edits(&self) -> bool {
        self.guard.as_ref().is_some_and(Guard::settle_edits)
    }

    /// Drops the changes to protected files that are not settled. `is_last` if no process is left.
    pub(crate) fn end_edits(&self, is_last: bool) -> Option<Setback> {
        self.guard.as_ref()?.end_edits(is_last)
    }

    /// Writes what the command has left of git's configuration. Its answers must still hold.
    pub(crate) fn land_git_drafts(&self) {
        self.guard.iter().for_each(Guard::land_git_drafts);
    }

    /// Has what the next commands change recorded in `journal`.
    pub(crate) fn with_journal(self, journal: Option<Arc<Journal>>) -> Self {
        let temporary = self.storage.iter().flat_map(|own| [&own.tmp, &own.shm]);
        let left_out = self.permissions.state.all.iter().chain(temporary);
        let recording = journal.clone().map(|journal| Recording {
            journal,
            folders: self.layout.write.as_slice().into(),
            left_out: left_out.map(|path| real(path)).collect(),
            questions: Arc::clone(&self.questions),
            refusals: self.refusals.clone(),
        });
        self.guard
            .iter()
            .for_each(|guard| guard.record(recording.clone()));
        Self { journal, ..self }
    }

    pub(crate) fn journal(&self) -> Option<&Journal> {
        self.journal.as_deref()
    }

    fn ruleset(&self) -> io::Result<OwnedFd> {
        let is_common = self.own == OwnPaths::default();
        if let Some(ruleset) = self.common_ruleset.get().filter(|_| is_common) {
            return ruleset.try_clone();
        }
        let mut own = Rules::default();
        for (path, rights) in [
            (&self.own.shell, READ),
            (&self.own.terminal, DEVICE),
            (&self.own.scratch, rules::write()),
        ] {
            path.iter().for_each(|path| own.allow(path, rights));
        }
        let ruleset = self.rules.ruleset(&own)?;
        if is_common {
            let _ = self.common_ruleset.set(ruleset.try_clone()?);
        }
        Ok(ruleset)
    }
}

/// Root, and whoever has joined a user namespace, could otherwise undo the mounts. Root keeps what
/// it takes to work on other users' files in the project.
fn drop_privileges() -> io::Result<()> {
    let mut sets = capabilities(None)?;
    sets.permitted &= CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER | CapabilitySet::CHOWN;
    (sets.effective, sets.inheritable) = (sets.effective & sets.permitted, CapabilitySet::empty());
    Ok(set_capabilities(None, sets)?)
}
