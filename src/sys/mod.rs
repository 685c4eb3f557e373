//! The parts of a keeper that are particular to Linux.

#[cfg(not(target_os = "linux"))]
compile_error!("mcp-wezterm runs on Linux only: host::os, sandbox and state::folder need porting");

pub(crate) mod cached;
pub(crate) mod identity;
pub(crate) mod processes;
pub(crate) mod signals;
pub(crate) mod waiting;

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::termios::{LocalModes, tcgetattr};

/// Leaves the server's process tree and session, both of which clients kill whole, and adopts
/// whatever the commands orphan.
pub(crate) fn detach() -> io::Result<()> {
    // SAFETY: a keeper has one thread, so the child may go on with anything.
    match unsafe { libc::fork() } {
        0 => {}
        -1 => return Err(io::Error::last_os_error()),
        _ => std::process::exit(0),
    }
    rustix::process::setsid()?;
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    rustix::thread::set_name(c"mcp-wezterm")?;
    // So that no keeper keeps a file system busy.
    std::env::set_current_dir("/")
}

/// Waits for any of `interests`, and returns what is ready of each.
pub(crate) fn wait(
    interests: &[(BorrowedFd<'_>, PollFlags)],
    until: Option<Instant>,
) -> io::Result<Vec<PollFlags>> {
    let mut polled: Vec<_> = interests
        .iter()
        .map(|(fd, flags)| PollFd::new(fd, *flags))
        .collect();
    let left = until.map(|until| until.saturating_duration_since(Instant::now()));
    let timeout = left.and_then(|left| Timespec::try_from(left).ok());
    match rustix::event::poll(&mut polled, timeout.as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(polled.iter().map(PollFd::revents).collect()),
        Err(error) => Err(error.into()),
    }
}

/// Line mode without echo is how programs ask for passwords.
pub(crate) fn hides_input(terminal: impl AsFd) -> bool {
    tcgetattr(terminal).is_ok_and(|modes| {
        modes.local_modes & (LocalModes::ICANON | LocalModes::ECHO) == LocalModes::ICANON
    })
}

pub(crate) fn is_readable(fd: BorrowedFd<'_>) -> bool {
    let ready = wait(&[(fd, PollFlags::IN)], Some(Instant::now()));
    ready.is_ok_and(|ready| ready[0].contains(PollFlags::IN))
}
