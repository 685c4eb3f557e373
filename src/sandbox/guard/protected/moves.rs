//! Judges the renaming of a folder by all that lies in it.

use std::fs::FileType;
use std::path::{Path, PathBuf};

use super::judge::{Judge, Reason};
use crate::sandbox::git_control::Role;

impl Judge<'_> {
    /// The path that keeps the folder `from` from becoming `to`, if one does. A protected name may
    /// move along with its folder, but nothing may gain or lose its protection that way.
    pub(super) fn obstacle_to_move(
        &self,
        from: &Path,
        to: &Path,
        is_by_git: &dyn Fn() -> bool,
    ) -> Option<PathBuf> {
        let is_absorbed = from.ends_with(".git")
            && (self.rules.git.iter()).any(|git| git.is_among_submodules(to))
            && is_by_git();
        let disk = (self.disk)();
        let moved = || disk.after_move(from, to);
        let after = Judge {
            disk: &moved,
            ..*self
        };
        let tree = &self.survey.tree;
        let mut pending = vec![(
            from.to_owned(),
            tree.find(from),
            to.to_owned(),
            tree.find(to),
        )];
        while let Some((from, at_from, to, at_to)) = pending.pop() {
            let may_plant = !at_to.is_clear() || self.may_hold_repositories(&to);
            if !may_plant && at_from.is_clear() && !self.may_hold_repositories(&from) {
                continue;
            }
            let entries = match disk.on_disk(&from).read_dir() {
                Ok(entries) => entries,
                // A container's data folder, say, in which the same rules hold as before.
                Err(_) if at_from == at_to && !is_own(&disk.on_disk(&from)) => continue,
                Err(_) => return Some(from),
            };
            for entry in entries {
                let Ok((name, kind)) = entry.and_then(|it| Ok((it.file_name(), it.file_type()?)))
                else {
                    return Some(from);
                };
                let (from, at_from) = (from.join(&name), tree.step(&at_from, &name));
                let (to, at_to) = (to.join(&name), tree.step(&at_to, &name));
                let (was, will) = (self.reason(&from, &at_from), after.reason(&to, &at_to));
                // In its new place, a relative symlink leads somewhere else.
                if kind.is_symlink() && (will.is_some() || after.leads_to_protected(&to, &at_to)) {
                    return Some(to);
                }
                match (was, will) {
                    (None, Some(Reason::Submodule))
                        if is_absorbed && may_be_absorbed(&to, kind) =>
                    {
                        pending.extend(kind.is_dir().then_some((from, at_from, to, at_to)));
                    }
                    // The gate keeps a submodule's `.git` leading to the same folder.
                    (Some(Reason::Submodule), Some(Reason::Submodule))
                        if name == ".git"
                            && self.is_in_tree(&from)
                            && self.is_in_tree(&to)
                            && is_by_git() => {}
                    (None, Some(_)) => return Some(to),
                    (Some(Reason::Submodule | Reason::Place), _) => return Some(from),
                    (Some(was), None) if !self.may_remove(&from, was) => return Some(from),
                    _ if kind.is_dir() => pending.push((from, at_from, to, at_to)),
                    _ => {}
                }
            }
        }
        None
    }

    fn is_in_tree(&self, path: &Path) -> bool {
        self.scope.inside_project(path).is_some()
            && (self.rules.git.iter())
                .any(|git| git.watches(path) && git.inside_git_folder(path).is_none())
    }

    fn may_hold_repositories(&self, path: &Path) -> bool {
        self.repositories().is_some_and(|all| {
            all.may_have_hooks(path) || all.rules.inside_git_folder(path).is_some()
        })
    }
}

/// What a nested repository may bring along as it becomes a submodule, though it was not protected by
/// name: its configuration, which the gate judges, and sample hooks.
fn may_be_absorbed(path: &Path, kind: FileType) -> bool {
    let is_sample = path.extension().is_some_and(|it| it == "sample")
        && path.parent().is_some_and(|it| it.ends_with("hooks"));
    match kind.is_dir() {
        true => path.ends_with("hooks"),
        false => kind.is_file() && (is_sample || Role::by_name(path) == Some(Role::Config)),
    }
}

/// Whether a command could open the folder again by changing its mode. So is one that cannot be told.
fn is_own(folder: &Path) -> bool {
    let user = rustix::process::geteuid().as_raw();
    rustix::fs::lstat(folder).map_or(true, |found| found.st_uid == user)
}
