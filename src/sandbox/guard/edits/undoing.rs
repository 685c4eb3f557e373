//! An agent's undo may do to a protected file what its git may do unasked: put back what the path has
//! held since the person last changed it themselves.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;

use super::disk::{MAX_FILE_BYTES, Spot};
use super::had::Had;
use super::ledger::Ledger;
use crate::permissions::Permissions;
use crate::sandbox::file_edits::Entry;
use crate::undo::Edit;

pub(in crate::sandbox) struct Undoing {
    ledger: Ledger,
    project: Option<PathBuf>,
    /// What each path holds, and what it is to hold.
    allowed: BTreeMap<PathBuf, (Entry, Entry)>,
}

impl Undoing {
    pub(in crate::sandbox) fn new(permissions: &Permissions) -> Self {
        Self {
            ledger: Ledger::new(permissions),
            project: permissions.project.as_ref().map(|it| it.root.clone()),
            allowed: BTreeMap::new(),
        }
    }

    /// For a protected path among the project's files.
    pub(in crate::sandbox) fn allows(&mut self, edit: &Edit) -> bool {
        let wanted = match (edit.was, edit.will_be) {
            // Each file in it is judged by itself.
            (None, Some(FileType::Directory)) | (Some(FileType::Directory), None) => return true,
            (_, None) => Some(Entry::Absent),
            // No symlink comes back, since a command may have written its target meanwhile.
            _ => edit
                .saved_file(MAX_FILE_BYTES)
                .map(|(bytes, mode)| Entry::File {
                    bytes: bytes.into(),
                    mode,
                }),
        };
        let change = read(&edit.path).zip(wanted).filter(|(now, wanted)| {
            (self.had(&edit.path)).is_some_and(|it| it.leads_back(now, wanted))
        });
        (change.map(|it| self.allowed.insert(edit.path.clone(), it))).is_some()
    }

    fn had<'a>(&'a self, path: &'a Path) -> Option<Had<'a>> {
        let project = self.project.as_deref()?;
        Some(Had {
            ledger: &self.ledger,
            project,
            name: path.strip_prefix(project).ok()?,
        })
    }
}

/// What the undo has changed must not pass for a change of the person's, after which no way leads back.
impl Drop for Undoing {
    fn drop(&mut self) {
        for (path, (from, to)) in &self.allowed {
            if read(path).as_ref() == Some(to) {
                self.had(path).and_then(|it| it.note(from, to));
            }
        }
    }
}

fn read(path: &Path) -> Option<Entry> {
    match Spot::at(path).and_then(|spot| spot.read()) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Some(Entry::Absent),
        entry => entry.ok(),
    }
}
