//! Finds what a path means to the caller, whose mounts, folder and `/proc/self` are not the keeper's.

use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use rustix::fs::{self, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::{Errno, Result};

use super::call::Call;
use super::process::{self, LOOK, Status};
use crate::sys::own_descriptor;

/// As many as the kernel follows.
const MAX_LINKS: usize = 40;

pub(super) enum Target {
    Existing(OwnedFd),
    Missing { folder: OwnedFd, name: Vec<u8> },
}

impl Target {
    pub(super) fn existing(self) -> Option<OwnedFd> {
        match self {
            Self::Existing(file) => Some(file),
            Self::Missing { .. } => None,
        }
    }

    /// Where it really lies.
    pub(super) fn path(&self) -> Result<PathBuf> {
        match self {
            Self::Existing(file) => path_of(file),
            Self::Missing { folder, name } => Ok(path_of(folder)?.join(OsStr::from_bytes(name))),
        }
    }
}

/// The file's path among the mounts through which it was opened.
pub(super) fn path_of(file: &OwnedFd) -> Result<PathBuf> {
    let path = own_descriptor(file, |folder, name| {
        fs::readlinkat(folder, name, Vec::new())
    })?;
    Ok(OsString::from_vec(path.into_bytes()).into())
}

fn callers(call: &Call, link: &str) -> Result<OwnedFd> {
    process::follow(call.thread, link)
}

/// `folder` is a descriptor of the caller's, or `AT_FDCWD`. An empty path means `folder` itself.
pub(super) fn resolve(call: &Call, folder: i32, path: &[u8], follows: bool) -> Result<Target> {
    let start = match (path.first(), folder) {
        (Some(b'/'), _) => callers(call, "root")?,
        (_, libc::AT_FDCWD) => callers(call, "cwd")?,
        // What is kept is only a name, so that the keeper never passes for one of a file's writers.
        (None, _) => call.look(folder)?,
        _ => process::copy_descriptor(call.thread, folder).map_or_else(|| call.look(folder), Ok)?,
    };
    if path.is_empty() {
        return Ok(Target::Existing(start));
    }
    // Most paths have no link and no `..`, and the kernel finds those in one step.
    let at_end = if follows {
        OFlags::empty()
    } else {
        OFlags::NOFOLLOW
    };
    let limits = ResolveFlags::NO_SYMLINKS | ResolveFlags::BENEATH;
    let plain = |path: &[u8], flags| fs::openat2(&start, path, LOOK | flags, Mode::empty(), limits);
    let relative = &path[path.iter().take_while(|&&byte| byte == b'/').count()..];
    match plain(relative, at_end) {
        Ok(file) => return Ok(Target::Existing(file)),
        Err(Errno::NOENT) if !path.ends_with(b"/") => {
            let (above, name) =
                relative.split_at(memchr::memrchr(b'/', relative).map_or(0, |at| at + 1));
            let folder = if above.is_empty() {
                start
            } else {
                plain(above, OFlags::empty())?
            };
            return Ok(Target::Missing {
                folder,
                name: name.into(),
            });
        }
        Err(_) => {}
    }
    walk(call, start, path, follows || path.ends_with(b"/"))
}

/// The last comes first.
fn names(path: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let names = path.rsplit(|&byte| byte == b'/');
    names.filter(|name| !name.is_empty()).map(Vec::from)
}

fn walk(call: &Call, mut at: OwnedFd, path: &[u8], follows: bool) -> Result<Target> {
    let (mut left, mut links): (Vec<_>, _) = (names(path).collect(), 0);
    while let Some(name) = left.pop() {
        if name == b".." && path_of(&at)? == path_of(&callers(call, "root")?)? {
            continue;
        }
        let next = match fs::openat(&at, &name[..], LOOK | OFlags::NOFOLLOW, Mode::empty()) {
            Err(Errno::NOENT) if left.is_empty() => {
                return Ok(Target::Missing { folder: at, name });
            }
            next => next?,
        };
        let is_link = FileType::from_raw_mode(fs::fstat(&next)?.st_mode) == FileType::Symlink;
        if !is_link || (left.is_empty() && !follows) {
            at = next;
            continue;
        }
        links += 1;
        if links > MAX_LINKS {
            return Err(Errno::LOOP);
        }
        let mut target = fs::readlinkat(&next, "", Vec::new())?.into_bytes();
        if fs::fstatfs(&at)?.f_type == fs::PROC_SUPER_MAGIC {
            if let Some(owner) = owner_in_proc(&at)? {
                // Such a link leads to a file, whatever its text. Landlock keeps the caller from
                // those of other processes, and so must the keeper.
                if !process::is_descendant(owner) {
                    return Err(Errno::ACCESS);
                }
                at = fs::openat(&at, &name[..], LOOK, Mode::empty())?;
                continue;
            }
            let (own, thread) = (
                Status::of(call.thread)?.process()?.as_raw_pid(),
                call.thread.as_raw_pid(),
            );
            match &name[..] {
                b"self" => target = own.to_string().into(),
                b"thread-self" => target = format!("{own}/task/{thread}").into(),
                _ => {}
            }
        }
        if target.starts_with(b"/") {
            at = callers(call, "root")?;
        }
        left.extend(names(&target));
    }
    Ok(Target::Existing(at))
}

/// The process that a folder in `/proc` is about.
pub(super) fn owner_in_proc(folder: &OwnedFd) -> Result<Option<rustix::process::Pid>> {
    let path = path_of(folder)?;
    let inside = path.strip_prefix("/proc").map_err(|_| Errno::ACCESS)?;
    let first = inside.iter().next().and_then(OsStr::to_str);
    Ok(first.and_then(|name| process::pid(name.parse().ok()?)))
}
