//! The matcher for `HIDDEN_PATHS` and `PROTECTED_PATHS`.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use glob::Pattern;
use serde::{Deserialize, Serialize};

/// As a whole name in a pattern, this stands for any number of folders, or for none.
pub(crate) const ANY_FOLDERS: &str = "**";
/// `NAME_MAX`. It also bounds the recursion of the glob matcher.
pub(crate) const MAX_NAME_BYTES: usize = 255;

/// Absolute paths, each with all that is below it. Any name in them may have `*` and `?`, which
/// also match a leading dot, or may be `**`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PathSet(Vec<PathBuf>);

/// Tells whether a name in a pattern stands for a name in a path.
pub(crate) type Comparer = fn(&str, &str) -> bool;

impl PathSet {
    pub fn new(paths: impl IntoIterator<Item = PathBuf>) -> Self {
        let mut paths: Vec<_> = paths.into_iter().collect();
        paths.sort_by(|one, other| one.as_os_str().cmp(other.as_os_str()));
        paths.dedup_by(|one, other| one.as_os_str() == other.as_os_str());
        Self(paths)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Path> + Clone {
        self.0.iter().map(PathBuf::as_path)
    }

    /// Whether `path` is one of these, or lies below one.
    pub(crate) fn holds(&self, path: &Path) -> bool {
        self.holds_by(path, name_matches)
    }

    /// The same for a caller whose own paths can be patterns, and who compares the names itself.
    pub(crate) fn holds_by(&self, path: &Path, same: Comparer) -> bool {
        let given = names(path);
        self.iter().any(|own| covers(own, &given, same))
    }

    /// The entries that can match something below `folder`.
    pub(crate) fn below_by(&self, folder: &Path, same: Comparer) -> impl Iterator<Item = &Path> {
        let given = names(folder);
        self.iter().filter(move |own| {
            let mut own = own.iter().map(|name| name.to_string_lossy());
            for name in &given {
                match own.next() {
                    Some(own) if own == ANY_FOLDERS => return true,
                    Some(own) if same(&own, name) => {}
                    _ => return false,
                }
            }
            own.next().is_some()
        })
    }
}

fn names(path: &Path) -> Vec<Cow<'_, str>> {
    path.iter().map(|name| name.to_string_lossy()).collect()
}

/// Whether `pattern` matches the start of `given`. After a mismatch only the latest `**` has to
/// take one more name, so the time is never exponential.
fn covers(pattern: &Path, given: &[Cow<'_, str>], same: Comparer) -> bool {
    let (mut own, mut at, mut retry) = (pattern.iter(), 0, None);
    while let Some(name) = own.next().map(|name| name.to_string_lossy()) {
        if name == ANY_FOLDERS {
            retry = Some((own.clone(), at));
        } else if given.get(at).is_some_and(|given| same(&name, given)) {
            at += 1;
        } else if let Some((rest, from)) = retry.as_mut().filter(|(_, from)| *from < given.len()) {
            *from += 1;
            (own, at) = (rest.clone(), *from);
        } else {
            return false;
        }
    }
    true
}

/// Whether a path, or one name of it, has a wildcard.
pub(crate) fn is_pattern(path: impl AsRef<Path>) -> bool {
    let bytes = path.as_ref().as_os_str().as_encoded_bytes();
    bytes.iter().any(|byte| b"*?".contains(byte))
}

/// What cannot be told counts as a match.
pub(crate) fn name_matches(pattern: &str, name: &str) -> bool {
    // Most names differ in their first letters, and compiling the pattern takes far longer.
    let start = &pattern[..pattern.find(['*', '?', '[']).unwrap_or(0)];
    // A folder's own name can have a wildcard in it, and reaches a pattern through `~` or `$PROJECT`.
    pattern == name
        || (is_pattern(pattern)
            && name.starts_with(start)
            && (pattern.len().max(name.len()) > MAX_NAME_BYTES
                || compile(pattern).is_none_or(|pattern| pattern.matches(name))))
}

/// Inside a name, several stars mean the same as one. A `[` that opens no class is a letter.
fn compile(pattern: &str) -> Option<Pattern> {
    let mut letters: Vec<_> = pattern.chars().collect();
    letters.dedup_by(|next, last| (*next, *last) == ('*', '*'));
    let pattern = String::from_iter(letters);
    (Pattern::new(&pattern).or_else(|_| Pattern::new(&pattern.replace('[', "[[]")))).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_work_in_any_name() {
        for (pattern, path, is_held) in [
            ("/a/.env", "/a/.env/below", true),
            ("/a/.env", "/a/.envrc", false),
            ("/a/*/.env", "/a/.b/.env", true),
            ("/a/*/.env", "/a/b/c/.env", false),
            ("/a/**/*.env", "/a/.env", true),
            ("/a/**/*.env", "/a/b/c/d.env/e", true),
            ("/a/**/*.env", "/a/b/env", false),
            ("/a/**/b/c/**/d", "/a/b/b/c/x/d", true),
            ("/a/**/b/c/**/d", "/a/b/x/c/d", false),
            ("/a/**", "/a", true),
            ("/a/k?y", "/a/key", true),
            ("/a/**.pem", "/a/b.pem", true),
            ("/a/**.pem", "/a/b.txt", false),
            ("/a/[*", "/a/b", false),
            ("/a[1]?/key", "/a[1]?/key", true),
            ("/a[1]/key", "/a1/key", false),
        ] {
            let set = PathSet::new([pattern.into()]);
            assert_eq!(set.holds(path.as_ref()), is_held, "{pattern} {path}");
        }
    }

    #[test]
    fn a_folder_is_above_the_patterns_that_can_match_in_it() {
        let set = PathSet::new(["/a/*/key", "/b/**/key"].map(PathBuf::from));
        let count = |folder: &str| set.below_by(folder.as_ref(), name_matches).count();
        let folders = ["/", "/a/x", "/a/x/y", "/a/x/key", "/b/x/y/z", "/c"];
        assert_eq!(folders.map(count), [2, 1, 0, 0, 1, 0]);
    }
}
