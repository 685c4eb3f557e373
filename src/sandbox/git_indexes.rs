//! Judges two more things that a git folder can hold. An index can name a repository outside the
//! project, which `git status` then enters. A file in `remotes` or `branches` is a remote of its own.

use std::io;
use std::path::Path;

use super::git_control::SIGNS;
use super::git_reading::{MAX_INDEX_BYTES, check_settled, read_up_to};
use crate::git;
use crate::paths::Compare;

const REMOTE_LISTS: [&str; 2] = ["remotes", "branches"];
pub(super) const IS_OLD_REMOTE: &str =
    "a file in `remotes` or `branches` defines a remote: use `git remote add`";

/// For the folder that `now` leads to, once it has the path `path`.
pub(super) fn is_git_folder(path: &Path, now: &Path) -> bool {
    let has = |name: &&str| now.join(name).symlink_metadata().is_ok();
    path.ends_with(".git") || SIGNS.iter().all(has) || has(&"commondir")
}

pub(super) fn has_index_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    name == b"index" || name.starts_with(b"sharedindex.")
}

pub(super) fn has_remote_list_name(path: &Path) -> bool {
    REMOTE_LISTS.iter().any(|name| path.is_named(name))
}

pub(super) fn check_names(index: &[u8]) -> io::Result<()> {
    match git::stays_in_tree(index) {
        Some(true) => Ok(()),
        Some(false) => Err(io::Error::other(
            "the index names a path outside its repository",
        )),
        None => Err(io::Error::other("an index cannot be read")),
    }
}

/// For what is in the folder that `now` leads to, which git is to take for a git folder.
pub(super) fn check_git_folder(now: &Path) -> io::Result<()> {
    for entry in now.read_dir()? {
        let entry = entry?;
        let (path, kind) = (entry.path(), entry.file_type()?);
        if has_index_name(&path) && !kind.is_dir() {
            check_settled(&path, &entry.metadata()?)?;
            check_names(&read_up_to(&path, MAX_INDEX_BYTES)?)?;
        } else if has_remote_list_name(&path)
            && (kind.is_symlink() || (kind.is_dir() && path.read_dir()?.next().is_some()))
        {
            return Err(io::Error::other(IS_OLD_REMOTE));
        }
    }
    Ok(())
}
