//! The files in `/dev/shm`. Landlock lets a command only read there, so the keeper carries out each
//! change, and a call that is not recognized here fails.

use std::ffi::OsStr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, CWD, Mode, OFlags, RenameFlags};
use rustix::io::{Errno, Result};

use super::ledger::Ledger;
use crate::sandbox::guard::call::{Call, Reply};
use crate::sandbox::guard::file_calls::{Effect, FILE_CALLS, FileCall, Flags, Name};
use crate::sandbox::guard::listener::errno_of;
use crate::sandbox::guard::process::Status;
use crate::sandbox::guard::resolve::{Target, resolve};
use crate::sandbox::refusals::{Refusal, Refusals};
use crate::sys::link_to;

/// Other absolute paths are not looked up, which would slow down every write.
const WAYS_IN: [&str; 4] = ["/dev/shm", "/run/shm", "/dev/fd", "/proc"];

struct Changer<'a> {
    ledger: &'a Ledger,
    refusals: &'a Refusals,
    folder: &'a Path,
    call: &'a Call,
}

/// A name in the folder.
struct Entry {
    path: PathBuf,
    file: Option<OwnedFd>,
}

pub(super) fn answer(
    ledger: &Ledger,
    refusals: &Refusals,
    folder: &Path,
    call: &Call,
) -> Option<Result<Reply>> {
    let shape = FILE_CALLS.iter().find(|one| one.number == call.number)?;
    let changer = Changer {
        ledger,
        refusals,
        folder,
        call,
    };
    changer.change(shape)
}

/// Each tmpfs counts its inodes up, and the time of birth tells one mount from the next.
fn identity(file: &OwnedFd) -> Result<String> {
    let found = std::fs::metadata(link_to(file)).map_err(errno_of)?;
    let born = found
        .created()
        .ok()
        .and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    let born = born.unwrap_or_default().as_nanos();
    Ok(format!("file {} {} {born}", found.dev(), found.ino()))
}

impl Changer<'_> {
    fn change(&self, shape: &FileCall) -> Option<Result<Reply>> {
        let follows = matches!(shape.effect, Effect::Open | Effect::Alter | Effect::Label);
        let first = self.entry(shape.names[0], follows)?;
        let done = match (shape.effect, shape.flags) {
            (Effect::Open, Flags::Open(index)) => {
                self.open(&first, self.call.int(index), self.call.int(index + 1))
            }
            _ if first.path == self.folder => return None,
            (Effect::Remove, _) => self.remove(&first),
            (Effect::Link | Effect::Rename, _) => {
                self.name_anew(shape.effect, &first, &self.entry(shape.names[1], false)?)
            }
            (Effect::Alter, _) if self.call.number == libc::SYS_truncate => self.truncate(&first),
            (Effect::Alter | Effect::Label, _) => {
                return Some(self.own(&first).map(|_| Reply::Proceed));
            }
            _ => return None,
        };
        Some(done.map(Reply::Done))
    }

    /// None unless the name is the folder, or lies right in it.
    fn entry(&self, name: Name, follows: bool) -> Option<Entry> {
        let call = self.call;
        let (start, address) = match name {
            Name::Descriptor(index) => (call.int(index), 0),
            Name::Path(index) => (libc::AT_FDCWD, call.arguments[index]),
            Name::Below(index) => (call.int(index), call.arguments[index + 1]),
        };
        let text = match address {
            0 => Vec::new(),
            _ => call.read_path(address).ok()?,
        };
        let mut from = PathBuf::from(OsStr::from_bytes(&text));
        if from.is_relative() {
            let link = if start == libc::AT_FDCWD {
                "cwd".into()
            } else {
                format!("fd/{start}")
            };
            let base = std::fs::read_link(format!("/proc/{}/{link}", call.thread.as_raw_pid()));
            from = base.ok()?.join(from);
        }
        WAYS_IN.iter().find(|way| from.starts_with(way))?;
        let target = resolve(call, start, &text, follows).ok()?;
        let path = target.path().ok()?;
        let file = match target {
            Target::Existing(file) => Some(file),
            Target::Missing { .. } => None,
        };
        (path == self.folder || path.parent() == Some(self.folder)).then_some(Entry { path, file })
    }

    fn own<'a>(&self, entry: &'a Entry) -> Result<&'a OwnedFd> {
        let file = entry.file.as_ref().ok_or(Errno::NOENT)?;
        if self.ledger.has(&identity(file)?) {
            return Ok(file);
        }
        let path = entry.path.display().to_string();
        self.refusals.add(Refusal::SharedObject(path));
        Err(Errno::ACCESS)
    }

    fn open(&self, entry: &Entry, flags: i32, mode: i32) -> Result<i64> {
        let wanted = OFlags::from_bits_retain(flags.cast_unsigned()) | OFlags::CLOEXEC;
        let only_new = OFlags::CREATE | OFlags::EXCL;
        let file = match &entry.file {
            Some(_) if wanted.contains(OFlags::TMPFILE) => {
                self.create(self.folder, wanted, mode)?
            }
            Some(_) if wanted.contains(only_new) => return Err(Errno::EXIST),
            Some(_) => fs::open(
                link_to(self.own(entry)?),
                wanted - OFlags::NOFOLLOW - only_new,
                Mode::empty(),
            )?,
            None if wanted.contains(OFlags::CREATE) => {
                self.create(&entry.path, wanted | only_new, mode)?
            }
            None => return Err(Errno::NOENT),
        };
        self.call.give(file.as_fd(), flags)
    }

    fn create(&self, path: &Path, flags: OFlags, mode: i32) -> Result<OwnedFd> {
        let umask = u32::from_str_radix(Status::of(self.call.thread)?.field("Umask"), 8);
        let mode = Mode::from_raw_mode(mode.cast_unsigned() & 0o777 & !umask.unwrap_or(0o077));
        let file = fs::open(path, flags, mode)?;
        // The keeper's own umask may have taken more away.
        fs::fchmod(&file, mode)?;
        let object = identity(&file)?;
        self.ledger.add(object.clone());
        if flags.contains(OFlags::TMPFILE) {
            self.ledger.remove(&object);
        }
        Ok(file)
    }

    fn truncate(&self, entry: &Entry) -> Result<i64> {
        let flags = OFlags::WRONLY | OFlags::CLOEXEC;
        let file = fs::open(link_to(self.own(entry)?), flags, Mode::empty())?;
        fs::ftruncate(file, self.call.arguments[1]).map(|()| 0)
    }

    fn remove(&self, entry: &Entry) -> Result<i64> {
        self.own(entry)?;
        fs::unlink(&entry.path)?;
        self.forget_if_gone(entry)
    }

    fn name_anew(&self, effect: Effect, from: &Entry, to: &Entry) -> Result<i64> {
        let file = self.own(from)?;
        if effect == Effect::Link {
            fs::linkat(
                CWD,
                link_to(file),
                CWD,
                &to.path,
                fs::AtFlags::SYMLINK_FOLLOW,
            )?;
            self.ledger.add(identity(file)?);
            return Ok(0);
        }
        let mut flags = match self.call.number {
            libc::SYS_renameat2 => RenameFlags::from_bits_retain(self.call.int(4).cast_unsigned()),
            _ => RenameFlags::empty(),
        };
        match to.file {
            Some(_) => self.own(to).map(drop)?,
            None => flags |= RenameFlags::NOREPLACE,
        }
        fs::renameat_with(
            CWD,
            &from.path,
            CWD,
            &to.path,
            flags - RenameFlags::WHITEOUT,
        )?;
        self.forget_if_gone(to)
    }

    fn forget_if_gone(&self, entry: &Entry) -> Result<i64> {
        if let Some(file) = &entry.file
            && fs::fstat(file)?.st_nlink == 0
        {
            self.ledger.remove(&identity(file)?);
        }
        Ok(0)
    }
}
