//! The log file: a ring of the newest bytes, addressed by their offset in the whole stream.
//!
//! The file is a header and then the ring, where offset `n` lies at `n % capacity`. The header is
//! five little-endian words: a magic number that ends in the format version, the capacity, the
//! oldest offset kept, the end offset, and a check word. One process writes; any may read.
//!
//! Any may also punch a hole where the oldest bytes are, to free the disk. Text has no NUL, so readers
//! know a hole, and count it as dropped.

use std::fs::{File, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use super::recent::Update;
use crate::sys::punch_hole;

const MAGIC: u64 = u64::from_le_bytes(*b"MWZLOG01");
const HEADER_BYTES: u64 = 40;
/// Room is made in steps of this share of the ring, so that a reader of the oldest bytes can finish
/// before they go.
const DROP_SHARE: u64 = 16;
const MAX_READ_ATTEMPTS: usize = 100;

#[derive(Clone, Copy, Default)]
struct Header {
    capacity: u64,
    start: u64,
    end: u64,
}

impl Header {
    fn check(self) -> u64 {
        self.capacity ^ self.start.rotate_left(21) ^ self.end.rotate_left(42)
    }

    fn store(self, file: &File) -> io::Result<()> {
        let words = [MAGIC, self.capacity, self.start, self.end, self.check()];
        file.write_all_at(words.map(u64::to_le_bytes).as_flattened(), 0)
    }

    fn load(file: &File) -> io::Result<Self> {
        // A read can overlap the writer's update. The check word then does not match.
        for _ in 0..MAX_READ_ATTEMPTS {
            let mut words = [[0; 8]; 5];
            if file.read_at(words.as_flattened_mut(), 0)? == 0 {
                return Ok(Self::default());
            }
            let [magic, capacity, start, end, check] = words.map(u64::from_le_bytes);
            let header = Self {
                capacity,
                start,
                end,
            };
            let plausible = capacity > 0 && end.checked_sub(start).is_some_and(|n| n <= capacity);
            if magic == MAGIC && check == header.check() && plausible {
                return Ok(header);
            }
        }
        Err(io::Error::other("the log is damaged, or of a newer format"))
    }

    /// The first offset of `range` that lies past a hole at its start.
    fn after_hole(self, file: &File, Range { mut start, mut end }: Range<u64>) -> io::Result<u64> {
        let mut probe = start;
        while start < end {
            let mut byte = [0];
            file.read_exact_at(&mut byte, self.locate(probe, 1).0)?;
            (start, end) = if byte == [0] {
                (probe + 1, end)
            } else {
                (start, probe)
            };
            probe = start.midpoint(end);
        }
        Ok(start)
    }

    /// Where `offset` lies in the file, and how many of `length` bytes fit there before the wrap.
    fn locate(self, offset: u64, length: usize) -> (u64, usize) {
        let at = offset % self.capacity;
        (
            HEADER_BYTES + at,
            (self.capacity - at).min(length as u64) as usize,
        )
    }
}

pub struct LogWriter {
    file: File,
    header: Header,
}

impl LogWriter {
    pub fn create(path: &Path, capacity: u64) -> io::Result<Self> {
        let file = OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(path)?;
        let header = Header {
            capacity,
            start: 0,
            end: 0,
        };
        header.store(&file)?;
        Ok(Self { file, header })
    }

    pub fn update(&mut self, update: Update<'_>) {
        self.append(update.text.as_bytes());
        let kept = self.header.start..self.header.end;
        for &offset in update.retracted.iter().filter(|at| kept.contains(at)) {
            // If this fails, the line is read in both of its states.
            let _ = self.file.write_at(b"\r", self.header.locate(offset, 1).0);
        }
    }

    /// Never fails: what cannot be kept moves the start, and so is counted by every reader.
    pub fn append(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let (position, length) = self.header.locate(self.header.end, bytes.len());
            let written = (self.make_room(length as u64))
                .and_then(|()| self.file.write_at(&bytes[..length], position));
            let header = &mut self.header;
            match written {
                Ok(written) if written > 0 => {
                    header.end += written as u64;
                    bytes = &bytes[written..];
                }
                // The disk is full on the first lap: wrap here, within the space already held.
                _ if (1..header.capacity).contains(&header.end) => header.capacity = header.end,
                _ => {
                    header.end += bytes.len() as u64;
                    header.start = header.end;
                    break;
                }
            }
        }
        // If this fails, readers see the loss by the end that the keeper reports.
        let _ = self.header.store(&self.file);
    }

    /// Tells readers which bytes are about to be overwritten.
    fn make_room(&mut self, length: u64) -> io::Result<()> {
        let Header {
            capacity,
            start,
            end,
        } = self.header;
        if end + length - start <= capacity {
            return Ok(());
        }
        self.header.start = (end + length - capacity + capacity / DROP_SHARE).min(end);
        self.header.store(&self.file)
    }
}

/// Frees the disk under all but the newest `kept_bytes` of a log, even while it is being written.
pub(crate) fn shorten(path: &Path, kept_bytes: u64) -> io::Result<()> {
    let file = OpenOptions::new().read(true).write(true).open(path)?;
    let header = Header::load(&file)?;
    // In a full ring the writer is about to reach the very oldest bytes.
    let lead = header.capacity / DROP_SHARE / 2;
    let mut offset = (header.end + lead)
        .saturating_sub(header.capacity)
        .min(header.start);
    let end = header.end.saturating_sub(kept_bytes);
    while offset < end {
        let (position, length) = header.locate(offset, (end - offset) as usize);
        punch_hole(&file, position, length as u64)?;
        offset += length as u64;
    }
    Ok(())
}

pub struct LogReader {
    /// None when the stream has no file: it was empty, or could not be stored.
    file: Option<File>,
}

impl LogReader {
    pub fn open(path: &Path) -> io::Result<Self> {
        match File::open(path) {
            Ok(file) => Ok(Self { file: Some(file) }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self { file: None }),
            Err(error) => Err(error),
        }
    }

    /// The offsets that are still kept.
    pub fn kept(&self) -> io::Result<Range<u64>> {
        let Some(file) = self.file.as_ref() else {
            return Ok(0..0);
        };
        let header = Header::load(file)?;
        Ok(header.after_hole(file, header.start..header.end)?..header.end)
    }

    /// Up to `max_bytes` from the first character of `range` that is kept, and that one's offset.
    pub(super) fn read(
        &self,
        mut range: Range<u64>,
        max_bytes: usize,
    ) -> io::Result<(u64, Vec<u8>)> {
        let Some(file) = self.file.as_ref().filter(|_| !range.is_empty()) else {
            return Ok((range.end, Vec::new()));
        };
        for _ in 0..MAX_READ_ATTEMPTS {
            let header = Header::load(file)?;
            let (start, end) = (range.start.max(header.start), range.end.min(header.end));
            if start >= end {
                return Ok((range.end, Vec::new()));
            }
            let mut bytes = vec![0; (end - start).min(max_bytes as u64) as usize];
            let (position, length) = header.locate(start, bytes.len());
            file.read_exact_at(&mut bytes[..length], position)?;
            file.read_exact_at(&mut bytes[length..], HEADER_BYTES)?;
            match memchr::memchr(0, &bytes) {
                Some(0) => {
                    range.start = header.after_hole(file, start..end)?;
                    continue;
                }
                hole => bytes.truncate(hole.unwrap_or(bytes.len())),
            }
            // The writer may have overtaken the read; only what it has not reached is good.
            let overtaken = Header::load(file)?.start.saturating_sub(start) as usize;
            if let Some(good) = bytes.get(overtaken..).filter(|good| !good.is_empty()) {
                let skipped = overtaken + good.iter().take_while(|&&b| is_continuation(b)).count();
                bytes.drain(..skipped);
                return Ok((start + skipped as u64, bytes));
            }
        }
        Err(io::Error::other(
            "the log is overwritten faster than it can be read",
        ))
    }
}

pub(super) fn is_continuation(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}
