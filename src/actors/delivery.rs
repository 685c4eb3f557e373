//! Results on their way to the client. A cursor must not be saved past text that never reached it,
//! and no more results are built while it does not read.

use std::time::{Duration, Instant};

use tokio::sync::watch;

/// Past this, large results wait to be built.
const MAX_WAITING_BYTES: usize = 16 << 20;
/// Past this, no more requests are read.
const MAX_BACKLOG_BYTES: usize = 2 * MAX_WAITING_BYTES;

#[derive(Clone, Default)]
pub(crate) struct Delivery {
    /// When the write that is under way, or that failed, began.
    writing: watch::Sender<Option<Instant>>,
    /// The memory of all results that are being built or wait to be written.
    held: watch::Sender<usize>,
}

/// Counts towards the limits until it is dropped.
#[derive(Debug)]
pub(crate) struct Share {
    held: watch::Sender<usize>,
    bytes: usize,
}

impl Drop for Share {
    fn drop(&mut self) {
        self.held.send_modify(|held| *held -= self.bytes);
    }
}

impl Delivery {
    pub(crate) fn set_writing(&self, is_writing: bool) {
        self.writing.send_replace(is_writing.then(Instant::now));
    }

    pub(crate) fn is_stuck_for(&self, time: Duration) -> bool {
        self.writing
            .borrow()
            .is_some_and(|since| since.elapsed() >= time)
    }

    pub(crate) fn hold(&self, bytes: usize) -> Share {
        self.held.send_modify(|held| *held += bytes);
        Share {
            held: self.held.clone(),
            bytes,
        }
    }

    pub(crate) fn has_room(&self) -> bool {
        *self.held.borrow() < MAX_WAITING_BYTES
    }

    pub(crate) async fn room(&self) {
        self.below(MAX_WAITING_BYTES).await;
    }

    pub(crate) async fn room_for_requests(&self) {
        self.below(MAX_BACKLOG_BYTES).await;
    }

    async fn below(&self, limit: usize) {
        // `self` holds the channel's sender, so the wait cannot fail.
        let _ = self.held.subscribe().wait_for(|held| *held < limit).await;
    }
}
