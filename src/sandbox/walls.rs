//! A sandbox that is ready for commands. A keeper keeps one for its next jobs, since building it
//! takes longer than a small job does.

use std::cell::{Cell, OnceCell};
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use super::confinement::Confinement;
use super::guard::Guard;
use super::guarding::{Guarded, SERVICES};
use super::layout::Layout;
use super::links::real;
use super::mounts;
use super::namespace::{Isolation, Namespace};
use super::network::{Network, NetworkRules, Questions};
use super::note::{self, Failure};
use super::refusals::Refusals;
use super::rules::{self, CONNECT, DEVICE, READ, Rules, SHARED_FILES};
use super::storage::{Storage, java_options};
use crate::config;
use crate::output::page;
use crate::store::{Run, SessionFolder, Status, Stream};
use crate::sys::{self, Streams};

/// A new toolchain is then found, and an idle keeper keeps no disk busy.
const LIFETIME: Duration = Duration::from_secs(30);
const DEVICES: &str = "/dev/null /dev/tty /dev/zero /dev/full";
const ALREADY_GUARDED: &str = "the server runs inside another sandbox that answers system calls, and Linux allows only one. Start it outside that, or use an unconfined profile";
/// How much of the end of each stream is searched for a wall's trace.
const SEARCHED_BYTES: u64 = 16 * 1024;

/// What only one session or job can reach.
#[derive(Default, PartialEq)]
struct Own {
    /// The hooks and the current command.
    shell: Option<PathBuf>,
    terminal: Option<PathBuf>,
    /// `TMPDIR`, where there is no project to have one.
    scratch: Option<PathBuf>,
}

pub(crate) struct Sandbox {
    confinement: Confinement,
    layout: Layout,
    storage: Option<Storage>,
    namespace: Option<Namespace>,
    rules: Rules,
    /// Made of `rules`, for the commands that have nothing of their own.
    common_ruleset: OnceCell<OwnedFd>,
    /// None under `NETWORK: any`.
    network: Option<Arc<Network>>,
    guard: Option<Guard>,
    own: Own,
    hidden_variables: Vec<OsString>,
    refusals: Refusals,
    fingerprint: Vec<Option<u64>>,
    pub(crate) expires: Instant,
}

impl Sandbox {
    /// For the session or job of `folder`. `last` is taken again if nothing about it has changed.
    pub(crate) fn prepare(
        confinement: &Confinement,
        folder: &SessionFolder,
        terminal: Option<&Path>,
        last: Option<Self>,
    ) -> io::Result<Self> {
        let own = Own {
            shell: terminal.map(|_| real(&folder.shell())),
            terminal: terminal.map(PathBuf::from),
            scratch: confinement
                .project
                .is_none()
                .then(|| real(&folder.scratch())),
        };
        own.shell
            .iter()
            .chain(&own.scratch)
            .try_for_each(std::fs::create_dir_all)?;
        let is_current = |last: &Self| {
            last.confinement == *confinement
                && (last.namespace.is_none() || last.own == own)
                && last.expires > Instant::now()
                && last.fingerprint == last.take_fingerprint()
        };
        match last.filter(is_current) {
            Some(last) => {
                last.questions()
                    .inspect(|questions| questions.end_command());
                last.refusals.take();
                if last.own.scratch == own.scratch {
                    return Ok(Self { own, ..last });
                }
                Self { own, ..last }.guarded()
            }
            None => Self::build(confinement.clone(), own),
        }
    }

    fn build(confinement: Confinement, own: Own) -> io::Result<Self> {
        let project = confinement.project.as_ref();
        let storage = project
            .map(|project| Storage::open(&confinement, &project.root))
            .transpose()?;
        let layout = Layout::new(&confinement, storage.as_ref());
        let mut fingerprint = layout.fingerprint();
        let mut namespace = None;
        if storage.is_some() || !layout.protected.is_empty() || layout.hides_within_writable() {
            let mounts = mounts::plan(
                &layout,
                storage.as_ref(),
                own.shell.as_slice(),
                own.scratch.as_slice(),
            );
            let isolation = storage.as_ref().map(|_| Isolation {
                terminal: own.terminal.as_deref(),
            });
            namespace = Namespace::build(&mounts, isolation)?;
        }
        let rules = file_rules(&layout, storage.is_some(), namespace.as_mut());
        fingerprint.extend(change_times(&rules));
        let names = std::env::vars_os().map(|(name, _)| name);
        let hidden_variables = names
            .filter(|name| confinement.hides_variable(&name.to_string_lossy()))
            .collect();
        let refusals = Refusals::default();
        let network = network(&confinement, &refusals)?;
        Self {
            guard: None,
            common_ruleset: OnceCell::new(),
            network,
            confinement,
            layout,
            storage,
            namespace,
            rules,
            own,
            hidden_variables,
            fingerprint,
            refusals,
            expires: Instant::now() + LIFETIME,
        }
        .guarded()
    }

    fn guarded(self) -> io::Result<Self> {
        let parts = Guarded {
            confinement: &self.confinement,
            layout: &self.layout,
            storage: self.storage.as_ref(),
            scratch: self.own.scratch.as_deref(),
            has_namespace: self.namespace.is_some(),
            network: self.network.as_ref(),
            refusals: &self.refusals,
        };
        let guard = parts.guard()?;
        Ok(Self { guard, ..self })
    }

    fn take_fingerprint(&self) -> Vec<Option<u64>> {
        self.layout
            .fingerprint()
            .into_iter()
            .chain(change_times(&self.rules))
            .collect()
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
        for name in &self.hidden_variables {
            command.env_remove(name);
        }
        command.envs(self.storage.iter().flat_map(Storage::variables));
        command.envs(self.network.iter().flat_map(|network| network.variables()));
        let temporary = self.temporary_folder();
        if self.storage.is_some() && self.namespace.is_none() {
            command.env("JAVA_TOOL_OPTIONS", java_options(temporary));
        }
        command
            .env("TMPDIR", temporary)
            .env("TMPPREFIX", temporary.join("zsh"));
    }

    pub(crate) fn spawn(&self, command: &Command, streams: &Streams<'_>) -> io::Result<Pid> {
        let ruleset = self.ruleset()?;
        let listener = Cell::new(None);
        let enter = || {
            self.namespace.as_ref().map_or(Ok(()), Namespace::enter)?;
            if self.namespace.is_some() || self.storage.is_some() {
                drop_privileges()?;
            }
            rules::enter(ruleset.as_fd())?;
            listener.set(self.guard.as_ref().map(Guard::install).transpose()?);
            Ok(())
        };
        let started = sys::spawn(command, streams, Some(&enter));
        // SAFETY: the child opened it in the table that it shared with this process, and it has no other owner.
        let listener = listener
            .get()
            .map(|number| unsafe { OwnedFd::from_raw_fd(number) });
        let pid = started.map_err(|cause| match cause.raw_os_error() {
            Some(libc::EBUSY) if self.guard.is_some() => io::Error::other(ALREADY_GUARDED),
            _ => cause,
        })?;
        if let Some((guard, listener)) = self.guard.as_ref().zip(listener) {
            guard
                .supervise(listener)
                .inspect_err(|_| sys::processes::signal(&[pid], Signal::KILL))?;
        }
        Ok(pid)
    }

    /// What the keeper has to carry between the commands' connections and its server.
    pub(crate) fn questions(&self) -> Option<&Questions> {
        self.network.as_deref().map(Network::questions)
    }

    fn ruleset(&self) -> io::Result<OwnedFd> {
        let is_common = self.own == Own::default();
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

    /// Says which wall the command of `run` has met, if it has met one.
    pub(crate) fn note(
        &self,
        run: &Run,
        status: &Status,
        folder: &SessionFolder,
    ) -> Option<String> {
        let has_failed = run.exit_code != Some(0);
        let last_text = |stream: Stream| {
            let end = status.ends[stream as usize];
            let start = if stream == Stream::Stdout {
                run.start?
            } else {
                0
            }
            .max(end.saturating_sub(SEARCHED_BYTES));
            // What a command prints as its result may quote any error.
            let may_complain = start < end && (has_failed || stream == Stream::Stderr);
            let log = may_complain.then(|| folder.reader(stream).ok())??;
            Some(page(&log, start..end, SEARCHED_BYTES as usize).ok()?.text)
        };
        let failure = Failure {
            has_failed,
            output: Stream::BOTH
                .into_iter()
                .rev()
                .filter_map(last_text)
                .collect::<Vec<_>>()
                .join("\n"),
            cwd: Path::new(status.cwd.as_deref().unwrap_or("/")),
            refusals: self.refusals.take(),
        };
        let is_isolated = self.storage.is_some() && self.namespace.is_some();
        let view = note::View {
            layout: &self.layout,
            split: &self.rules.split,
            is_isolated,
        };
        note::compose(&self.confinement, &view, &failure)
    }
}

fn network(confinement: &Confinement, refusals: &Refusals) -> io::Result<Option<Arc<Network>>> {
    if confinement.network == config::Network::Any {
        return Ok(None);
    }
    let rules = NetworkRules {
        asks: confinement.network == config::Network::Ask,
        allowed_domains: confinement.allowed_domains.clone(),
        state: confinement.state.clone(),
        profile: confinement.profile.clone(),
        project: confinement.project.clone(),
    };
    let network = Network::new(rules, refusals.clone())?;
    // A sandbox is built at the request of a server of the keeper's own version.
    network.questions().set_server(true);
    Ok(Some(Arc::new(network)))
}

fn change_times(rules: &Rules) -> impl Iterator<Item = Option<u64>> {
    let time = |found: std::fs::Metadata| {
        (found.mtime() as u64)
            .wrapping_mul(1_000_000_000)
            .wrapping_add(found.mtime_nsec() as u64)
    };
    rules
        .split
        .iter()
        .map(move |folder| folder.metadata().ok().map(time))
}

fn file_rules(layout: &Layout, is_workspace: bool, namespace: Option<&mut Namespace>) -> Rules {
    let mut rules = Rules::default();
    for path in &layout.read {
        rules.allow_around(path, READ, &layout.hidden);
    }
    // A mount hides better: new files can still be made beside it.
    let hidden = if namespace.is_some() {
        &[][..]
    } else {
        &layout.hidden
    };
    for path in &layout.write {
        rules.allow_around(path, rules::write(), hidden);
    }
    DEVICES
        .split(' ')
        .for_each(|device| rules.allow(Path::new(device), DEVICE));
    if !is_workspace {
        SERVICES
            .split(' ')
            .for_each(|folder| rules.allow(&real(Path::new(folder)), CONNECT));
        return rules;
    }
    rules.allow(&real(Path::new("/dev/ptmx")), DEVICE);
    match namespace.and_then(|namespace| namespace.terminals.take()) {
        Some(terminals) => {
            rules.allow_open(terminals, DEVICE | READ);
            // libc finds the name of the session's own terminal by listing it.
            rules.allow(Path::new("/dev"), rules::LIST);
        }
        // Semaphores live there, and Python's multiprocessing needs those.
        None => rules.allow(&real(Path::new("/dev/shm")), SHARED_FILES),
    }
    rules
}

/// Root, and whoever has joined a user namespace, could otherwise undo the mounts. Root keeps what
/// it takes to work on other users' files in the project.
fn drop_privileges() -> io::Result<()> {
    let mut sets = capabilities(None)?;
    sets.permitted &= CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER | CapabilitySet::CHOWN;
    (sets.effective, sets.inheritable) = (sets.effective & sets.permitted, CapabilitySet::empty());
    Ok(set_capabilities(None, sets)?)
}
