//! Finds the files that an entry of a [`PathSet`](crate::permissions::PathSet) matches now.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use super::links::real;
use crate::permissions::{ANY_FOLDERS, is_pattern, name_matches};
use crate::text::inert;

/// The search runs before every command, so it has to stay short.
const MAX_FOLDERS: usize = 100_000;
/// Each match takes a mount, or splits a folder's Landlock rule.
const MAX_MATCHES: usize = 2_000;

#[derive(Debug, thiserror::Error)]
#[error(
    "the pattern {} {fault}. Ask the person to narrow it in the configuration",
    inert(&pattern.to_string_lossy())
)]
pub(crate) struct SearchError {
    pattern: PathBuf,
    fault: String,
}

/// The paths that exist and match `pattern`. `**` follows no symlink, stays out of /proc and /sys,
/// and goes only into the folders that `may_enter` accepts.
pub(crate) fn find(
    pattern: &Path,
    may_enter: impl Fn(&Path) -> bool,
) -> Result<Vec<PathBuf>, SearchError> {
    let fail = |fault: String| SearchError {
        pattern: pattern.into(),
        fault,
    };
    let names: Vec<_> = pattern.iter().collect();
    let start: PathBuf = names.iter().take_while(|name| !is_pattern(name)).collect();
    // A folder's own name can look like a pattern, so `start` may end early, but never too late.
    if start.metadata().is_err_and(|cause| is_absent(cause.kind())) && start != pattern {
        return Ok(Vec::new());
    }
    let (mut found, mut listed) = (Vec::new(), HashSet::new());
    // Each is a path without symlinks but for its last name, and how many names it has matched.
    let mut pending = vec![(PathBuf::new(), 0, false)];
    while let Some((path, at, is_link)) = pending.pop() {
        let is_deep = names.get(at).is_some_and(|name| *name == ANY_FOLDERS);
        let at_name = (at..names.len()).find(|at| names[*at] != ANY_FOLDERS);
        let Some((at_name, name)) = at_name.map(|at| (at, names[at])) else {
            found.extend(path.symlink_metadata().is_ok().then_some(path));
            if found.len() > MAX_MATCHES {
                return Err(fail(format!("matches more than {MAX_MATCHES} paths")));
            }
            continue;
        };
        let folder = if is_link { real(&path) } else { path };
        if !is_deep && !is_pattern(name) {
            let next = folder.join(name);
            let is_link = next.is_symlink();
            pending.push((next, at + 1, is_link));
            continue;
        }
        let is_kernels = folder.starts_with("/proc") || folder.starts_with("/sys");
        if (is_deep && (is_kernels || !may_enter(&folder))) || !listed.insert((folder.clone(), at))
        {
            continue;
        }
        if listed.len() > MAX_FOLDERS {
            return Err(fail(format!("spans more than {MAX_FOLDERS} folders")));
        }
        let entries = match folder.read_dir() {
            Ok(entries) => entries,
            Err(cause) if is_absent(cause.kind()) => continue,
            // Whoever can enter the folder or change its mode could open a match by its name.
            Err(cause) if cause.kind() == ErrorKind::PermissionDenied => {
                found.extend(may_be_entered(&folder).then_some(folder));
                continue;
            }
            Err(cause) => return Err(fail(format!("cannot be searched for ({cause})"))),
        };
        let name = name.to_string_lossy();
        for entry in entries.flatten() {
            let Ok(kind) = entry.file_type() else {
                continue;
            };
            if name_matches(&name, &entry.file_name().to_string_lossy()) {
                pending.push((entry.path(), at_name + 1, kind.is_symlink()));
            }
            if is_deep && kind.is_dir() {
                pending.push((entry.path(), at, false));
            }
        }
    }
    found.sort();
    found.dedup();
    Ok(found)
}

fn is_absent(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::NotFound | ErrorKind::NotADirectory)
        // A circle of symlinks, whose kind has no stable name.
        || kind == std::io::Error::from_raw_os_error(libc::ELOOP).kind()
}

fn may_be_entered(folder: &Path) -> bool {
    let is_own = |found: rustix::fs::Stat| found.st_uid == rustix::process::geteuid().as_raw();
    access(folder, Access::EXEC_OK).is_ok() || rustix::fs::stat(folder).is_ok_and(is_own)
}
