//! Whether the paths in a command's text can lead to what a profile hides.

use std::path::{Path, PathBuf};

use super::paths::{REMOTE_HOME, WILDCARDS};
use super::usage::Shown;
use crate::paths::find;
use crate::permissions::{PathSet, is_pattern, name_matches};

/// Where the home folder may be on another machine.
const REMOTE_HOMES: [&str; 3] = [REMOTE_HOME, "/root", "/home/*"];
const ENVIRONMENTS: [&str; 2] = ["/proc/*/environ", "/proc/*/task/*/environ"];
/// These lead anywhere, and on another machine they cannot be followed.
const PROCESS_LINKS: [&str; 5] = ["root", "cwd", "fd", "map_files", "task"];

/// The paths as they would be on another machine, whose home folder is not known.
pub fn on_another_machine(paths: &[PathBuf], home: &Path) -> PathSet {
    let in_home = paths.iter().filter_map(|path| path.strip_prefix(home).ok());
    let moved = in_home.flat_map(|rest| REMOTE_HOMES.map(|home| Path::new(home).join(rest)));
    PathSet::new(moved.chain(paths.iter().cloned()))
}

/// The files that show a process's variables.
pub fn environments() -> PathSet {
    PathSet::new(ENVIRONMENTS.map(PathBuf::from))
}

/// Whether some name matches both. `given` is read as a shell reads a glob.
pub fn may_be_same(own: &str, given: &str) -> bool {
    match (own.find(['*', '?']), given.find(WILDCARDS)) {
        (_, None) => name_matches(own, given),
        // To the shell this is a glob, but it may also be a file's own name.
        _ if name_matches(own, given) => true,
        (_, Some(0)) if own.starts_with(['.', '\0']) => false,
        (None, Some(_)) if !given.contains('[') => name_matches(given, own),
        (own_end, Some(end)) => {
            let (own, given) = (&own[..own_end.unwrap_or(own.len())], &given[..end]);
            own.starts_with(given) || (own_end.is_some() && given.starts_with(own))
        }
    }
}

/// Whether a path on another machine may go through one of a process's links.
pub fn may_leave_proc(written: &Path, normal: &Path) -> bool {
    let given: Vec<_> = normal.iter().map(|name| name.to_string_lossy()).collect();
    let is_link = |name: &str| PROCESS_LINKS.iter().any(|link| may_be_same(link, name));
    given.get(1).is_some_and(|top| may_be_same("proc", top))
        && (written.iter().any(|name| name == "..")
            || given.get(3).is_some_and(|name| is_link(name)))
}

/// Whether a recursion into `folder` on another machine would show anything of `hidden`.
pub fn would_show_remotely(hidden: &Path, shown: Shown) -> bool {
    shown == Shown::Contents || REMOTE_HOMES.iter().any(|home| hidden.starts_with(home))
}

/// Whether a recursion into `folder` would show anything of `hidden`. A file's name is no secret.
pub fn would_show(hidden: &Path, folder: &Path, shown: Shown, as_root: bool) -> bool {
    let is_glob = is_pattern(folder) || folder.to_string_lossy().contains('[');
    let is_on_way = |at: &Path| is_glob || at.starts_with(folder) || folder.starts_with(at);
    let Ok(found) = find(hidden, is_on_way) else {
        return true;
    };
    found
        .iter()
        .filter(|path| is_on_way(path) || !is_pattern(hidden))
        .any(|path| {
            (shown == Shown::Contents || path.is_dir())
                && (as_root || rustix::fs::access(path, rustix::fs::Access::READ_OK).is_ok())
        })
}
