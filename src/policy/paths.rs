//! Resolves paths and globs, within a budget of file-system calls.

use std::fs;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use glob::{MatchOptions, Pattern};

use super::names::{base_name, listed};
use super::request::Place;
use crate::paths::{Step, follow_links};
use crate::permissions::MAX_NAME_BYTES;

/// Stands for the home folder on another machine. No real path holds a NUL.
pub const REMOTE_HOME: &str = "/\0~";
pub const WILDCARDS: [char; 3] = ['*', '?', '['];
const MAX_FILE_SYSTEM_CALLS: usize = 20_000;
/// Every relative path is resolved from the root, so deep folders multiply the text.
const MAX_RESOLVED_BYTES: usize = 16 << 20;
const SYSTEM_PROGRAM_FOLDERS: &str = "/bin /sbin /usr/bin /usr/sbin";

pub struct Resolved {
    pub path: PathBuf,
    /// False if a link could not be followed, so that the real file may be another.
    pub certain: bool,
}

pub struct Files<'a> {
    pub place: Place<'a>,
    calls_left: usize,
    resolved_bytes: usize,
    /// A file-system call was needed, and the budget had none left.
    pub ran_out: bool,
}

/// Removes `.` and `..` without looking at any file.
pub fn normalise(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            // What is above the remote home is as unknown as the home itself.
            Component::ParentDir if normal == Path::new(REMOTE_HOME) => normal.push("\0.."),
            Component::ParentDir if normal.ends_with("\0..") => {}
            Component::ParentDir => drop(normal.pop()),
            Component::CurDir => {}
            other => normal.push(other),
        }
    }
    normal
}

impl<'a> Files<'a> {
    pub fn new(place: Place<'a>) -> Self {
        Self {
            place,
            calls_left: MAX_FILE_SYSTEM_CALLS,
            resolved_bytes: 0,
            ran_out: false,
        }
    }

    /// Once this holds, callers stop resolving and the whole request is refused.
    pub fn is_overworked(&self) -> bool {
        self.resolved_bytes > MAX_RESOLVED_BYTES
    }

    pub fn is_local(&self) -> bool {
        matches!(self.place, Place::Local { .. })
    }

    pub fn home(&self) -> &'a Path {
        match self.place {
            Place::Local { home, .. } => home,
            Place::Remote => Path::new(REMOTE_HOME),
        }
    }

    /// Whether one more file-system call may be made. Every call asks here first.
    fn spend(&mut self) -> bool {
        self.calls_left = self.calls_left.saturating_sub(1);
        self.ran_out = self.calls_left == 0;
        !self.ran_out
    }

    /// Follows an absolute path as the kernel would. Its end need not exist.
    pub fn resolve(&mut self, absolute: &Path) -> Resolved {
        self.resolved_bytes += absolute.as_os_str().len();
        if !self.is_local() {
            let path = normalise(absolute);
            let certain = !path.starts_with(REMOTE_HOME);
            return Resolved { path, certain };
        }
        let (path, certain) = follow_links(absolute, |at| {
            match self.spend().then(|| link_target(at)) {
                Some(None) => Step::Plain,
                // A link under /proc leads elsewhere for the shell than for this process.
                Some(Some(target)) if !is_process_link(at) => Step::Link(target),
                _ => Step::Stop,
            }
        });
        Resolved { path, certain }
    }

    /// Whether `cd` to this folder is sure to succeed.
    pub fn can_enter(&mut self, folder: &Path) -> bool {
        self.is_local() && self.spend() && folder.join(".").is_dir()
    }

    /// Whether the absolute path `program` is the file that its base name resolves to.
    pub fn is_on_path(&mut self, program: &str) -> bool {
        let Place::Local { path, .. } = self.place else {
            let folder = program.rsplit_once('/').map_or("", |(folder, _)| folder);
            return listed(SYSTEM_PROGRAM_FOLDERS, folder);
        };
        let mut candidates = path
            .split(':')
            .map(|folder| Path::new(folder).join(base_name(program)));
        let Some(found) = candidates.find(|file| self.spend() && file.is_file()) else {
            return false;
        };
        let (found, given) = (self.resolve(&found), self.resolve(Path::new(program)));
        found.certain && given.certain && found.path == given.path
    }

    /// Where the file that `program` runs lies, before and after its last link. Empty for one of
    /// the system's, which takes no file-system call if `PATH` has nothing else. `None` if unknown.
    pub fn places_outside_system(&mut self, program: &str) -> Option<Vec<PathBuf>> {
        let Place::Local { path, .. } = self.place else {
            return Some(Vec::new());
        };
        let (path, name) = program.rsplit_once('/').unwrap_or((path, program));
        let is_system = |folder: &str| listed(SYSTEM_PROGRAM_FOLDERS, folder);
        if path.split(':').all(is_system) {
            return Some(Vec::new());
        }
        for folder in path.split(':') {
            let file = Path::new(folder).join(name);
            self.spend().then_some(())?;
            // A shell passes over a file that it cannot run.
            if !file.is_file() || rustix::fs::access(&file, rustix::fs::Access::EXEC_OK).is_err() {
                continue;
            }
            if is_system(folder) {
                break;
            }
            let (parent, target) = (self.resolve(Path::new(folder)), self.resolve(&file));
            return (target.certain).then(|| vec![file, parent.path.join(name), target.path]);
        }
        Some(Vec::new())
    }

    /// The matches of a glob as a shell spells them, or `None` if they cannot be told.
    /// Quoted wildcards are in brackets, as `Pattern::escape` writes them.
    pub fn glob(&mut self, folder: &Path, pattern: &str) -> Option<Vec<String>> {
        let mut found = vec![String::new()];
        let mut wild = false;
        for (index, name) in pattern.split('/').enumerate() {
            let mut next = Vec::new();
            wild |= name.contains(WILDCARDS);
            for mut parent in found {
                parent.push_str(if index > 0 { "/" } else { "" });
                if name.contains(WILDCARDS) {
                    let names = self.matches(&folder.join(&parent), name)?;
                    next.extend(names.iter().map(|name| format!("{parent}{name}")));
                    continue;
                }
                parent.push_str(name);
                self.spend().then_some(())?;
                if !wild || folder.join(&parent).symlink_metadata().is_ok() {
                    next.push(parent);
                }
            }
            found = next;
        }
        found.sort();
        Some(found)
    }

    fn matches(&mut self, folder: &Path, pattern: &str) -> Option<Vec<String>> {
        let exotic = ["**", "[^", "[:", "[=", "[."];
        if pattern.len() > MAX_NAME_BYTES || exotic.iter().any(|form| pattern.contains(form)) {
            return None;
        }
        let compiled = Pattern::new(pattern).ok()?;
        let options = MatchOptions {
            require_literal_leading_dot: true,
            ..MatchOptions::new()
        };
        let folder = Some(self.resolve(folder)).filter(|folder| folder.certain)?;
        let entries = match fs::read_dir(folder.path) {
            Ok(entries) => entries,
            Err(error) if error.kind() == ErrorKind::PermissionDenied => return None,
            Err(_) => return Some(Vec::new()),
        };
        let mut names = Vec::new();
        for entry in entries {
            let name = entry.ok()?.file_name().into_string().ok()?;
            // How many letters such a name has depends on the shell's locale.
            if !self.spend() || (!name.is_ascii() && pattern.contains(['?', '['])) {
                return None;
            }
            if compiled.matches_with(&name, options) {
                names.push(name);
            }
        }
        Some(names)
    }
}

fn link_target(path: &Path) -> Option<PathBuf> {
    let own_process = path == Path::new("/proc/self") || path == Path::new("/proc/thread-self");
    (!own_process).then(|| fs::read_link(path).ok()).flatten()
}

fn is_process_link(path: &Path) -> bool {
    path.starts_with("/proc") && path.parent() != Some(Path::new("/proc"))
}

/// Whether a glob can match `..`, as `.*` does in bash before 5.2.
pub fn may_match_parent(pattern: &str) -> bool {
    pattern.split('/').any(|name| {
        name.starts_with('.')
            && name.contains(WILDCARDS)
            && (name.len() > MAX_NAME_BYTES
                || Pattern::new(name).map_or(true, |glob| glob.matches("..") || name.contains('^')))
    })
}

/// `/dev/null` and the standard streams, which are always permitted.
pub fn is_stream(path: &str) -> bool {
    path.starts_with("/dev/")
        && listed(
            "/dev/null /dev/stdin /dev/stdout /dev/stderr /dev/fd/0 /dev/fd/1 /dev/fd/2",
            path,
        )
}
