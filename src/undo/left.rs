//! The files that an undo does not put back, and what it says about them.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::summary::shown;
use crate::text::{excerpt, inert};

/// Why a file of the person's is among a plan's conflicts though nothing is in its way.
pub(super) const NOT_SAVED: &str = "its old content was not saved, or has been dropped";
const MAX_NAMED_PATHS: usize = 5;

#[derive(Default)]
pub(super) struct Left {
    /// Ignored files and files in caches that are no longer as the change left them.
    pub(super) changed: BTreeSet<PathBuf>,
    /// Those whose old content is not in the store: they can be rebuilt, or `force` passes over them.
    pub(super) unsaved: BTreeSet<PathBuf>,
}

impl Left {
    /// As a clause.
    pub(super) fn remark(&self) -> Option<String> {
        let clauses = [
            (
                &self.changed,
                "stay as they are, since they have been edited or rebuilt after the change",
            ),
            (
                &self.unsaved,
                "cannot be brought back, since they were not saved or have been dropped from the store",
            ),
        ];
        let clauses = clauses.into_iter().filter(|(paths, _)| !paths.is_empty());
        clauses
            .map(|(paths, what)| format!("{} file(s) {what}: {}", paths.len(), named(paths)))
            .reduce(|one, other| format!("{one}; {other}"))
    }
}

/// Those nearest to the project's top come first, since caches are deep.
fn named(paths: &BTreeSet<PathBuf>) -> String {
    let mut all: Vec<_> = paths.iter().collect();
    all.sort_by_key(|path| path.components().count());
    let first = all.iter().take(MAX_NAMED_PATHS);
    let first: Vec<_> = first.map(|it| inert(&excerpt(&shown(it, false)))).collect();
    let more = if all.len() > first.len() { ", …" } else { "" };
    format!("{}{more}", first.join(", "))
}
