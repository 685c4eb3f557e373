//! Reads the paths and flags of a call that changes a file.

use rustix::io::Result;

use super::call::Call;
use super::file_calls::Name;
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

pub(super) fn open_changes_content(flags: i32) -> bool {
    let only_new = libc::O_CREAT | libc::O_EXCL;
    flags & (libc::O_ACCMODE | libc::O_TRUNC) != 0 && flags & only_new != only_new
}

pub(super) fn open_follows(flags: i32) -> bool {
    let only_new = libc::O_CREAT | libc::O_EXCL;
    flags & libc::O_NOFOLLOW == 0 && flags & only_new != only_new
}

pub(super) fn locate(call: &Call, name: Name, follows: bool) -> Result<Target> {
    let (folder, address) = match name {
        Name::Descriptor(index) => return call.look(call.int(index)).map(Target::Existing),
        Name::Path(index) => (libc::AT_FDCWD, call.arguments[index]),
        Name::Below(index) => (call.int(index), call.arguments[index + 1]),
    };
    // `futimens` passes no path.
    let path = if address == 0 {
        Vec::new()
    } else {
        call.read_path(address)?
    };
    resolve(call, folder, &path, follows)
}
