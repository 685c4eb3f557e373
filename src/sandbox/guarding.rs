//! What a sandbox asks of its guard.

use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::guard::{Desk, Files, GitState, Guard, GuardRules, Ipc, Protection, SignalRules};
use super::layout::Layout;
use super::lending::Lender;
use super::lookups::Lookups;
use super::mounts::replaced_folders;
use super::namespace::Namespace;
use super::network::Network;
use super::questions::Questions;
use super::refusals::Refusals;
use super::storage::Storage;
use super::system::kernel_abi;
use crate::paths::{is_below, real, stable_name};
use crate::permissions::Permissions;

/// The sockets of name look-ups, `systemctl status` and `hostnamectl`. A workspace gets none of them.
pub(super) const SERVICES: &str = "/run/dbus /run/systemd /run/nscd /run/avahi-daemon /var/lib/sss";
/// From this version on, Landlock keeps signals inside the sandbox.
const SCOPING_ABI: i32 = 6;
/// Before this, only the guard keeps a command from emptying any file.
const TRUNCATE_ABI: i32 = 3;

/// That of Linux 5.19. Before it, Landlock refuses to move a file to another folder, and a signal
/// restarts a call that the keeper has already carried out.
const OLDEST_WORKSPACE_ABI: i32 = 2;
const TOO_OLD: &str = "a workspace needs Linux 5.19 or later: on this kernel files could not be moved between folders, and data could be sent twice. Install a newer kernel (on Ubuntu 22.04, linux-generic-hwe-22.04; in WSL2, run `wsl --update`). A profile with writes off, such as `read_only`, still runs";

/// The parts of a sandbox that its guard follows from.
pub(super) struct Guarded<'a> {
    pub(super) permissions: &'a Permissions,
    pub(super) layout: &'a Layout,
    /// Only a workspace has one.
    pub(super) storage: Option<&'a Storage>,
    pub(super) scratch: Option<&'a Path>,
    pub(super) has_namespace: bool,
    /// Where the project's own home is mounted, if it is.
    pub(super) own_home: Option<&'a Path>,
    pub(super) namespace: Option<&'a Arc<Namespace>>,
    pub(super) questions: &'a Arc<Questions>,
    pub(super) network: Option<&'a Arc<Network>>,
    pub(super) lender: Option<&'a Arc<Lender>>,
    pub(super) lookups: &'a Arc<dyn Lookups>,
    pub(super) refusals: &'a Refusals,
}

impl Guarded<'_> {
    /// None where Landlock is all that the profile asks for.
    pub(super) fn guard(&self) -> io::Result<Option<Guard>> {
        let (layout, is_workspace) = (self.layout, self.storage.is_some());
        if is_workspace && kernel_abi() < OLDEST_WORKSPACE_ABI {
            return Err(io::Error::other(TOO_OLD));
        }
        let judges_sockets = is_workspace || self.network.is_some();
        // A workspace also keeps changes from the hard links that its files have outside.
        let protects = layout.restrictions.protects_anything()
            || is_workspace
            || self.permissions.records_changes();
        if !judges_sockets && !protects && kernel_abi() >= TRUNCATE_ABI {
            return Ok(None);
        }
        let mut writable = layout.write.clone();
        writable.extend(self.scratch.map(PathBuf::from));
        if let Some(storage) = self.storage {
            // Named apart, since it may lie in a hidden folder within another writable one.
            writable.push(storage.tmp.clone());
            let replaced = replaced_folders(layout, storage).into_iter();
            writable.extend(
                replaced
                    .filter(|_| self.has_namespace)
                    .map(|(shared, _)| shared),
            );
        }
        // The keeper makes the connections, so Landlock's own rules for sockets no longer apply.
        let services = SERVICES
            .split(' ')
            .filter(|_| !is_workspace)
            .map(|folder| real(Path::new(folder)));
        let sockets = judges_sockets.then(|| writable.iter().cloned().chain(services).collect());
        let signals = is_workspace.then(|| SignalRules {
            lookups: Arc::clone(self.lookups),
            kernel_scopes_signals: kernel_abi() >= SCOPING_ABI,
        });
        let mounts = self.namespace.map(|namespace| namespace.root.as_fd());
        let git = GitState::new(layout.write.clone(), self.permissions);
        let rules = GuardRules {
            writable,
            own_home: self.own_home.map(PathBuf::from),
            protects,
            restrictions: layout.restrictions.clone().into(),
            files: Files::new(Protection::new(self.permissions, layout, mounts)?, git).into(),
            desk: Desk::new(
                self.permissions,
                Arc::clone(self.questions),
                self.namespace.cloned(),
            ),
            sockets,
            network: self.network.cloned(),
            lender: self.lender.cloned(),
            signals,
            has_namespace: self.has_namespace && is_workspace,
            opens_terminals: is_workspace,
            ipc: (!(self.has_namespace && is_workspace)).then(|| self.ipc()),
            refusals: self.refusals.clone(),
            questions: Arc::clone(self.questions),
        };
        Guard::new(rules).map(Some)
    }

    fn ipc(&self) -> Ipc {
        let notes = self.storage.map(|own| own.settings.with_file_name("ipc"));
        let owner = stable_name(&[notes
            .as_deref()
            .unwrap_or(self.permissions.profile.as_ref())]);
        let shared_folder = (self.storage.map(|_| real(Path::new("/dev/shm"))))
            .filter(|folder| !is_below(folder, &self.layout.write));
        Ipc::new(owner, notes, shared_folder, self.refusals.clone())
    }
}
