//! POSIX message queues. The keeper opens and removes them under names that start with their owner's.

use std::ffi::CString;
use std::os::fd::{AsFd, FromRawFd, OwnedFd, RawFd};

use libc::{SYS_mq_open, SYS_mq_unlink, c_long, syscall};
use rustix::io::{Errno, Result};

use crate::sandbox::guard::bpf::{Action::Trap, Cases};
use crate::sandbox::guard::call::{Call, Reply};
use crate::sandbox::guard::listener::checked;

const CALLS: [c_long; 2] = [SYS_mq_open, SYS_mq_unlink];
/// The size of `mq_attr`.
const ATTRIBUTE_WORDS: usize = 8;

pub(super) fn table() -> Vec<(c_long, Cases)> {
    CALLS.map(|call| (call, vec![(vec![], Trap)])).into()
}

pub(super) fn answer(owner: &str, call: &Call) -> Option<Result<Reply>> {
    (CALLS.contains(&call.number)).then(|| carry_out(owner, call).map(Reply::Done))
}

fn carry_out(owner: &str, call: &Call) -> Result<i64> {
    let name = [owner.as_bytes(), b".", &call.read_path(call.arguments[0])?].concat();
    let name = CString::new(name).map_err(|_| Errno::INVAL)?;
    if call.number == SYS_mq_unlink {
        // SAFETY: the kernel only reads the name, which outlives the call.
        return checked(unsafe { syscall(SYS_mq_unlink, name.as_ptr()) });
    }
    let (flags, address) = (call.int(1), call.arguments[3]);
    let has_attributes = flags & libc::O_CREAT != 0 && address != 0;
    let attributes = has_attributes.then(|| call.read_words(address, ATTRIBUTE_WORDS));
    let attributes = attributes.transpose()?;
    let pointer = attributes.as_ref().map_or(std::ptr::null(), Vec::as_ptr);
    // SAFETY: the kernel only reads the name and the attributes, which outlive the call.
    let opened =
        checked(unsafe { syscall(SYS_mq_open, name.as_ptr(), flags, call.int(2), pointer) })?;
    // SAFETY: the descriptor is new, and has no other owner.
    let queue = unsafe { OwnedFd::from_raw_fd(opened as RawFd) };
    call.give(queue.as_fd(), libc::O_CLOEXEC)
}
