//! Identifying a process by asking the kernel. A PID from a file cannot be trusted: it may be
//! stale, damaged, or of another PID namespace.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Dir, Mode, OFlags};
use rustix::process::{Pid, Signal, getpid};

use super::processes::numbered;

/// A pidfd: the process's open folder in `/proc`. It prevents signalling a reused PID.
pub(crate) struct Process(OwnedFd);

impl Process {
    fn open(pid: Pid) -> Option<Self> {
        let folder = File::open(format!("/proc/{}", pid.as_raw_pid())).ok()?;
        Some(Self(folder.into()))
    }

    fn open_inside(&self, name: &str) -> Option<OwnedFd> {
        rustix::fs::openat(&self.0, name, OFlags::CLOEXEC, Mode::empty()).ok()
    }

    fn read(&self, name: &str) -> Vec<u8> {
        let mut bytes = Vec::new();
        let _ = self
            .open_inside(name)
            .map(|file| File::from(file).read_to_end(&mut bytes));
        bytes
    }

    /// The process that took the exclusive lock on `file`. `hint` only says where to look first.
    pub(crate) fn holding_lock(file: &Path, hint: u32) -> Option<Self> {
        let file = rustix::fs::stat(file).ok()?;
        let hint = i32::try_from(hint).ok().and_then(Pid::from_raw);
        let mut candidates = hint.into_iter().chain(numbered("/proc"));
        candidates.find_map(|pid| Self::open(pid).filter(|found| found.has_locked(pid, &file)))
    }

    /// Whether it was `pid` that took the exclusive lock on `file`.
    pub(crate) fn holds_lock(pid: Pid, file: &Path) -> bool {
        let found = Self::open(pid).zip(rustix::fs::stat(file).ok());
        found.is_some_and(|(process, file)| process.has_locked(pid, &file))
    }

    fn has_locked(&self, pid: Pid, file: &rustix::fs::Stat) -> bool {
        let descriptors = self.open_inside("fd").and_then(|list| Dir::new(list).ok());
        // A child shares the lock until it execs, but the kernel names the one that took it.
        let lock = format!("WRITE {} ", pid.as_raw_pid());
        descriptors.into_iter().flatten().flatten().any(|entry| {
            let fd = entry.file_name().to_string_lossy();
            let is_locked = String::from_utf8_lossy(&self.read(&format!("fdinfo/{fd}")))
                .lines()
                .any(|line| line.starts_with("lock:") && line.contains(&lock));
            is_locked
                && rustix::fs::statat(&self.0, format!("fd/{fd}"), AtFlags::empty())
                    .is_ok_and(|open| (open.st_dev, open.st_ino) == (file.st_dev, file.st_ino))
        })
    }

    /// The other processes with `entry` in their environment. Once their keeper is gone, nothing else
    /// identifies them.
    pub(crate) fn marked(entry: &str) -> impl Iterator<Item = Self> {
        let others = numbered("/proc").filter(|&pid| pid != getpid());
        others.filter_map(Self::open).filter(move |process| {
            let environment = process.read("environ");
            let mut entries = environment.split(|&byte| byte == 0);
            entries.any(|own| own == entry.as_bytes())
        })
    }

    /// The processes with exactly these arguments.
    pub(crate) fn running(arguments: &[&str]) -> impl Iterator<Item = Self> {
        let line = arguments.join("\0") + "\0";
        let all = numbered("/proc").filter_map(Self::open);
        all.filter(move |process| process.read("cmdline") == line.as_bytes())
    }

    pub(crate) fn is_running(&self) -> bool {
        !self.read("cmdline").is_empty()
    }

    /// What it has open that has been removed since: the path that each had, and a way to open it.
    pub(crate) fn removed_files(&self) -> Vec<(PathBuf, PathBuf)> {
        let folder = format!("/proc/self/fd/{}/fd", self.0.as_raw_fd());
        let describe = |entry: fs::DirEntry| {
            let target = fs::read_link(entry.path()).ok()?;
            Some((
                target.to_str()?.strip_suffix(" (deleted)")?.into(),
                entry.path(),
            ))
        };
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries.filter_map(describe).collect()
    }

    /// Also wakes it, since a stopped process would not act on the signal.
    pub(crate) fn signal(&self, signal: Signal) {
        for signal in [signal, Signal::CONT] {
            let _ = rustix::process::pidfd_send_signal(&self.0, signal);
        }
    }
}

/// Whether `/proc` shows the PID namespace of this process.
pub(crate) fn proc_is_ours() -> bool {
    let own = getpid().as_raw_pid().to_string();
    fs::read_link("/proc/self").is_ok_and(|link| link == Path::new(&own))
}

/// The process at the other end of a unix socket.
pub(crate) fn peer_pid(socket: impl AsFd) -> io::Result<Pid> {
    // rustix cannot represent the 0 that stands for a process of another namespace.
    let mut peer = libc::ucred {
        pid: 0,
        uid: 0,
        gid: 0,
    };
    let mut length = size_of_val(&peer) as libc::socklen_t;
    let (fd, buffer) = (socket.as_fd().as_raw_fd(), (&raw mut peer).cast());
    // SAFETY: the buffer is a `ucred`, and `length` is its size.
    if unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, buffer, &mut length) } < 0
    {
        return Err(io::Error::last_os_error());
    }
    Pid::from_raw(peer.pid).ok_or_else(|| io::Error::other("it runs in another PID namespace"))
}

/// Reads a file that the process at the other end of `socket` has open as descriptor `fd`.
pub(crate) fn read_peer_file(socket: impl AsFd, fd: i32) -> io::Result<String> {
    fs::read_to_string(format!("/proc/{}/fd/{fd}", peer_pid(socket)?.as_raw_pid()))
}
