//! Finds the content of a file as it once was, by its stamp: in a change that has saved it, or in the project.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::history::{Change, History};
use super::source::Source;
use super::state::{Digest, FileState, Stamp};
use super::text::MAX_TEXT_BYTES;
use super::tree::Tree;

/// One version of a file.
#[derive(Clone, Debug)]
pub(super) struct Version {
    pub(super) stamp: Stamp,
    /// Where its content is most likely found.
    first: Source,
    digest: Option<Digest>,
}

impl Version {
    pub(super) fn of(change: &Change, path: &Path, file: &FileState) -> Self {
        let stored =
            |content| Source::Stored(Arc::clone(&change.listed.folder), content, file.stamp);
        Self {
            stamp: file.stamp,
            first: (file.content).map_or_else(|| Source::Disk(path.into(), file.stamp), stored),
            digest: file.digest,
        }
    }

    pub(super) fn on_disk(path: &Path, stamp: Stamp) -> Self {
        Self {
            stamp,
            first: Source::Disk(path.into(), stamp),
            digest: None,
        }
    }

    pub(super) fn merged(bytes: Vec<u8>) -> Self {
        let size = bytes.len() as u64;
        Self {
            stamp: Stamp {
                size,
                ..Stamp::default()
            },
            first: Source::Merged(bytes.into()),
            digest: None,
        }
    }

    /// The path at which it was seen, unless it was saved.
    pub(super) fn place(&self) -> Option<&PathBuf> {
        match &self.first {
            Source::Disk(path, _) => Some(path),
            _ => None,
        }
    }
}

type Sources = HashMap<Stamp, Vec<Source>>;

pub(super) struct Versions<'a> {
    history: &'a History,
    changes: &'a [Change],
    /// What those changes know, and what all the later ones do. Each is read when it is first needed.
    own: OnceCell<Sources>,
    later: OnceCell<Sources>,
    /// By the stamp that a file had before: the change that has appended to it.
    appended: OnceCell<HashMap<Stamp, &'a Change>>,
}

impl<'a> Versions<'a> {
    pub(super) fn new(history: &'a History, changes: &'a [Change]) -> Self {
        Self {
            history,
            changes,
            own: OnceCell::new(),
            later: OnceCell::new(),
            appended: OnceCell::new(),
        }
    }

    pub(super) fn tree(&self) -> &'a Tree {
        &self.history.site.tree
    }

    /// None if it was never saved and is gone, or has been dropped.
    pub(super) fn find(&self, version: &Version) -> Option<Source> {
        let is_there = |source: &&Source| match source {
            Source::Disk(path, stamp) => self.tree().state(path).stamp() == Some(*stamp),
            source => source.is_intact(),
        };
        let among = |sources: &Sources| sources.get(&version.stamp)?.iter().find(is_there).cloned();
        let empty = || (version.stamp.size == 0).then(|| Source::Merged([].into()));
        (Some(&version.first).filter(is_there).cloned())
            .or_else(|| among(self.own.get_or_init(|| sources_in(self.changes))))
            .or_else(empty)
            .or_else(|| among(self.later.get_or_init(|| sources_in(&self.load_later()))))
            .or_else(|| self.find_as_start(version.stamp))
    }

    /// For a file that could not be saved, and has only been appended to.
    fn find_as_start(&self, stamp: Stamp) -> Option<Source> {
        let appended = self.appended.get_or_init(|| {
            let all = self
                .changes
                .iter()
                .flat_map(|change| change.steps.iter().map(move |step| (change, step)));
            let all = all.filter(|(_, step)| step.is_appended);
            all.filter_map(|(change, step)| Some((step.before.stamp()?, change)))
                .collect()
        });
        let change = appended.get(&stamp)?;
        let grown = change.steps.iter().rev().find_map(|step| {
            let file = step
                .after
                .file()
                .filter(|it| it.stamp.inode == stamp.inode && it.stamp.size > stamp.size)?;
            self.find(&Version::of(change, &step.path, file))
        });
        Some(Source::Start(grown?.into(), stamp.size))
    }

    pub(super) fn bytes(&self, version: &Version, max_bytes: u64) -> Option<Vec<u8>> {
        (version.stamp.size <= max_bytes)
            .then(|| self.find(version)?.bytes(self.tree(), max_bytes))?
    }

    pub(super) fn are_same(&self, one: &Version, other: &Version) -> bool {
        let (stamp, others) = (one.stamp, other.stamp);
        if stamp.size != others.size {
            return false;
        }
        // Two writes within one tick of the clock have the same stamp, so saved content is compared.
        let are_both_at_hand = one.place().is_none() || other.place().is_none();
        if stamp.size == 0 || (stamp == others && !are_both_at_hand) {
            return true;
        }
        let both = self.find(one).zip(self.find(other));
        let compared = both.and_then(|(one, other)| one.has_same_bytes(&other, self.tree()).ok());
        let by_digest = || {
            one.digest.or(other.digest)?;
            Some(self.digest(one)? == self.digest(other)?)
        };
        (compared.or_else(by_digest)).unwrap_or(stamp.modified == others.modified)
    }

    fn digest(&self, version: &Version) -> Option<Digest> {
        let read = || Some(Digest::of(&self.bytes(version, MAX_TEXT_BYTES)?));
        version.digest.or_else(read)
    }

    pub(super) fn load_later(&self) -> Vec<Change> {
        let starts = self.changes.iter().map(|it| it.listed.about.started_at);
        let (start, (all, _)) = (starts.min(), self.history.list());
        let later = all.iter().filter(|it| Some(it.summary.ended_at) >= start);
        later.filter_map(|it| self.history.load(it).ok()).collect()
    }
}

/// A file in the project comes first, since it can be moved back without a copy.
fn sources_in(changes: &[Change]) -> Sources {
    let mut sources = Sources::new();
    for change in changes {
        for step in &change.steps {
            if let Some(stamp) = step.after.stamp() {
                let all = sources.entry(stamp).or_default();
                all.insert(0, Source::Disk(step.path.clone(), stamp));
            }
            let files = step.before.file().into_iter().chain(step.after.file());
            for file in files.filter(|file| file.content.is_some()) {
                let all = sources.entry(file.stamp).or_default();
                all.push(Version::of(change, &step.path, file).first);
            }
        }
    }
    sources
}
