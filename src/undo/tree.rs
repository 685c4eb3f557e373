//! The project's files, as the keeper or the command line sees them. No symlink is ever followed, so
//! nothing that a command does can lead a read or a write out of the project.

use std::cell::Cell;
use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, Dir, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::state::{FileState, Stamp, State};
use crate::sys::link_to;

const MODE_BITS: u32 = 0o7777;
const READ: OFlags = OFlags::RDONLY.union(OFlags::NONBLOCK).union(OFlags::NOCTTY);

pub(super) struct Tree {
    /// Held open, so that it is still found when the person renames it.
    root: OwnedFd,
}

/// What is at a path now.
pub(super) struct Found {
    pub(super) state: State,
    pub(super) names: u64,
    /// When its content, mode or name last changed, in seconds since the Unix epoch.
    pub(super) changed: i64,
    /// The file, if it has been opened for reading already.
    pub(super) opened: Cell<Option<File>>,
}

impl Found {
    pub(super) fn absent() -> Self {
        Self {
            state: State::Absent,
            names: 0,
            changed: 0,
            opened: Cell::default(),
        }
    }
}

pub(super) struct Entry {
    pub(super) name: OsString,
    pub(super) inode: u64,
    pub(super) is_folder: bool,
}

impl Tree {
    pub(super) fn open(root: &Path) -> io::Result<Self> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        Ok(Self {
            root: fs::open(root, flags, Mode::empty())?,
        })
    }

    /// An error if a symlink has taken the place of `root`, or of a folder above it.
    pub(super) fn open_exactly(root: &Path) -> io::Result<Self> {
        let root = Self::open("/".as_ref())?.folder(root)?;
        Ok(Self { root })
    }

    fn handle(&self, path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
        let path = Some(path).filter(|path| !path.as_os_str().is_empty());
        let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let (path, limits) = (path.unwrap_or(".".as_ref()), ResolveFlags::NO_SYMLINKS);
        fs::openat2(&self.root, path, flags, Mode::empty(), limits)
    }

    /// A path that leads through a symlink or a file is absent.
    pub(super) fn look(&self, path: &Path) -> io::Result<Found> {
        let handle = match self.handle(path, OFlags::PATH) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => {
                return Ok(Found::absent());
            }
            handle => handle?,
        };
        Self::describe(&handle.into())
    }

    /// The same for a file that is about to be saved, which is opened only once.
    pub(super) fn look_into(&self, path: &Path) -> io::Result<Found> {
        let file = self.handle(path, READ)?.into();
        let found = Self::describe(&file)?;
        found.opened.set(Some(file));
        Ok(found)
    }

    pub(super) fn describe(handle: &File) -> io::Result<Found> {
        let status = handle.metadata()?;
        let mode = status.mode() & MODE_BITS;
        let state = match FileType::from_raw_mode(status.mode()) {
            FileType::Directory => State::Folder { mode },
            FileType::Fifo => State::Pipe { mode },
            FileType::Symlink => {
                let target = fs::readlinkat(handle, "", Vec::new())?.into_bytes();
                let target = OsString::from_vec(target).into();
                State::Symlink { target }
            }
            FileType::RegularFile => State::File(FileState {
                mode,
                stamp: stamp_of(&status),
                content: None,
                digest: None,
                born: status.created().ok(),
            }),
            _ => State::Absent,
        };
        Ok(Found {
            state,
            names: status.nlink(),
            changed: status.ctime(),
            opened: Cell::default(),
        })
    }

    /// [`State::Unknown`] if it cannot be seen.
    pub(super) fn state(&self, path: &Path) -> State {
        self.look(path).map_or(State::Unknown, |found| found.state)
    }

    /// Opens the file that [`Self::look`] has found. An error if another has taken its place.
    pub(super) fn read(&self, path: &Path, stamp: Stamp) -> io::Result<File> {
        self.checked(path, READ, stamp).map(File::from)
    }

    /// The same for a file that is only to be linked, and so need not be readable.
    pub(super) fn name(&self, path: &Path, stamp: Stamp) -> io::Result<OwnedFd> {
        self.checked(path, OFlags::PATH, stamp)
    }

    fn checked(&self, path: &Path, flags: OFlags, stamp: Stamp) -> io::Result<OwnedFd> {
        let file = self.handle(path, flags)?;
        let status = fs::fstat(&file)?;
        let is_file = FileType::from_raw_mode(status.st_mode) == FileType::RegularFile;
        (is_file && status.st_ino == stamp.inode)
            .then_some(file)
            .ok_or_else(|| io::Error::other("it was replaced meanwhile"))
    }

    /// None unless it is a readable file of at most `max_bytes`.
    pub(super) fn read_small(&self, path: &Path, max_bytes: u64) -> Option<Vec<u8>> {
        let stamp = self.state(path).stamp().filter(|it| it.size <= max_bytes)?;
        read_bytes(self.read(path, stamp).ok()?, stamp.size).ok()
    }

    pub(super) fn folder(&self, path: &Path) -> io::Result<OwnedFd> {
        Ok(self.handle(path, OFlags::PATH | OFlags::DIRECTORY)?)
    }

    pub(super) fn set_mode(&self, path: &Path, mode: u32) -> io::Result<()> {
        let handle = self.handle(path, OFlags::PATH)?;
        Ok(fs::chmod(link_to(&handle), Mode::from_raw_mode(mode))?)
    }

    pub(super) fn entries(&self, folder: &Path) -> io::Result<Vec<Entry>> {
        let mut all = Vec::new();
        for entry in Dir::new(self.handle(folder, OFlags::RDONLY | OFlags::DIRECTORY)?)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name != "." && name != ".." {
                let is_folder = match entry.file_type() {
                    FileType::Unknown => self.state(&folder.join(name)).is_folder(),
                    kind => kind == FileType::Directory,
                };
                all.push(Entry {
                    name: name.into(),
                    inode: entry.ino(),
                    is_folder,
                });
            }
        }
        Ok(all)
    }

    /// Calls `visit` for all below the root, each folder before what is in it. False keeps it out of a
    /// folder. One that cannot be listed is passed over.
    pub(super) fn walk(&self, mut visit: impl FnMut(&Path, &Entry) -> bool) {
        let mut pending = vec![PathBuf::new()];
        while let Some(folder) = pending.pop() {
            for entry in self.entries(&folder).unwrap_or_default() {
                let path = folder.join(&entry.name);
                if visit(&path, &entry) && entry.is_folder {
                    pending.push(path);
                }
            }
        }
    }
}

/// Opens a file whose mode may forbid that. The mode is put back at once, since all of its names share it.
pub(super) fn open_despite_mode(path: &Path) -> io::Result<File> {
    match File::open(path) {
        Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
            let mode = Mode::from_raw_mode(path.metadata()?.mode());
            fs::chmod(path, mode | Mode::RUSR)?;
            let opened = File::open(path);
            fs::chmod(path, mode)?;
            opened
        }
        opened => opened,
    }
}

pub(super) fn stamp_of(status: &Metadata) -> Stamp {
    let seconds = status.mtime().saturating_mul(1_000_000_000);
    Stamp {
        inode: status.ino(),
        size: status.size(),
        modified: seconds.saturating_add(status.mtime_nsec()),
    }
}

/// Exactly `size` bytes, which the caller has bounded.
pub(super) fn read_bytes(mut file: impl Read, size: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; size as usize];
    file.read_exact(&mut bytes).map(|()| bytes)
}
