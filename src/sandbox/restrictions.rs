//! Which files are hidden or protected right now. No path in [`Restrictions`] has a symlink in it.

use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use super::git;
use crate::paths::{find, is_below, real};
use crate::permissions::{PathSet, Permissions, is_pattern, name_matches};

/// A larger folder is not moved to where a protected pattern could match in it.
const MAX_MOVED_ENTRIES: usize = 100_000;

/// What the patterns match, and what git's settings name. It is repeated before each command.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Search {
    hidden: Vec<PathBuf>,
    protected: Vec<PathBuf>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Restrictions {
    /// Those that lie inside the readable and writable paths. They need not exist.
    pub(super) hidden: Vec<PathBuf>,
    /// Those that lie inside the writable paths. They need not exist.
    pub(super) protected: Vec<PathBuf>,
    /// These also keep a command from making a new file that matches.
    pub(super) protected_patterns: PathSet,
    /// Hidden files in the writable paths, which would be in sight under another name.
    pub(super) fixed: Vec<PathBuf>,
}

impl Search {
    /// `**` is searched only in `roots`.
    pub(super) fn run(permissions: &Permissions, roots: &[PathBuf]) -> io::Result<Self> {
        let is_near = |at: &Path| is_below(at, roots) || roots.iter().any(|r| r.starts_with(at));
        let matches = |set: &PathSet| -> io::Result<Vec<_>> {
            let patterns = set.iter().filter(|path| is_pattern(path));
            let each = patterns.map(|pattern| find(pattern, is_near).map_err(io::Error::other));
            Ok(each.collect::<io::Result<Vec<_>>>()?.concat())
        };
        let mut protected = Vec::new();
        if permissions.writes {
            protected = matches(&permissions.protected)?;
        }
        if let Some(project) = &permissions.project {
            protected.extend(git::also_protected(
                project,
                &permissions.protected,
                &permissions.home,
            ));
        }
        let hidden = matches(&permissions.hidden)?;
        Ok(Self { hidden, protected })
    }

    /// All that was found, and all that is named outright.
    pub(super) fn paths<'a>(
        &'a self,
        permissions: &'a Permissions,
    ) -> impl Iterator<Item = &'a Path> {
        let found = self.hidden.iter().map(PathBuf::as_path);
        let named = permissions.hidden.iter().filter(|path| !is_pattern(path));
        named.chain(found).chain(self.protected_paths(permissions))
    }

    fn protected_paths<'a>(
        &'a self,
        permissions: &'a Permissions,
    ) -> impl Iterator<Item = &'a Path> {
        let own_files = permissions
            .own_files
            .iter()
            .filter(|_| permissions.is_workspace);
        let others = self
            .protected
            .iter()
            .chain(own_files)
            .chain([&permissions.state.grants]);
        let named = permissions
            .protected
            .iter()
            .filter(|path| !is_pattern(path));
        named
            .chain(others.map(PathBuf::as_path))
            .filter(|_| permissions.writes)
    }

    /// Without those that the user could not read anyway. A pattern in the last name stays in the
    /// list as a missing file would, so that a match that is made later is not readable either.
    pub(super) fn hidden(&self, permissions: &Permissions, write: &[PathBuf]) -> Vec<PathBuf> {
        let home = real(&permissions.home);
        // One that is missing may appear while a command runs, but hardly outside the home folder.
        let matters = |path: &PathBuf| {
            let may_open = |mode| access(path, mode).is_ok();
            may_open(Access::READ_OK)
                || (path.is_dir() && may_open(Access::EXEC_OK))
                || path.starts_with(&home)
                || is_below(path, write)
        };
        let named = permissions
            .hidden
            .iter()
            .filter(|path| !path.parent().is_some_and(is_pattern));
        let all = named.chain(self.hidden.iter().map(PathBuf::as_path));
        outermost(all.map(real).filter(matters).collect())
    }
}

impl Restrictions {
    pub(super) fn new(
        permissions: &Permissions,
        search: &Search,
        mut hidden: Vec<PathBuf>,
        read: &[PathBuf],
        write: &[PathBuf],
    ) -> Self {
        hidden.retain(|path| is_below(path, read) || is_below(path, write));
        let program = permissions
            .project
            .as_ref()
            .map(|_| crate::sys::this_program());
        let protected = search
            .protected_paths(permissions)
            .chain(program.as_deref());
        let mut protected: Vec<_> = protected.flat_map(link_and_target).collect();
        // A root is what the person granted, whatever a setting in it says.
        protected.retain(|path| is_below(path, write) && !write.contains(path));
        let patterns = permissions
            .protected
            .iter()
            .filter(|path| permissions.writes && is_pattern(path));
        let is_fixed = |path: &&PathBuf| is_below(path, write) && path.exists();
        Self {
            fixed: hidden.iter().filter(is_fixed).cloned().collect(),
            hidden,
            protected: outermost(protected),
            protected_patterns: PathSet::new(patterns.map(real)),
        }
    }

    pub(super) fn protects_anything(&self) -> bool {
        !self.protected.is_empty() || !self.protected_patterns.is_empty()
    }

    pub(super) fn protects(&self, path: &Path) -> bool {
        is_below(path, &self.protected)
            || (!self.protected_patterns.is_empty() && self.protected_patterns.holds(path))
    }

    pub(super) fn move_would_expose(&self, path: &Path) -> bool {
        self.fixed.iter().any(|hidden| hidden.starts_with(path))
    }

    /// Whether something in the folder `from` would match a protected pattern once it is at `to`.
    pub(super) fn move_would_plant(&self, from: &Path, to: &Path) -> bool {
        let patterns = &self.protected_patterns;
        let (mut pending, mut seen) = (vec![(from.to_owned(), to.to_owned())], 0);
        while let Some((from, to)) = pending.pop() {
            let is_folder = from.symlink_metadata().is_ok_and(|found| found.is_dir());
            if !is_folder || patterns.below_by(&to, name_matches).next().is_none() {
                continue;
            }
            let Ok(entries) = from.read_dir() else {
                return true;
            };
            for entry in entries.flatten() {
                let there = to.join(entry.file_name());
                seen += 1;
                if seen > MAX_MOVED_ENTRIES || patterns.holds(&there) {
                    return true;
                }
                pending.push((entry.path(), there));
            }
        }
        false
    }
}

/// The name itself, and what it leads to if it is a link.
fn link_and_target(path: &Path) -> [PathBuf; 2] {
    let name = path.parent().zip(path.file_name());
    let name = name.map(|(folder, name)| real(folder).join(name));
    [name.unwrap_or_else(|| real(path)), real(path)]
}

/// Sorted, and without those that lie inside another.
pub(super) fn outermost(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    paths
}
