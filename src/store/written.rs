//! The folders that agents have ever been able to write without a question: a symlink to each.
//! What they wrote there outlasts their grant.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::folder::StateFolder;
use crate::paths::real;
use crate::permissions::Permissions;
use crate::sys::create_private_folder;

fn list(state: &StateFolder) -> PathBuf {
    state.grants().join("written")
}

/// To be called before a confined command starts.
pub(crate) fn note(state: &StateFolder, permissions: &Permissions) -> io::Result<()> {
    let is_unasked = permissions.writes && (!permissions.confirm || permissions.is_workspace);
    let allowed = permissions.allowed_paths.iter().filter(|_| is_unasked);
    // Whoever can write all of the home folder or the system has nothing left to get round.
    let whole = [real(&permissions.home), "/usr/bin".into()];
    let folders = allowed
        .chain(permissions.opened(true))
        .map(|path| real(path));
    folders
        // A device or socket that was opened to it holds no code.
        .filter(|path| path.is_dir() || path.is_file())
        .filter(|folder| !whole.iter().any(|inner| inner.starts_with(folder)))
        .try_for_each(|folder| add(state, &folder))
}

fn add(state: &StateFolder, folder: &Path) -> io::Result<()> {
    // If another release hashes differently, the folder is only listed twice.
    let mut hasher = DefaultHasher::new();
    folder.hash(&mut hasher);
    let link = list(state).join(format!("{:016x}", hasher.finish()));
    if link.is_symlink() {
        return Ok(());
    }
    match create_private_folder(&list(state)).and_then(|()| symlink(folder, link)) {
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        outcome => outcome,
    }
}

pub(crate) fn folders(state: &StateFolder) -> Vec<PathBuf> {
    let entries = list(state).read_dir().into_iter().flatten().flatten();
    entries.flat_map(|entry| entry.path().read_link()).collect()
}
