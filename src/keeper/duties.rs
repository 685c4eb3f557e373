//! What the event loops of a job and of a session both do.

use rustix::process::Pid;

use super::end::ON_REQUEST;
use super::protocol::{Event, FIRST_ID};
use super::wire::Connection;
use crate::error::Error;
use crate::store::{SessionFolder, Status};
use crate::sys::{priority, processes};

/// In these methods, `leader` is the job's process or the session's shell.
#[derive(Default)]
pub(super) struct Duties {
    /// Whether the last reaping found no child process left.
    pub(super) is_childless: bool,
    /// The driver wants a status as soon as [`Status::progress`] differs from this.
    pub(super) watched: Option<[u64; 2]>,
    /// Tells the SIGTERM of a kill from that of a system shutdown.
    pub(super) is_killed_on_request: bool,
    is_group_lowered: bool,
}

impl Duties {
    /// Reaps the children that have exited, and returns the exit code of `leader` if it is among them.
    pub(super) fn on_signals(&mut self, signals: &[i32], leader: Pid) -> Option<i32> {
        let (exited, has_children) = processes::reap();
        self.is_childless = !has_children;
        self.is_killed_on_request |= signals.contains(&ON_REQUEST.as_raw());
        let mut exited = exited.into_iter();
        exited.find_map(|(pid, code)| (pid == leader).then_some(code))
    }

    /// Lowers the priority of the leader's scheduling group. False if that has to be tried again.
    pub(super) fn lower_priority(&mut self, leader: Pid) -> bool {
        self.is_group_lowered = self.is_group_lowered || priority::lower_group(leader);
        self.is_group_lowered
    }

    /// The status event for the driver, if `has_changed` or it was watching for this progress.
    pub(super) fn report(&mut self, status: &Status, has_changed: bool) -> Option<Event> {
        let awaited = self.watched.take_if(|seen| *seen != status.progress());
        (has_changed || awaited.is_some()).then(|| Event::Status(Box::new(status.clone())))
    }
}

/// Removes the folder of a job or session that could not start, and then tells the server why.
pub(super) fn refuse_start(folder: &SessionFolder, server: &mut Connection, error: Error) {
    let _ = std::fs::remove_dir_all(folder.path());
    server.send(&Event::refusal(FIRST_ID, error));
}
