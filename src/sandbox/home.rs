//! The folder that is a project's own home. Commands write it, so the keeper follows no symlink in
//! it, and moves aside whatever is in its way.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use super::links::open_resolved;
use crate::paths::stable_name;
use crate::random;
use crate::sys::{Draft, replace_file};

const OWNERS_RIGHTS: u32 = 0o700;

pub(super) struct Home {
    pub(super) folder: PathBuf,
    /// Has a symlink for each entry that stands for a file of the person's. Commands cannot write it.
    records: PathBuf,
}

/// What a mount needs at its path.
pub(super) enum MountPoint<'a> {
    Folder,
    File,
    Symlink(&'a Path),
}

/// A name in a folder that is held open.
struct Entry {
    path: PathBuf,
    _folder: OwnedFd,
}

impl Entry {
    fn new(folder: OwnedFd, name: &std::ffi::OsStr) -> io::Result<Self> {
        let held = PathBuf::from(format!("/proc/self/fd/{}", folder.as_raw_fd()));
        let mode = held.metadata()?.mode();
        if mode & OWNERS_RIGHTS != OWNERS_RIGHTS {
            fs::set_permissions(&held, fs::Permissions::from_mode(mode | OWNERS_RIGHTS))?;
        }
        Ok(Self {
            path: held.join(name),
            _folder: folder,
        })
    }

    /// Whether it exists and `fits`. If it does not fit, it gets another name.
    fn keep_if(&self, fits: impl FnOnce(&fs::Metadata) -> bool) -> io::Result<bool> {
        let Ok(found) = self.path.symlink_metadata() else {
            return Ok(false);
        };
        if fits(&found) {
            return Ok(true);
        }
        let aside = format!("aside-{}", random::word(4));
        fs::rename(&self.path, self.path.with_added_extension(aside)).map(|()| false)
    }
}

/// Another keeper may have come first.
fn made(outcome: io::Result<()>) -> io::Result<()> {
    match outcome {
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        other => other,
    }
}

impl Home {
    /// `lasting` is the project's folder in the state folder.
    pub(super) fn at(lasting: &Path) -> Self {
        Self {
            folder: lasting.join("home"),
            records: lasting.join("placed"),
        }
    }

    /// `name` is relative to the home. The folders above it are made.
    fn entry(&self, name: &Path) -> io::Result<Entry> {
        let last = name.file_name().ok_or(io::ErrorKind::InvalidInput)?;
        let folder = match name.parent().filter(|above| *above != Path::new("")) {
            Some(above) => self.make_folder(above)?,
            None => open_resolved(&self.folder)?,
        };
        Entry::new(folder, last)
    }

    pub(super) fn make_folder(&self, name: &Path) -> io::Result<OwnedFd> {
        let entry = self.entry(name)?;
        if !entry.keep_if(fs::Metadata::is_dir)? {
            made(DirBuilder::new().mode(OWNERS_RIGHTS).create(&entry.path))?;
        }
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        Ok(rustix::fs::open(&entry.path, flags, Mode::empty())?)
    }

    /// Moves `folder` here.
    pub(super) fn adopt(&self, folder: &Path, name: &Path) -> io::Result<()> {
        fs::rename(folder, &self.entry(name)?.path)
    }

    /// Makes `name` a file with this text, for as long as `original` exists.
    pub(super) fn put(&self, name: &Path, text: &str, original: &Path) -> io::Result<()> {
        let entry = self.entry(name)?;
        let read = || {
            let (mut options, mut found) = (File::options(), String::new());
            options
                .read(true)
                .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
            let mut start = options.open(&entry.path)?.take(text.len() as u64 + 1);
            start.read_to_string(&mut found).map(|_| found)
        };
        if entry.keep_if(fs::Metadata::is_file)? && read().is_ok_and(|found| found == text) {
            return Ok(());
        }
        self.record(name, original)?;
        replace_file(&entry.path, Draft::Random, |file| {
            file.write_all(text.as_bytes())
        })
    }

    /// A new mount point has no permissions, so that a command without the mount does not take it
    /// for an empty original. It has to stay, since removing it would undo other commands' mounts.
    pub(super) fn make_mount_point(
        &self,
        name: &Path,
        kind: &MountPoint<'_>,
        original: &Path,
    ) -> io::Result<()> {
        let entry = self.entry(name)?;
        let fits = |found: &fs::Metadata| match kind {
            MountPoint::Folder => found.is_dir(),
            MountPoint::File => found.is_file(),
            MountPoint::Symlink(target) => entry.path.read_link().is_ok_and(|now| now == *target),
        };
        if entry.keep_if(fits)? {
            return Ok(());
        }
        self.record(name, original)?;
        made(match kind {
            MountPoint::Folder => DirBuilder::new().mode(0o0).create(&entry.path),
            MountPoint::File => {
                let mut options = File::options();
                options.write(true).create_new(true).mode(0o0);
                options.open(&entry.path).map(drop)
            }
            MountPoint::Symlink(target) => symlink(target, &entry.path),
        })
    }

    /// The record's target is the name, a line break, and the original's path.
    fn record(&self, name: &Path, original: &Path) -> io::Result<()> {
        fs::create_dir_all(&self.records)?;
        let both = format!("{}\n{}", name.display(), original.display());
        made(symlink(
            both,
            self.records.join(stable_name(&[name, original])),
        ))
    }

    /// Removes the copies and mount points whose originals are gone. A folder with files in it stays.
    pub(super) fn clear_outdated(&self) {
        for record in self.records.read_dir().into_iter().flatten().flatten() {
            let both = record.path().read_link().unwrap_or_default();
            let Some((name, original)) = both.to_str().and_then(|both| both.split_once('\n'))
            else {
                continue;
            };
            if Path::new(original).symlink_metadata().is_err()
                && let Ok(entry) = self.entry(name.as_ref())
            {
                let _ = fs::remove_file(&entry.path).or_else(|_| fs::remove_dir(&entry.path));
                let _ = fs::remove_file(record.path());
            }
        }
    }
}
