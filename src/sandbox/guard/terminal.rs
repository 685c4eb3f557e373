//! Lets a command open new pseudo-terminals while `/dev/pts`, with the person's own, is closed to it.

use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{Mode, OFlags, fstat, makedev, open, stat};
use rustix::io::{Errno, Result};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer};

use super::call::{Call, Reply};
use super::held_sockets::OUT_OF_REACH;

/// Answers TIOCGPTPEER, by which `openpty` gets the other end of a terminal that it has made.
pub(super) fn open_peer(call: &Call) -> Result<Reply> {
    let wanted = call.int(2) & (libc::O_ACCMODE | libc::O_NONBLOCK);
    let flags = (wanted | libc::O_NOCTTY | libc::O_CLOEXEC).cast_unsigned();
    let peer = match call.take(call.int(0)) {
        Err(OUT_OF_REACH) => open_by_number(call, OFlags::from_bits_retain(flags))?,
        Ok(master) if fstat(&master)?.st_rdev == makedev(5, 2) => {
            ioctl_tiocgptpeer(master, OpenptFlags::from_bits_retain(flags))?
        }
        other => return other.and(Err(Errno::NOTTY)),
    };
    call.give(peer.as_fd(), call.int(2)).map(Reply::Done)
}

fn open_by_number(call: &Call, flags: OFlags) -> Result<OwnedFd> {
    let number = || call.describe(call.int(0), "tty-index").ok_or(Errno::NOTTY);
    let (master, ours) = (fstat(call.look(call.int(0))?)?, stat("/dev/ptmx")?);
    if (master.st_dev, master.st_ino) != (ours.st_dev, ours.st_ino) {
        return Err(Errno::NOTTY);
    }
    let first = number()?;
    let peer = open(format!("/dev/pts/{first}"), flags, Mode::empty())?;
    // The number could have gone to another terminal before, but cannot while this end is open.
    (number()? == first).then_some(peer).ok_or(Errno::NOTTY)
}
