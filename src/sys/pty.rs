//! Pseudo-terminals.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::PathBuf;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{LocalModes, tcgetattr};

/// A new pseudo-terminal: its master, which does not block, its slave, and the slave's path.
pub(crate) fn open_pty() -> io::Result<(OwnedFd, OwnedFd, PathBuf)> {
    let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    pty::unlockpt(&master)?;
    rustix::io::ioctl_fionbio(&master, true)?;
    let path = PathBuf::from(&*pty::ptsname(&master, Vec::new())?.to_string_lossy());
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok((master, rustix::fs::open(&path, flags, Mode::empty())?, path))
}

/// Signals the terminal's foreground processes as a key would, even if they are another user's.
pub(crate) fn signal_foreground(master: impl AsFd, signal: i32) {
    // SAFETY: TIOCSIG takes the signal's number by value, and touches no memory.
    unsafe { libc::ioctl(master.as_fd().as_raw_fd(), libc::TIOCSIG, signal) };
}

/// Line mode without echo is how programs ask for passwords.
pub(crate) fn hides_input(terminal: impl AsFd) -> bool {
    tcgetattr(terminal).is_ok_and(|modes| {
        modes.local_modes & (LocalModes::ICANON | LocalModes::ECHO) == LocalModes::ICANON
    })
}
