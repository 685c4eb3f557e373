//! A change in a few words.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::git_paths::GitPaths;
use super::state::{State, Step};
use crate::clock::Moment;
use crate::paths::{Compare, order};
use crate::text::inert;

const MAX_PATHS: usize = 5;
/// Of all the paths in a result together.
const MAX_PATH_BYTES: usize = 120;

/// The `changes` of a result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Brief {
    pub(crate) id: String,
    pub(crate) created: usize,
    pub(crate) modified: usize,
    pub(crate) deleted: usize,
    pub(crate) paths: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Summary {
    pub(crate) brief: Brief,
    pub(crate) ended_at: Moment,
    /// The files that were destroyed unsaved with the person's yes.
    pub(crate) unsaved: usize,
    /// The files that were not saved or not recorded, and can be built again.
    pub(crate) skipped: usize,
    /// What each shelf takes on the disk.
    pub(super) kept_bytes: u64,
    pub(super) spare_bytes: u64,
    /// It has chunks that other changes may share, so its size has to be measured.
    pub(super) has_chunks: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    Created,
    Modified,
    Deleted,
}

/// All that some steps did to one path.
pub(crate) struct Outcome<'a> {
    pub(crate) path: &'a Path,
    pub(crate) verb: Verb,
    pub(crate) is_folder: bool,
    pub(crate) is_rebuildable: bool,
}

impl Outcome<'_> {
    pub(crate) fn shown(&self) -> String {
        shown(self.path, self.is_folder)
    }
}

/// Sorted by path. A folder that came or went counts only if nothing in it does.
pub(super) fn outcomes<'a>(steps: impl Iterator<Item = &'a Step>) -> Vec<Outcome<'a>> {
    let mut steps: Vec<_> = steps.filter(|step| step.is_change()).collect();
    steps.sort_by(|one, other| order(&one.path, &other.path));
    let outcome = |of_path: &[&'a Step]| {
        let (first, last) = (*of_path.first()?, of_path.last()?);
        let verb = match (&first.before, &last.after) {
            (State::Absent, State::Absent) => return None,
            (State::Absent, _) => Verb::Created,
            (_, State::Absent) => Verb::Deleted,
            _ => Verb::Modified,
        };
        Some(Outcome {
            path: &first.path,
            verb,
            is_folder: first.before.is_folder() || last.after.is_folder(),
            is_rebuildable: first.is_rebuildable && last.is_rebuildable,
        })
    };
    let mut all: Vec<_> = steps
        .chunk_by(|one, other| order(&one.path, &other.path).is_eq())
        .filter_map(outcome)
        .collect();
    // What is in a folder comes right after it.
    let has_child = |(at, one): (usize, &Outcome<'_>)| {
        let mut below = all[at + 1..]
            .iter()
            .take_while(|it| it.path.lies_in(one.path));
        below.any(|it| it.path.parent() == Some(one.path))
    };
    let mut has_child = Vec::from_iter(all.iter().enumerate().map(has_child)).into_iter();
    all.retain(|one| has_child.next() == Some(false) || one.verb == Verb::Modified);
    all
}

impl Brief {
    /// The person's own files come first, then each git folder as one path. What can be rebuilt is only counted.
    pub(super) fn of(id: &str, outcomes: &[Outcome<'_>], git: &GitPaths) -> Self {
        let count = |verb| outcomes.iter().filter(|one| one.verb == verb).count();
        let named = || outcomes.iter().filter(|one| !one.is_rebuildable);
        let own = named().filter(|one| git.folder_of(one.path).is_none());
        let own = own.map(Outcome::shown);
        let gits = named().filter_map(|one| Some(shown(git.folder_of(one.path)?, false)));
        let (mut paths, mut room) = (Vec::new(), MAX_PATH_BYTES);
        for path in own.take(MAX_PATHS).chain(gits).map(|it| inert(&it)) {
            if paths.len() == MAX_PATHS || (path.len() > room && !paths.is_empty()) {
                break;
            }
            let path = match path.ceil_char_boundary(path.len().saturating_sub(MAX_PATH_BYTES)) {
                0 => path,
                start => format!("…{}", &path[start..]),
            };
            if !paths.contains(&path) {
                room = room.saturating_sub(path.len());
                paths.push(path);
            }
        }
        Self {
            id: id.into(),
            created: count(Verb::Created),
            modified: count(Verb::Modified),
            deleted: count(Verb::Deleted),
            paths,
        }
    }

    pub(crate) fn files(&self) -> usize {
        self.created + self.modified + self.deleted
    }
}

/// The counts, as in "2 modified, 1 deleted".
impl Display for Brief {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = [
            (self.created, "created"),
            (self.modified, "modified"),
            (self.deleted, "deleted"),
        ];
        let counts = counts.iter().filter(|(count, _)| *count > 0);
        let counts: Vec<_> = counts.map(|(n, verb)| format!("{n} {verb}")).collect();
        f.write_str(&counts.join(", "))
    }
}

impl Summary {
    /// What an undo cannot bring back, as a clause.
    pub(crate) fn gaps(&self) -> Option<String> {
        let (unsaved, skipped) = (self.unsaved, self.skipped);
        let unsaved = (unsaved > 0).then(|| {
            format!("{unsaved} file(s) could not be saved for undo, and the person chose to go on")
        });
        let skipped = (skipped > 0).then(|| {
            format!(
                "{skipped} file(s) that can be rebuilt were not saved for undo, for lack of room"
            )
        });
        (unsaved.into_iter().chain(skipped)).reduce(|one, other| format!("{one}; {other}"))
    }
}

pub(super) fn shown(path: &Path, is_folder: bool) -> String {
    let path: PathBuf = match path.as_os_str().is_empty() {
        true => ".".into(),
        false => path.into(),
    };
    format!("{}{}", path.display(), if is_folder { "/" } else { "" })
}
