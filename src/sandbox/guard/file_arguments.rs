//! Reads the paths and flags of a call that changes a file.

use rustix::io::{Errno, Result};

use super::call::Call;
use super::file_calls::{Effect, Name};
use super::resolve::{Target, resolve};

pub(super) fn rename_flags(call: &Call) -> u32 {
    match call.number {
        libc::SYS_renameat2 => call.int(4).cast_unsigned(),
        _ => 0,
    }
}

pub(super) fn has_rename_flag(call: &Call, flag: u32) -> bool {
    rename_flags(call) & flag != 0
}

fn is_exclusive(flags: i32) -> bool {
    let both = libc::O_CREAT | libc::O_EXCL;
    flags & both == both
}

pub(super) fn open_changes_content(flags: i32) -> bool {
    flags & (libc::O_ACCMODE | libc::O_TRUNC) != 0 && !is_exclusive(flags)
}

pub(super) fn open_follows(flags: i32) -> bool {
    flags & libc::O_NOFOLLOW == 0 && !is_exclusive(flags)
}

/// Whether the call fails if something is at its path.
pub(super) fn makes_only_new(effect: Effect, open_flags: Option<i32>) -> bool {
    matches!(
        effect,
        Effect::MakeFolder | Effect::MakeSymlink | Effect::Plant
    ) || open_flags.is_some_and(is_exclusive)
}

/// A descriptor or `AT_FDCWD`, and the path from there.
pub(super) fn read_name(call: &Call, name: Name) -> Result<(i32, Vec<u8>)> {
    let (folder, address) = match name {
        Name::Descriptor(index) if call.int(index) < 0 => return Err(Errno::BADF),
        Name::Descriptor(index) => (call.int(index), 0),
        Name::Path(index) => (libc::AT_FDCWD, call.arguments[index]),
        Name::Below(index) => (call.int(index), call.arguments[index + 1]),
    };
    // `futimens` passes no path.
    let path = if address == 0 {
        Vec::new()
    } else {
        call.read_path(address)?
    };
    Ok((folder, path))
}

pub(super) fn locate(call: &Call, name: Name, follows: bool) -> Result<Target> {
    let (folder, path) = read_name(call, name)?;
    resolve(call, folder, &path, follows)
}
