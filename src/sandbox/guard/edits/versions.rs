//! What git would store for something on the disk.

use std::path::Path;

use super::objects::{blob_id, hash_of};
use super::trees::Version;
use crate::sandbox::file_edits::Entry;

const OWNER_RUNS: u32 = 0o100;

/// Whether other users cannot write it.
pub(super) fn is_plain(mode: u32) -> bool {
    mode & 0o002 == 0
}

/// None for what git does not store, and for a file that any user can write.
pub(super) fn git_mode(entry: &Entry) -> Option<&'static str> {
    match entry {
        Entry::Symlink(_) => Some("120000"),
        Entry::File { mode, .. } if is_plain(*mode) => {
            Some(["100644", "100755"][usize::from(mode & OWNER_RUNS != 0)])
        }
        _ => None,
    }
}

/// The entry as it is, and with LF if all its lines end in CRLF, as `core.autocrlf` and `eol` make them.
pub(super) fn blob_ids(repository: &Path, entry: &Entry) -> Vec<String> {
    let converted = match entry {
        Entry::File { bytes, .. } => with_lf(bytes),
        Entry::Symlink(_) => None,
        Entry::Absent | Entry::Folder => return Vec::new(),
    };
    let all = [entry.bytes()].into_iter().chain(converted.as_deref());
    let ids = hash_of(repository).map(|hash| all.map(|bytes| blob_id(hash, bytes)).collect());
    ids.unwrap_or_default()
}

pub(super) fn versions(repository: &Path, entry: &Entry) -> Vec<Version> {
    let version = |id| {
        let mode = git_mode(entry)?.into();
        Some(Version { mode, id })
    };
    let ids = blob_ids(repository, entry);
    ids.into_iter().filter_map(version).collect()
}

pub(super) fn with_lf(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut stored = Vec::with_capacity(bytes.len());
    for line in bytes.split_inclusive(|byte| *byte == b'\n') {
        match line.strip_suffix(b"\n") {
            Some(text) => stored.extend(text.strip_suffix(b"\r")?.iter().chain(b"\n")),
            None => stored.extend(line),
        }
    }
    (stored.len() < bytes.len()).then_some(stored)
}
