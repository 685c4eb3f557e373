//! Builds a sandbox from permissions, or takes the last one again.

use std::cell::{OnceCell, RefCell};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use super::{OwnPaths, Sandbox};
use crate::paths::{is_below, real};
use crate::permissions::{self, Permissions};
use crate::sandbox::guarding::{Guarded, SERVICES};
use crate::sandbox::layout::Layout;
use crate::sandbox::lending::{Lender, StandIns};
use crate::sandbox::lookups::Lookups;
use crate::sandbox::mounts::{self, Mount};
use crate::sandbox::namespace::{Isolation, Namespace};
use crate::sandbox::network::{Network, NetworkRules};
use crate::sandbox::questions::Questions;
use crate::sandbox::refusals::Refusals;
use crate::sandbox::registries::{self};
use crate::sandbox::restrictions::Restrictions;
use crate::sandbox::rules::{self, CONNECT, DEVICE, READ, Rules, SHARED_FILES};
use crate::sandbox::storage::Storage;
use crate::secrets::without_logins;

/// A new toolchain is then found, and an idle keeper keeps no disk busy.
const LIFETIME: Duration = Duration::from_secs(30);
const DEVICES: &str = "/dev/null /dev/tty /dev/zero /dev/full";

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
                && last.renew_leases()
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
        questions.heed_revocations(&lookups);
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
            .filter(|name| permissions.hidden_variables.loses_logins(name));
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

    /// For when no process is left in it. Other keepers may then clear its opened paths' mount points.
    pub(crate) fn release_leases(&self) {
        if let Some(storage) = &self.storage {
            (storage.leases.borrow().iter()).for_each(|lease| drop(lease.unlock()));
        }
    }

    /// Whether the project's home has the mount points that a new build would leave there.
    fn renew_leases(&self) -> bool {
        let mounted = self.covered_home.as_ref().and(self.storage.as_ref());
        mounted.is_none_or(|own| own.home.renew(&own.leases.borrow()).unwrap_or(false))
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
        git_proxies: Box::new(move || crate::sandbox::git_proxies::read(&home, &agents_write)),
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
