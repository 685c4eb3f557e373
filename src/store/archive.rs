//! Where an ended session's or job's folder goes when servers stop listing it, so that the person
//! can read its output for a day, and no listing has to look at it.
//!
//! The file `usage` says how much is there and since when, so the folders are gone through only
//! when some have to go.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::files::{lock, private_file};
use super::folder::{StateFolder, older_file};
use super::session_folder::{SessionFolder, Stream};
use super::shares::level;
use super::status::SessionId;
use crate::output;
use crate::sys::create_private_folder;

/// From the end of a session or job.
pub(crate) const MAX_AGE: Duration = Duration::from_secs(24 * 60 * 60);
/// What has expired may stay this much longer, so that much of it goes at once.
const GRACE: Duration = Duration::from_secs(60 * 60);
/// With [`FOLDER_BYTES`], this also limits how many folders there are.
const MAX_BYTES: u64 = 1 << 30;
/// What a folder and its status file are taken to need.
const FOLDER_BYTES: u64 = 12 * 1024;
const FOLDER_INODES: u64 = 4;
/// The oldest folders go before any log is cut below this.
const MIN_LOG_BYTES: u64 = 16 * 1024;
const MAX_TRIMS: usize = 3;
const BLOCK_BYTES: u64 = 512;

/// A missing file reads as zeros, which has the folders gone through.
#[derive(Clone, Copy, Default)]
struct Usage {
    bytes: u64,
    /// When the oldest ended, in seconds since the epoch.
    oldest: u64,
}

struct Entry {
    folder: SessionFolder,
    /// In seconds since the epoch.
    ended: u64,
    other_bytes: u64,
    log_bytes: [u64; 2],
}

fn root(state: &StateFolder) -> PathBuf {
    state.data().join("archive")
}

fn usage_file(state: &StateFolder) -> PathBuf {
    root(state).join("usage")
}

/// In seconds since the epoch.
fn ago(time: Duration) -> u64 {
    let now = SystemTime::now().duration_since(UNIX_EPOCH);
    now.unwrap_or_default().saturating_sub(time).as_secs()
}

/// The folder of a session or job, listed or archived.
pub(crate) fn locate(state: &StateFolder, id: &str) -> Option<SessionFolder> {
    let id = SessionId::try_from(id.to_owned()).ok()?;
    let archived = SessionFolder::at(root(state).join(id.as_str()));
    let mut both = [state.session(&id), archived].into_iter();
    both.find(|folder| folder.status_file().exists())
}

/// Takes in a session that has no keeper. One that has expired, or cannot be moved, is removed.
pub(super) fn put(state: &StateFolder, id: &SessionId) {
    let (folder, place) = (state.session(id), root(state).join(id.as_str()));
    let entry = Entry::measure(folder.clone());
    // A keeper that was killed has left these.
    for leftover in [folder.scratch(), folder.shell()] {
        let _ = fs::remove_dir_all(leftover);
    }
    let relocate = || {
        fs::rename(folder.path(), &place).or_else(|_| {
            create_private_folder(&root(state))?;
            fs::rename(folder.path(), &place)
        })
    };
    if entry.ended <= ago(MAX_AGE) || folder.scratch().exists() || relocate().is_err() {
        let _ = fs::remove_dir_all(folder.path());
        return;
    }
    let booked = book(state, |usage| Usage {
        bytes: usage.bytes.saturating_add(entry.bytes()),
        oldest: usage.oldest.min(entry.ended),
    });
    if booked.is_err() {
        forget_usage(state);
    }
}

/// Holds the archive to `room(bytes)`, where `bytes` is what it takes now. With `expires`, to its age
/// too. Returns what it takes afterwards.
pub(super) fn tend(state: &StateFolder, room: impl Fn(u64) -> u64, expires: bool) -> u64 {
    let read = || {
        let file = private_file().read(true).open(usage_file(state));
        file.map_or(Usage::default(), |file| Usage::load(&file))
    };
    let mut bytes = 0;
    // Those who came in during a trim have left the next one to this thread.
    for _ in 0..MAX_TRIMS {
        let Ok(folder) = File::open(root(state)) else {
            break;
        };
        let usage = read();
        bytes = usage.bytes;
        let room = (room(bytes).min(MAX_BYTES)).min(room_by_inodes(&folder, bytes));
        let is_due = bytes > room || (expires && usage.oldest < ago(MAX_AGE + GRACE));
        // Whoever has the lock is doing this already.
        if !is_due || folder.try_lock().is_err() {
            break;
        }
        let before = read();
        let left = trim(entries(state), room);
        bytes = total(&left, u64::MAX);
        let booked = book(state, |now| Usage {
            // What came in meanwhile may be counted twice.
            bytes: bytes + now.bytes.saturating_sub(before.bytes),
            oldest: left.first().map_or(ago(Duration::ZERO), |it| it.ended),
        });
        if booked.is_err() {
            break;
        }
    }
    bytes
}

/// Removes all. Returns how many that were, and the bytes of their logs.
pub(crate) fn clear(state: &StateFolder) -> io::Result<(usize, u64)> {
    let all = entries(state);
    for entry in &all {
        match fs::remove_dir_all(entry.folder.path()) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
            removed => removed?,
        }
    }
    forget_usage(state);
    Ok((all.len(), all.iter().flat_map(|it| it.log_bytes).sum()))
}

/// The archive takes at most a quarter of the inodes that are there for it.
fn room_by_inodes(folder: &File, bytes: u64) -> u64 {
    match rustix::fs::fstatvfs(folder) {
        // Some file systems have no limit, and then give a total of 0.
        Ok(disk) if disk.f_files > 0 => {
            let free = (disk.f_favail / FOLDER_INODES).saturating_mul(FOLDER_BYTES);
            free.saturating_add(bytes) / 4
        }
        _ => u64::MAX,
    }
}

/// Oldest first.
fn entries(state: &StateFolder) -> Vec<Entry> {
    let found = fs::read_dir(root(state)).into_iter().flatten().flatten();
    let folders = found.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir()));
    let mut all: Vec<_> = folders
        .map(|it| Entry::measure(SessionFolder::at(it.path())))
        .collect();
    all.sort_by_key(|entry| entry.ended);
    all
}

/// What `entries` would take if no log had more than `max_log_bytes`.
fn total(entries: &[Entry], max_log_bytes: u64) -> u64 {
    entries.iter().map(|it| it.cut_to(max_log_bytes)).sum()
}

/// The biggest logs are cut first, so that one flood does not push out a day of small commands.
fn trim(mut entries: Vec<Entry>, room: u64) -> Vec<Entry> {
    let expired = entries.partition_point(|it| it.ended <= ago(MAX_AGE));
    entries.drain(..expired).for_each(Entry::remove);
    // With this much left free, the next trim is a while away.
    let target = room / 4 * 3;
    if total(&entries, u64::MAX) <= target {
        return entries;
    }
    remove_oldest(&mut entries, target, MIN_LOG_BYTES);
    let sizes = entries.iter().flat_map(|it| it.log_bytes).collect();
    let kept = level(sizes, target.saturating_sub(total(&entries, 0))).max(MIN_LOG_BYTES);
    for entry in &mut entries {
        for stream in Stream::BOTH {
            let (path, size) = (
                entry.folder.log(stream),
                &mut entry.log_bytes[stream as usize],
            );
            if *size > kept && output::shorten(&path, kept).is_ok() {
                *size = fs::metadata(path).map_or(0, |log| log.blocks() * BLOCK_BYTES);
            }
        }
    }
    // Not every file system can shorten a log.
    remove_oldest(&mut entries, room / 8 * 7, u64::MAX);
    entries
}

fn remove_oldest(entries: &mut Vec<Entry>, room: u64, max_log_bytes: u64) {
    let (mut bytes, mut count) = (total(entries, max_log_bytes), 0);
    while bytes > room {
        bytes -= entries[count].cut_to(max_log_bytes);
        count += 1;
    }
    entries.drain(..count).for_each(Entry::remove);
}

/// The folders are then measured again.
fn forget_usage(state: &StateFolder) {
    let _ = fs::remove_file(usage_file(state));
}

fn book(state: &StateFolder, change: impl FnOnce(Usage) -> Usage) -> io::Result<()> {
    let mut options = private_file();
    let options = options.read(true).write(true).create(true).truncate(false);
    let file = options.open(usage_file(state))?;
    lock(&file)?;
    let Usage { bytes, oldest } = change(Usage::load(&file));
    file.write_all_at([bytes, oldest].map(u64::to_le_bytes).as_flattened(), 0)
}

impl Usage {
    fn load(file: &File) -> Self {
        let mut words = [[0; 8]; 2];
        let _ = file.read_exact_at(words.as_flattened_mut(), 0);
        let [bytes, oldest] = words.map(u64::from_le_bytes);
        Self { bytes, oldest }
    }
}

impl Entry {
    fn measure(folder: SessionFolder) -> Self {
        let size = |path: PathBuf| fs::metadata(path).map_or(0, |it| it.blocks() * BLOCK_BYTES);
        // The keeper's last write. The time of a log would change when it is cut.
        let ended = fs::metadata(folder.status_file()).map_or(0, |it| it.mtime());
        Self {
            ended: ended.try_into().unwrap_or(0),
            other_bytes: FOLDER_BYTES + size(folder.runs()) + size(older_file(&folder.runs())),
            log_bytes: Stream::BOTH.map(|stream| size(folder.log(stream))),
            folder,
        }
    }

    fn cut_to(&self, max_log_bytes: u64) -> u64 {
        let logs = self.log_bytes.map(|bytes| bytes.min(max_log_bytes));
        self.other_bytes + logs.iter().sum::<u64>()
    }

    fn bytes(&self) -> u64 {
        self.cut_to(u64::MAX)
    }

    fn remove(self) {
        // If this fails, the next trim tries again.
        let _ = fs::remove_dir_all(self.folder.path());
    }
}
