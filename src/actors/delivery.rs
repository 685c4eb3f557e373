//! Whether results reach the client. A cursor must not be saved past text that never did.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// When the write that is under way, or that failed, began.
#[derive(Clone, Default)]
pub(crate) struct Delivery(Arc<Mutex<Option<Instant>>>);

impl Delivery {
    pub(crate) fn set_writing(&self, is_writing: bool) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = is_writing.then(Instant::now);
    }

    pub(super) fn is_stuck_for(&self, time: Duration) -> bool {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .is_some_and(|since| since.elapsed() >= time)
    }
}
