//! A sandbox that is ready for commands. A keeper keeps one for its next jobs, since building it
//! takes longer than a small job does.

use std::cell::{Cell, OnceCell, RefCell};
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use rustix::process::{Pid, Signal};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use super::file_edits::Setback;
use super::guard::{Guard, LISTENER_TAKEN, Recording};
use super::guarding::{Guarded, SERVICES};
use super::home_notes;
use super::landings::{Landing, Watch};
use super::layout::Layout;
use super::lending::{Lender, StandIns, Variables, lfs_refusal};
use super::lookups::Lookups;
use super::mounts::{self, Mount};
use super::namespace::{Isolation, Namespace};
use super::network::{Network, NetworkRules};
use super::note::{self, Ending};
use super::questions::Questions;
use super::refusals::Refusals;
use super::registries::{self, Found};
use super::restrictions::Restrictions;
use super::rules::{self, CONNECT, DEVICE, READ, Rules, SHARED_FILES};
use super::storage::{Storage, java_options};
use crate::paths::{is_below, real};
use crate::permissions::{self, PathSet, Permissions};
use crate::secrets::{Reach, without_logins};
use crate::sys::{self, Streams};
use crate::text::inert;
use crate::undo::Journal;

/// A new toolchain is then found, and an idle keeper keeps no disk busy.
const LIFETIME: Duration = Duration::from_secs(30);
const DEVICES: &str = "/dev/null /dev/tty /dev/zero /dev/full";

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
    /// `last` is taken again if nothing about it has changed.
    pub(crate) fn prepare(
        permissions: &Permissions,
        own: OwnPaths,
        lookups: Arc<dyn Lookups>,
        last: Option<Self>,
    ) -> io::Result<Self> {
        own.shell
            .iter()
            .chain(&own.scratch)
            .try_for_each(std::fs::create_dir_all)?;
        let is_current = |last: &Self| {
            last.permissions == *permissions
                && (last.namespace.is_none() || last.own == own)
                && last.expires > Instant::now()
                && last.change_times == change_times(&last.rules)
                && last.layout.is_current(permissions)
        };
        match last.filter(is_current) {
            Some(last) => {
                last.questions.end_command();
                last.refusals.take();
                last.network
                    .iter()
                    .for_each(|network| network.forget_remarks());
                if last.own.scratch == own.scratch {
                    return Ok(Self { own, ..last });
                }
                Self { own, ..last }.guarded()
            }
            None => Self::build(permissions.clone(), own, lookups),
        }
    }

    fn build(
        permissions: Permissions,
        own: OwnPaths,
        lookups: Arc<dyn Lookups>,
    ) -> io::Result<Self> {
        let project = permissions.project.as_ref();
        let storage = project
            .map(|project| Storage::open(&permissions, project))
            .transpose()?;
        let layout = Layout::new(&permissions, storage.as_ref())?;
        storage
            .iter()
            .for_each(|own| own.link_cargo_settings(&layout.copies, &permissions.home));
        let (mut namespace, mut covered_home) = (None, None);
        let mut stand_ins = storage
            .as_ref()
            .and_then(|own| StandIns::find(&own.settings));
        let Restrictions {
            hidden, protected, ..
        } = &layout.restrictions;
        if storage.is_some()
            || !protected.is_empty()
            || hidden.iter().any(|path| is_below(path, &layout.write))
            || !permissions.hidden_among_work.is_empty()
            || hidden.contains(&real(&permissions.state.undo))
        {
            let plan = |home: Option<&Path>| {
                mounts::plan(
                    &layout,
                    storage.as_ref(),
                    home,
                    own.shell.as_slice(),
                    own.scratch.as_slice(),
                )
            };
            // Mount points would be in the way of tools where nothing can be mounted.
            covered_home = storage
                .as_ref()
                .and_then(|_| mounts::coverable_home(&permissions, &layout))
                .filter(|_| can_mount());
            let mut mounts = plan(covered_home.as_deref());
            if let Some(storage) = &storage {
                // On a full disk, a command does without the mount, and can still free space.
                if covered_home
                    .take_if(|home| {
                        mounts::prepare_home(&mounts, storage, home, &permissions).is_err()
                    })
                    .is_some()
                {
                    mounts = plan(None);
                }
                mounts.extend(mounts::ssh_settings(&layout, storage));
                stand_ins = stand_ins.and_then(|found| {
                    mounts.insert(found.mount_point()?, Mount::ReadOnly(found.binary.clone()));
                    Some(found)
                });
            }
            let isolation = storage.as_ref().map(|_| Isolation {
                terminal: own.terminal.as_deref(),
            });
            namespace = Namespace::build(&mounts, isolation)?;
        }
        let mut rules = file_rules(&permissions, &layout, namespace.as_mut());
        stand_ins
            .iter()
            .for_each(|found| rules.allow(&found.binary, READ));
        let names = std::env::vars_os().map(|(name, _)| name);
        let mut hidden_variables: Vec<_> = names
            .filter(|name| permissions.hidden_variables.holds(&name.to_string_lossy()))
            .collect();
        let without_logins = std::env::vars_os()
            .filter_map(|(name, value)| Some((name, without_logins(&value.to_string_lossy())?)))
            .filter(|(name, _)| {
                permissions
                    .hidden_variables
                    .loses_logins(&name.to_string_lossy())
            })
            .collect();
        let refusals = Refusals::default();
        let questions = Arc::new(Questions::new(refusals.clone())?);
        // A sandbox is built at a server's request, so one is there.
        questions.set_server(true);
        let lender = (storage.as_ref())
            .map(|_| Lender::new(&permissions, &layout.write, &lookups, &questions, &refusals));
        let (registry_logins, registries) = (storage.as_ref())
            .map(|own| {
                registries::find(
                    &permissions,
                    layout.agents_write(&permissions),
                    &own.settings,
                )
            })
            .unwrap_or_default();
        let lent = (registry_logins.secret_variables.iter())
            .filter(|name| registries.is_some() && permissions.hidden_variables.loses_logins(name));
        hidden_variables.extend(lent.map(OsString::from));
        let network = network(&permissions, &layout, &lookups, &questions, &refusals)?
            .map(|network| Arc::new(network.lending(registries, lender.as_ref())));
        let lending_variables = (stand_ins.zip(lender.as_ref()))
            .map(|(found, lender)| found.set_up(lender, namespace.is_some()))
            .unwrap_or_default();
        Self {
            lender,
            lending_variables,
            registry_logins,
            guard: None,
            questions,
            journal: None,
            covered_home: covered_home.filter(|_| namespace.is_some()),
            watch: RefCell::default(),
            change_times: change_times(&rules),
            common_ruleset: OnceCell::new(),
            network,
            permissions,
            layout,
            storage,
            namespace: namespace.map(Arc::new),
            rules,
            own,
            hidden_variables,
            without_logins,
            lookups,
            refusals,
            expires: Instant::now() + LIFETIME,
        }
        .guarded()
    }

    fn guarded(self) -> io::Result<Self> {
        let parts = Guarded {
            permissions: &self.permissions,
            layout: &self.layout,
            storage: self.storage.as_ref(),
            scratch: self.own.scratch.as_deref(),
            has_namespace: self.namespace.is_some(),
            own_home: self.covered_home.as_deref(),
            namespace: self.namespace.as_ref(),
            questions: &self.questions,
            network: self.network.as_ref(),
            lender: self.lender.as_ref(),
            lookups: &self.lookups,
            refusals: &self.refusals,
        };
        let guard = parts.guard()?;
        Ok(Self { guard, ..self })
    }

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

    /// What `command` could not find out about the network for itself.
    pub(crate) fn remark(&self, command: &str, ending: &Ending<'_>) -> Option<String> {
        let network = self.network.as_ref();
        let remarks =
            network.and_then(|own| own.take_remarks(command, ending.has_failed, &ending.output));
        let copies = &self.layout.copies;
        let can_lend = self.permissions.network == permissions::Network::Ask;
        remarks.or_else(|| {
            ending.has_failed.then_some(())?;
            registries::explain_refusal(
                &self.registry_logins,
                copies.lack_logins,
                can_lend,
                &ending.output,
            )
        })
    }

    /// Starts to look for what `command` writes in the project's own home and `/tmp`.
    fn watch_writes(&self, command: &str) {
        let Some(storage) = self.storage.as_ref().filter(|_| self.namespace.is_some()) else {
            return;
        };
        let home = self
            .covered_home
            .iter()
            .map(|home| (home.as_path(), &storage.home.folder));
        let folders = home.chain([(Path::new("/tmp"), &storage.tmp)]);
        let folders: Vec<_> = folders
            .map(|(seen, real)| Landing {
                seen: seen.into(),
                real: real.clone(),
            })
            .collect();
        let shared = [
            &self.layout.read[..],
            &self.layout.write,
            &self.layout.copies.places,
        ];
        let home = self.covered_home.as_ref().unwrap_or(&self.permissions.home);
        self.watch
            .replace(Watch::begin(&folders, &shared, home, command));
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
        let state = self.permissions.state.all.iter();
        let recording = journal.clone().map(|journal| Recording {
            journal,
            folders: self.layout.write.as_slice().into(),
            state: state.map(|path| real(path)).collect(),
            questions: Arc::clone(&self.questions),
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

    /// Says which wall the command has met, if it has met one.
    pub(crate) fn note(&self, ending: &Ending<'_>) -> Option<String> {
        let is_isolated = self.storage.is_some() && self.namespace.is_some();
        let view = note::View {
            layout: &self.layout,
            split: &self.rules.split,
            is_isolated,
            covered_home: self.covered_home.as_deref(),
        };
        if let Some(refusal) = self
            .lender
            .as_ref()
            .and_then(|_| lfs_refusal(&ending.output))
        {
            self.refusals.add(refusal);
        }
        let wall = note::compose(&self.permissions, &view, ending, &self.refusals.take());
        let wall = match self.guard.as_ref().filter(|_| ending.has_failed) {
            Some(guard) => guard.explain_failure(&ending.output, wall),
            None => wall,
        };
        let landed = home_notes::compose(&self.permissions, &view, &self.watch.take());
        wall.into_iter()
            .chain(landed)
            .reduce(|wall, landed| format!("{wall}; {landed}"))
    }
}

/// Asked once by each keeper.
fn can_mount() -> bool {
    static ANSWER: OnceLock<bool> = OnceLock::new();
    *ANSWER.get_or_init(Namespace::is_available)
}

fn network(
    permissions: &Permissions,
    layout: &Layout,
    lookups: &Arc<dyn Lookups>,
    questions: &Arc<Questions>,
    refusals: &Refusals,
) -> io::Result<Option<Network>> {
    if permissions.network == permissions::Network::Any {
        return Ok(None);
    }
    let (home, agents_write) = (permissions.home.clone(), layout.agents_write(permissions));
    let rules = NetworkRules {
        git_proxies: Box::new(move || super::git_proxies::read(&home, &agents_write)),
        asks: permissions.network == permissions::Network::Ask,
        allowed_domains: permissions.allowed_domains.clone(),
        lookups: Arc::clone(lookups),
        questions: Arc::clone(questions),
    };
    Network::new(rules, refusals.clone()).map(Some)
}

/// When an entry was last made or removed in each folder whose entries have a rule each.
fn change_times(rules: &Rules) -> Vec<Option<SystemTime>> {
    let time = |folder: &PathBuf| folder.metadata().ok()?.modified().ok();
    rules.split.iter().map(time).collect()
}

fn file_rules(
    permissions: &Permissions,
    layout: &Layout,
    namespace: Option<&mut Namespace>,
) -> Rules {
    let (mut rules, mut hidden) = (Rules::default(), layout.restrictions.hidden.clone());
    if namespace.is_some() {
        hidden = layout.hidden_by_landlock(permissions);
    }
    for path in &layout.read {
        rules.allow_around(path, READ, &hidden);
    }
    for path in &layout.listed {
        rules.allow(path, rules::LIST);
    }
    for path in permissions
        .opened(false)
        .filter(|path| path.starts_with("/dev"))
    {
        rules.allow(path, rules::READ_DEVICE);
    }
    for path in &layout.write {
        rules.allow_around(path, rules::write(), &hidden);
    }
    DEVICES
        .split(' ')
        .for_each(|device| rules.allow(Path::new(device), DEVICE));
    if permissions.project.is_none() {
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
