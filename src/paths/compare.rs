//! Compares paths by their bytes where that settles it. The guard makes dozens of comparisons while a
//! caller waits, and the standard library splits both paths into names for each.

use std::cmp::Ordering;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub(crate) trait Compare {
    /// The same as [`Path::strip_prefix`].
    fn inside(&self, folder: &Path) -> Option<&Path>;
    /// The same as [`Path::starts_with`].
    fn lies_in(&self, folder: &Path) -> bool;
    /// The same as [`Path::ends_with`], for a single name.
    fn is_named(&self, name: &str) -> bool;
    /// Whether `text` is anywhere in it. If not, none of its names is that.
    fn mentions(&self, text: &str) -> bool;
}

impl Compare for Path {
    fn inside(&self, folder: &Path) -> Option<&Path> {
        let (own, start) = (bytes(self), bytes(folder));
        let same = common_length(own, start);
        if is_in_name(own, same) && is_in_name(start, same) {
            return None;
        }
        let is_plain = same == start.len()
            && same > 0
            && own.get(same) == Some(&b'/')
            && is_in_name(own, same + 1)
            && is_in_name(own, own.len() - 1);
        match is_plain {
            true => Some(OsStr::from_bytes(&own[same + 1..]).as_ref()),
            false => self.strip_prefix(folder).ok(),
        }
    }

    fn lies_in(&self, folder: &Path) -> bool {
        self.inside(folder).is_some()
    }

    fn is_named(&self, name: &str) -> bool {
        let own = bytes(self);
        (own.ends_with(name.as_bytes()) || matches!(own.last(), Some(b'/' | b'.')))
            && self.ends_with(name)
    }

    #[inline]
    fn mentions(&self, text: &str) -> bool {
        (bytes(self).windows(text.len())).any(|part| part == text.as_bytes())
    }
}

/// Whether `path` is one of `roots`, or lies in one.
pub(crate) fn is_below(path: &Path, roots: &[PathBuf]) -> bool {
    roots.iter().any(|root| path.lies_in(root))
}

/// The order of [`Path::cmp`], for paths that have no `.`, `..` or needless slash.
pub(crate) fn order(one: &Path, other: &Path) -> Ordering {
    let (one, other) = (bytes(one), bytes(other));
    let same = common_length(one, other);
    let rank = |path: &[u8]| path.get(same).map(|&byte| (byte != b'/', byte));
    rank(one).cmp(&rank(other))
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

fn common_length(one: &[u8], other: &[u8]) -> usize {
    let pairs = one.iter().zip(other);
    pairs.take_while(|(one, other)| one == other).count()
}

/// False for a slash, a `.` that stands alone, and the end.
fn is_in_name(path: &[u8], at: usize) -> bool {
    let is_edge = |at: usize| path.get(at).is_none_or(|&byte| byte == b'/');
    let is_lone_dot = || path[at] == b'.' && is_edge(at.wrapping_sub(1)) && is_edge(at + 1);
    !is_edge(at) && !is_lone_dot()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every text of up to five of these letters.
    fn texts() -> Vec<String> {
        let mut all = vec![String::new()];
        for at in 0..(0..5).map(|length| 4_usize.pow(length)).sum() {
            all.extend(["/", ".", "a", "-"].map(|letter| format!("{}{letter}", all[at])));
        }
        all
    }

    #[test]
    fn the_answers_are_those_of_the_standard_library() {
        let texts = texts();
        let is_tidy = |path: &Path| {
            path.iter().all(|name| name != "." && name != "..")
                && PathBuf::from_iter(path).as_os_str() == path.as_os_str()
        };
        for path in texts.iter().map(Path::new) {
            for name in ["a", ".a", "a.", "a-"] {
                assert_eq!(path.is_named(name), path.ends_with(name), "{path:?} {name}");
            }
            for other in texts.iter().map(Path::new) {
                assert_eq!(
                    path.inside(other).map(Path::as_os_str),
                    path.strip_prefix(other).ok().map(Path::as_os_str),
                    "{path:?} in {other:?}"
                );
                if is_tidy(path) && is_tidy(other) && path != "" && other != "" {
                    assert_eq!(order(path, other), path.cmp(other), "{path:?} {other:?}");
                }
            }
        }
    }
}
