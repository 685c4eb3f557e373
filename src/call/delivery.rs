//! Whether results reach the client. A cursor must not be saved past text that never did.

use std::time::{Duration, Instant};

use tokio::sync::watch;

/// When the write that is under way, or that failed, began.
#[derive(Clone, Default)]
pub(crate) struct Delivery(watch::Sender<Option<Instant>>);

impl Delivery {
    pub(crate) fn set_writing(&self, is_writing: bool) {
        self.0.send_replace(is_writing.then(Instant::now));
    }

    pub(crate) fn is_stuck_for(&self, time: Duration) -> bool {
        self.0.borrow().is_some_and(|since| since.elapsed() >= time)
    }
}
