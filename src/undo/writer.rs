//! Puts files and folders into the project for an undo. Each is complete before it gets its name.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{File, FileTimes};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::site::Site;
use super::state::{State, is_closed};

/// What a file or a folder is called until it is complete.
const DRAFT: &str = ".mcp-wezterm-undo";
const COPIED_BYTES: u64 = 1 << 20;
/// A block of zeros is not written, and so takes no room.
const ZEROS: [u8; 4096] = [0; 4096];
const OWNER_ALL: u32 = 0o700;

pub(super) struct Writer<'a> {
    site: &'a Site,
    /// The folder that was last written in.
    folder: Option<(PathBuf, Arc<OwnedFd>)>,
    /// What folders get at the end. Until then each can be written.
    pub(super) modes: BTreeMap<PathBuf, u32>,
}

impl<'a> Writer<'a> {
    /// `opened` has the folders that are open already, with their modes.
    pub(super) fn new(site: &'a Site, opened: &[(PathBuf, u32)]) -> Self {
        Self {
            site,
            folder: None,
            modes: opened.iter().cloned().collect(),
        }
    }

    fn parent<'p>(&mut self, path: &'p Path) -> io::Result<(Arc<OwnedFd>, &'p OsStr)> {
        let (above, name) = path
            .parent()
            .zip(path.file_name())
            .ok_or(io::ErrorKind::InvalidInput)?;
        if let Some((_, folder)) = self.folder.as_ref().filter(|(last, _)| last == above) {
            return Ok((Arc::clone(folder), name));
        }
        if let State::Folder { mode } = self.site.tree.state(above)
            && mode & OWNER_ALL != OWNER_ALL
        {
            self.site.note_opened(above, mode, mode | OWNER_ALL);
            if self.site.tree.set_mode(above, mode | OWNER_ALL).is_ok() {
                self.modes.entry(above.into()).or_insert(mode);
            }
        }
        let folder = Arc::new(self.site.tree.folder(above)?);
        // An undo that crashed may have left one.
        remove_draft(&folder);
        self.folder = Some((above.into(), Arc::clone(&folder)));
        Ok((folder, name))
    }

    pub(super) fn make_folder(&mut self, path: &Path, mode: u32) -> io::Result<()> {
        let site = self.site;
        site.note_opened(path, mode, mode | OWNER_ALL);
        self.modes.insert(path.into(), mode);
        let made = self.put(path, |folder| {
            fs::mkdirat(folder, DRAFT, Mode::from_raw_mode(OWNER_ALL))?;
            site.tree
                .set_mode(&path.with_file_name(DRAFT), mode | OWNER_ALL)
        });
        made.inspect_err(|_| {
            self.modes.remove(path);
        })
    }

    pub(super) fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let ((from_folder, from), (to_folder, to)) = (self.parent(from)?, self.parent(to)?);
        Ok(fs::renameat(from_folder, from, to_folder, to)?)
    }

    pub(super) fn remove(&mut self, path: &Path, is_folder: bool) -> io::Result<()> {
        let (folder, name) = self.parent(path)?;
        let flags = if is_folder {
            AtFlags::REMOVEDIR
        } else {
            AtFlags::empty()
        };
        match fs::unlinkat(folder, name, flags) {
            // A watcher has copied a draft, and that has been cleared as a leftover.
            Err(Errno::NOENT) if name == DRAFT => {}
            removed => removed?,
        }
        self.modes.remove(path);
        Ok(())
    }

    fn put(
        &mut self,
        path: &Path,
        make: impl FnOnce(&OwnedFd) -> io::Result<()>,
    ) -> io::Result<()> {
        let (folder, name) = self.parent(path)?;
        let put = make(&folder).and_then(|()| Ok(fs::renameat(&folder, DRAFT, &folder, name)?));
        put.inspect_err(|_| remove_draft(&folder))
    }

    pub(super) fn put_special(&mut self, path: &Path, state: &State) -> io::Result<()> {
        self.put(path, |folder| match state {
            State::Symlink { target } => Ok(fs::symlinkat(target, folder, DRAFT)?),
            _ => Ok(fs::mknodat(
                folder,
                DRAFT,
                FileType::Fifo,
                Mode::empty(),
                0,
            )?),
        })?;
        match state {
            State::Pipe { mode } => self.site.tree.set_mode(path, *mode),
            _ => Ok(()),
        }
    }

    /// `modified` is in nanoseconds since the Unix epoch.
    pub(super) fn put_file(
        &mut self,
        path: &Path,
        (mut content, size): (Box<dyn Read>, u64),
        mode: u32,
        modified: Option<u64>,
    ) -> io::Result<()> {
        self.put(path, |folder| {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let file = File::from(fs::openat(folder, DRAFT, flags, Mode::RUSR | Mode::WUSR)?);
            write_with_holes(&file, &mut content, size)?;
            fs::fchmod(&file, Mode::from_raw_mode(mode))?;
            let time = modified.map(|time| UNIX_EPOCH + Duration::from_nanos(time));
            time.map_or(Ok(()), |time| {
                file.set_times(FileTimes::new().set_modified(time))
            })
        })
    }

    /// `before_closing` is told of each folder whose new mode will hide what is in it.
    pub(super) fn set_modes(
        &self,
        before_closing: impl Fn(&Path),
    ) -> Result<(), (&Path, io::Error)> {
        let mut deepest_first = self.modes.iter().rev();
        deepest_first.try_for_each(|(path, mode)| {
            if is_closed(*mode) {
                before_closing(path);
            }
            (self.site.tree.set_mode(path, *mode)).map_err(|cause| (&**path, cause))
        })
    }
}

fn remove_draft(folder: &OwnedFd) {
    if fs::unlinkat(folder, DRAFT, AtFlags::empty()) == Err(Errno::ISDIR) {
        let _ = fs::unlinkat(folder, DRAFT, AtFlags::REMOVEDIR);
    }
}

fn write_with_holes(file: &File, content: &mut dyn Read, size: u64) -> io::Result<()> {
    let (mut buffer, mut at, mut end) = (vec![0; size.min(COPIED_BYTES) as usize], 0, 0);
    while at < size {
        let piece = &mut buffer[..(size - at).min(COPIED_BYTES) as usize];
        content
            .read_exact(piece)
            .map_err(|cause| match cause.kind() {
                io::ErrorKind::UnexpectedEof => io::Error::other("its saved content is damaged"),
                _ => cause,
            })?;
        let holes: Vec<_> = piece
            .chunks(ZEROS.len())
            .map(|block| *block == ZEROS)
            .collect();
        let mut rest = &*piece;
        for run in holes.chunk_by(PartialEq::eq) {
            let bytes;
            (bytes, rest) = rest.split_at(rest.len().min(run.len() * ZEROS.len()));
            if !run[0] {
                file.write_all_at(bytes, at)?;
                end = at + bytes.len() as u64;
            }
            at += bytes.len() as u64;
        }
    }
    if end < size {
        file.set_len(size)
    } else {
        Ok(())
    }
}
