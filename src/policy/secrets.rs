//! Which paths and variables a profile keeps from its commands.

use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};

use super::paths::{Files, MAX_NAME_BYTES, REMOTE_HOME, WILDCARDS};
use super::usage::Shown;

/// Where the home folder may be on another machine.
const REMOTE_HOMES: [&str; 3] = [REMOTE_HOME, "/root", "/home/*"];
const ENVIRONMENTS: [&str; 2] = ["/proc/*/environ", "/proc/*/task/*/environ"];
/// These lead anywhere, and on another machine they cannot be followed.
const PROCESS_LINKS: [&str; 5] = ["root", "cwd", "fd", "map_files", "task"];

/// A set of paths, each with all that is below it. A name in them may be a pattern.
#[derive(Default)]
pub struct PathSet(Vec<(PathBuf, Vec<String>)>);

impl PathSet {
    pub fn new(paths: impl IntoIterator<Item = PathBuf>) -> Self {
        let mut paths: Vec<_> = paths.into_iter().collect();
        paths.sort();
        paths.dedup();
        let split = |path: PathBuf| {
            let names = names(&path);
            (path, names)
        };
        Self(paths.into_iter().map(split).collect())
    }

    /// The paths as they would be on another machine, whose home folder is not known.
    pub fn elsewhere(paths: &[PathBuf], home: &Path) -> Self {
        let in_home = paths.iter().filter_map(|path| path.strip_prefix(home).ok());
        let moved = in_home.flat_map(|rest| REMOTE_HOMES.map(|home| Path::new(home).join(rest)));
        Self::new(moved.chain(paths.iter().cloned()))
    }

    /// The files that show a process's variables.
    pub fn environments() -> Self {
        Self::new(ENVIRONMENTS.map(PathBuf::from))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `path`, which may be a glob, can be one of these or lie below one.
    pub fn holds(&self, path: &Path) -> bool {
        let given = names(path);
        let mut all = self.0.iter();
        all.any(|(_, own)| own.len() <= given.len() && agree(own, &given))
    }

    pub fn below(&self, folder: &Path) -> impl Iterator<Item = &Path> {
        let given = names(folder);
        let is_below = move |own: &[String]| own.len() > given.len() && agree(own, &given);
        let found = self.0.iter().filter(move |(_, own)| is_below(own));
        found.map(|(path, _)| path.as_path())
    }
}

fn names(path: &Path) -> Vec<String> {
    let names = path.iter().map(|name| name.to_string_lossy().into_owned());
    names.collect()
}

fn agree(own: &[String], given: &[String]) -> bool {
    let mut pairs = own.iter().zip(given);
    pairs.all(|(own, given)| may_be_same(own, given))
}

/// Whether some name matches both. `given` is read as a shell reads a glob.
fn may_be_same(own: &str, given: &str) -> bool {
    match (own.find('*'), given.find(WILDCARDS)) {
        (None, None) => own == given,
        (_, Some(0)) if own.starts_with(['.', '\0']) => false,
        (Some(_), None) => matches(own, given),
        (None, Some(_)) if !given.contains('[') => matches(given, own),
        (own_end, Some(end)) => {
            let (own, given) = (&own[..own_end.unwrap_or(own.len())], &given[..end]);
            own.starts_with(given) || (own_end.is_some() && given.starts_with(own))
        }
    }
}

/// What cannot be told counts as a match.
fn matches(pattern: &str, name: &str) -> bool {
    pattern.len().max(name.len()) > MAX_NAME_BYTES
        || Pattern::new(pattern).map_or(true, |pattern| pattern.matches(name))
}

/// Whether a path on another machine may go through one of a process's links.
pub fn may_leave_proc(written: &Path, normal: &Path) -> bool {
    let given = names(normal);
    let is_link = |name: &String| PROCESS_LINKS.iter().any(|link| may_be_same(link, name));
    given.get(1).is_some_and(|top| may_be_same("proc", top))
        && (written.iter().any(|name| name == "..") || given.get(3).is_some_and(is_link))
}

/// Whether a recursion that gets to `hidden` would show anything of it. A file's name is no secret.
pub fn would_show(hidden: &Path, shown: Shown, as_root: bool, files: &mut Files<'_>) -> bool {
    if !files.is_local() {
        let is_personal = REMOTE_HOMES.iter().any(|home| hidden.starts_with(home));
        return shown == Shown::Contents || is_personal;
    }
    let Some(found) = files.glob(Path::new("/"), &hidden.to_string_lossy()) else {
        return true;
    };
    found.iter().map(Path::new).any(|path| {
        (shown == Shown::Contents || path.is_dir())
            && if as_root {
                path.exists()
            } else {
                rustix::fs::access(path, rustix::fs::Access::READ_OK).is_ok()
            }
    })
}

/// `HIDDEN_ENV`, less `PASS_ENV`.
#[derive(Default)]
pub struct HiddenVariables {
    hidden: Vec<Pattern>,
    passed: Vec<Pattern>,
}

impl HiddenVariables {
    pub fn new(hidden: &[String], passed: &[String]) -> Self {
        let compile = |all: &[String]| all.iter().flat_map(|one| Pattern::new(one)).collect();
        Self {
            hidden: compile(hidden),
            passed: compile(passed),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.hidden.is_empty()
    }

    pub fn holds(&self, name: &str) -> bool {
        let any_case = MatchOptions {
            case_sensitive: false,
            ..MatchOptions::new()
        };
        let among = |all: &[Pattern]| all.iter().any(|one| one.matches_with(name, any_case));
        name.len() > MAX_NAME_BYTES || (among(&self.hidden) && !among(&self.passed))
    }
}
