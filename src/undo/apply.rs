//! The last stage of an undo: carries out a plan, and records that as a change of its own.
//!
//! All that will be replaced is saved before the first file is touched, and each file is renamed into
//! place. So after a crash every path is as it was or as it is to be, and the same undo finishes the rest.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::FileType;

use super::format::About;
use super::left::NOT_SAVED;
use super::plan::{Node, Plan, Target};
use super::recorder::{Caller, Intent, Recorder};
use super::site::Site;
use super::source::Source;
use super::space::Unsaved;
use super::state::State;
use super::summary::{Summary, Verb, shown};
use super::times::{await_next_second, time_for};
use super::writer::Writer;
use crate::text::inert;

const MAX_SETTINGS_BYTES: u64 = 16 << 20;
const MAX_INDEX_BYTES: u64 = 1 << 30;
const MAX_NAMED_CONFLICTS: usize = 20;

#[derive(Debug, thiserror::Error)]
pub(crate) enum UndoError {
    #[error("the change has none of those paths")]
    NoSuchPaths,
    #[error("nothing was changed, since other work is in the way:{0}")]
    Conflicts(String),
    #[error("nothing was changed, since no undo can bring these back:{0}")]
    NotSaved(String),
    #[error("nothing was changed: {0}")]
    NothingSaved(String),
    #[error("nothing was changed: {0}")]
    Refused(String),
    #[error("nothing was changed: {0}")]
    Unsaved(Unsaved),
    #[error("nothing was changed: {0}")]
    NotStarted(io::Error),
    #[error(
        "the undo stopped at {path}: {cause}. Nothing is lost: once that is mended, the same undo does the rest"
    )]
    Stopped { path: String, cause: io::Error },
}

/// What an undo does to one path. A type is None where nothing is.
pub(crate) struct Edit {
    /// Absolute.
    pub(crate) path: PathBuf,
    pub(crate) was: Option<FileType>,
    pub(crate) will_be: Option<FileType>,
    /// What a file with the name of a git configuration or index will hold. None if it keeps its content, or that cannot be read.
    pub(crate) settings: Option<Vec<u8>>,
    pub(crate) is_merged: bool,
    pub(crate) is_rebuildable: bool,
    /// For a file whose content does not come from the project: where it is, and its mode.
    saved: Option<(Arc<Site>, Source, u32)>,
}

impl Edit {
    /// The content and mode of the file that comes back, if no command can change those meanwhile.
    pub(crate) fn saved_file(&self, max_bytes: u64) -> Option<(Vec<u8>, u32)> {
        let (site, source, mode) = self.saved.as_ref()?;
        Some((source.bytes(&site.tree, max_bytes)?, *mode))
    }

    pub(crate) fn verb(&self) -> Verb {
        match (self.was, self.will_be) {
            (None, _) => Verb::Created,
            (_, None) => Verb::Deleted,
            _ => Verb::Modified,
        }
    }
}

pub(crate) struct Undone {
    /// Of the undo's own change. None if there was nothing to do.
    pub(crate) summary: Option<Summary>,
    merged: usize,
    left: Option<String>,
}

impl Undone {
    /// What the counts do not say.
    pub(crate) fn remark(&self) -> Option<String> {
        let merged = self.merged;
        let clauses = [
            (self.summary.is_none() && self.left.is_none())
                .then(|| "nothing to undo: the files are as they were before".into()),
            (merged > 0).then(|| format!("the later edits to {merged} file(s) were kept")),
            self.left.clone(),
            self.summary.as_ref().and_then(Summary::gaps),
        ];
        clauses
            .into_iter()
            .flatten()
            .reduce(|one, other| format!("{one}; {other}"))
    }
}

/// None unless git reads a file of this name as its configuration or index.
fn max_judged_bytes(path: &Path) -> Option<u64> {
    match path.file_name()?.as_encoded_bytes() {
        b"config" | b"config.worktree" => Some(MAX_SETTINGS_BYTES),
        name if name == b"index" || name.starts_with(b"sharedindex.") => Some(MAX_INDEX_BYTES),
        _ => None,
    }
}

/// Gives the reason if an edit must not be made.
type Vet<'a> = &'a mut dyn FnMut(&Edit) -> Result<(), String>;

impl Plan<'_> {
    /// Removals come first, the deepest first, and then all else from the top down.
    pub(crate) fn edits(&self) -> impl Iterator<Item = Edit> {
        let removed = self
            .targets
            .iter()
            .rev()
            .filter(|(_, it)| it.wanted.is_absent());
        let others = self.targets.iter().filter(|(_, it)| !it.wanted.is_absent());
        removed
            .chain(others)
            .map(|(path, target)| self.edit(path, target))
    }

    fn edit(&self, path: &Path, target: &Target) -> Edit {
        Edit {
            path: self.history.root().join(path),
            was: type_of(&target.on_disk),
            will_be: match &target.wanted {
                Node::File { .. } => Some(FileType::RegularFile),
                Node::Other(state) => type_of(state),
            },
            settings: (target.source.as_ref())
                .zip(max_judged_bytes(path))
                .and_then(|(it, max)| it.bytes(&self.history.site.tree, max)),
            is_merged: self.merged.contains(path),
            is_rebuildable: target.is_rebuildable,
            saved: match (&target.wanted, &target.source) {
                (Node::File { mode, .. }, Some(source)) if source.place().is_none() => {
                    Some((Arc::clone(&self.history.site), source.clone(), *mode))
                }
                _ => None,
            },
        }
    }

    pub(crate) fn check(&self) -> Result<(), UndoError> {
        if self.misses_paths {
            return Err(UndoError::NoSuchPaths);
        }
        let mut text = String::new();
        for (path, why) in self.conflicts.iter().take(MAX_NAMED_CONFLICTS) {
            let _ = write!(text, "\n  {}: {}", inert(&shown(path, false)), inert(why));
        }
        if let more @ 1.. = self.conflicts.len().saturating_sub(MAX_NAMED_CONFLICTS) {
            let _ = write!(text, "\n  and {more} more");
        }
        if self.conflicts.values().any(|why| why != NOT_SAVED) {
            Err(UndoError::Conflicts(text))
        } else if !text.is_empty() {
            Err(UndoError::NotSaved(text))
        } else if self.targets.is_empty() && !self.left.unsaved.is_empty() {
            Err(UndoError::NothingSaved(self.remark().unwrap_or_default()))
        } else {
            Ok(())
        }
    }

    /// What the undo does not put back, as a clause.
    pub(crate) fn remark(&self) -> Option<String> {
        self.left.remark()
    }

    pub(crate) fn apply(mut self, about: About, vet: Vet<'_>) -> Result<Undone, UndoError> {
        self.check()?;
        self.edits()
            .try_for_each(|edit| vet(&edit))
            .map_err(UndoError::Refused)?;
        await_next_second(self.targets.iter().filter_map(|(path, it)| {
            Some((&**path, it.on_disk.stamp()?, it.source.as_ref()?.size()))
        }));
        let (site, is_partial) = (&self.history.site, self.is_partial);
        let recorder = Recorder::new(
            Arc::clone(site),
            About {
                is_partial,
                ..about
            },
        );
        let moves = self.moves();
        let outcome = self.save(&recorder, &moves).and_then(|()| {
            let mut writer = Writer::new(site, &self.opened);
            let written = self.write(&mut writer, &recorder, &moves, vet);
            let closed = writer.set_modes(|folder| recorder.settle_below(folder));
            written.and(closed.map_err(|(path, cause)| stopped(path, cause)))
        });
        if !matches!(
            outcome,
            Err(UndoError::Unsaved(_) | UndoError::NotStarted(_))
        ) {
            self.opened.clear();
        }
        if outcome.is_ok() {
            self.rewritten.restore_times(&recorder);
        }
        let summary = recorder.finish(true);
        outcome.map(|()| Undone {
            summary,
            merged: self
                .targets
                .keys()
                .filter(|it| self.merged.contains(*it))
                .count(),
            left: self.remark(),
        })
    }

    /// The files that can simply be renamed back: each new path, by the present one.
    fn moves(&self) -> HashMap<&Path, &Path> {
        let is_free = |path: &Path| {
            let mut above = path.ancestors().filter_map(|it| self.targets.get(it));
            above.all(|it| it.on_disk == State::Absent || it.on_disk.is_folder())
        };
        let is_given_up = |path: &Path| {
            let target = self.targets.get(path);
            target.is_some_and(|it| it.source.is_some() || matches!(it.wanted, Node::Other(_)))
        };
        let mut uses = HashMap::<&Path, Vec<&Path>>::new();
        for (to, target) in &self.targets {
            if let Some(Source::Disk(from, _)) = &target.source {
                uses.entry(from).or_default().push(to);
            }
        }
        let single = uses
            .into_iter()
            .filter_map(|(from, to)| (to.len() == 1).then(|| (from, to[0])));
        let is_simple = |(from, to): &(&Path, &Path)| {
            self.targets[*to].on_disk == State::Absent
                && is_free(to)
                && is_given_up(from)
                && from.is_relative()
                && to.is_relative()
        };
        single.filter(is_simple).collect()
    }

    fn save(&self, recorder: &Recorder, moves: &HashMap<&Path, &Path>) -> Result<(), UndoError> {
        let tree = &self.history.site.tree;
        let intents = self.targets.iter().map(|(path, target)| {
            let keeps_content =
                matches!(target.wanted, Node::File { .. }) && target.source.is_none();
            let is_kept = keeps_content || moves.contains_key(&**path);
            (
                &**path,
                if is_kept {
                    Intent::Keep
                } else {
                    Intent::Discard
                },
            )
        });
        // A step for the old path of a move comes before that for its new one.
        let (leaving, others): (Vec<_>, Vec<_>) =
            intents.partition(|(path, _)| moves.contains_key(path));
        let caller = Caller {
            expects_file: false,
            call: None,
            may_lose: self.force,
        };
        recorder
            .touch(leaving.into_iter().chain(others), caller)
            .map_err(UndoError::Unsaved)?;
        for (folder, mode) in &self.opened {
            recorder.set_mode_before(folder, *mode);
        }
        let has_changed = |(path, target): &(&PathBuf, &Target)| {
            !target.on_disk.is_folder() && !tree.state(path).is_same_version(&target.on_disk)
        };
        self.targets
            .iter()
            .find(has_changed)
            .map_or(Ok(()), |(path, _)| {
                let why = format!(
                    "{} has changed just now. Try again",
                    inert(&shown(path, false))
                );
                Err(UndoError::NotStarted(io::Error::other(why)))
            })
    }

    fn write(
        &self,
        writer: &mut Writer<'_>,
        recorder: &Recorder,
        moves: &HashMap<&Path, &Path>,
        vet: Vet<'_>,
    ) -> Result<(), UndoError> {
        let mut each = |path: &Path, work: &mut dyn FnMut() -> io::Result<()>| {
            let vetted = vet(&self.edit(path, &self.targets[path])).map_err(io::Error::other);
            vetted
                .and_then(|()| work())
                .map_err(|cause| stopped(path, cause))
        };
        let arrivals: HashSet<_> = moves.values().copied().collect();
        let tree = &self.history.site.tree;
        // A file that goes unsaved is opened first if another path gets its content.
        let mut held = HashMap::new();
        for (path, target) in self
            .targets
            .iter()
            .filter(|(it, _)| self.force && !arrivals.contains(&***it))
        {
            if let Some(source) = &target.source
                && source
                    .place()
                    .is_some_and(|it| self.targets.contains_key(it) && recorder.saved(it).is_none())
            {
                held.insert(
                    path,
                    source
                        .open_to_restore(tree)
                        .map_err(|cause| stopped(path, cause))?,
                );
            }
        }
        let mut made = HashSet::new();
        for (from, to) in moves {
            let above: Vec<_> = to.ancestors().skip(1).collect();
            for folder in above.into_iter().rev() {
                if let Some(target) = self.targets.get(folder)
                    && let (State::Absent, Node::Other(State::Folder { mode })) =
                        (&target.on_disk, &target.wanted)
                    && made.insert(folder)
                {
                    each(folder, &mut || writer.make_folder(folder, *mode))?;
                }
            }
            each(to, &mut || writer.rename(from, to))?;
        }
        for (path, target) in self.targets.iter().rev() {
            let changes_kind = target.on_disk.is_folder() != target.wanted.is_folder();
            let is_there = target.on_disk != State::Absent && !moves.contains_key(&**path);
            if is_there && (target.wanted.is_absent() || changes_kind) {
                each(path, &mut || {
                    writer.remove(path, target.on_disk.is_folder())
                })?;
            }
        }
        for (path, target) in self.targets.iter().filter(|(_, it)| !it.wanted.is_absent()) {
            each(path, &mut || match (&target.wanted, &target.source) {
                (Node::Other(State::Folder { mode }), _) => {
                    writer.modes.insert(path.clone(), *mode);
                    match target.on_disk.is_folder() || made.contains(&**path) {
                        true => Ok(()),
                        false => writer.make_folder(path, *mode),
                    }
                }
                (Node::Other(state), _) => writer.put_special(path, state),
                (Node::File { mode, version }, Some(source)) if !arrivals.contains(&**path) => {
                    // It may be a file that this undo has replaced by now.
                    let saved = source.place().and_then(|from| recorder.saved(from));
                    let open = || saved.as_ref().unwrap_or(source).open_to_restore(tree);
                    let content = held.remove(path).map_or_else(open, Ok)?;
                    let is_absent = target.on_disk == State::Absent;
                    let modified = time_for(recorder, path, version.stamp, is_absent, open);
                    writer.put_file(path, (content, source.size()), *mode, modified)
                }
                (Node::File { mode, .. }, _) => tree.set_mode(path, *mode),
            })?;
        }
        Ok(())
    }
}

fn stopped(path: &Path, cause: io::Error) -> UndoError {
    let path = inert(&shown(path, false));
    UndoError::Stopped { path, cause }
}

fn type_of(state: &State) -> Option<FileType> {
    match state {
        State::Absent | State::Unknown => None,
        State::Folder { .. } => Some(FileType::Directory),
        State::Pipe { .. } => Some(FileType::Fifo),
        State::Symlink { .. } => Some(FileType::Symlink),
        State::File(_) => Some(FileType::RegularFile),
    }
}
