//! A program that has the whole screen. Its drawing is not logged: callers get the screen instead.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// The copy of the screen that `top` shows is written at most this often.
const COPY_INTERVAL: Duration = Duration::from_millis(250);

pub(super) struct FullScreen {
    /// Whether a server has read the screen. If none has, it is logged in the end.
    pub(super) was_read: bool,
    copy: PathBuf,
    pub(super) copy_due: Option<Instant>,
}

impl FullScreen {
    pub(super) fn new(copy: PathBuf) -> Self {
        Self {
            was_read: false,
            copy,
            copy_due: None,
        }
    }

    pub(super) fn saw_drawing(&mut self) {
        self.copy_due
            .get_or_insert_with(|| Instant::now() + COPY_INTERVAL);
    }

    pub(super) fn on_time(&mut self, now: Instant, text: impl FnOnce() -> String) {
        if self.copy_due.take_if(|due| *due <= now).is_some() {
            // Only a preview depends on it.
            let _ = fs::write(&self.copy, text());
        }
    }
}

impl Drop for FullScreen {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.copy);
    }
}
