//! Ending a session from outside, with or without a connection to its keeper.

use std::io;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::state::{SessionFolder, StatusFile};
use crate::sys::identity::Process;

/// A keeper gives up on a process that will not die well before this.
const PATIENCE: Duration = Duration::from_secs(8);
const RECHECK: Duration = Duration::from_millis(2);
const OUT_OF_SIGHT: &str =
    "it runs in another PID namespace, or as another user. End it from where its server ran";

/// Blocks until everything that the session started is gone. The keeper is signalled after `delay`,
/// which leaves time for a request to do the work instead. A signal also reaches a stopped keeper.
pub(crate) fn end_session(folder: &SessionFolder, delay: Duration) -> io::Result<()> {
    let (began, mut signalled) = (Instant::now(), false);
    loop {
        let probe = StatusFile::probe(folder)?;
        let mut orphans = 0;
        if probe.lost_keeper {
            let marker = probe.file.about.id.marker();
            let kill = |orphan: &Process| orphan.signal(Signal::KILL);
            orphans = Process::marked(&marker).inspect(kill).count();
        }
        if !probe.has_keeper && orphans == 0 {
            return Ok(());
        }
        if began.elapsed() > PATIENCE {
            return Err(io::Error::other("its processes are still there after 8 s"));
        }
        if probe.has_keeper && !signalled && began.elapsed() >= delay {
            match Process::holding_lock(&folder.status_file(), probe.file.pid) {
                Some(host) => host.signal(Signal::TERM),
                None if StatusFile::probe(folder)?.has_keeper => {
                    return Err(io::Error::other(OUT_OF_SIGHT));
                }
                None => {}
            }
            signalled = true;
        }
        std::thread::sleep(RECHECK);
    }
}
