//! Waiting for descriptors without an async runtime.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;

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

pub(crate) fn is_readable(fd: BorrowedFd<'_>) -> bool {
    let ready = wait(&[(fd, PollFlags::IN)], Some(Instant::now()));
    ready.is_ok_and(|ready| ready[0].contains(PollFlags::IN))
}
