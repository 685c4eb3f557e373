//! The keeper: a small process that runs one session, or one job at a time.
//!
//! It owns the terminal or pipes, the logs and the command's deadline, so none of them depends on a
//! server being alive.

mod audience;
mod capture;
mod changes;
mod duties;
mod end;
mod forker;
mod highlights;
mod job;
mod lookups;
mod marks;
pub(crate) mod protocol;
mod screen;
mod secrets;
mod shell;
mod spawn;
pub(crate) mod wire;

use std::io;
use std::os::fd::AsFd;
use std::time::Instant;

use rustix::event::PollFlags;

pub(crate) use end::{Ending, Halting, end_stray};
pub(crate) use forker::Forker;

use crate::sys::{self, signals::Signals};
use protocol::{Numbered, Request, Work};

/// Serves the server whose socket is standard input.
pub(crate) fn run() -> io::Result<()> {
    let Some(mut server) = forker::fork_keepers()? else {
        return Ok(());
    };
    let signals = Signals::catch(&[
        libc::SIGCHLD,
        libc::SIGTERM,
        libc::SIGIO,
        end::ON_REQUEST.as_raw(),
    ])?;
    let mut kept = job::Kept::default();
    while server.is_open() {
        let Some(Numbered { request, .. }) = server.next_request() else {
            kept.sandbox
                .take_if(|sandbox| sandbox.expires <= Instant::now());
            let until = kept.sandbox.as_ref().map(|sandbox| sandbox.expires);
            let ready = sys::wait(
                &[server.interest(), (signals.as_fd(), PollFlags::IN)],
                until,
            )?;
            if !ready[1].is_empty() && signals.take().contains(&libc::SIGTERM) {
                break;
            }
            server.pump(ready[0]);
            continue;
        };
        // Anything else was meant for the last job, and came too late.
        let Request::Start(spec) = request else {
            continue;
        };
        spec.agent_writable.apply();
        match spec.work {
            Work::Shell { .. } => return shell::serve(*spec, server, &signals),
            Work::Job { .. } => job::serve(*spec, &mut server, &signals, &mut kept)?,
        }
    }
    Ok(())
}
