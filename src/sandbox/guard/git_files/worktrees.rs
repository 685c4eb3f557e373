//! git takes a worktree that it cannot see for gone, and prunes its index and `HEAD`.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, FileType};
use rustix::io::Errno;

use super::gate::{Gate, Named, Stop};
use crate::git;
use crate::paths::{Compare, is_below, real};
use crate::sandbox::git_reading::read_control;
use crate::sandbox::guard::resolve::{Target, resolve};
use crate::sandbox::refusals::Refusal;
use crate::undo::Operation;

impl Gate<'_> {
    /// Refuses to let git remove what belongs to a worktree that the command cannot write. Of one that
    /// was opened for it, the keeper removes what the walls keep in place.
    pub(super) fn remove_from_worktree(
        &mut self,
        file: Named<'_>,
        is_by_git: &dyn Fn() -> bool,
    ) -> Result<Option<i64>, Stop> {
        let path = file.path;
        if let Some(tree) = self.foreign_tree(path).filter(|_| is_by_git()) {
            self.rules.refusals.add(Refusal::Other {
                what: format!(
                    "the removal of the worktree {}, which this command cannot write",
                    tree.display()
                ),
                way: "leave it, or name it in `write_paths` if it is yours to remove".into(),
            });
            return Err(Errno::ACCESS.into());
        }
        let flags = match file.kind {
            Some(FileType::Directory) if self.is_opened(path) => AtFlags::REMOVEDIR,
            Some(FileType::RegularFile)
                if path.is_named(".git") && self.is_opened_worktree(path) =>
            {
                AtFlags::empty()
            }
            _ => return Ok(None),
        };
        if !is_by_git() {
            return Ok(None);
        }
        self.record(Operation::Remove(path))?;
        self.place(path)?.remove(flags)?;
        Ok(Some(0))
    }

    /// Whether `path` is another project, all of which the command can write.
    fn is_opened(&self, path: &Path) -> bool {
        let rules = self.rules.restrictions();
        rules
            .git
            .as_ref()
            .is_some_and(|git| git.others.iter().any(|it| it == path))
            && is_below(path, &self.files.git.write)
    }

    /// Whether it marks a worktree of the project's repository that lies apart, and that the command can write.
    fn is_opened_worktree(&self, dot_git: &Path) -> bool {
        let rules = self.rules.restrictions();
        let Some((git, tree)) = rules.git.as_ref().zip(dot_git.parent()) else {
            return false;
        };
        let list = || self.on_disk(&git.common).join("worktrees");
        !tree.starts_with(&git.project.root)
            && !rules.protects(tree)
            && is_below(tree, &self.files.git.write)
            && git::own_git_folder(&self.on_disk(tree)).is_some_and(|own| own.starts_with(list()))
    }

    /// The worktree whose git folder has `path`, unless that worktree is the command's to remove.
    fn foreign_tree(&self, path: &Path) -> Option<PathBuf> {
        path.mentions("worktrees").then_some(())?;
        let is_own_folder =
            |it: &&Path| it.parent().is_some_and(|list| list.ends_with("worktrees"));
        // git locks a worktree's `HEAD` and its log from any other.
        let is_lock = path.extension().is_some_and(|end| end == "lock");
        let mut folders = path.ancestors().filter(is_own_folder).filter(|_| !is_lock);
        folders.find_map(|own| {
            let own = self.watches(own).then(|| self.on_disk(own))?;
            let back = String::from_utf8(read_control(&own.join("gitdir")).ok()?).ok()?;
            let marker = real(&own.join(Some(back.trim_end()).filter(|it| !it.is_empty())?));
            let named = self
                .files
                .protection
                .named(&marker)
                .unwrap_or_else(|| marker.clone());
            let is_in_sight = || {
                let found = resolve(
                    self.call,
                    libc::AT_FDCWD,
                    marker.as_os_str().as_bytes(),
                    false,
                );
                matches!(found, Ok(Target::Existing(_)))
            };
            let is_temporary = || {
                is_below(&named, &self.rules.writable) && !named.starts_with(&self.files.git.home)
            };
            // What is missing on the disk may lie in the project's own `/tmp` or home.
            let is_commands = is_below(&named, &self.files.git.write)
                || (marker.symlink_metadata().is_err() && (is_temporary() || is_in_sight()));
            marker.parent().filter(|_| !is_commands).map(PathBuf::from)
        })
    }
}
