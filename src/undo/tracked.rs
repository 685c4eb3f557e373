//! Which files git tracks. Each index is read when it is first needed, and once more if it has changed by the command's end.

use std::collections::{BTreeSet, HashMap};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::state::{Stamp, State};
use super::tree::Tree;
use crate::git;
use crate::paths::real;

const MAX_INDEX_BYTES: u64 = 256 << 20;
const MAX_POINTER_BYTES: u64 = 8192;

#[derive(Default)]
struct Repository {
    /// Of the index when it was last read.
    stamp: Option<Stamp>,
    /// All that it has had at any reading.
    names: BTreeSet<Vec<u8>>,
    /// It could not be read, so any file may be tracked.
    is_unknown: bool,
}

pub(super) struct Tracked {
    root: PathBuf,
    /// For each folder, the top of the nearest repository.
    tops: HashMap<PathBuf, Option<PathBuf>>,
    repositories: HashMap<PathBuf, Repository>,
}

impl Tracked {
    pub(super) fn new(root: PathBuf) -> Self {
        Self {
            root,
            tops: HashMap::new(),
            repositories: HashMap::new(),
        }
    }

    pub(super) fn forget_folders(&mut self) {
        self.tops.clear();
    }

    /// Reads the index while it is still there, if a call on `path` can take it away.
    pub(super) fn read_before(&mut self, tree: &Tree, path: &Path) {
        let name = path.file_name().unwrap_or_default().as_bytes();
        if name == b"index" || name == b".git" || name.starts_with(b"sharedindex.") {
            let folder = path.parent().filter(|it| it.is_relative());
            self.top(tree, folder.unwrap_or("".as_ref()));
        }
    }

    /// Whether any repository around `path` tracks it, or something below it. A repository's own files count too.
    pub(super) fn has(&mut self, tree: &Tree, path: &Path) -> bool {
        let mut next = path.parent().and_then(|folder| self.top(tree, folder));
        while let Some(top) = next {
            let inside = path.strip_prefix(&top).unwrap_or(path);
            if inside.starts_with(".git") || self.repositories[&top].has(inside) {
                return true;
            }
            next = top.parent().and_then(|folder| self.top(tree, folder));
        }
        false
    }

    fn top(&mut self, tree: &Tree, folder: &Path) -> Option<PathBuf> {
        if let Some(known) = self.tops.get(folder) {
            return known.clone();
        }
        let above = folder.parent().and_then(|above| self.top(tree, above));
        self.read(tree, folder);
        let top = self
            .repositories
            .contains_key(folder)
            .then(|| folder.into())
            .or(above);
        self.tops.insert(folder.into(), top.clone());
        top
    }

    fn read(&mut self, tree: &Tree, top: &Path) {
        let marker = top.join(".git");
        let leads_to = |target: &Path| real(&self.root.join(top).join(target));
        let git_folder = match tree.state(&marker) {
            State::Folder { .. } => Some(marker),
            State::Symlink { target } => Some(leads_to(&target)),
            State::File(_) => tree
                .read_small(&marker, MAX_POINTER_BYTES)
                .and_then(|text| {
                    let target = text.strip_prefix(b"gitdir: ")?.trim_ascii_end();
                    Some(leads_to(std::ffi::OsStr::from_bytes(target).as_ref()))
                }),
            _ => return,
        };
        let repository = self.repositories.entry(top.into()).or_default();
        let Some(git_folder) = git_folder.filter(|it| tree.state(it).is_folder()) else {
            return repository.is_unknown |= repository.stamp.is_none();
        };
        let state = tree.state(&git_folder.join("index"));
        if state == State::Absent || state.stamp().is_some_and(|it| repository.stamp == Some(it)) {
            return;
        }
        let read = |name: &str| tree.read_small(&git_folder.join(name), MAX_INDEX_BYTES);
        let index = read("index").and_then(|index| git::whole_index(index, read));
        match index.and_then(|index| git::tracked_names(&index)) {
            Some(mut names) => repository.names.append(&mut names),
            None => repository.is_unknown = true,
        }
        repository.stamp = state.stamp();
    }
}

impl Repository {
    fn has(&self, path: &Path) -> bool {
        let name = path.as_os_str().as_bytes();
        let below = [name, b"/"].concat();
        let next = self.names.range::<Vec<u8>, _>(&below..).next();
        self.is_unknown
            || self.names.contains(name)
            || next.is_some_and(|it| it.starts_with(&below))
    }
}
