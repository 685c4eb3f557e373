//! Keepers that wait for a job, which saves it a few milliseconds.

use std::time::Duration;

use tokio::net::UnixStream;
use tokio::time::Instant;

/// While jobs come and go, and when none has for [`BUSY_TIME`].
const MAX_WHILE_BUSY: usize = 64;
const MAX_AT_REST: usize = 4;
const BUSY_TIME: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Spares {
    keepers: Vec<UnixStream>,
    busy_until: Option<Instant>,
}

impl Spares {
    pub(super) fn keep(&mut self, keeper: UnixStream) {
        self.keepers
            .extend((self.keepers.len() < MAX_WHILE_BUSY).then_some(keeper));
        self.busy_until = (self.keepers.len() > MAX_AT_REST).then(|| Instant::now() + BUSY_TIME);
    }

    pub(super) fn take(&mut self) -> Option<UnixStream> {
        self.keepers.pop()
    }

    /// Lets go of those that are no longer needed. Returns when to do so again.
    pub(super) fn shrink(&mut self) -> Option<Instant> {
        if self
            .busy_until
            .take_if(|until| *until <= Instant::now())
            .is_some()
        {
            self.keepers.truncate(MAX_AT_REST);
        }
        self.busy_until
    }
}
