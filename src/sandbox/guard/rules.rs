//! What the guard is asked to enforce.

use std::path::PathBuf;
use std::sync::Arc;

use crate::config::Project;
use crate::sandbox::network::Network;
use crate::sandbox::refusals::Refusals;
use crate::store::StateFolder;

/// All paths are as the command sees them, and have no links in them.
pub(crate) struct GuardRules {
    pub(crate) writable: Vec<PathBuf>,
    /// These need not exist.
    pub(crate) protected: Vec<PathBuf>,
    /// Unix sockets may be reached only below these. None: anywhere.
    pub(crate) sockets: Option<Vec<PathBuf>>,
    /// No socket is reached in these, unless one of `sockets` lies deeper.
    pub(crate) hidden: Vec<PathBuf>,
    /// None: any host may be reached.
    pub(crate) network: Option<Arc<Network>>,
    /// None: signals are left to Landlock.
    pub(crate) signals: Option<SignalRules>,
    /// Whether mounts make all else read-only, and give the command terminals of its own.
    pub(crate) has_namespace: bool,
    pub(crate) opens_terminals: bool,
    pub(crate) refusals: Refusals,
}

/// Tells which other keepers' processes a command may signal.
pub(crate) struct SignalRules {
    pub(crate) state: StateFolder,
    pub(crate) project: Project,
    pub(crate) profile: String,
    pub(crate) kernel_scopes_signals: bool,
}
