//! A change to one path, as it is put to the rules.

use std::path::{Path, PathBuf};

use rustix::fs::FileType;
use rustix::io::Errno;

use crate::sandbox::refusals::Refusal;

/// What a call does to one path.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::sandbox::guard) enum Act<'a> {
    /// Opens it for writing, or makes something other than a folder or symlink there.
    Write,
    MakeFolder,
    MakeSymlink,
    Remove,
    /// Changes its mode, size, owner or times.
    Alter,
    /// Takes away the owner's right to list it or enter it.
    Close,
    /// Gives it another name, and keeps this one.
    Link,
    MoveAway,
    /// Renames what is at this path, and of this type, to it.
    MoveHere(&'a Path, FileType),
}

pub(in crate::sandbox::guard) struct Change<'a> {
    pub(in crate::sandbox::guard) act: Act<'a>,
    /// As the rules name it.
    pub(in crate::sandbox::guard) path: &'a Path,
    /// None if nothing is there yet.
    pub(in crate::sandbox::guard) kind: Option<FileType>,
    /// Whether the caller is a git that no agent can have written.
    pub(in crate::sandbox::guard) is_by_git: &'a dyn Fn() -> bool,
    /// What the symlink that it makes is to hold.
    pub(in crate::sandbox::guard) link_text: &'a dyn Fn() -> Option<PathBuf>,
}

pub(in crate::sandbox::guard) enum Objection {
    Refused(Refusal),
    /// The error that the call would meet anyway, as in `mkdir -p` and `rm -f`.
    Moot(Errno),
}
