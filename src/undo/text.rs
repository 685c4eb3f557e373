//! Comparing and merging the lines of text files.

use std::collections::HashSet;

/// A longer file is treated as binary.
pub(super) const MAX_TEXT_BYTES: u64 = 4 << 20;
/// Whether a file is text shows in this much of its start.
pub(super) const TELLING_BYTES: usize = 8000;
/// The search for the shortest diff takes the square of this in time.
const MAX_DIFFERENCES: usize = 10_000;

/// As git decides it.
pub(super) fn is_text(bytes: &[u8]) -> bool {
    bytes.len() as u64 <= MAX_TEXT_BYTES
        && memchr::memchr(0, &bytes[..bytes.len().min(TELLING_BYTES)]).is_none()
}

fn lines(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|&byte| byte == b'\n').collect()
}

/// It counts pairs of neighbouring lines, so that a file that was sorted differs too.
fn is_quick_to_compare(old: &[u8], new: &[u8]) -> bool {
    let (old, new) = (lines(old), lines(new));
    let lacking = |one: &[&[u8]], other: &[&[u8]]| {
        let pairs: HashSet<_> = other.windows(2).collect();
        one.windows(2).filter(|pair| !pairs.contains(pair)).count()
    };
    old.len() + new.len() <= MAX_DIFFERENCES
        || lacking(&old, &new) + lacking(&new, &old) + old.len().abs_diff(new.len())
            <= MAX_DIFFERENCES
}

/// `ours`, with what `theirs` has changed in `base`. None if the two overlap.
pub(super) fn merge(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    let can_merge = [base, ours, theirs].into_iter().all(is_text)
        && is_quick_to_compare(base, ours)
        && is_quick_to_compare(base, theirs);
    can_merge.then(|| diffy::merge_bytes(base, ours, theirs).ok())?
}

/// The hunks of a unified diff.
pub(crate) fn write_hunks(out: &mut Vec<u8>, old: &[u8], new: &[u8]) {
    if old.is_empty() || new.is_empty() || !is_quick_to_compare(old, new) {
        let (old, new) = (lines(old), lines(new));
        let range = |all: &[_]| format!("{},{}", all.len().min(1), all.len());
        out.extend(format!("@@ -{} +{} @@\n", range(&old), range(&new)).bytes());
        old.iter().for_each(|line| write_line(out, b'-', line));
        return new.iter().for_each(|line| write_line(out, b'+', line));
    }
    for hunk in diffy::create_patch_bytes(old, new).hunks() {
        out.extend(format!("@@ -{} +{} @@\n", hunk.old_range(), hunk.new_range()).bytes());
        for line in hunk.lines() {
            match line {
                diffy::Line::Context(line) => write_line(out, b' ', line),
                diffy::Line::Delete(line) => write_line(out, b'-', line),
                diffy::Line::Insert(line) => write_line(out, b'+', line),
            }
        }
    }
}

fn write_line(out: &mut Vec<u8>, sign: u8, line: &[u8]) {
    out.push(sign);
    out.extend_from_slice(line);
    if !line.ends_with(b"\n") {
        out.extend_from_slice(b"\n\\ No newline at end of file\n");
    }
}
