//! What a keeper does when its files are removed from under it.

use std::time::{Duration, Instant};

use super::state::Session;
use crate::error::{Code, Result};

/// A removal of the whole folder is given this long to finish.
const REMOVAL_TIME: Duration = Duration::from_millis(500);

impl Session {
    pub(super) fn on_removal(&mut self) {
        self.files_check = Some(Instant::now() + REMOVAL_TIME);
    }

    /// Recreates a removed socket. If the status file is gone, no new client can find the session.
    pub(super) fn check_files(&mut self) {
        let folder = &self.shell.spec.folder;
        self.is_unreachable = !folder.status_file().exists()
            || (!folder.socket().exists() && self.clients.listen_again(&folder.socket()).is_err());
    }

    pub(super) fn end_if_unreachable(&mut self) {
        if self.is_unreachable && self.clients.unattended_since().is_some() {
            self.kill();
        }
    }

    /// The shell reads a command from the session's folder, and would fail in silence.
    pub(super) fn require_files(&self) -> Result<()> {
        let folder = &self.shell.spec.folder;
        if !self.is_unreachable
            && (self.shell.is_remote() || folder.shell().join("command").exists())
        {
            return Ok(());
        }
        Err(Code::StorageFailed.because(format!(
            "the session's files in {} have been removed, so nothing ran. End it with kill_session, and start a new one",
            folder.path().display()
        )))
    }
}
