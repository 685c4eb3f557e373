//! Reads and writes one path for a command, without following a symlink.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::Path;

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

use crate::sandbox::file_edits::Entry;
use crate::sandbox::links::open_resolved;
use crate::sys::link_to;

pub(super) const MAX_FILE_BYTES: u64 = 8 << 20;
pub(super) const MODE_BITS: u32 = 0o777;
pub(super) const OWNER_WRITES: u32 = 0o200;

/// A name in a folder that is held open.
pub(super) struct Spot {
    pub(super) folder: OwnedFd,
    pub(super) name: OsString,
}

/// The content and mode of a regular file.
pub(super) fn read_file(file: &File) -> io::Result<Entry> {
    let found = file.metadata()?;
    if found.len() > MAX_FILE_BYTES {
        let limit = MAX_FILE_BYTES >> 20;
        return Err(io::Error::other(format!("it has more than {limit} MiB")));
    }
    let mut bytes = vec![0; found.len() as usize];
    file.read_exact_at(&mut bytes, 0)?;
    Ok(Entry::File {
        bytes: bytes.into(),
        mode: found.mode() & MODE_BITS,
    })
}

impl Spot {
    pub(super) fn at(path: &Path) -> io::Result<Self> {
        let (folder, name) = (path.parent().zip(path.file_name())).ok_or(ErrorKind::NotFound)?;
        Ok(Self {
            folder: open_resolved(folder)?,
            name: name.into(),
        })
    }

    pub(super) fn look(&self) -> rustix::io::Result<OwnedFd> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        fs::openat(&self.folder, &self.name, flags, Mode::empty())
    }

    pub(super) fn read(&self) -> io::Result<Entry> {
        let found = match self.look() {
            Err(Errno::NOENT) => return Ok(Entry::Absent),
            found => found?,
        };
        match FileType::from_raw_mode(fs::fstat(&found)?.st_mode) {
            FileType::Directory => Ok(Entry::Folder),
            FileType::RegularFile => read_file(&File::open(link_to(&found))?),
            FileType::Symlink => {
                let text = fs::readlinkat(&found, "", Vec::new())?.into_bytes();
                Ok(Entry::Symlink(Path::new(OsStr::from_bytes(&text)).into()))
            }
            _ => Err(io::Error::other("it is no file, folder or symlink")),
        }
    }

    pub(super) fn is_empty_folder(&self) -> io::Result<bool> {
        Ok(std::fs::read_dir(link_to(&self.look()?))?.next().is_none())
    }

    pub(super) fn make_folder(&self, mode: u32) -> io::Result<()> {
        Ok(fs::mkdirat(&self.folder, &self.name, mode.into())?)
    }

    pub(super) fn make_symlink(&self, text: &Path) -> io::Result<()> {
        Ok(fs::symlinkat(text, &self.folder, &self.name)?)
    }

    pub(super) fn remove(&self, is_folder: bool) -> io::Result<()> {
        let flags = match is_folder {
            true => AtFlags::REMOVEDIR,
            false => AtFlags::empty(),
        };
        Ok(fs::unlinkat(&self.folder, &self.name, flags)?)
    }

    /// It is made under its protected name, since a command could open it under any other.
    pub(super) fn create(&self, bytes: &[u8], mode: u32) -> io::Result<()> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = fs::openat(&self.folder, &self.name, flags, Mode::RUSR | Mode::WUSR)?;
        fill(&file.into(), bytes, mode)
    }

    /// A file that `may_be_mounted` is written in place: removing it would detach its read-only mount
    /// in every sandbox. Any other is made anew, so that a running script keeps its old text.
    pub(super) fn replace(&self, bytes: &[u8], mode: u32, may_be_mounted: bool) -> io::Result<()> {
        let found = self.look()?;
        let status = fs::fstat(&found)?;
        let is_file = FileType::from_raw_mode(status.st_mode) == FileType::RegularFile;
        if !may_be_mounted || !is_file || status.st_nlink > 1 {
            return self.remove(false).and_then(|()| self.create(bytes, mode));
        }
        if status.st_mode & OWNER_WRITES == 0 {
            fs::chmod(link_to(&found), (status.st_mode | OWNER_WRITES).into())?;
        }
        let file = File::options().write(true).open(link_to(&found))?;
        fill(&file, bytes, mode)
    }
}

pub(super) fn fill(file: &File, bytes: &[u8], mode: u32) -> io::Result<()> {
    file.set_len(0)?;
    file.write_all_at(bytes, 0)?;
    match file.metadata()?.mode() & MODE_BITS == mode {
        true => Ok(()),
        false => file.set_permissions(Permissions::from_mode(mode)),
    }
}
