//! The folder that is a project's own home. Commands write it, so the keeper follows no symlink in
//! it, and moves aside whatever is in its way.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use super::links::open_resolved;
use super::merge::merged;
use crate::paths::stable_name;
use crate::random;
use crate::sys::{Draft, link_to, replace_file};

const OWNERS_RIGHTS: u32 = 0o700;
/// A longer copy of settings is not merged.
const MAX_COPY_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub(super) struct Home {
    pub(super) folder: PathBuf,
    /// Has a symlink for each entry that stands for a file of the person's. Commands cannot write it.
    records: PathBuf,
    /// Has the text that each copy of settings last got from its original.
    bases: PathBuf,
    /// Has a file for each mount point of an opened path, which the sandboxes that use it keep locked.
    leases: PathBuf,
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
        let held = PathBuf::from(link_to(&folder));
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
        self.move_aside().map(|_| false)
    }

    /// Returns the extension that its name has gained.
    fn move_aside(&self) -> io::Result<String> {
        let aside = format!("aside-{}", random::word(4));
        fs::rename(&self.path, self.path.with_added_extension(&aside)).map(|()| aside)
    }

    /// None unless it is a plain file with a text of a sensible size.
    fn text(&self) -> Option<String> {
        let (mut options, mut text) = (File::options(), String::new());
        options
            .read(true)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
        let file = options.open(&self.path).ok()?;
        let is_plain = file.metadata().is_ok_and(|found| found.is_file());
        let length = Some(file)
            .filter(|_| is_plain)?
            .take(MAX_COPY_BYTES)
            .read_to_string(&mut text)
            .ok()?;
        ((length as u64) < MAX_COPY_BYTES).then_some(text)
    }
}

/// Another keeper may have come first.
fn made(outcome: io::Result<()>) -> io::Result<()> {
    match outcome {
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        other => other,
    }
}

/// Makes `folder`, and keeps other keepers out of it until the result is dropped.
fn take_turn(folder: &Path) -> io::Result<File> {
    fs::create_dir_all(folder)?;
    let turn = File::open(folder)?;
    turn.lock().map(|()| turn)
}

impl Home {
    /// `lasting` is the project's folder in the state folder.
    pub(super) fn at(lasting: &Path) -> Self {
        Self {
            folder: lasting.join("home"),
            records: lasting.join("placed"),
            bases: lasting.join("copied"),
            leases: lasting.join("opened"),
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

    /// Makes `name` a copy with this text and the edits that commands have made, for as long as
    /// `original` exists. If the two do not go together, the edited file is kept at the returned path.
    pub(super) fn put(
        &self,
        name: &Path,
        text: &str,
        original: &Path,
    ) -> io::Result<Option<PathBuf>> {
        let (entry, _turn) = (self.entry(name)?, take_turn(&self.bases)?);
        if entry.path.is_symlink() {
            fs::remove_file(&entry.path)?;
        }
        // An empty file is a mount point, or as good as a removed copy.
        let exists =
            entry.keep_if(fs::Metadata::is_file)? && entry.path.symlink_metadata()?.len() > 0;
        let (base, now) = (fs::read_to_string(self.base_of(name)).ok(), entry.text());
        if base.as_deref() == Some(text) && now.is_some() && (exists || text.is_empty()) {
            return Ok(None);
        }
        let new = match exists {
            true => now.and_then(|now| merged(&base.unwrap_or_default(), &now, text)),
            false => Some(text.into()),
        };
        self.record(name, original)?;
        let aside = new.is_none().then(|| entry.move_aside()).transpose()?;
        for (file, text) in [
            (&entry.path, new.as_deref().unwrap_or(text)),
            (&self.base_of(name), text),
        ] {
            replace_file(file, Draft::Random, |file| file.write_all(text.as_bytes()))?;
        }
        Ok(aside.map(|aside| self.folder.join(name).with_added_extension(aside)))
    }

    fn base_of(&self, name: &Path) -> PathBuf {
        self.bases.join(stable_name(&[name]))
    }

    /// Whether `name` has a text other than the one that it got from the person's file, if any.
    pub(super) fn is_edited(&self, name: &Path) -> bool {
        let exists = self.folder.join(name).symlink_metadata().is_ok();
        let now = exists.then(|| self.entry(name).ok()?.text()).flatten();
        now.is_some_and(|now| now != fs::read_to_string(self.base_of(name)).unwrap_or_default())
    }

    /// A new mount point has no permissions, so that a command without the mount does not take it
    /// for an empty original. It has to stay while other commands use it, whose mounts its removal would undo.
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

    /// Removes the mount points of the paths that were opened earlier and are no longer in use, so that
    /// commands can write there again. `opened` and `lasting` are the mount points that are needed now.
    /// Those of `opened` stay for as long as the returned files are open.
    pub(super) fn lease(&self, opened: &[&Path], lasting: &[&Path]) -> io::Result<Vec<File>> {
        if opened.is_empty() && !self.leases.exists() {
            return Ok(Vec::new());
        }
        let _turn = take_turn(&self.leases)?;
        for lease in self.leases.read_dir()?.flatten().map(|entry| entry.path()) {
            let name = PathBuf::from(OsString::from_vec(fs::read(&lease)?));
            if !lasting.contains(&&*name) {
                if opened.contains(&&*name) || File::open(&lease)?.try_lock().is_err() {
                    continue;
                }
                let is_mount_point = |entry: &Entry| {
                    entry.path.symlink_metadata().is_ok_and(|found| {
                        found.mode() & 0o777 == 0 && (found.is_dir() || found.len() == 0)
                    })
                };
                if let Some(entry) = self.entry(&name).ok().filter(is_mount_point) {
                    let _ = fs::remove_file(&entry.path).or_else(|_| fs::remove_dir(&entry.path));
                }
            }
            fs::remove_file(lease)?;
        }
        let hold = |name: &&Path| {
            let lease = self.leases.join(stable_name(&[name]));
            fs::write(&lease, name.as_os_str().as_encoded_bytes())?;
            let file = File::open(lease)?;
            file.lock_shared().map(|()| file)
        };
        opened.iter().map(hold).collect()
    }

    /// Takes up `leases` again, which were unlocked. False if one of them has been cleared meanwhile,
    /// or another is due to be.
    pub(super) fn renew(&self, leases: &[File]) -> io::Result<bool> {
        if leases.is_empty() && !self.leases.exists() {
            return Ok(true);
        }
        let _turn = take_turn(&self.leases)?;
        for lease in leases {
            lease.lock_shared()?;
            if lease.metadata()?.nlink() == 0 {
                return Ok(false);
            }
        }
        for lease in self.leases.read_dir()? {
            if File::open(lease?.path())?.try_lock().is_ok() {
                return Ok(false);
            }
        }
        Ok(true)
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

    /// Removes the copies and mount points whose originals are gone. A folder with files in it
    /// stays, and an edited copy gets another name.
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
                let base = self.base_of(name.as_ref());
                if base.exists() && self.is_edited(name.as_ref()) {
                    let _ = entry.move_aside();
                }
                let _ = fs::remove_file(&entry.path).or_else(|_| fs::remove_dir(&entry.path));
                let _ = fs::remove_file(base);
                let _ = fs::remove_file(record.path());
            }
        }
    }
}
