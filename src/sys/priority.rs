//! Under pressure, agents' commands are slowed and killed before anything of the person's, and before
//! the processes by which they are controlled. None of this is reason enough not to run a command.

use std::fs;

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, nice};

/// About a third of the share that other processes get.
const NICENESS: i32 = 5;
/// About a tenth, for work that must not slow the thread that answers calls.
const THREAD_NICENESS: i32 = 10;
/// Above what desktops and browsers give their own processes.
const OOM_SCORE: &[u8] = b"800";

/// For a command's first process. It allocates nothing, so it may run before an exec.
pub(super) fn lower_own() {
    let _ = nice(NICENESS);
    let flags = OFlags::WRONLY | OFlags::CLOEXEC;
    let file = rustix::fs::open(c"/proc/self/oom_score_adj", flags, Mode::empty());
    let _ = file.and_then(|file| rustix::io::write(file, OOM_SCORE));
}

/// On Linux each thread has a niceness of its own.
pub(crate) fn lower_thread() {
    let _ = nice(THREAD_NICENESS);
}

/// Lowers the priority of the leader's autogroup: with autogroups, a process's niceness counts only within its
/// session. False if this has to be tried again, as the kernel takes ten changes a second.
pub(crate) fn lower_group(leader: Pid) -> bool {
    let written = fs::write(
        format!("/proc/{}/autogroup", leader.as_raw_pid()),
        NICENESS.to_string(),
    );
    !written.is_err_and(|cause| cause.raw_os_error() == Some(libc::EAGAIN))
}
