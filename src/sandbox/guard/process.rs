//! What the guard needs to know about other processes.

use std::cell::RefCell;
use std::os::fd::OwnedFd;

use rustix::fs::{self, Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::process::{Pid, PidfdFlags, getpid, pidfd_open};

use crate::sys::processes::ancestors;

const PIDFD_THREAD: PidfdFlags = PidfdFlags::from_bits_retain(libc::O_EXCL as u32);

pub(super) fn pid(number: i32) -> Option<Pid> {
    Pid::from_raw(number.max(0))
}

/// Names what a link in the thread's folder of `/proc` leads to, such as `cwd` or `fd/3`.
pub(super) fn follow(thread: Pid, link: &str) -> Result<OwnedFd> {
    thread_local! {
        /// The latest caller's folder. It is tied to that thread, and is empty once the thread has ended.
        static LATEST: RefCell<Option<(Pid, OwnedFd)>> = const { RefCell::new(None) };
    }
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let open = |folder: &OwnedFd| fs::openat(folder, link, flags, Mode::empty());
    LATEST.with_borrow_mut(|latest| {
        let known = latest.as_ref().filter(|(owner, _)| *owner == thread);
        if let Some(Ok(file)) = known.map(|(_, folder)| open(folder)) {
            return Ok(file);
        }
        let folder = format!("/proc/{}", thread.as_raw_pid());
        let folder = fs::open(folder, flags, Mode::empty())?;
        open(&latest.insert((thread, folder)).1)
    })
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
