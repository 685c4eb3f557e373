//! Reads the files of git's that are judged, whatever a command has put in their place.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use crate::sys::has_writer;

pub(super) const MAX_CONTROL_BYTES: u64 = 16 << 20;
pub(super) const MAX_INDEX_BYTES: u64 = 1 << 30;

/// Empty if no file is there.
pub(super) fn read_control(path: &Path) -> io::Result<Vec<u8>> {
    read_up_to(path, MAX_CONTROL_BYTES)
}

pub(super) fn read_up_to(path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    // Opening a named pipe would block.
    let file = match File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)
    {
        Err(cause) if matches!(cause.kind(), NotFound | NotADirectory) => return Ok(Vec::new()),
        file => file?,
    };
    let mut bytes = Vec::new();
    if file.metadata()?.is_file() {
        file.take(max_bytes + 1).read_to_end(&mut bytes)?;
    }
    match bytes.len() as u64 > max_bytes {
        true => Err(io::Error::other(format!(
            "it is larger than {} MiB",
            max_bytes >> 20
        ))),
        false => Ok(bytes),
    }
}

/// Fails unless the file that `now` leads to can only change by a call that names it.
pub(super) fn check_settled(now: &Path, found: &Metadata) -> io::Result<()> {
    match found.is_file() && found.nlink() <= 1 && has_writer(&File::open(now)?) != Some(true) {
        true => Ok(()),
        false => Err(io::Error::other(
            "it is a link, a special file or still open, and so could change unseen",
        )),
    }
}
