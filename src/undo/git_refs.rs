//! Takes refs back by their values, since git moves them between loose files and `packed-refs` at any time.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::git_heads::{Shift, Shifts};
use super::git_notes::{MAX_PACKED_BYTES, MAX_REF_BYTES, PACKED_REFS, ref_value};
use super::git_paths::common_folder;
use super::history::Change;
use super::picture::Picture;
use super::plan::Node;
use super::state::{GitNote, State, Step};
use crate::git;

/// What git writes, and then renames to `packed-refs`.
const PACKED_DRAFT: &str = "packed-refs.new";

type Packed = BTreeMap<PathBuf, String>;
/// The error is a file whose content is not known.
type Known<T> = Result<T, PathBuf>;

/// The steps of one change in one repository, with those that came to nothing.
#[derive(Default)]
struct Steps<'c> {
    /// By the ref's name.
    loose: BTreeMap<&'c Path, Vec<&'c Step>>,
    packed: Vec<&'c Step>,
    is_packed_by_git: bool,
    /// By the worktree's git folder: the first step that has a note on its `HEAD`.
    heads: BTreeMap<&'c Path, &'c Step>,
    /// The repository itself came, went or moved, so its refs go with it as files.
    is_whole: bool,
}

impl<'c> Steps<'c> {
    /// For each file that has changed, its first step and its last.
    fn files(&self) -> impl Iterator<Item = (&'c Step, &'c Step)> {
        let all = self.loose.values().chain([&self.packed]);
        all.filter(|steps| steps.iter().any(|it| it.is_change()))
            .map(|steps| (steps[0], steps[steps.len() - 1]))
    }
}

impl Picture<'_, '_, '_> {
    /// Returns the paths that it has dealt with.
    pub(super) fn take_back_refs<'c>(
        &mut self,
        change: &'c Change,
        is_meant: &dyn Fn(&Path) -> bool,
    ) -> HashSet<&'c Path> {
        let mut done = HashSet::new();
        for (folder, steps) in self.by_repository(change) {
            if steps.is_whole || !self.has_file(&folder.join("HEAD")) {
                continue;
            }
            match self.take_back_values(change, folder, &steps, is_meant) {
                Ok(()) => {}
                Err(_) if self.plan.force || self.are_files_as_left(change, &steps) => continue,
                Err(path) => self.plan.conflict(
                    &path,
                    "the refs have changed since, and what this file held is not known",
                ),
            }
            done.extend(steps.files().map(|(first, _)| &*first.path));
        }
        done
    }

    fn by_repository<'c>(&self, change: &'c Change) -> BTreeMap<&'c Path, Steps<'c>> {
        let (git, mut all) = (&self.plan.history.site.git, BTreeMap::<_, Steps<'_>>::new());
        for step in change
            .steps
            .iter()
            .filter(|it| git.folder_of(&it.path).is_some())
        {
            let (path, sides) = (&*step.path, [&step.before, &step.after]);
            let parent = path.parent().unwrap_or(path);
            if let Some((folder, name)) = git.as_ref_name(path) {
                if sides.iter().any(|it| it.file().is_some()) || sides == [&State::Absent; 2] {
                    all.entry(folder)
                        .or_default()
                        .loose
                        .entry(name)
                        .or_default()
                        .push(step);
                }
            } else if let Some(folder) = git.as_head(path) {
                let steps = all.entry(common_folder(folder)).or_default();
                steps.heads.entry(folder).or_insert(step);
                steps.is_whole |= *path == common_folder(folder).join("HEAD")
                    && step.is_change()
                    && sides.contains(&&State::Absent);
            } else if path.ends_with(PACKED_REFS) {
                all.entry(parent).or_default().packed.push(step);
            } else if path.ends_with(PACKED_DRAFT) {
                all.entry(parent).or_default().is_packed_by_git = true;
            }
        }
        all
    }

    fn are_files_as_left(&self, change: &Change, steps: &Steps<'_>) -> bool {
        steps.files().all(|(_, last)| {
            let after = Node::of(change, &last.path, &last.after);
            self.node(&last.path).is_same(&after, self.versions)
        })
    }

    fn take_back_values(
        &mut self,
        change: &Change,
        folder: &Path,
        steps: &Steps<'_>,
        is_meant: &dyn Fn(&Path) -> bool,
    ) -> Known<()> {
        let packed_path = folder.join(PACKED_REFS);
        let packed = self.packed_in(&packed_path, &self.node(&packed_path))?;
        let (names, mut shifts) = self.shifts(change, folder, steps)?;
        shifts.retain(|name, _| is_meant(&folder.join(name)) || is_meant(&packed_path));
        // No ref changes its value but those that the change has moved, whatever becomes of the files.
        let (mut wanted, mut planned) = (BTreeMap::new(), Shifts::new());
        for name in names {
            let now = self.value(folder, &name, &packed)?;
            match shifts.get(&name) {
                Some(shift) if now == shift.before => {}
                Some(shift) if now == shift.after || self.plan.force => {
                    planned.insert(
                        name.clone(),
                        Shift {
                            before: now.clone(),
                            after: shift.before.clone(),
                        },
                    );
                }
                Some(shift) => self
                    .plan
                    .conflict(&folder.join(&name), why_in_conflict(shift, now.is_some())),
                None => {}
            }
            wanted.insert(name, now);
        }
        let value =
            |picture: &Self, name: &Path| picture.value(folder, name, &packed).ok().flatten();
        self.mind_heads(
            change,
            folder,
            &steps.heads,
            (&shifts, &mut planned),
            &value,
            is_meant,
        );
        wanted.extend(
            planned
                .iter()
                .map(|(name, it)| (name.clone(), it.after.clone())),
        );
        if self.are_files_as_left(change, steps) {
            for (first, _) in steps.files().filter(|(it, _)| is_meant(&it.path)) {
                self.plan.target(&first.path).wanted = Node::of(change, &first.path, &first.before);
            }
        }
        self.set_values(folder, &wanted)
    }

    /// The refs whose files the change has touched, and those of them that got another value.
    fn shifts(
        &mut self,
        change: &Change,
        folder: &Path,
        steps: &Steps<'_>,
    ) -> Known<(BTreeSet<PathBuf>, Shifts)> {
        let mut shifts = Shifts::new();
        for step in steps.packed.iter().filter(|it| it.is_change()) {
            let read = |state| self.packed_in(&step.path, &Node::of(change, &step.path, state));
            let (before, after) = (read(&step.before)?, read(&step.after)?);
            for name in before
                .keys()
                .chain(after.keys())
                .filter(|it| before.get(*it) != after.get(*it))
            {
                let first = Shift {
                    before: before.get(name).cloned(),
                    after: None,
                };
                shifts.entry(name.clone()).or_insert(first).after = after.get(name).cloned();
            }
        }
        let loose_names = steps.loose.keys().map(PathBuf::from);
        let names = shifts.keys().cloned().chain(loose_names).collect();
        // A packed value means nothing while a loose file hides it, and git packs only what was loose.
        shifts.retain(|name, shift| {
            let is_only_packed = steps.is_packed_by_git && shift.after.is_some();
            steps.loose.contains_key(&**name)
                || !(is_only_packed || self.is_older(&folder.join(name), change))
        });
        for (name, own) in &steps.loose {
            let (first, last, packed) = (own[0], own[own.len() - 1], shifts.remove(*name));
            if last.after.file().is_some() && !own.iter().any(|it| it.is_change()) {
                continue;
            }
            let noted = |step: &Step| match step.git_note.as_deref() {
                Some(GitNote::Packed(id)) => Some(id.clone()),
                _ => None,
            };
            let packed = packed.unwrap_or(Shift {
                before: noted(first),
                after: noted(last),
            });
            let read = |state| self.loose_in(&first.path, &Node::of(change, &first.path, state));
            let shift = Shift {
                before: read(&first.before)?.or(packed.before),
                after: read(&last.after)?.or(packed.after),
            };
            let mut is_shared = false;
            for pair in own.windows(2) {
                is_shared |= read(&pair[0].after)?.or(noted(pair[1]))
                    != read(&pair[1].before)?.or(noted(pair[1]));
            }
            if is_shared && !self.plan.force {
                self.plan.conflict(
                    &first.path,
                    "someone else moved it too while the command ran",
                );
            }
            shifts.insert(name.into(), shift);
        }
        shifts.retain(|_, shift| shift.before != shift.after);
        Ok((names, shifts))
    }

    fn set_values(
        &mut self,
        folder: &Path,
        wanted: &BTreeMap<PathBuf, Option<String>>,
    ) -> Known<()> {
        let packed_path = folder.join(PACKED_REFS);
        let packed = self.packed_in(&packed_path, &self.node(&packed_path))?;
        let is_dropped = |name: &Path| wanted.get(name) == Some(&None);
        for (name, value) in wanted {
            let path = folder.join(name);
            match value {
                _ if self.value(folder, name, &packed)? == *value => {}
                Some(value) => self.write(&path, format!("{value}\n").into()),
                None if self.has_file(&path) => {
                    self.plan.target(&path).wanted = Node::Other(State::Absent)
                }
                None => {}
            }
            // Among loose refs, the file system keeps `a` and `a/b` apart.
            let above = name
                .ancestors()
                .skip(1)
                .filter(|it| packed.contains_key(*it));
            let below = packed
                .range(name.clone()..)
                .map(|it| &**it.0)
                .take_while(|it| it.starts_with(name));
            let other = above.chain(below).find(|it| it != name && !is_dropped(it));
            if let Some(other) = other.filter(|_| value.is_some()) {
                self.plan.conflict(
                    &path,
                    format!(
                        "git cannot have it beside {}. Rename that first",
                        other.display()
                    ),
                );
            }
        }
        if wanted
            .keys()
            .any(|name| is_dropped(name) && packed.contains_key(name))
        {
            let bytes = self
                .read(&packed_path, MAX_PACKED_BYTES)
                .ok_or(&packed_path)?;
            self.write(&packed_path, git::packed_without(&bytes, is_dropped));
        }
        Ok(())
    }

    fn value(&self, folder: &Path, name: &Path, packed: &Packed) -> Known<Option<String>> {
        let path = folder.join(name);
        Ok(self
            .loose_in(&path, &self.node(&path))?
            .or_else(|| packed.get(name).cloned()))
    }

    fn loose_in(&self, path: &Path, node: &Node) -> Known<Option<String>> {
        Ok(self
            .bytes_in(path, node, MAX_REF_BYTES)?
            .map(|it| ref_value(&it)))
    }

    fn packed_in(&self, path: &Path, node: &Node) -> Known<Packed> {
        Ok(git::packed_refs(
            &self
                .bytes_in(path, node, MAX_PACKED_BYTES)?
                .unwrap_or_default(),
        ))
    }

    fn bytes_in(&self, path: &Path, node: &Node, max_bytes: u64) -> Known<Option<Vec<u8>>> {
        if node.is_absent() || node.is_folder() {
            return Ok(None);
        }
        let bytes = node
            .version()
            .and_then(|it| self.versions.bytes(it, max_bytes));
        bytes.map(Some).ok_or_else(|| path.into())
    }
}

fn why_in_conflict(shift: &Shift, is_there: bool) -> &'static str {
    match (is_there, &shift.after) {
        (false, _) => "it has been deleted or renamed since",
        (true, None) => "a ref of that name has been made since",
        (true, Some(_)) => "it has moved since, by a commit on top of it or the like",
    }
}
