//! The store's folders: one for each project, and in that one for each change.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::format::JOURNAL;
use super::state::path_text;
use crate::clock::Moment;
use crate::paths::stable_name;
use crate::sys::{Draft, create_private_folder, replace_file};

const PROJECT_FILE: &str = "project.json";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Store {
    pub(crate) folder: PathBuf,
    pub(crate) max_bytes: u64,
}

/// The content of `project.json`.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct ProjectMark {
    #[serde(with = "path_text")]
    pub(super) root: PathBuf,
    /// These two find the project again after it has been renamed.
    inode: u64,
    born: Option<Moment>,
}

impl ProjectMark {
    pub(super) fn of(root: &Path) -> io::Result<Self> {
        let found = root.metadata()?;
        Ok(Self {
            root: root.into(),
            inode: found.ino(),
            born: found.created().ok().map(Moment::from),
        })
    }

    pub(super) fn read(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(folder.join(PROJECT_FILE)).ok()?).ok()
    }

    pub(super) fn is_same_project(&self, other: &Self) -> bool {
        self.root == other.root
            || (self.born.is_some() && (self.inode, self.born) == (other.inode, other.born))
    }
}

impl Store {
    pub(super) fn project_folder(&self, root: &Path) -> PathBuf {
        self.folder.join(stable_name(&[root]))
    }

    pub(super) fn project_folders(&self) -> Vec<PathBuf> {
        subfolders(&self.folder)
    }

    /// Makes the folder of a change, and returns it with its journal, which is locked.
    pub(super) fn create_change(&self, root: &Path, id: &str) -> io::Result<(PathBuf, File)> {
        let project = self.project_folder(root);
        let folder = project.join(id);
        create_private_folder(&folder)?;
        let create = || -> io::Result<File> {
            let journal = File::create_new(folder.join(JOURNAL))?;
            journal.lock()?;
            // The root has no name here if the person has renamed it during a session.
            let mark = ProjectMark::of(root).ok();
            if let Some(mark) =
                mark.filter(|it| ProjectMark::read(&project).is_none_or(|known| known != *it))
            {
                let text = serde_json::to_vec(&mark)?;
                let write = |file: &mut File| file.write_all(&text);
                replace_file(&project.join(PROJECT_FILE), Draft::Random, write)?;
            }
            Ok(journal)
        };
        let journal = create().inspect_err(|_| drop(fs::remove_dir(&folder)))?;
        Ok((folder, journal))
    }
}

pub(super) fn subfolders(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    folders.map(|entry| entry.path()).collect()
}

/// Whether a keeper or an undo still writes the change in `folder`.
pub(super) fn is_being_written(folder: &Path) -> bool {
    let journal = File::open(folder.join(JOURNAL));
    journal.is_ok_and(|file| matches!(file.try_lock_shared(), Err(fs::TryLockError::WouldBlock)))
}
