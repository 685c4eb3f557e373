//! The file that a trapped call names.

use std::fs::Metadata;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::fs::{self, FileType};
use rustix::io::{Errno, Result};

use super::call::Call;
use super::file_arguments::locate;
use super::file_calls::Name;
use super::listener::errno_of;
use super::resolve::resolve;
use crate::sys::link_to;

/// A file that a call names.
pub(super) struct Subject {
    /// Both are None if it does not exist.
    pub(super) file: Option<OwnedFd>,
    pub(super) status: Option<fs::Stat>,
    /// As the command sees it.
    pub(super) seen: PathBuf,
    /// As the rules name it, which differs once the project has been renamed.
    pub(super) path: PathBuf,
    /// It is open under a name that has been removed.
    pub(super) is_unlinked: bool,
    /// How the call names it, and whether a symlink at the end of that is followed.
    pub(super) name: (Name, bool),
}

impl Subject {
    pub(super) fn kind(&self) -> Option<FileType> {
        (self.status).map(|status| FileType::from_raw_mode(status.st_mode))
    }

    /// Whether the call still leads to it.
    pub(super) fn is_current(&self, call: &Call) -> bool {
        locate(call, self.name.0, self.name.1).is_ok_and(|now| {
            let is_there = now.path().is_ok_and(|path| path == self.seen);
            let status = now.existing().and_then(|file| fs::fstat(file).ok());
            is_there && status.map(|it| it.st_ino) == self.status.map(|it| it.st_ino)
        })
    }

    pub(super) fn metadata(&self) -> Result<Metadata> {
        std::fs::metadata(link_to(self.file.as_ref().ok_or(Errno::NOENT)?)).map_err(errno_of)
    }

    /// The folder that it lies in, among the command's mounts.
    pub(super) fn folder(&self, call: &Call) -> Option<OwnedFd> {
        let path = self.seen.parent()?;
        let found = resolve(call, libc::AT_FDCWD, path.as_os_str().as_bytes(), true).ok()?;
        (found.path().ok()? == path).then(|| found.existing())?
    }
}
