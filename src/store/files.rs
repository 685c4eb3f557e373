//! Creating and locking files that only their owner may read.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use crate::sys::{Draft, replace_file};

/// A stopped process may hold a lock for ever.
const LOCK_PATIENCE: Duration = Duration::from_millis(500);
/// A sync takes seconds on a busy disk.
const SYNC_PATIENCE: Duration = Duration::from_secs(15);

pub(super) fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Options for a file that only its owner may read. A named pipe in its place fails, and does not block.
pub(super) fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(0o600).custom_flags(libc::O_NONBLOCK);
    options
}

/// None if it is missing, damaged or large.
pub(super) fn read_small_json<T: DeserializeOwned>(path: &Path) -> Option<T> {
    const MAX_BYTES: u64 = 16 * 1024;
    let file = private_file().read(true).open(path).ok()?;
    serde_json::from_reader(io::BufReader::new(file.take(MAX_BYTES))).ok()
}

pub(super) fn is_full(cause: &io::Error) -> bool {
    matches!(
        cause.kind(),
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
    )
}

/// Replaces a JSON file atomically. On a full disk, text that is no longer than the old one is written
/// over that, which needs no room. The caller must hold a lock.
pub(super) fn replace_json(path: &Path, text: &[u8]) -> io::Result<()> {
    // Without the sync, a power cut could leave an empty file, which counts as damaged.
    let store = |file: &mut File, text: &[u8]| file.write_all(text).and_then(|()| file.sync_data());
    match replace_file(path, Draft::Fixed, |draft| store(draft, text)) {
        Err(cause) if is_full(&cause) => {
            let length = path.metadata().map_or(0, |old| old.len() as usize);
            let Some(padding) = length.checked_sub(text.len()) else {
                return Err(cause);
            };
            let padded = [text, &vec![b' '; padding]].concat();
            store(&mut private_file().write(true).open(path)?, &padded)
        }
        outcome => outcome,
    }
}

pub(super) fn lock(file: &File) -> io::Result<()> {
    lock_within(file, LOCK_PATIENCE)
}

/// For a lock that is held during [`replace_json`].
pub(super) fn lock_for_sync(file: &File) -> io::Result<()> {
    lock_within(file, SYNC_PATIENCE)
}

fn lock_within(file: &File, time: Duration) -> io::Result<()> {
    let asked = Instant::now();
    loop {
        match file.try_lock() {
            Err(fs::TryLockError::WouldBlock) if asked.elapsed() < time => {
                std::thread::sleep(Duration::from_millis(1));
            }
            outcome => return Ok(outcome?),
        }
    }
}
