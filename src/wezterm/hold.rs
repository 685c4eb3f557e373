//! Holding keys back from a session whose pane has just opened, or was put in front by an agent.
//! Keys that arrive then were meant for another place.
//!
//! The hold is a file in the session's folder, whose time says when the pane appeared.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use crate::background::blocking;
use crate::store::SessionFolder;

/// Someone who types after a pause this long has had time to see the pane.
pub(super) const PAUSE: Duration = Duration::from_millis(700);
/// A hold whose server dies before the pane appears ends after this.
const MAX_APPEARING_TIME: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct KeyHold(PathBuf);

impl KeyHold {
    pub(crate) fn of(folder: &SessionFolder) -> Self {
        Self(folder.path().join("keys-held"))
    }

    /// Holds keys back during `appear`, and then until the typing pauses.
    pub(super) async fn during<T>(hold: Option<&Self>, appear: impl Future<Output = T>) -> T {
        let mark = async |time| {
            if let Some(hold) = hold.cloned() {
                let _ = blocking(move || Ok(hold.mark(time))).await;
            }
        };
        mark(SystemTime::now() + MAX_APPEARING_TIME).await;
        let outcome = appear.await;
        mark(SystemTime::now()).await;
        outcome
    }

    fn mark(&self, time: SystemTime) -> std::io::Result<()> {
        File::create(&self.0)?.set_modified(time)
    }

    /// Whether keys that arrive now have to be dropped. Each that is prolongs the hold.
    pub(crate) fn drops_keys(&self) -> bool {
        let Ok(since) = self.0.metadata().and_then(|file| file.modified()) else {
            return false;
        };
        match since.elapsed() {
            Ok(quiet) if quiet < PAUSE => drop(self.mark(SystemTime::now())),
            Err(ahead) if ahead.duration() <= MAX_APPEARING_TIME => {}
            _ => {
                let _ = fs::remove_file(&self.0);
                return false;
            }
        }
        true
    }
}
