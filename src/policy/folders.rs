//! The folders that a shell may be in at one point of a script.

use std::path::{Path, PathBuf};
use std::rc::Rc;

/// Each `cd` that may fail doubles the candidates. Past this many, the folder counts as unknown.
const MAX_FOLDERS: usize = 8;
/// `PATH_MAX`. A chain of `cd` would otherwise make the work quadratic.
const MAX_FOLDER_BYTES: usize = 4096;

/// The default has no folder at all: that point of the script is never reached.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Folders {
    known: Vec<Rc<Path>>,
    /// The shell may also be somewhere that cannot be told.
    pub unknown: bool,
}

impl Folders {
    pub fn one(folder: &Path) -> Self {
        let mut folders = Self::default();
        folders.add(folder.into());
        folders
    }

    pub fn unknown() -> Self {
        Self {
            known: Vec::new(),
            unknown: true,
        }
    }

    pub fn add(&mut self, folder: Rc<Path>) {
        if self.known.contains(&folder) {
            return;
        }
        if self.known.len() == MAX_FOLDERS || folder.as_os_str().len() > MAX_FOLDER_BYTES {
            self.unknown = true;
        } else {
            self.known.push(folder);
        }
    }

    pub fn union(mut self, other: &Self) -> Self {
        self.unknown |= other.unknown;
        for folder in &other.known {
            self.add(Rc::clone(folder));
        }
        self
    }

    /// Code that seems unreachable is still judged, in the folders of `fallback`.
    pub fn or(&self, fallback: &Self) -> Self {
        let unreachable = self.known.is_empty() && !self.unknown;
        if unreachable { fallback } else { self }.clone()
    }

    /// The folder, if there is exactly one.
    pub fn only(&self) -> Option<&Path> {
        match self.known.as_slice() {
            [folder] if !self.unknown => Some(folder),
            _ => None,
        }
    }

    /// The absolute paths that `path` may mean, and whether those are all.
    pub fn locate(&self, path: &str) -> (Vec<PathBuf>, bool) {
        if path.starts_with('/') {
            return (vec![path.into()], true);
        }
        let paths = self.known.iter().map(|folder| folder.join(path));
        (paths.collect(), !self.unknown)
    }
}

/// Where a command leaves the shell, by its exit status.
#[derive(Clone, Default)]
pub struct Exit {
    pub success: Folders,
    pub failure: Folders,
}

impl Exit {
    pub fn at(folders: &Folders) -> Self {
        Self {
            success: folders.clone(),
            failure: folders.clone(),
        }
    }

    pub fn either(self) -> Folders {
        self.success.union(&self.failure)
    }
}
