//! `MAX_DISK_MIB`: one limit on all the logs of a state folder, which the keepers hold among
//! themselves, with or without a server.
//!
//! The file `credit` says how much may be written before the logs have to be measured again. A keeper
//! takes from it before it writes. The one that finds it used up measures, shortens the biggest logs,
//! and fills it. The archive of ended sessions counts too, and has a share of its own.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};

use super::archive;
use super::files::{lock, private_file};
use super::folder::StateFolder;
use super::session_folder::Stream;
use super::shares::level;
use super::status::SessionId;
use crate::{output, sys};

/// What a log may hold without taking credit, and is never shortened below: one block.
pub(crate) const FREE_BYTES: u64 = 4096;
const MAX_CREDIT_BYTES: u64 = 64 << 20;
/// A keeper takes this share of a full credit at a time.
const STEPS: u64 = 32;
/// Logs keep this much even on a disk that others have filled.
const MIN_LIMIT_BYTES: u64 = 128 * 1024;
/// The archive may take this share of the limit.
const ARCHIVE_SHARE: u64 = 4;
const BLOCK_BYTES: u64 = 512;
/// Together they take less than a server waits for its keeper's answer.
const MAX_LOCK_TRIES: usize = 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct DiskLimit {
    pub(crate) state: StateFolder,
    pub(crate) max_bytes: u64,
}

#[derive(Clone, Copy, Default)]
struct Credit {
    left: u64,
    full: u64,
}

/// Its holder may be shortening logs on a slow disk. One that takes longer is stopped, and must not
/// stop all output, so it is waited for at length only once.
fn lock_credit(file: &File) -> bool {
    static IS_STUCK: AtomicBool = AtomicBool::new(false);
    let tries = if IS_STUCK.load(Ordering::Relaxed) {
        1
    } else {
        MAX_LOCK_TRIES
    };
    let is_locked = (0..tries).any(|_| lock(file).is_ok());
    IS_STUCK.store(!is_locked, Ordering::Relaxed);
    is_locked
}

impl DiskLimit {
    /// Returns how much the caller may write now: at least `needed`, and up to `wanted`.
    pub(crate) fn take(&self, needed: u64, wanted: u64) -> u64 {
        let Some(file) = self.open_credit() else {
            self.make_room();
            return needed.max(wanted.min(self.max_bytes / STEPS));
        };
        if !lock_credit(&file) {
            return needed.max(MAX_CREDIT_BYTES.min(self.max_bytes) / STEPS);
        }
        let mut words = [[0; 8]; 2];
        let _ = file.read_exact_at(words.as_flattened_mut(), 0);
        let [left, full] = words.map(u64::from_le_bytes);
        let mut credit = Credit { left, full };
        let is_outdated = full > self.max_bytes / 16 || left > self.free_bytes() / 2;
        if left < needed || is_outdated {
            credit = self.measure();
        }
        let taken = needed.max(wanted.min(credit.full / STEPS));
        let words = [credit.left.saturating_sub(taken), credit.full].map(u64::to_le_bytes);
        // If this fails, the next keeper measures again.
        let _ = file.write_all_at(words.as_flattened(), 0);
        taken
    }

    /// For when the disk has turned out to be full.
    pub(crate) fn make_room(&self) {
        self.measure();
    }

    /// Moves ended sessions to the archive, and clears what is too old or too much there.
    pub(crate) fn archive(&self, ids: &[SessionId]) {
        ids.iter().for_each(|id| archive::put(&self.state, id));
        archive::tend(&self.state, |bytes| self.archive_room(bytes), true);
    }

    fn archive_room(&self, archived: u64) -> u64 {
        self.limit(archived) / ARCHIVE_SHARE
    }

    /// Logs leave at least half of the room that there is to everything else.
    fn limit(&self, used: u64) -> u64 {
        let room = (used.saturating_add(self.free_bytes()) / 2).max(MIN_LIMIT_BYTES);
        self.max_bytes.min(room)
    }

    fn open_credit(&self) -> Option<File> {
        let mut options = private_file();
        let options = options.read(true).write(true).create(true).truncate(false);
        options.open(self.state.data().join("credit")).ok()
    }

    fn free_bytes(&self) -> u64 {
        sys::free_bytes(&self.state.data()).unwrap_or(0)
    }

    /// Shortens what has to be, and returns a full credit. The eighth of the limit that is left free
    /// holds that credit, and what keepers have taken and not yet written.
    fn measure(&self) -> Credit {
        let logs = self.logs();
        // Age is left to servers: a command's output waits while its keeper is here.
        let archived = archive::tend(&self.state, |bytes| self.archive_room(bytes), false);
        let used = archived + logs.iter().map(|(_, size)| size).sum::<u64>();
        let limit = self.limit(used);
        if used > limit / 8 * 7 {
            let sizes = logs.iter().map(|(_, size)| *size).collect();
            let kept = level(sizes, (limit / 4 * 3).saturating_sub(archived)).max(FREE_BYTES);
            for (path, _) in logs.iter().filter(|(_, size)| *size > kept) {
                // The log may just have been cleared.
                let _ = output::shorten(path, kept);
            }
        }
        let full = (limit / 16).min(MAX_CREDIT_BYTES);
        Credit { left: full, full }
    }

    /// With the space that each takes.
    fn logs(&self) -> Vec<(PathBuf, u64)> {
        let ids = self.state.ids().unwrap_or_default();
        let paths = ids
            .iter()
            .flat_map(|id| Stream::BOTH.map(|stream| self.state.session(id).log(stream)));
        let measured = |path| {
            let size = fs::metadata(&path).ok()?.blocks() * BLOCK_BYTES;
            Some((path, size))
        };
        paths.filter_map(measured).collect()
    }
}
