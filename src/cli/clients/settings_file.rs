//! Replacing one of the person's files, so that nothing of it can be lost.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::document::{Document, DocumentError};
use crate::sys::{Draft, replace_file};

const BACKUP: &str = "bak-";

#[derive(Debug, thiserror::Error)]
pub(super) enum FileError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Document(#[from] DocumentError),
    #[error(
        "its entry `wezterm` is for another server, which is reached by a URL, and needs another name"
    )]
    NameTaken,
}

/// Empty if there is no such file.
pub(super) fn open(path: &Path) -> Result<Document, FileError> {
    Ok(parse(path, &read(path)?)?)
}

pub(super) fn parse(path: &Path, text: &str) -> Result<Document, DocumentError> {
    Document::parse(text, path.extension().is_some_and(|it| it == "toml"))
}

/// Those that [`replace`] has made, and that are still there.
pub(super) fn backups(path: &Path) -> Vec<PathBuf> {
    let start = path.with_added_extension(BACKUP).into_os_string();
    let beside = path.parent().and_then(|folder| fs::read_dir(folder).ok());
    let paths = beside.into_iter().flatten().flatten().map(|it| it.path());
    paths
        .filter(|it| it.as_os_str().as_bytes().starts_with(start.as_bytes()) && it.is_file())
        .collect()
}

/// Empty if there is no such file.
pub(super) fn read(path: &Path) -> io::Result<String> {
    match fs::read(path) {
        // A dangling link is not to be replaced by a file.
        Err(cause) if cause.kind() == io::ErrorKind::NotFound && !path.is_symlink() => {
            Ok(String::new())
        }
        bytes => {
            String::from_utf8(bytes?).map_err(|_| io::Error::other("it is not saved as UTF-8"))
        }
    }
}

/// Returns the backup, which lies beside `path`. A link stays a link, and the file keeps its mode.
pub(super) fn replace(path: &Path, content: &[u8]) -> io::Result<Option<PathBuf>> {
    let Ok(real) = path.canonicalize() else {
        return put(path, content, 0o600).map(|()| None);
    };
    let permissions = real.metadata()?.permissions();
    if permissions.readonly() {
        return Err(io::Error::other("it is read-only"));
    }
    let mut names = (1..).map(|number| path.with_added_extension(format!("{BACKUP}{number}")));
    let backup = names.find(|name| !name.exists()).unwrap_or_default();
    let old = fs::read(&real)?;
    let mut options = File::options();
    let mut copy = (options.write(true).create_new(true).mode(0o600)).open(&backup)?;
    fill(&mut copy, &old, permissions.mode())?;
    put(&real, content, permissions.mode()).map(|()| Some(backup))
}

/// The same without a backup, for a file that was replaced a moment ago.
pub(super) fn replace_again(path: &Path, content: &[u8]) -> io::Result<()> {
    let real = path.canonicalize()?;
    put(&real, content, real.metadata()?.permissions().mode())
}

/// Writes the file atomically, and creates its folder if that is missing.
pub(super) fn put(path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    replace_file(path, Draft::Random, |file| fill(file, content, mode))
}

fn fill(file: &mut File, content: &[u8], mode: u32) -> io::Result<()> {
    file.set_permissions(fs::Permissions::from_mode(mode))?;
    file.write_all(content)?;
    file.sync_all()
}
