//! Reads one version of a file, wherever it is.

use std::fs::{self, File};
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::shelves::{CHUNK_BYTES, path_of};
use super::state::{Content, Form, Stamp};
use super::tree::{Tree, open_despite_mode, read_bytes, stamp_of};
use crate::sys::link_to;

const COMPARED_BYTES: u64 = 256 << 10;

#[derive(Clone, Debug)]
pub(super) enum Source {
    /// In the folder of a change.
    Stored(Arc<Path>, Content, Stamp),
    /// In the project.
    Disk(PathBuf, Stamp),
    Merged(Arc<[u8]>),
    /// This many bytes of a version that has grown since.
    Start(Box<Source>, u64),
}

impl Source {
    pub(super) fn size(&self) -> u64 {
        match self {
            Self::Stored(.., stamp) | Self::Disk(_, stamp) => stamp.size,
            Self::Merged(bytes) => bytes.len() as u64,
            Self::Start(_, size) => *size,
        }
    }

    /// The file in the project that it reads.
    pub(super) fn place(&self) -> Option<&Path> {
        match self {
            Self::Disk(path, _) => Some(path),
            Self::Start(whole, _) => whole.place(),
            _ => None,
        }
    }

    /// False if it has been dropped from the store, or was written to through another name.
    pub(super) fn is_intact(&self) -> bool {
        let Self::Stored(folder, content, stamp) = self else {
            return true;
        };
        let Ok(found) = fs::metadata(path_of(folder, *content)).map(|it| stamp_of(&it)) else {
            return stamp.size == 0;
        };
        match content.1 {
            Form::Packed(start) => found.size >= start + stamp.size,
            // A copy of the store has other inode numbers, and may have other times.
            Form::Linked(_) if found.inode != stamp.inode => found.size == stamp.size,
            Form::Linked(_) => found == *stamp,
            Form::Chunked(_) => true,
        }
    }

    pub(super) fn open(&self, tree: &Tree) -> io::Result<Box<dyn Read>> {
        let (path, form, size) = match self {
            _ if self.size() == 0 => return Ok(Box::new(io::empty())),
            Self::Merged(bytes) => return Ok(Box::new(Cursor::new(Arc::clone(bytes)))),
            Self::Start(whole, size) => return Ok(Box::new(whole.open(tree)?.take(*size))),
            Self::Disk(path, stamp) => return Ok(Box::new(tree.read(path, *stamp)?)),
            Self::Stored(folder, content, it) => (path_of(folder, *content), content.1, it.size),
        };
        Ok(match form {
            Form::Packed(start) => {
                let mut pack = File::open(path)?;
                pack.seek(SeekFrom::Start(start))?;
                Box::new(pack.take(size))
            }
            // A link has the mode that its file had.
            Form::Linked(_) => Box::new(open_despite_mode(&path)?),
            Form::Chunked(_) => Box::new(Chunks::new(path).take(size)),
        })
    }

    /// For an undo, which also has to copy a file in the project that its owner may not read.
    pub(super) fn open_to_restore(&self, tree: &Tree) -> io::Result<Box<dyn Read>> {
        let Self::Disk(path, stamp) = self else {
            return self.open(tree);
        };
        let file = tree.name(path, *stamp)?;
        Ok(Box::new(open_despite_mode(link_to(&file).as_ref())?))
    }

    /// None if it is longer than `max_bytes`, or cannot be read.
    pub(super) fn bytes(&self, tree: &Tree, max_bytes: u64) -> Option<Vec<u8>> {
        let size = Some(self.size()).filter(|size| *size <= max_bytes)?;
        read_bytes(self.open(tree).ok()?, size).ok()
    }

    pub(super) fn has_same_bytes(&self, other: &Self, tree: &Tree) -> io::Result<bool> {
        let mut left = self.size();
        if left != other.size() {
            return Ok(false);
        }
        let (mut one, mut other) = (self.open(tree)?, other.open(tree)?);
        while left > 0 {
            let length = left.min(COMPARED_BYTES);
            if read_bytes(&mut one, length)? != read_bytes(&mut other, length)? {
                return Ok(false);
            }
            left -= length;
        }
        Ok(true)
    }
}

/// The chunks of a folder in a row, with zeros for those that are missing. It has no end.
struct Chunks {
    folder: PathBuf,
    next: u64,
    current: Box<dyn Read>,
}

impl Chunks {
    fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            next: 0,
            current: Box::new(io::empty()),
        }
    }
}

impl Read for Chunks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.current.read(buffer)?;
        if length > 0 || buffer.is_empty() {
            return Ok(length);
        }
        self.current = match File::open(self.folder.join(self.next.to_string())) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound && self.folder.is_dir() => {
                Box::new(io::repeat(0).take(CHUNK_BYTES))
            }
            chunk => Box::new(chunk?),
        };
        self.next += 1;
        self.current.read(buffer)
    }
}
