//! Saves the content of files in the folder of one change.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, linkat};
use rustix::path::DecInt;

use super::space::{Allowance, Shortage};
use super::state::{Content, Form, Shelf, Stamp};
use super::tree::read_bytes;
use crate::paths::stable_name;
use crate::sys::{create_private_folder, link_to, own_descriptor};

pub(super) const CHUNK_BYTES: u64 = 1 << 20;
/// A larger file is saved in chunks, so that its next version can share those that are the same.
const MAX_PACKED_BYTES: u64 = 2 * CHUNK_BYTES;
/// Of what can be rebuilt, one change copies no more than this. Links cost no time, and have no such limit.
const MAX_SPARE_COPY_BYTES: u64 = 256 << 20;
const BLOCK_BYTES: u64 = 4096;
/// ext4 searches a folder's block name by name, so a link into a full one takes three times as long.
const LINKS_PER_FOLDER: u64 = 64;

/// Where `content` lies in the folder of a change.
pub(super) fn path_of(folder: &Path, Content(shelf, form): Content) -> PathBuf {
    folder.join(shelf.name()).join(match form {
        Form::Packed(_) => "pack".into(),
        Form::Linked(name) => format!("links-{}/{name}", name / LINKS_PER_FOLDER),
        Form::Chunked(name) => name.to_string(),
    })
}

fn link_folder(folder: &Path, shelf: Shelf, group: u64) -> PathBuf {
    path_of(
        folder,
        Content(shelf, Form::Linked(group * LINKS_PER_FOLDER)),
    )
    .with_file_name("")
}

#[derive(Default)]
struct Open {
    exists: bool,
    /// The folder that takes the next links, and its number.
    links: Option<(u64, File)>,
    pack: Option<File>,
    pack_end: u64,
    bytes: u64,
}

pub(super) struct Shelves {
    folder: PathBuf,
    allowance: Allowance,
    open: [Open; 2],
    next_name: u64,
    /// The shelf and the number of the folder for links that is likely to be needed next.
    wanted: Option<(Shelf, u64)>,
    spare_copy_bytes: u64,
    pub(super) has_chunks: bool,
}

impl Shelves {
    pub(super) fn new(folder: PathBuf, allowance: Allowance) -> Self {
        Self {
            folder,
            allowance,
            open: Default::default(),
            next_name: 0,
            wanted: None,
            spare_copy_bytes: 0,
            has_chunks: false,
        }
    }

    pub(super) fn bytes(&self, shelf: Shelf) -> u64 {
        self.open[shelf as usize].bytes
    }

    /// Counts what takes room whether there is any or not: the journal.
    pub(super) fn add_overhead(&mut self, bytes: u64) {
        let _ = self.allowance.take(bytes, Shelf::Kept, true);
        self.open[Shelf::Kept as usize].bytes += bytes;
    }

    fn take(&mut self, bytes: u64, shelf: Shelf, is_link: bool) -> Result<(), Shortage> {
        self.allowance.take(bytes, shelf, is_link)?;
        let open = &mut self.open[shelf as usize];
        if !open.exists {
            create_private_folder(&self.folder.join(shelf.name()))?;
            open.exists = true;
        }
        open.bytes += bytes;
        Ok(())
    }

    fn release(&mut self, bytes: u64, shelf: Shelf) {
        self.open[shelf as usize].bytes -= bytes;
        self.allowance.put_back(bytes);
    }

    /// Gives the store back what was not used, or all if the change has been removed.
    pub(super) fn close(&mut self, is_removed: bool) {
        for shelf in [Shelf::Kept, Shelf::Spare]
            .into_iter()
            .filter(|_| is_removed)
        {
            self.release(self.bytes(shelf), shelf);
        }
        self.allowance.close();
    }

    fn new_name(&mut self) -> u64 {
        self.next_name += 1;
        self.next_name
    }

    /// For a file that is about to lose its only name. None if it cannot be linked, as on another file system.
    pub(super) fn link(
        &mut self,
        file: &impl AsFd,
        stamp: Stamp,
        shelf: Shelf,
    ) -> Result<Option<Content>, Shortage> {
        let (bytes, name) = (linked_bytes(stamp), self.new_name());
        self.take(bytes, shelf, true)?;
        // The first way is quicker, but before Linux 6.10 only root may take it.
        let link = |folder: &File| {
            let to = || DecInt::new(name);
            linkat(file, "", folder, to(), AtFlags::EMPTY_PATH).or_else(|_| {
                own_descriptor(&file.as_fd(), |own, from| {
                    linkat(own, from, folder, to(), AtFlags::SYMLINK_FOLLOW)
                })
            })
        };
        if self
            .folder_for_link(name, shelf)
            .is_ok_and(|folder| link(folder).is_ok())
        {
            return Ok(Some(Content(shelf, Form::Linked(name))));
        }
        self.release(bytes, shelf);
        Ok(None)
    }

    pub(super) fn next_link_folder(&mut self) -> Option<PathBuf> {
        let (shelf, group) = self.wanted.take()?;
        Some(link_folder(&self.folder, shelf, group))
    }

    fn folder_for_link(&mut self, name: u64, shelf: Shelf) -> io::Result<&File> {
        let (open, group) = (&mut self.open[shelf as usize], name / LINKS_PER_FOLDER);
        let folder = match open.links.take().filter(|(last, _)| *last == group) {
            Some((_, folder)) => folder,
            None => {
                let path = link_folder(&self.folder, shelf, group);
                self.wanted = (group > 0).then_some((shelf, group + 1));
                // If the shelf has been dropped meanwhile, it is not made again.
                let _ = fs::create_dir(&path);
                File::open(path)?
            }
        };
        Ok(&open.links.insert((group, folder)).1)
    }

    /// For content that has turned out not to be needed. What is in a pack stays there.
    pub(super) fn discard(&mut self, content @ Content(shelf, form): Content, stamp: Stamp) {
        let path = path_of(&self.folder, content);
        match form {
            Form::Linked(_) if fs::remove_file(&path).is_ok() => {
                self.release(linked_bytes(stamp), shelf);
            }
            // The next count of the store finds the room.
            Form::Chunked(_) => drop(fs::remove_dir_all(path)),
            _ => {}
        }
    }

    /// `path` is the file's, by which its last saved version is found.
    pub(super) fn copy(
        &mut self,
        file: &File,
        path: &Path,
        size: u64,
        shelf: Shelf,
    ) -> Result<Content, Shortage> {
        if shelf == Shelf::Spare {
            let total = self.spare_copy_bytes + size;
            if total > MAX_SPARE_COPY_BYTES {
                return Err(Shortage::Disk);
            }
            self.spare_copy_bytes = total;
        }
        if size <= MAX_PACKED_BYTES {
            return self.pack(&read_bytes(file, size)?, shelf);
        }
        let (name, bytes_before) = (self.new_name(), self.bytes(shelf));
        let folder = path_of(&self.folder, Content(shelf, Form::Chunked(name)));
        let latest = self.folder.with_file_name(stable_name(&[path]) + ".latest");
        if let Err(cause) = self.copy_chunks(file, size, shelf, &folder, &latest) {
            let _ = fs::remove_dir_all(&folder);
            self.release(self.bytes(shelf) - bytes_before, shelf);
            return Err(cause);
        }
        self.has_chunks = true;
        // Without this symlink the next version is saved whole.
        let _ = fs::remove_file(&latest);
        let _ = symlink(&folder, &latest);
        Ok(Content(shelf, Form::Chunked(name)))
    }

    fn copy_chunks(
        &mut self,
        mut file: &File,
        size: u64,
        shelf: Shelf,
        folder: &Path,
        latest: &Path,
    ) -> Result<(), Shortage> {
        if !latest.exists() {
            // A file that cannot fit is refused before any of it has been copied.
            let on_disk = rustix::fs::fstat(file).map_or(size, |it| it.st_blocks as u64 * 512);
            self.take(on_disk.min(size), shelf, false)?;
            self.release(on_disk.min(size), shelf);
        }
        self.take(BLOCK_BYTES, shelf, false)?;
        create_private_folder(folder)?;
        let [mut chunk, mut earlier, zeros] = [(); 3].map(|()| vec![0; CHUNK_BYTES as usize]);
        for (number, start) in (0..size).step_by(CHUNK_BYTES as usize).enumerate() {
            let length = (size - start).min(CHUNK_BYTES) as usize;
            let (chunk, name) = (&mut chunk[..length], number.to_string());
            file.read_exact(chunk)?;
            if *chunk == zeros[..length] {
                continue;
            }
            let (path, earlier) = (folder.join(&name), &mut earlier[..length]);
            let mut share = || -> io::Result<bool> {
                let mut old = File::open(latest.join(&name))?;
                let is_same = old.metadata()?.len() == length as u64
                    && old.read_exact(earlier).is_ok()
                    && earlier == chunk;
                let follow = AtFlags::SYMLINK_FOLLOW;
                Ok(is_same && linkat(CWD, link_to(&old), CWD, &path, follow).is_ok())
            };
            if !share().unwrap_or(false) {
                // Each chunk counts as a large file, so that together they leave room on the disk.
                self.take(length as u64 + 1, shelf, false)?;
                File::create_new(&path)?.write_all(chunk)?;
            }
        }
        Ok(())
    }

    pub(super) fn pack(&mut self, bytes: &[u8], shelf: Shelf) -> Result<Content, Shortage> {
        self.take(bytes.len() as u64, shelf, false)?;
        let open = &mut self.open[shelf as usize];
        let pack = match &open.pack {
            Some(pack) => pack,
            None => {
                let path = path_of(&self.folder, Content(shelf, Form::Packed(0)));
                open.pack.insert(File::create_new(path)?)
            }
        };
        let start = open.pack_end;
        pack.write_all_at(bytes, start)?;
        open.pack_end += bytes.len() as u64;
        Ok(Content(shelf, Form::Packed(start)))
    }
}

/// With its share of its folder.
fn linked_bytes(stamp: Stamp) -> u64 {
    stamp.size.next_multiple_of(BLOCK_BYTES) + BLOCK_BYTES / LINKS_PER_FOLDER
}
