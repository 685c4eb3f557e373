//! Which objects a project has made: an empty file for each, which all its keepers see.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

const MAX_REMEMBERED: usize = 1024;

pub(super) struct Ledger {
    notes: Option<PathBuf>,
    /// In `notes`, for this boot and IPC namespace: elsewhere the same id means another object.
    current: OnceLock<Option<PathBuf>>,
    /// The newest that this keeper made. A segment can still be attached after its removal.
    remembered: Mutex<VecDeque<String>>,
}

impl Ledger {
    pub(super) fn new(notes: Option<PathBuf>) -> Self {
        Self {
            notes,
            current: OnceLock::new(),
            remembered: Mutex::default(),
        }
    }

    fn file(&self, object: &str) -> Option<PathBuf> {
        let open = || open_current(self.notes.as_deref()?).ok();
        Some(self.current.get_or_init(open).as_ref()?.join(object))
    }

    fn remembered(&self) -> MutexGuard<'_, VecDeque<String>> {
        (self.remembered.lock()).unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn add(&self, object: String) {
        // If this fails, the project's other keepers take the object for someone else's.
        let _ = self.file(&object).map(File::create);
        let mut remembered = self.remembered();
        remembered.truncate(MAX_REMEMBERED - 1);
        remembered.push_front(object);
    }

    pub(super) fn has(&self, object: &str) -> bool {
        self.remembered().iter().any(|own| own == object)
            || self.file(object).is_some_and(|file| file.exists())
    }

    pub(super) fn remove(&self, object: &str) {
        let _ = self.file(object).map(fs::remove_file);
    }
}

/// Also clears the notes of earlier boots.
fn open_current(notes: &Path) -> io::Result<PathBuf> {
    let boot = notes.join(fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim());
    for entry in notes.read_dir().into_iter().flatten().flatten() {
        if entry.path() != boot {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
    let current = boot.join(fs::metadata("/proc/self/ns/ipc")?.ino().to_string());
    fs::create_dir_all(&current).map(|()| current)
}
