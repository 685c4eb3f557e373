//! Disk space and inodes that are set aside, so that on a full disk the person can still stop agents,
//! and a command can still run to free space.
//!
//! The reserve is given up one piece at a time, since whatever filled the disk may take a piece too.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rustix::fs::{FallocateFlags, fallocate, statvfs};

use super::files::{is_full, private_file};
use super::folder::StateFolder;
use crate::sys::create_private_folder;

/// Enough for several small commands.
const PIECE_BYTES: u64 = 128 * 1024;
const PIECE_FILES: u64 = 16;
const MAX_PIECES: u64 = 16;
/// The reserve takes at most this share of a small disk.
const DISK_SHARE: u64 = 4;

fn piece(state: &StateFolder, number: u64) -> PathBuf {
    state.data().join("reserve").join(number.to_string())
}

/// Runs `write`, which has to be safe to repeat. Before that, it gives up a piece if the disk is
/// nearly full, or makes the reserve whole if there is room.
pub(crate) fn with_room<T>(
    state: &StateFolder,
    mut write: impl FnMut() -> io::Result<T>,
) -> io::Result<T> {
    let _ = tend(state);
    match write() {
        // A quota does not show in the free space.
        Err(cause) if is_full(&cause) && release(state) => write(),
        outcome => outcome,
    }
}

fn tend(state: &StateFolder) -> io::Result<()> {
    let disk = statvfs(state.data())?;
    // Some file systems have no limit on one or the other, and then give a total of 0.
    let in_halves = |total, free: u64, size| {
        if total == 0 {
            u64::MAX
        } else {
            free / (size / 2)
        }
    };
    let free_bytes = disk.f_bavail.saturating_mul(disk.f_frsize);
    let free_halves = in_halves(disk.f_blocks, free_bytes, PIECE_BYTES).min(in_halves(
        disk.f_files,
        disk.f_favail,
        PIECE_FILES,
    ));
    if free_halves == 0 {
        release(state);
        return Ok(());
    }
    let fitting = disk.f_blocks.saturating_mul(disk.f_frsize) / DISK_SHARE / PIECE_BYTES;
    let wanted = fitting.clamp(1, MAX_PIECES);
    // Pieces go from the first on, and come back from the last on.
    if piece(state, 0).exists() {
        return Ok(());
    }
    let missing = (0..wanted).rev().map(|number| piece(state, number));
    // It takes no more than half of what is free.
    let affordable = (free_halves / 4).min(wanted) as usize;
    for folder in missing.filter(|folder| !folder.exists()).take(affordable) {
        fill(&folder).inspect_err(|_| drop(fs::remove_dir_all(&folder)))?;
    }
    Ok(())
}

fn fill(folder: &Path) -> io::Result<()> {
    create_private_folder(folder)?;
    let mut options = private_file();
    options.write(true).create(true).truncate(false);
    for number in 1..PIECE_FILES {
        options.open(folder.join(number.to_string()))?;
    }
    let mut file = options.open(folder.join("0"))?;
    match fallocate(&file, FallocateFlags::empty(), 0, PIECE_BYTES) {
        // Random bytes, since a file system that compresses would keep no room for zeros.
        Err(rustix::io::Errno::OPNOTSUPP) => io::copy(
            &mut File::open("/dev/urandom")?.take(PIECE_BYTES),
            &mut file,
        )
        .map(drop),
        outcome => Ok(outcome?),
    }
}

/// False if nothing was left.
fn release(state: &StateFolder) -> bool {
    (0..MAX_PIECES).any(|number| fs::remove_dir_all(piece(state, number)).is_ok())
}
