//! The kernel's interface for trapping system calls and answering them.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};

use libc::{seccomp_notif, sock_filter};
use rustix::event::PollFlags;
use rustix::io::{Errno, Result};

use crate::sandbox::system::kernel_abi;
use crate::sys;

const SET_FLAGS: libc::Ioctl = 0x4008_2104;
const SYNC_WAKE_UP: libc::c_ulong = 1;
/// Kernels with this Landlock end a blocked receive once no process uses the filter.
const ENDS_RECEIVE_ABI: i32 = 6;

/// The result of a call made through libc.
pub(super) fn checked(returned: i64) -> Result<i64> {
    match returned {
        -1 => Err(errno_of(io::Error::last_os_error())),
        value => Ok(value),
    }
}

pub(super) fn errno_of(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::ACCESS)
}

/// Filters the calling process for good, and returns the listener. It allocates nothing.
pub(super) fn install(program: &[sock_filter]) -> Result<RawFd> {
    let install = |more| set_filter(program, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | more);
    // Since Linux 5.19, a signal need not restart a call that the keeper is carrying out.
    let installed = match install(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV) {
        Err(Errno::INVAL) => install(0),
        outcome => outcome,
    };
    installed.map(|listener| listener as RawFd)
}

/// Filters the calling process for good with a program that traps nothing. It allocates nothing.
pub(super) fn install_alone(program: &[sock_filter]) -> Result<()> {
    set_filter(program, 0).map(drop)
}

fn set_filter(program: &[sock_filter], flags: libc::c_ulong) -> Result<i64> {
    let program = libc::sock_fprog {
        len: program.len() as u16,
        filter: program.as_ptr().cast_mut(),
    };
    // Without SPEC_ALLOW, kernels before 5.16 slow a filtered process down.
    let flags = flags | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    let mode = libc::SECCOMP_SET_MODE_FILTER;
    // SAFETY: the kernel only reads the program, which outlives the call.
    checked(unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) })
}

pub(super) struct Listener {
    file: OwnedFd,
    /// Whether a receive may block. That saves a poll for each call, and shortens the time in
    /// which a signal makes the call fail.
    waits_in_receive: bool,
}

impl Listener {
    pub(super) fn new(listener: OwnedFd) -> Self {
        // Since Linux 6.6, caller and keeper can take turns on one processor, which is faster.
        // SAFETY: the request takes a number, and touches no memory.
        unsafe { libc::ioctl(listener.as_raw_fd(), SET_FLAGS, SYNC_WAKE_UP) };
        Self {
            file: listener,
            waits_in_receive: kernel_abi() >= ENDS_RECEIVE_ABI,
        }
    }

    /// # Safety
    /// `T` must be the structure that `request` takes.
    unsafe fn control<T>(&self, request: libc::Ioctl, data: &mut T) -> Result<i64> {
        let data = std::ptr::from_mut(data);
        // SAFETY: the caller vouches for the type.
        checked(unsafe { libc::ioctl(self.file.as_raw_fd(), request, data) }.into())
    }

    /// Waits for a call. None once no process uses the filter.
    pub(super) fn next(&self) -> Option<seccomp_notif> {
        let mut polls = !self.waits_in_receive;
        loop {
            if polls {
                let ready = sys::wait(&[(self.file.as_fd(), PollFlags::IN)], None).ok()?[0];
                match (
                    ready.contains(PollFlags::IN),
                    ready.contains(PollFlags::HUP),
                ) {
                    (true, _) => {}
                    (false, true) => return None,
                    (false, false) => continue,
                }
            }
            // SAFETY: it holds numbers only, and the kernel wants them zero.
            let mut call: seccomp_notif = unsafe { std::mem::zeroed() };
            // SAFETY: this is the request's structure.
            match unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) } {
                Ok(_) => return Some(call),
                // A signal took the caller away, or the last process has ended.
                Err(Errno::NOENT | Errno::INTR) => polls = true,
                Err(_) => return None,
            }
        }
    }

    pub(super) fn is_waiting(&self, mut id: u64) -> bool {
        // SAFETY: the request takes the id.
        unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut id) }.is_ok()
    }

    /// Ends the call with `outcome`. With None, the kernel carries it out.
    pub(super) fn answer(&self, id: u64, outcome: Option<Result<i64>>) {
        let (val, error, flags) = match outcome {
            Some(Ok(value)) => (value, 0, 0),
            Some(Err(errno)) => (0, -errno.raw_os_error(), 0),
            None => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
        };
        let mut answer = libc::seccomp_notif_resp {
            id,
            val,
            error,
            flags,
        };
        // SAFETY: this is the request's structure. It fails only if the caller is gone.
        let _ = unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut answer) };
    }

    /// Gives the caller a copy of `file`, and returns its number there. That is `number`, if one is named.
    pub(super) fn give(
        &self,
        id: u64,
        file: BorrowedFd<'_>,
        flags: i32,
        number: Option<i32>,
    ) -> Result<i64> {
        let mut gift = libc::seccomp_notif_addfd {
            id,
            flags: number.map_or(0, |_| libc::SECCOMP_ADDFD_FLAG_SETFD as u32),
            srcfd: file.as_raw_fd() as u32,
            newfd: number.unwrap_or(0).cast_unsigned(),
            newfd_flags: (flags & libc::O_CLOEXEC) as u32,
        };
        // SAFETY: this is the request's structure.
        unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut gift) }
    }
}
