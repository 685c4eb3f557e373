//! Signals as a descriptor to poll.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};

pub(crate) struct Signals(OwnedFd);

pub(super) fn set_of(signals: &[i32]) -> libc::sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: sigemptyset initialises the set, and sigaddset only changes it.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for &signal in signals {
            libc::sigaddset(set.as_mut_ptr(), signal);
        }
        set.assume_init()
    }
}

/// Blocks exactly `signals`. It allocates nothing, so it may run between fork and exec.
pub(super) fn block_only(signals: &[i32]) {
    // SAFETY: the set is initialised, and the old one is not asked for.
    unsafe { libc::sigprocmask(libc::SIG_SETMASK, &set_of(signals), std::ptr::null_mut()) };
}

impl Signals {
    pub(crate) fn catch(signals: &[i32]) -> io::Result<Self> {
        // What the client ignored (nohup does) would stay ignored in every command.
        for signal in (1..libc::SIGSYS).filter(|&signal| signal != libc::SIGPIPE) {
            // SAFETY: the default action involves no handler.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        // A file size limit is then a failed write, like a full disk.
        block_only(&[signals, &[libc::SIGXFSZ]].concat());
        let flags = libc::SFD_CLOEXEC | libc::SFD_NONBLOCK;
        // SAFETY: the set is initialised.
        match unsafe { libc::signalfd(-1, &set_of(signals), flags) } {
            -1 => Err(io::Error::last_os_error()),
            // SAFETY: the descriptor is new, so nothing else owns it.
            fd => Ok(Self(unsafe { OwnedFd::from_raw_fd(fd) })),
        }
    }

    /// The signals that arrived since the last call.
    pub(crate) fn take(&self) -> Vec<i32> {
        // Each record starts with its signal's number.
        let mut records = [[0; size_of::<libc::signalfd_siginfo>()]; 8];
        let bytes = rustix::io::read(&self.0, records.as_flattened_mut()).unwrap_or(0);
        let arrived = records.iter().take(bytes / records[0].len());
        arrived
            .map(|r| i32::from_ne_bytes([r[0], r[1], r[2], r[3]]))
            .collect()
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
