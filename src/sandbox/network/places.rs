//! The limit on the proxy's connections, and how idle ones make room for new ones.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};

/// Each takes two of the keeper's usual 1024 descriptors.
pub(super) const MAX_CONNECTIONS: usize = 320;
/// How long a further connection waits for a place.
const PATIENCE: Duration = Duration::from_secs(10);
/// How often it asks the others to make room.
const ASK_EVERY: Duration = Duration::from_millis(100);
/// A connection is not closed before it has had this long to send its first request.
const MIN_AGE: Duration = Duration::from_secs(1);

pub(super) struct Places {
    free: Arc<Semaphore>,
    wanted: Arc<Notify>,
}

/// All that works for a connection holds this.
pub(super) struct Place {
    _permit: OwnedSemaphorePermit,
    wanted: Arc<Notify>,
}

impl Places {
    pub(super) fn new() -> Self {
        Self {
            free: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
            wanted: Arc::default(),
        }
    }

    /// None if every place stays taken.
    pub(super) async fn take(&self) -> Option<Place> {
        let ask_for_room = async {
            loop {
                self.wanted.notify_waiters();
                sleep(ASK_EVERY).await;
            }
        };
        let permit = tokio::select! {
            biased;
            permit = timeout(PATIENCE, Arc::clone(&self.free).acquire_owned()) => permit.ok()?.ok()?,
            never = ask_for_room => never,
        };
        Some(Place {
            _permit: permit,
            wanted: Arc::clone(&self.wanted),
        })
    }
}

impl Place {
    /// Returns once another connection waits for a place.
    pub(super) async fn is_wanted(&self) {
        sleep(MIN_AGE).await;
        self.wanted.notified().await;
    }
}
