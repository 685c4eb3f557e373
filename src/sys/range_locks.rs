//! Locks on some bytes of a file. They belong to the open file, and end when it is closed. None waits.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

use libc::{F_OFD_GETLK, F_OFD_SETLK, F_RDLCK, F_UNLCK, F_WRLCK, c_int};

/// False if another open file has a lock there.
pub(crate) fn lock(file: &File, bytes: Range<i64>) -> io::Result<bool> {
    match control(file, F_OFD_SETLK, F_WRLCK, bytes) {
        Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => Ok(false),
        outcome => outcome.and(Ok(true)),
    }
}

pub(crate) fn lock_shared(file: &File, bytes: Range<i64>) -> io::Result<()> {
    control(file, F_OFD_SETLK, F_RDLCK, bytes).map(drop)
}

pub(crate) fn unlock(file: &File, bytes: Range<i64>) {
    // To the kernel, a length of 0 means all that follows.
    if !bytes.is_empty() {
        let _ = control(file, F_OFD_SETLK, F_UNLCK, bytes);
    }
}

/// True in doubt.
pub(crate) fn is_locked_by_other(file: &File, bytes: Range<i64>) -> bool {
    control(file, F_OFD_GETLK, F_WRLCK, bytes).ok() != Some(F_UNLCK)
}

/// Returns the kind of lock that the kernel has answered with.
fn control(file: &File, request: c_int, kind: c_int, bytes: Range<i64>) -> io::Result<c_int> {
    let mut lock = libc::flock {
        l_type: kind as _,
        l_whence: libc::SEEK_SET as _,
        l_start: bytes.start,
        l_len: bytes.end - bytes.start,
        l_pid: 0,
    };
    // SAFETY: both requests touch only `lock`.
    match unsafe { libc::fcntl(file.as_raw_fd(), request, &raw mut lock) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(lock.l_type.into()),
    }
}
