//! No index comes to be unread, however it is written, and no remote outside the configuration.

use std::path::Path;

use super::gate::{Gate, Named, Stop};
use crate::git;
use crate::sandbox::git_indexes::{
    IS_OLD_REMOTE, check_git_folder, check_names, has_index_name, has_remote_list_name,
    is_git_folder,
};
use crate::sandbox::git_question::Occasion;
use crate::sandbox::git_reading::{MAX_INDEX_BYTES, check_settled, read_up_to};

impl Gate<'_> {
    pub(super) fn is_index(&self, path: &Path) -> bool {
        has_index_name(path) && self.is_in_git_folder(path)
    }

    fn is_in_git_folder(&self, path: &Path) -> bool {
        self.watches(path) && (path.parent()).is_some_and(|it| is_git_folder(it, &self.on_disk(it)))
    }

    /// For the regular file `from`, which is renamed to the index `path`.
    pub(super) fn check_renamed_index(&mut self, from: Named<'_>, path: &Path) -> Result<(), Stop> {
        let now = from.link()?;
        let index = self.inspect(path, |_| {
            check_settled(&now, &now.metadata()?)?;
            read_up_to(&now, MAX_INDEX_BYTES)
        })?;
        self.check_index(path, &index)
    }

    pub(super) fn check_index(&mut self, path: &Path, index: &[u8]) -> Result<(), Stop> {
        self.inspect(path, |_| check_names(index))?;
        let own = self.on_disk(path.parent().unwrap_or(path));
        // A copy may get the shared part of its index later.
        let is_partial = || git::shared_part(index).is_some_and(|it| !own.join(it).exists());
        if !path.ends_with("index") || !index.starts_with(b"DIRC") {
            return Ok(());
        }
        let found = self.inspect(path, |it| match it.staged(&own, index) {
            Err(_) if is_partial() => Ok(Vec::new()),
            found => found,
        })?;
        self.settle_all(Occasion::Staging, found)
    }

    /// Something new at `path` makes a git folder of the one that it lies in.
    pub(super) fn check_folder_of(&self, path: &Path) -> Result<(), Stop> {
        let folder = path.parent().filter(|_| !self.is_in_git_folder(path));
        folder.map_or(Ok(()), |folder| {
            self.inspect(path, |_| check_git_folder(&self.on_disk(folder)))
        })
    }

    /// For anything at `path` but a new, empty folder.
    pub(super) fn check_old_remote(&self, path: &Path) -> Result<(), Stop> {
        let mut near = path.ancestors().take(2);
        match near.any(|it| has_remote_list_name(it) && self.is_in_git_folder(it)) {
            true => Err(self.refuse(path, IS_OLD_REMOTE)),
            false => Ok(()),
        }
    }
}
