//! Ending a session from outside, with or without a connection to its host.

use std::io;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};

use super::os::processes;
use crate::state::{Card, SessionFolder};

/// A host gives up on a process that will not die well before this.
const PATIENCE: Duration = Duration::from_secs(8);
const RECHECK: Duration = Duration::from_millis(2);

/// Blocks until everything that the session started is gone. The host is signalled after `delay`,
/// which leaves time for a request to do the work instead. A signal also reaches a stopped host.
pub(crate) fn end_session(folder: &SessionFolder, delay: Duration) -> io::Result<()> {
    let (began, mut signalled) = (Instant::now(), false);
    loop {
        let seen = Card::look(folder)?;
        // The lock that the host holds proves that the id is still its own.
        let host = Pid::from_raw(seen.card.pid.cast_signed()).filter(|_| seen.has_host);
        let orphans = match host {
            None if seen.lost_host => processes::marked(&seen.card.about.id.marker()),
            _ => Vec::new(),
        };
        if host.is_none() && orphans.is_empty() {
            return Ok(());
        }
        if began.elapsed() > PATIENCE {
            return Err(io::Error::other("its processes are still there after 8 s"));
        }
        processes::signal(&orphans, Signal::KILL);
        if !signalled && began.elapsed() >= delay {
            processes::signal(host.as_slice(), Signal::TERM);
            signalled = true;
        }
        std::thread::sleep(RECHECK);
    }
}
