//! A child that one thread of a keeper waits for, although the keeper's loop reaps every child.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::process::Child;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use rustix::process::{
    Pid, PidfdFlags, Signal, WaitId, WaitIdOptions, kill_process_group, pidfd_open, waitid,
};

/// Those that are not reaped yet, each with the place for its exit code.
type Unreaped = Vec<(Pid, Arc<OnceLock<i32>>)>;

static UNREAPED: Mutex<Unreaped> = Mutex::new(Vec::new());

/// Nothing is reaped by another thread while this is held.
pub(super) fn unreaped() -> MutexGuard<'static, Unreaped> {
    UNREAPED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// It leads a process group. If this is dropped before it is reaped, the group is killed.
pub(crate) struct Awaited {
    pid: Pid,
    handle: OwnedFd,
    code: Arc<OnceLock<i32>>,
}

impl Awaited {
    pub(crate) fn start(spawn: impl FnOnce() -> io::Result<Child>) -> io::Result<Self> {
        let mut unreaped = unreaped();
        let pid = Pid::from_child(&spawn()?);
        let handle = pidfd_open(pid, PidfdFlags::empty()).inspect_err(|_| {
            let _ = kill_process_group(pid, Signal::KILL);
        })?;
        let code = Arc::default();
        unreaped.push((pid, Arc::clone(&code)));
        Ok(Self { pid, handle, code })
    }

    /// None while it runs.
    pub(crate) fn exit_code(&self) -> Option<i32> {
        let _no_reaping = unreaped();
        self.code.get().copied().or_else(|| {
            let only_look = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
            let status = waitid(WaitId::Pid(self.pid), only_look).ok()??;
            let by_signal = status.terminating_signal().map(|signal| 128 + signal);
            status.exit_status().or(by_signal)
        })
    }
}

/// Readable once it has exited.
impl AsFd for Awaited {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.handle.as_fd()
    }
}

impl Drop for Awaited {
    fn drop(&mut self) {
        // Until it is reaped, its PID cannot be reused.
        let _no_reaping = unreaped();
        if self.code.get().is_none() {
            let _ = kill_process_group(self.pid, Signal::KILL);
        }
    }
}
