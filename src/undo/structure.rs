//! The second stage of an undo: makes the plan fit the folders, the programs and the repositories around it.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::git_paths::GitFile;
use super::plan::{Node, Plan, Target};
use super::state::{LIST_AND_ENTER, Stamp, State, Step, is_closed};
use super::summary::shown;
use crate::sys::{has_writer, processes};

/// For a folder that has been removed since the change, and is needed again.
const NEW_FOLDER_MODE: u32 = 0o755;
/// What SQLite adds to the name of a database for its logs.
const DATABASE_LOGS: [&str; 2] = ["-wal", "-journal"];

impl Plan<'_> {
    /// Lets the undo look into the folders that a change has closed. They are closed again when the plan is dropped.
    pub(super) fn open_folders<'s>(&mut self, steps: impl Iterator<Item = &'s Step>) {
        let mut closed: Vec<_> = steps
            .filter(|it| matches!(it.after, State::Folder { mode } if is_closed(mode)))
            .map(|it| &it.path)
            .collect();
        closed.sort();
        let (site, tree) = (&self.history.site, &self.history.site.tree);
        for path in closed {
            if let State::Folder { mode } = tree.state(path)
                && is_closed(mode)
            {
                site.note_opened(path, mode, mode | LIST_AND_ENTER);
                if tree.set_mode(path, mode | LIST_AND_ENTER).is_ok() {
                    self.opened.push((path.clone(), mode));
                }
            }
        }
    }

    /// `begun_at` is the time of the first step that is taken back.
    pub(super) fn fit_structure(&mut self, begun_at: Option<u64>) {
        self.drop_hollow_folders();
        self.provide_folders();
        self.keep_full_folders();
        if !self.force {
            self.find_writers();
            self.find_split_databases(begun_at.unwrap_or_default());
        }
    }

    /// SQLite applies a log to whatever database lies beside it, so neither can go back alone.
    fn find_split_databases(&mut self, begun_at: u64) {
        let (tree, mut found) = (&self.history.site.tree, Vec::new());
        let is_later = |it: Stamp| it.size > 0 && it.modified / 1000 >= begun_at.cast_signed();
        let present = self
            .targets
            .iter()
            .filter(|(_, it)| it.on_disk.file().is_some());
        for database in present.map(|(path, _)| path).chain(&self.left.changed) {
            for suffix in DATABASE_LOGS {
                let mut log = database.clone();
                log.as_mut_os_string().push(suffix);
                let is_split = match (self.targets.contains_key(database), self.targets.get(&log)) {
                    (true, None) => tree.state(&log).stamp().is_some_and(is_later),
                    (false, Some(log)) => !log.wanted.is_absent(),
                    _ => false,
                };
                if is_split {
                    let why = format!(
                        "the database has been written since, and would not fit its log {}",
                        shown(&log, false)
                    );
                    found.push((database.clone(), why));
                }
            }
        }
        self.conflicts.extend(found);
    }

    /// A cache does not come back as empty folders, which a build tool could take for its finished work.
    fn drop_hollow_folders(&mut self) {
        let above = self
            .left
            .unsaved
            .iter()
            .flat_map(|path| path.ancestors().skip(1));
        for folder in above.collect::<BTreeSet<_>>().into_iter().rev() {
            let inside = self.targets.range(folder.to_owned()..);
            let inside: Vec<_> = inside
                .take_while(|(path, _)| path.starts_with(folder))
                .collect();
            let is_hollow = |(_, it): &(_, &Target)| {
                it.is_rebuildable && it.on_disk == State::Absent && it.wanted.is_folder()
            };
            if self.targets.contains_key(folder) && inside.iter().all(is_hollow) {
                let paths: Vec<_> = inside.into_iter().map(|(path, _)| path.clone()).collect();
                for path in paths {
                    self.targets.remove(&path);
                }
            }
        }
    }

    /// All that comes back needs real folders above it.
    fn provide_folders(&mut self) {
        let present = self.targets.iter().filter(|(_, it)| !it.wanted.is_absent());
        let folders: HashSet<PathBuf> = (present.flat_map(|(path, _)| path.ancestors().skip(1)))
            .map(PathBuf::from)
            .collect();
        for folder in folders {
            let is_planned = self.targets.contains_key(&folder);
            let target = self.target(&folder);
            match (&target.wanted, &target.on_disk) {
                (wanted, _) if wanted.is_folder() && is_planned => {}
                (Node::Other(State::Absent | State::Folder { .. }), State::Folder { .. }) => {
                    self.targets.remove(&folder);
                }
                (Node::Other(State::Absent), State::Absent) if folder.is_relative() => {
                    let mode = NEW_FOLDER_MODE;
                    target.wanted = Node::Other(State::Folder { mode });
                }
                _ => self.conflict(&folder, "it is no folder any more, and files have to go back into it. Move it away first"),
            }
        }
    }

    /// A folder that holds other work stays. That is a conflict if it is git's, or is in the way of a file.
    fn keep_full_folders(&mut self) {
        let site = &self.history.site;
        let leaving = self
            .targets
            .iter()
            .filter(|(_, it)| it.on_disk.is_folder() && !it.wanted.is_folder());
        let leaving: Vec<_> = leaving.map(|(path, _)| path.clone()).collect();
        for folder in leaving.iter().rev() {
            let entries = site.tree.entries(folder);
            let inside = entries
                .iter()
                .flatten()
                .map(|entry| folder.join(&entry.name));
            let mut staying = Vec::new();
            for path in inside {
                match self.targets.get(&path) {
                    Some(target) if target.wanted.is_absent() => {}
                    // The person's `git fetch`, say, has left it in a repository that the change made.
                    None if self.is_leftover_remark(&path) => {
                        self.target(&path).wanted = Node::Other(State::Absent);
                    }
                    _ => staying.push(path),
                }
            }
            if entries.is_ok() && staying.is_empty() {
                continue;
            }
            let first = staying.first().map_or(String::new(), |it| shown(it, false));
            if !self.targets[folder].wanted.is_absent() {
                self.conflict(folder, format!("a file has to go back there, but it is a folder that holds {first}. Move it away first"));
            } else if (site.git.folder_of(folder) == Some(folder)
                || self.new_submodules.contains(folder))
                && !self.force
            {
                self.conflict(
                    folder,
                    format!("the repository has been used since: see {first}"),
                );
            } else {
                self.targets.remove(folder);
            }
        }
    }

    fn is_leftover_remark(&self, path: &Path) -> bool {
        let site = &self.history.site;
        let submodule = path
            .ancestors()
            .find(|it| self.new_submodules.contains(*it));
        let repository =
            (submodule.or(site.git.folder_of(path))).and_then(|it| self.targets.get(it));
        repository.is_some_and(|it| it.wanted.is_absent())
            && site.git.kind(path) == Some(GitFile::Remark)
            && site.tree.state(path).file().is_some()
    }

    fn find_writers(&mut self) {
        let (site, mut found) = (&self.history.site, Vec::new());
        // Listing all open files is slow, and misses some, so it only stands in for a lease, and gives names.
        let writers = std::cell::LazyCell::new(processes::writers);
        for path in self.targets.keys() {
            let lock = path.with_added_extension("lock");
            if matches!(site.git.kind(path), Some(GitFile::Index | GitFile::Other))
                && !self.targets.contains_key(&lock)
                && site.tree.state(&lock).file().is_some()
            {
                found.push((
                    path.clone(),
                    format!("git is at work on it, since {} exists", lock.display()),
                ));
            }
        }
        // For a file that is in conflict anyway, this is the better reason.
        let targets = self
            .targets
            .iter()
            .map(|(path, it)| (path, it.on_disk.stamp()));
        let in_conflict = self
            .conflicts
            .keys()
            .map(|path| (path, site.tree.state(path).stamp()));
        for (path, stamp) in targets.chain(in_conflict) {
            let Some(stamp) = stamp else {
                continue;
            };
            let leased = site
                .tree
                .read(path, stamp)
                .ok()
                .and_then(|file| has_writer(&file));
            if leased == Some(false) {
                continue;
            }
            let program = writers.get(&site.root.join(path)).map(String::as_str);
            if let Some(program) = program.or(leased.map(|_| "a running program")) {
                found.push((path.clone(), format!("{program} has it open for writing")));
            }
        }
        self.conflicts.extend(found);
    }
}

impl Drop for Plan<'_> {
    fn drop(&mut self) {
        for (folder, mode) in self.opened.iter().rev() {
            let _ = self.history.site.tree.set_mode(folder, *mode);
        }
        self.history.site.forget_opened();
    }
}
