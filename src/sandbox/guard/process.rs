//! What the guard needs to know about other processes.

use std::os::fd::{AsRawFd, OwnedFd};

use rustix::io::{Errno, Result};
use rustix::process::{Pid, PidfdFlags, getpid, pidfd_open};

use crate::sys::processes::ancestors;

const PIDFD_THREAD: PidfdFlags = PidfdFlags::from_bits_retain(libc::O_EXCL as u32);

pub(super) fn pid(number: i32) -> Option<Pid> {
    Pid::from_raw(number.max(0))
}

/// A path by which the keeper reaches this very file.
pub(super) fn link_to(file: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

/// The `status` file of a process or thread.
pub(super) struct Status(String);

impl Status {
    pub(super) fn of(thread: Pid) -> Result<Self> {
        let bytes = std::fs::read(format!("/proc/{}/status", thread.as_raw_pid()));
        let bytes = bytes.map_err(|_| Errno::SRCH)?;
        Ok(Self(String::from_utf8_lossy(&bytes).into_owned()))
    }

    pub(super) fn field(&self, name: &str) -> &str {
        let mut lines = self.0.lines();
        let value = lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        value.unwrap_or_default().trim()
    }

    /// A set of signals. Bit 0 is signal 1.
    pub(super) fn signals(&self, name: &str) -> u64 {
        u64::from_str_radix(self.field(name), 16).unwrap_or(0)
    }

    pub(super) fn process(&self) -> Result<Pid> {
        self.field("Tgid")
            .parse()
            .ok()
            .and_then(pid)
            .ok_or(Errno::SRCH)
    }
}

/// Whether a command of this keeper started it.
pub(super) fn is_descendant(thread: Pid) -> bool {
    let keeper = getpid();
    // An ancestor that exits meanwhile cuts the walk short, so it is tried twice.
    (0..2).any(|_| ancestors(thread).any(|ancestor| ancestor == keeper))
}

/// A pidfd through which the thread's descriptors can be taken.
pub(super) fn handle(thread: Pid) -> Result<OwnedFd> {
    match pidfd_open(thread, PIDFD_THREAD) {
        // Before Linux 6.9, only a whole process has one.
        Err(Errno::INVAL) => pidfd_open(Status::of(thread)?.process()?, PidfdFlags::empty()),
        outcome => outcome,
    }
}
