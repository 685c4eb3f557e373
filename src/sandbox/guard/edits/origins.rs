//! Tells whether content is the person's or a teammate's, by records that no command can write.
//! In doubt it is not.

use std::io::Write;
use std::path::{Path, PathBuf};

use ring::digest::SHA256;

use super::history::Sought;
use super::ledger::Ledger;
use super::objects::{blob_id, digest, hash_of, held_since};
use crate::paths::stable_name;
use crate::permissions::StatePaths;
use crate::sandbox::file_edits::Entry;

/// A longer list of what protected paths have had is begun anew.
const MAX_REMEMBERED_BYTES: u64 = 1 << 20;
const OWNER_RUNS: u32 = 0o100;

pub(super) struct Origins {
    pub(super) ledger: Ledger,
    folder: PathBuf,
    relays: PathBuf,
}

impl Origins {
    pub(super) fn new(state: &StatePaths) -> Self {
        let folder = state.projects.with_file_name("origins");
        Self {
            ledger: Ledger::new(folder.clone()),
            relays: state.relay.clone(),
            folder,
        }
    }

    /// Notes what was at `name` in the project, so that git can bring it back. If that fails, the person is asked then.
    pub(super) fn remember(&self, project: &Path, name: &Path, entry: &Entry) -> Option<()> {
        let mark = fingerprint(name, entry).filter(|_| !self.was_at(project, name, entry))?;
        let list = self.ledger.file(project, "had").ok()?;
        let mut list = self.ledger.append_to(&list).ok()?;
        if list.metadata().ok()?.len() > MAX_REMEMBERED_BYTES {
            list.set_len(0).ok()?;
        }
        list.write_all(format!("{mark}\n").as_bytes()).ok()
    }

    pub(super) fn was_at(&self, project: &Path, name: &Path, entry: &Entry) -> bool {
        let list = (self.ledger.file(project, "had")).and_then(std::fs::read_to_string);
        (list.ok().zip(fingerprint(name, entry))).is_some_and(|(list, mark)| list.contains(&mark))
    }

    /// Whether git has this content, as it has that of a tracked or stashed file.
    pub(super) fn is_stored(&self, repository: &Path, entry: &Entry) -> bool {
        blob_of(repository, entry).is_some_and(|id| held_since(repository, &id).is_some())
    }

    /// Whether a commit put this content at `name`, and no confined command made the commit or the content.
    pub(super) fn is_committed(
        &self,
        project: &Path,
        repository: &Path,
        name: &Path,
        entry: &Entry,
    ) -> bool {
        let (Entry::File { mode, .. }, Some(blob), Some(made)) = (
            entry,
            blob_of(repository, entry),
            self.ledger.read(repository),
        ) else {
            return false;
        };
        let sought = Sought {
            name,
            blob: &blob,
            is_executable: mode & OWNER_RUNS != 0,
        };
        let is_persons = |id: &str| made.at(id).is_none() && held_since(repository, id).is_some();
        let is_fetched = |relay: PathBuf| {
            // What an agent has pushed comes back too, but the project had that first.
            let came_first = |id: &str| {
                held_since(&relay, id).is_some_and(|time| made.at(id).is_none_or(|it| time < it))
            };
            came_first(&blob) && sought.is_fetched(&relay, came_first) == Some(true)
        };
        let relays = [repository, project].map(|it| self.relays.join(stable_name(&[it])));
        let relays = relays.iter().flat_map(|it| it.read_dir()).flatten();
        let relays = relays.flatten().map(|entry| entry.path());
        let mut relays = relays.filter(|it| it.extension().is_some_and(|it| it == "git"));
        let is_in_project = || sought.is_in_project(repository, &self.folder, is_persons);
        is_plain(*mode)
            && ((is_persons(&blob) && is_in_project() == Some(true)) || relays.any(is_fetched))
    }
}

/// The entry itself, and with LF if all its lines end in CRLF, as `core.autocrlf` and `eol` make them.
pub(super) fn as_git_stores(entry: &Entry) -> impl Iterator<Item = Entry> {
    let converted = || {
        let Entry::File { bytes, mode } = entry else {
            return None;
        };
        let mut stored = Vec::with_capacity(bytes.len());
        for line in bytes.split_inclusive(|byte| *byte == b'\n') {
            match line.strip_suffix(b"\n") {
                Some(text) => stored.extend(text.strip_suffix(b"\r")?.iter().chain(b"\n")),
                None => stored.extend(line),
            }
        }
        (stored.len() < bytes.len()).then(|| Entry::File {
            bytes: stored.into(),
            mode: *mode,
        })
    };
    [entry.clone()].into_iter().chain(converted())
}

/// Whether other users cannot write it.
pub(super) fn is_plain(mode: u32) -> bool {
    mode & 0o002 == 0
}

fn blob_of(repository: &Path, entry: &Entry) -> Option<String> {
    let Entry::File { bytes, .. } = entry else {
        return None;
    };
    Some(blob_id(hash_of(repository)?, bytes))
}

fn fingerprint(name: &Path, entry: &Entry) -> Option<String> {
    let Entry::File { bytes, mode } = entry else {
        return None;
    };
    let marks = [
        0,
        u8::from(mode & OWNER_RUNS != 0),
        u8::from(is_plain(*mode)),
    ];
    let name = name.as_os_str().as_encoded_bytes();
    Some(digest(&SHA256, &[name, &marks, bytes]))
}
