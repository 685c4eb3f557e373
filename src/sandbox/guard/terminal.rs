//! Lets a command open new pseudo-terminals while `/dev/pts`, with the person's own, is closed to it.

use std::os::fd::AsFd;

use rustix::fs::{fstat, makedev};
use rustix::io::{Errno, Result};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer};

use super::call::{Call, Reply};

/// Answers TIOCGPTPEER, by which `openpty` gets the other end of a terminal that it has made.
pub(super) fn open_peer(call: &Call) -> Result<Reply> {
    let (master, ptmx) = (call.take(call.int(0))?, makedev(5, 2));
    if fstat(&master)?.st_rdev != ptmx {
        return Err(Errno::NOTTY);
    }
    let wanted =
        OpenptFlags::from_bits_retain((call.int(2) & (libc::O_ACCMODE | libc::O_NONBLOCK)) as u32);
    let peer = ioctl_tiocgptpeer(master, wanted | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    call.give(peer.as_fd(), call.int(2)).map(Reply::Done)
}
