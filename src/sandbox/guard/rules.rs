//! What the guard is asked to enforce.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard};

use rustix::fs::{StatVfsMountFlags, statvfs};

use super::edits::desk::Desk;
use super::git_files::state::GitState;
use super::hard_links::HardLinks;
use super::neighbours::Neighbours;
use super::order::Order;
use super::protected::Protection;
use super::recording::Recording;
use crate::sandbox::lending::Lender;
use crate::sandbox::lookups::Lookups;
use crate::sandbox::network::Network;
use crate::sandbox::questions::Questions;
use crate::sandbox::refusals::Refusals;
use crate::sandbox::restrictions::Restrictions;

/// All paths are as the command sees them, and have no links in them.
pub(crate) struct GuardRules {
    pub(crate) writable: Vec<PathBuf>,
    /// Where the project's own home is mounted. The person's files in it are read-only mounts.
    pub(crate) own_home: Option<PathBuf>,
    /// Whether changes to files are trapped, so that protected paths can be kept from them.
    pub(crate) protects: bool,
    /// A session's are replaced between its commands.
    pub(in crate::sandbox) restrictions: RwLock<Restrictions>,
    pub(in crate::sandbox) files: Mutex<Files>,
    pub(in crate::sandbox) desk: Desk,
    /// Unix sockets may be reached only below these, and not in a hidden folder inside one. None: anywhere.
    pub(crate) sockets: Option<Vec<PathBuf>>,
    /// None: any host may be reached.
    pub(crate) network: Option<Arc<Network>>,
    /// None: no login is lent.
    pub(crate) lender: Option<Arc<Lender>>,
    /// None: signals are left to Landlock.
    pub(crate) signals: Option<SignalRules>,
    /// Whether mounts make all else read-only, and give the command terminals of its own.
    pub(crate) has_namespace: bool,
    pub(crate) opens_terminals: bool,
    /// None if the command has an IPC namespace and a `/dev/shm` of its own.
    pub(crate) ipc: Option<super::ipc::Ipc>,
    pub(crate) refusals: Refusals,
    pub(crate) questions: Arc<Questions>,
}

/// What the guard learns about files while commands run.
pub(in crate::sandbox) struct Files {
    pub(super) protection: Protection,
    pub(super) git: GitState,
    pub(super) hard_links: HardLinks,
    pub(super) neighbours: Neighbours,
    pub(super) order: Order,
    /// None if undo is off, or the commands cannot write.
    pub(super) recording: Option<Arc<Recording>>,
}

impl Files {
    pub(in crate::sandbox) fn new(protection: Protection, git: GitState) -> Self {
        Self {
            protection,
            git,
            hard_links: HardLinks::default(),
            neighbours: Neighbours::default(),
            order: Order::default(),
            recording: None,
        }
    }
}

pub(super) fn is_on_writable_mount(file: &str) -> bool {
    statvfs(file).is_ok_and(|mount| !mount.f_flag.contains(StatVfsMountFlags::RDONLY))
}

impl GuardRules {
    /// Whether the file at `path`, to which `link` in `/proc` leads, is one of the project's own home.
    pub(super) fn is_in_own_home(&self, path: &Path, link: &str) -> bool {
        self.own_home
            .as_ref()
            .is_some_and(|home| path.starts_with(home))
            && is_on_writable_mount(link)
    }

    pub(super) fn files(&self) -> MutexGuard<'_, Files> {
        self.files.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn restrictions(&self) -> RwLockReadGuard<'_, Restrictions> {
        self.restrictions
            .read()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

/// Tells which other keepers' processes a command may signal.
pub(crate) struct SignalRules {
    pub(crate) lookups: Arc<dyn Lookups>,
    pub(crate) kernel_scopes_signals: bool,
}
