//! `MAX_UNDO_MIB`, and the room on the disk: who may take how much, and what is dropped first.

use std::fmt::{self, Display};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::format::{Header, JOURNAL};
use super::state::Shelf;
use super::store::{Store, is_being_written, subfolders};
use crate::clock::Moment;

const DAY: Duration = Duration::from_secs(86_400);
/// Only the person can have a younger change's own files dropped.
const KEPT_FOR: Duration = DAY.saturating_mul(7);
/// An older change goes even if there is room, so that listings stay short.
const LISTED_FOR: Duration = DAY.saturating_mul(30);
/// Room is booked in steps of at least this, so that most saves need not ask for it.
const BOOKING_BYTES: u64 = 256 << 10;
/// A file up to this size is saved as long as the disk takes it at all.
const SMALL_BYTES: u64 = 1 << 20;
const DISK_RECHECK: Duration = Duration::from_millis(100);
const LOCK_PATIENCE: Duration = Duration::from_secs(30);

/// Why something could not be saved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Shortage {
    #[error("the store for undo would pass MAX_UNDO_MIB ({0})")]
    Limit(u64),
    #[error("the disk is too full")]
    Disk,
    #[error("the command has changed more paths than one change can hold")]
    Paths,
    #[error("{0}")]
    Other(String),
}

/// A file that a call would destroy, and that could not be saved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Unsaved {
    pub(crate) path: String,
    pub(crate) bytes: u64,
    pub(crate) why: Shortage,
}

impl Unsaved {
    pub(crate) fn size(&self) -> String {
        format!("{:.1} MiB", self.bytes as f64 / f64::from(1 << 20))
    }
}

impl Display for Unsaved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (path, size) = (crate::text::inert(&self.path), self.size());
        write!(f, "{path}, of {size}, cannot be saved: {}", self.why)
    }
}

impl From<io::Error> for Shortage {
    fn from(cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::Disk,
            _ => Self::Other(cause.to_string()),
        }
    }
}

/// How much may be dropped.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Trim {
    /// What can be rebuilt.
    Spare,
    /// That, and the changes that are older than seven days.
    Old,
    All,
}

/// What a trim has left.
#[derive(Default)]
pub(crate) struct Usage {
    pub(crate) bytes: u64,
    pub(crate) freed_bytes: u64,
    /// The changes that can still be undone.
    pub(crate) changes: usize,
}

/// The file `usage`, locked. It holds the bytes that are booked, and when they were last counted.
struct Ledger {
    file: File,
    bytes: u64,
    counted_at: Moment,
}

impl Ledger {
    fn open(store: &Store) -> io::Result<Self> {
        let mut options = File::options();
        options.read(true).write(true).create(true).mode(0o600);
        let (file, asked) = (options.open(store.folder.join("usage"))?, Instant::now());
        // A keeper that has been stopped may hold the lock for ever.
        while let Err(cause) = file.try_lock() {
            if !matches!(cause, fs::TryLockError::WouldBlock) || asked.elapsed() > LOCK_PATIENCE {
                return Err(cause.into());
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        let mut text = [b' '; 48];
        file.read_at(&mut text, 0)?;
        let (bytes, counted_at) = serde_json::from_slice(&text).unwrap_or_default();
        Ok(Self {
            file,
            bytes,
            counted_at,
        })
    }

    fn store(&self) -> io::Result<()> {
        let text = serde_json::to_string(&(self.bytes, self.counted_at))?;
        self.file.write_all_at(format!("{text:48}").as_bytes(), 0)
    }

    fn trim(&mut self, store: &Store, trim: Trim, target: u64) -> Usage {
        let usage = store.drop_until(trim, target);
        (self.bytes, self.counted_at) = (usage.bytes, Moment::now());
        usage
    }
}

/// One change's share of the store.
pub(super) struct Allowance {
    store: Store,
    /// Booked, and not used yet.
    left: u64,
    /// How far this change has had the store trimmed in vain. That is not tried for each file.
    trimmed_in_vain: Option<Trim>,
    /// When the disk was looked at, its free bytes, and all its bytes.
    disk: Option<(Instant, u64, u64)>,
    has_cleared_disk: bool,
}

impl Allowance {
    pub(super) fn new(store: Store) -> Self {
        Self {
            store,
            left: 0,
            trimmed_in_vain: None,
            disk: None,
            has_cleared_disk: false,
        }
    }

    /// Takes room for `bytes`. A link needs no new room on the disk, but keeps its file from freeing any.
    pub(super) fn take(&mut self, bytes: u64, shelf: Shelf, is_link: bool) -> Result<(), Shortage> {
        self.check_disk(bytes, shelf, is_link)?;
        if bytes > self.left {
            self.book(bytes - self.left, shelf)?;
        }
        self.left -= bytes;
        Ok(())
    }

    fn check_disk(&mut self, bytes: u64, shelf: Shelf, is_link: bool) -> Result<(), Shortage> {
        let (mut free, total) = self.disk();
        let (low, full) = ((total / 10).min(2 << 30), (total / 20).min(256 << 20));
        let needed = if is_link { 0 } else { bytes };
        if free < low.saturating_add(needed) && self.clear_disk() {
            (free, _) = self.disk();
        }
        let floor = match shelf {
            Shelf::Spare => low,
            Shelf::Kept if bytes > SMALL_BYTES => full,
            Shelf::Kept => return Ok(()),
        };
        (free >= floor.saturating_add(needed))
            .then_some(())
            .ok_or(Shortage::Disk)
    }

    /// Drops all that may go, once for each change. False if that has been done already.
    pub(super) fn clear_disk(&mut self) -> bool {
        let is_first = !std::mem::replace(&mut self.has_cleared_disk, true);
        if is_first {
            self.store.trim(Trim::Old);
            self.disk = None;
        }
        is_first
    }

    fn disk(&mut self) -> (u64, u64) {
        self.disk.take_if(|(at, ..)| at.elapsed() > DISK_RECHECK);
        let (_, free, total) = *self.disk.get_or_insert_with(|| {
            // A file system that counts no blocks has no limit.
            let disk = rustix::fs::statvfs(&self.store.folder).ok();
            let sizes = (disk.filter(|disk| disk.f_blocks > 0))
                .map(|disk| [disk.f_bavail, disk.f_blocks].map(|blocks| blocks * disk.f_frsize));
            let [free, total] = sizes.unwrap_or([u64::MAX; 2]);
            (Instant::now(), free, total)
        });
        (free, total)
    }

    fn book(&mut self, needed: u64, shelf: Shelf) -> Result<(), Shortage> {
        let max = self.store.max_bytes;
        let past_limit = Shortage::Limit(max >> 20);
        let trim = match shelf {
            Shelf::Spare => Trim::Spare,
            Shelf::Kept => Trim::Old,
        };
        if needed > max || (shelf == Shelf::Spare && self.trimmed_in_vain.is_some()) {
            return Err(past_limit);
        }
        let mut ledger = Ledger::open(&self.store)?;
        if Moment::now().since(ledger.counted_at) > DAY {
            ledger.trim(&self.store, trim, max);
        }
        if ledger.bytes + needed > max && self.trimmed_in_vain < Some(trim) {
            // A tenth more is freed, so that the next change need not count again.
            ledger.trim(&self.store, trim, (max - needed).saturating_sub(max / 10));
            ledger.bytes += self.left;
        }
        let booked = needed
            .max(BOOKING_BYTES)
            .min(max.saturating_sub(ledger.bytes));
        if booked < needed {
            self.trimmed_in_vain = Some(trim);
            return ledger.store().map_err(Into::into).and(Err(past_limit));
        }
        ledger.bytes += booked;
        ledger.store()?;
        self.left += booked;
        Ok(())
    }

    pub(super) fn put_back(&mut self, bytes: u64) {
        self.left += bytes;
    }

    /// Gives the store back what was not used. If that fails, the next count puts it right.
    pub(super) fn close(&mut self) {
        let bytes = std::mem::take(&mut self.left);
        if bytes > 0
            && let Ok(mut ledger) = Ledger::open(&self.store)
        {
            ledger.bytes = ledger.bytes.saturating_sub(bytes);
            let _ = ledger.store();
        }
    }
}

struct Counted {
    folder: PathBuf,
    started_at: Moment,
    is_open: bool,
    kept: u64,
    spare: u64,
}

impl Counted {
    /// None for a change of a later release, which is left alone.
    fn of(folder: PathBuf) -> Option<Self> {
        let header = match Header::read(&folder) {
            Err(cause) if cause.kind() == io::ErrorKind::Unsupported => return None,
            header => header.ok(),
        };
        let changed = || Some(Moment::from(folder.metadata().ok()?.modified().ok()?));
        let started_at = header.as_ref().map(|it| it.about.started_at);
        let summary = header.and_then(|header| header.summary);
        let (is_open, spare) = (is_being_written(&folder), folder.join(Shelf::Spare.name()));
        let (kept, spare) = match summary.filter(|it| !it.has_chunks && !is_open) {
            _ if !folder.join(JOURNAL).exists() => (0, 0),
            Some(it) if it.spare_bytes > 0 && spare.exists() => (it.kept_bytes, it.spare_bytes),
            Some(it) => (it.kept_bytes, 0),
            None => {
                let spare = measure(&spare);
                (measure(&folder).saturating_sub(spare), spare)
            }
        };
        Some(Self {
            started_at: started_at.or_else(changed)?,
            folder,
            is_open,
            kept,
            spare,
        })
    }
}

impl Store {
    /// Drops all that `trim` allows. It goes ahead without the lock on a disk that is too full for that.
    pub(crate) fn trim(&self, trim: Trim) -> Usage {
        let Ok(mut ledger) = Ledger::open(self) else {
            return self.drop_until(trim, 0);
        };
        let usage = ledger.trim(self, trim, 0);
        let _ = ledger.store();
        usage
    }

    /// The oldest goes first. A change whose files are dropped keeps its `about.json`, so that listings can say so.
    fn drop_until(&self, trim: Trim, target: u64) -> Usage {
        let folders = self.project_folders();
        let folders = folders.iter().flat_map(|project| subfolders(project));
        let mut all: Vec<_> = folders.filter_map(Counted::of).collect();
        all.sort_by_key(|change| change.started_at);
        let at_first: u64 = all.iter().map(|change| change.kept + change.spare).sum();
        let mut bytes = at_first;
        for change in all.iter_mut().filter(|change| change.spare > 0) {
            let may_go = !change.is_open || trim > Trim::Spare;
            let spare = change.folder.join(Shelf::Spare.name());
            if bytes > target && may_go && fs::remove_dir_all(spare).is_ok() {
                bytes -= std::mem::take(&mut change.spare);
            }
        }
        for change in all.iter_mut().filter(|change| !change.is_open) {
            let age = Moment::now().since(change.started_at);
            let is_dropped = if trim == Trim::All || age > LISTED_FOR {
                fs::remove_dir_all(&change.folder).is_ok()
            } else if bytes > target && trim == Trim::Old && age > KEPT_FOR {
                let _ = fs::remove_file(change.folder.join(JOURNAL));
                let _ = fs::remove_dir_all(change.folder.join(Shelf::Kept.name()));
                true
            } else {
                false
            };
            if is_dropped {
                bytes -= std::mem::take(&mut change.kept) + std::mem::take(&mut change.spare);
            }
        }
        Usage {
            bytes,
            freed_bytes: at_first - bytes,
            changes: all.iter().filter(|change| change.kept > 0).count(),
        }
    }
}

/// A chunk that several changes share counts in part for each.
fn measure(folder: &Path) -> u64 {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let sizes = entries.filter_map(|entry| {
        let found = entry.metadata().ok()?;
        Some(match found.is_dir() {
            true => found.blocks() * 512 + measure(&entry.path()),
            false => found.blocks() * 512 / found.nlink().max(1),
        })
    });
    sizes.sum()
}
