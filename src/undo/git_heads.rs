//! Keeps an undo from pulling the ground from under a `HEAD` that has moved since the change.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::git_notes::{MAX_REF_BYTES, ref_value};
use super::history::Change;
use super::picture::Picture;
use super::state::{GitNote, Head, Step};
use crate::git;

/// The values of a ref. None where there is no such ref.
pub(super) struct Shift {
    pub(super) before: Option<String>,
    pub(super) after: Option<String>,
}

/// By the ref's name.
pub(super) type Shifts = BTreeMap<PathBuf, Shift>;

impl Picture<'_, '_, '_> {
    /// `done` is what the change did to the refs of the repository in `folder`, and `planned` what the undo is to do.
    pub(super) fn mind_heads(
        &mut self,
        change: &Change,
        folder: &Path,
        noted: &BTreeMap<&Path, &Step>,
        (done, planned): (&Shifts, &mut Shifts),
        value: &dyn Fn(&Self, &Path) -> Option<String>,
        is_meant: &dyn Fn(&Path) -> bool,
    ) {
        let mut worktrees = self.list(&folder.join("worktrees"));
        worktrees.insert(folder.into());
        let head = |own: PathBuf| {
            let text = ref_value(&self.read(&own.join("HEAD"), MAX_REF_BYTES)?);
            let commit =
                git::symbolic_target(&text).map_or(Some(text.clone()), |it| value(self, it));
            Some((own, Head { text, commit }))
        };
        let heads: BTreeMap<_, _> = worktrees.into_iter().filter_map(head).collect();
        for (own, now) in &heads {
            let path = own.join("HEAD");
            let (before, after) = match noted.get(&**own).and_then(|it| it.git_note.as_deref()) {
                Some(GitNote::Head { before, after }) => (before.as_ref(), after.as_ref()),
                _ => (None, None),
            };
            // Without a note on its end, a change was interrupted, and `HEAD` is merged as any file is.
            let was_here = after.map_or(noted.contains_key(&**own), |it| it.text == now.text);
            let is_back = before.is_some_and(|it| it.text == now.text);
            if let Some(branch) = git::symbolic_target(&now.text)
                && let Some(shift) = planned.get(branch).filter(|it| it.before.is_some())
                && !(was_here || is_back || self.is_older(&path, change))
            {
                let is_deleted = shift.after.is_none();
                if !self.plan.force {
                    let place = self.worktree_at(own);
                    self.plan.conflict(
                        &folder.join(branch),
                        format!(
                            "it has been checked out since{place}. Switch to another branch first"
                        ),
                    );
                } else if is_deleted {
                    planned.remove(branch);
                    self.plan.left.changed.insert(folder.join(branch));
                }
            }
            let Some((before, after)) = before.zip(after).filter(|_| !self.plan.force) else {
                continue;
            };
            let is_switch = before.text != after.text && is_meant(&path);
            let is_commit =
                git::symbolic_target(&after.text).is_some_and(|it| done.contains_key(it));
            let is_undone =
                is_back && (now.commit == before.commit || before.commit == after.commit);
            if !(is_switch || is_commit) || is_undone {
                continue;
            }
            if now != after {
                self.plan.conflict(
                    &path,
                    format!(
                        "it has moved since: the change left it at {}, and it is at {} now",
                        said(after),
                        said(now)
                    ),
                );
            } else if let Some(branch) = git::symbolic_target(&before.text).filter(|_| is_switch) {
                let name = short(branch).display();
                if !done.contains_key(branch) && value(self, branch) != before.commit {
                    self.plan.conflict(
                        &path,
                        format!("it has to go back to {name}, which has moved or gone since"),
                    );
                } else if let Some((other, _)) = heads.iter().find(|(other, it)| {
                    it.text == before.text && !noted.contains_key(other.as_path())
                }) {
                    let place = self.worktree_at(other);
                    self.plan.conflict(
                        &path,
                        format!("it has to go back to {name}, which is checked out{place}"),
                    );
                }
            }
        }
    }

    /// Whether a file is there that has not been written since `change` began.
    pub(super) fn is_older(&self, path: &Path, change: &Change) -> bool {
        let start = change.steps.first().map_or(0, |it| it.time.cast_signed());
        let written = self.node(path).version().map(|it| it.stamp.modified / 1000);
        written.is_some_and(|it| 0 < it && it < start)
    }

    /// A clause that names a linked worktree, and nothing for the main one.
    fn worktree_at(&self, own: &Path) -> String {
        let pointer = self.read(&own.join("gitdir"), MAX_REF_BYTES);
        pointer.map_or(String::new(), |it| {
            format!(" in {}", ref_value(&it).trim_end_matches("/.git"))
        })
    }
}

fn short(name: &Path) -> &Path {
    name.strip_prefix("refs/heads").unwrap_or(name)
}

fn said(head: &Head) -> String {
    let commit = head.commit.as_deref().unwrap_or("no commit");
    match git::symbolic_target(&head.text) {
        Some(branch) => format!("{} ({commit:.9})", short(branch).display()),
        None => format!("{commit:.9}"),
    }
}
