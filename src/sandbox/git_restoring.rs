//! An undo only brings back what was there, but it can bring it back beside other things. This keeps
//! it from putting a repository together from parts that were never judged as one.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::git_indexes::{check_names, has_index_name, has_remote_list_name, is_git_folder};
use crate::undo::Edit;

/// The names that make a git folder, and those that count in one.
const PARTS: [&str; 10] = [
    "objects",
    "refs",
    "HEAD",
    "worktrees",
    "commondir",
    "config",
    "hooks",
    "index",
    "remotes",
    "branches",
];

/// The parts that one undo has made so far.
#[derive(Default)]
pub(super) struct Restoring(HashSet<PathBuf>);

impl Restoring {
    pub(super) fn allows(&mut self, edit: &Edit) -> bool {
        let path = &edit.path;
        let Some(folder) = path.parent().filter(|_| edit.will_be.is_some()) else {
            return true;
        };
        let is_git = |folder: &Path| is_git_folder(folder, folder);
        if has_remote_list_name(folder) && folder.parent().is_some_and(is_git) {
            return false;
        }
        if has_index_name(path) && is_git(folder) {
            let is_plain = edit.will_be == Some(rustix::fs::FileType::RegularFile);
            let content = edit.settings.as_deref();
            return is_plain && content.map_or(edit.was.is_some(), |it| check_names(it).is_ok());
        }
        if edit.was.is_some() || !PARTS.iter().any(|name| path.ends_with(name)) || is_git(folder) {
            return true;
        }
        self.0.insert(path.clone());
        // Each edit is judged once before the undo begins, and again when its turn comes.
        let is_made = |name: &str| self.0.contains(&folder.join(name));
        let has = |name: &str| !is_made(name) && folder.join(name).symlink_metadata().is_ok();
        let will_have = |name: &str| has(name) || is_made(name);
        let will_be_git = will_have("commondir")
            || (will_have("objects") && ["refs", "HEAD", "worktrees"].into_iter().any(will_have));
        !will_be_git || !PARTS.into_iter().any(has)
    }
}
