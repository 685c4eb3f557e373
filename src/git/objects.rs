//! Where objects are kept: loose files, and the indexes of packs as gitformat-pack(5) gives them.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

const VERSION_2: &[u8; 8] = b"\xfftOc\0\0\0\x02";
/// For each first byte, how many objects start with it or a lower one.
const COUNTS_BYTES: usize = 256 * 4;

pub(crate) fn hex(hash: &[u8]) -> String {
    hash.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn unhex(id: &str) -> Option<Vec<u8>> {
    let byte = |at| u8::from_str_radix(id.get(at..at + 2)?, 16).ok();
    (0..id.len()).step_by(2).map(byte).collect()
}

pub(crate) fn loose_object(objects: &Path, id: &str) -> PathBuf {
    let (folder, name) = id.split_at(2);
    objects.join(folder).join(name)
}

/// Takes out of `ids` those that a pack's index lists. The index is never held in memory.
pub(crate) fn strike_packed(index: impl Read, ids: &mut BTreeSet<String>) -> io::Result<()> {
    let known = ids.iter().filter_map(|id| Some((unhex(id)?, id.clone())));
    let by_hash: HashMap<_, _> = known.collect();
    each_packed(index, ids.first().map_or(0, |id| id.len() / 2), |hash| {
        by_hash.get(hash).map(|id| ids.remove(id));
        !ids.is_empty()
    })
}

/// All that a pack's index lists. An error if those are more than `limit`.
pub(crate) fn packed_ids(
    index: impl Read,
    hash_bytes: usize,
    limit: usize,
) -> io::Result<BTreeSet<String>> {
    let (mut ids, mut count) = (BTreeSet::new(), 0);
    each_packed(index, hash_bytes, |hash| {
        ids.insert(hex(hash));
        count += 1;
        count <= limit
    })?;
    (count <= limit)
        .then_some(ids)
        .ok_or(io::ErrorKind::FileTooLarge.into())
}

/// It stops when `visit` returns false.
fn each_packed(
    index: impl Read,
    hash_bytes: usize,
    mut visit: impl FnMut(&[u8]) -> bool,
) -> io::Result<()> {
    let (mut index, mut counts) = (BufReader::new(index), [0; COUNTS_BYTES]);
    index.read_exact(&mut counts[..VERSION_2.len()])?;
    // Version 1 has no header, and an offset before each hash.
    let (start, offset_bytes) = match counts.starts_with(VERSION_2) {
        true => (0, 0),
        false => (VERSION_2.len(), 4),
    };
    index.read_exact(&mut counts[start..])?;
    let mut entry = vec![0; offset_bytes + hash_bytes];
    for _ in 0..counts.last_chunk().map_or(0, |it| u32::from_be_bytes(*it)) {
        index.read_exact(&mut entry)?;
        if !visit(&entry[offset_bytes..]) {
            break;
        }
    }
    Ok(())
}
