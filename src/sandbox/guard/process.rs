//! What the guard needs to know about other processes.

use std::cell::{OnceCell, RefCell};
use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use rustix::fs::{self, Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};

use super::held_sockets::can_copy_descriptors;
use crate::sys::processes::ancestors;

pub(super) const LOOK: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
const PIDFD_THREAD: PidfdFlags = PidfdFlags::from_bits_retain(libc::O_EXCL as u32);

pub(super) fn pid(number: i32) -> Option<Pid> {
    Pid::from_raw(number.max(0))
}

/// What is held open of the latest caller. Each is tied to that thread, and fails once it has ended.
struct Latest {
    thread: Pid,
    /// Its folder in `/proc`.
    folder: OwnedFd,
    pidfd: OnceCell<Option<OwnedFd>>,
}

/// A failure may come of an earlier thread with the same id, so `act` then gets a second try.
fn with_caller<T>(thread: Pid, act: impl Fn(&Latest) -> Result<T>) -> Result<T> {
    thread_local! {
        static LATEST: RefCell<Option<Latest>> = const { RefCell::new(None) };
    }
    LATEST.with_borrow_mut(|latest| {
        let known = latest.as_ref().filter(|it| it.thread == thread);
        if let Some(Ok(outcome)) = known.map(&act) {
            return Ok(outcome);
        }
        let folder = format!("/proc/{}", thread.as_raw_pid());
        act(latest.insert(Latest {
            thread,
            folder: fs::open(folder, LOOK, Mode::empty())?,
            pidfd: OnceCell::new(),
        }))
    })
}

/// Names what a link in the thread's folder of `/proc` leads to, such as `cwd` or `fd/3`.
pub(super) fn follow(thread: Pid, link: &str) -> Result<OwnedFd> {
    with_caller(thread, |it| {
        fs::openat(&it.folder, link, LOOK, Mode::empty())
    })
}

/// The text of such a link.
pub(super) fn read_link(thread: Pid, link: &str) -> Result<PathBuf> {
    let text = with_caller(thread, |it| fs::readlinkat(&it.folder, link, Vec::new()))?;
    Ok(OsString::from_vec(text.into_bytes()).into())
}

/// A copy of one of the thread's descriptors, which takes a quarter of the time of [`follow`].
/// None before Linux 6.9, and where that is forbidden.
pub(super) fn copy_descriptor(thread: Pid, descriptor: i32) -> Option<OwnedFd> {
    let copy = |it: &Latest| {
        let pidfd = it
            .pidfd
            .get_or_init(|| pidfd_open(thread, PIDFD_THREAD).ok());
        let copy = |pidfd| pidfd_getfd(pidfd, descriptor, PidfdGetfdFlags::empty());
        pidfd.as_ref().map(copy).transpose()
    };
    can_copy_descriptors().then(|| with_caller(thread, copy).ok())??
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
