//! What each byte of a project's file `claims` stands for.
//!
//! Each path has one byte, and all that is in a folder lies in one range, so that a single lock covers it.
//! Paths that share a byte or a range by chance only wait for each other.

use std::ops::Range;
use std::path::Path;

use crate::paths::stable_hash;

/// Each command that has changed something shares a lock on this byte.
pub(super) const PRESENCE: Range<i64> = 0..1;
/// Each command that waits for a path shares a lock on this one.
pub(super) const WAITING: Range<i64> = 1..2;
pub(super) const PATHS: Range<i64> = 1 << PATH_BITS..2 << PATH_BITS;

const PATH_BITS: u32 = 61;
/// Each of a path's first names narrows its range by this many bits.
const NAME_BITS: u32 = 8;
/// A deeper folder has the range of its ancestor at this depth.
const MAX_DEPTH: usize = 6;

/// The bytes of `folder`, and of all that is in it.
pub(super) fn of_folder(folder: &Path) -> Range<i64> {
    let (mut start, mut bits) = (PATHS.start, PATH_BITS);
    for name in folder.iter().take(MAX_DEPTH) {
        bits -= NAME_BITS;
        start += hash(name.as_ref(), NAME_BITS) << bits;
    }
    start..start + (1 << bits)
}

pub(super) fn of_path(path: &Path) -> Range<i64> {
    let around = of_folder(path);
    let byte = around.start + hash(path, (around.end - around.start).ilog2());
    byte..byte + 1
}

/// A command that waits for the folder at `bytes` shares a lock here, which keeps new calls out of it.
pub(super) fn gate(bytes: &Range<i64>) -> Range<i64> {
    bytes.start + PATHS.start..bytes.end + PATHS.start
}

pub(super) fn overlap(one: &Range<i64>, other: &Range<i64>) -> bool {
    one.start < other.end && other.start < one.end
}

/// The high bits of this hash hardly depend on a name's last letters, so they are folded into the low ones.
fn hash(path: &Path, bits: u32) -> i64 {
    let hash = stable_hash(&[path]);
    ((hash ^ (hash >> 32)) & ((1 << bits) - 1)).cast_signed()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_covers_all_that_is_in_it_at_any_depth() {
        let path = Path::new("a/b/c/d/e/f/g/h/file");
        let byte = of_path(path);
        for folder in path.ancestors() {
            assert!(of_folder(folder).contains(&byte.start), "{folder:?}");
        }
        assert!(!overlap(&of_folder("a/x".as_ref()), &byte));
        assert_ne!(of_path(&path.with_file_name("other")), byte);
        assert!(!overlap(&gate(&PATHS), &PATHS));
    }
}
