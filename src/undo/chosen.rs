//! Which steps an undo of some paths takes back. A rename goes back whole, since its new name may be the only one.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::history::Change;
use super::state::{State, Step};
use super::summary::shown;

pub(super) struct Chosen<'a> {
    /// Oldest first.
    pub(super) steps: Vec<(&'a Change, &'a Step)>,
    /// The paths that cannot go back without overwriting one that was not named, each with the reason.
    pub(super) blocked: Vec<(&'a Path, String)>,
    pub(super) is_partial: bool,
}

/// What the two ends of a rename have in common.
#[derive(PartialEq, Eq, Hash)]
enum Mark<'a> {
    Inode(u64),
    Symlink(&'a Path),
}

impl<'a> Mark<'a> {
    fn of(state: &'a State) -> Option<Self> {
        match state {
            State::File(file) => Some(Self::Inode(file.stamp.inode)),
            State::Symlink { target } => Some(Self::Symlink(target)),
            _ => None,
        }
    }
}

impl<'a> Chosen<'a> {
    /// `paths` are absolute. Without any, all steps are chosen.
    pub(super) fn new(root: &Path, changes: &'a [Change], paths: &[PathBuf]) -> Self {
        let mut steps: Vec<_> = (changes.iter())
            .flat_map(|change| change.steps.iter().map(move |step| (change, step)))
            .filter(|(_, step)| step.is_change())
            .collect();
        steps.sort_by_key(|(_, step)| step.time);
        let mut blocked = Vec::new();
        if paths.is_empty() {
            return Self {
                steps,
                blocked,
                is_partial: false,
            };
        }
        let (origins, mut last) = (origins(changes), HashMap::new());
        last.extend(steps.iter().map(|(_, step)| (&*step.path, &step.after)));
        let is_named = |path: &&Path| paths.iter().any(|it| root.join(path).starts_with(it));
        let mut chosen: HashSet<_> = last.keys().copied().filter(is_named).collect();
        let mut pending: Vec<_> = chosen.iter().copied().collect();
        let is_gone = |path: &Path| last.get(path) == Some(&&State::Absent);
        while let Some(path) = pending.pop() {
            for &origin in origins.get(path).into_iter().flatten() {
                if !chosen.insert(origin) {
                    continue;
                }
                pending.push(origin);
                if !is_gone(origin) {
                    let from = shown(origin, false);
                    blocked.push((path, format!("it was moved here from {from}, which has other content now. Name that path too")));
                }
                chosen.extend(origin.ancestors().filter(|folder| is_gone(folder)));
            }
        }
        let count = steps.len();
        steps.retain(|(_, step)| chosen.contains(&*step.path));
        Self {
            is_partial: steps.len() < count,
            steps,
            blocked,
        }
    }
}

/// For each path, those from which something was moved there.
fn origins(changes: &[Change]) -> HashMap<&Path, Vec<&Path>> {
    let mut origins = HashMap::<_, Vec<_>>::new();
    for change in changes {
        let mut left = HashMap::new();
        for step in change.steps.iter().filter(|step| step.is_change()) {
            let (before, after) = (Mark::of(&step.before), Mark::of(&step.after));
            if let Some(mark) = before.filter(|mark| Some(mark) != after.as_ref()) {
                left.insert(mark, step);
                if let Some(to) = &step.moved_to {
                    origins.entry(&**to).or_default().push(&*step.path);
                }
            }
        }
        for step in change.steps.iter().filter(|step| step.is_change()) {
            // The inode of a file that was deleted may have gone to a new one.
            let is_moved = |origin: &&&Step| {
                let is_unsaved = origin.before.file().is_none_or(|it| it.content.is_none());
                is_unsaved
                    || origin.moved_to.is_some()
                    || origin.before.stamp() == step.after.stamp()
            };
            let origin = Mark::of(&step.after).and_then(|mark| left.get(&mark));
            let origin = origin.filter(is_moved).map(|it| &*it.path);
            origins.entry(&*step.path).or_default().extend(origin);
        }
        // The two steps of a folder within a renamed one follow each other.
        for (from, to) in change.steps.iter().zip(change.steps.iter().skip(1)) {
            if from.before.is_folder()
                && (&from.before, &from.after, &to.before)
                    == (&to.after, &State::Absent, &State::Absent)
                && from.path.file_name() == to.path.file_name()
            {
                origins.entry(&*to.path).or_default().push(&*from.path);
            }
        }
    }
    origins
}
