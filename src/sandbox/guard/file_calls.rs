//! The system calls that change files, and where each has its arguments.

use libc::*;

use Effect::{Alter, Label, Link, MakeFolder, MakeSymlink, Open, Plant, Remove, Rename};
use Flags::{At, Follows, OpenHow, Stays};
use Name::{Below, Descriptor, Path};

/// The flags with which `open` can change something.
pub(super) const WRITING: i32 = O_WRONLY | O_RDWR | O_CREAT | O_TRUNC;
/// What `chattr` uses: FS_IOC_SETFLAGS and FS_IOC_FSSETXATTR.
pub(super) const ATTRIBUTE_IOCTLS: &[i32] = &[0x4008_6602, 0x401c_5820];

// New calls have the same number on every architecture.
const SYS_FCHMODAT2: c_long = 452;
const SYS_SETXATTRAT: c_long = 463;
const SYS_REMOVEXATTRAT: c_long = 466;
const SYS_FILE_SETATTR: c_long = 469;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effect {
    Open,
    MakeFolder,
    MakeSymlink,
    /// Makes a file, a named pipe or a socket.
    Plant,
    Remove,
    Rename,
    Link,
    /// Changes the mode, the size, or extended attributes, which can hold the mode.
    Alter,
    /// Changes the owner or the times.
    Label,
}

/// The indexes of the arguments that name a file.
#[derive(Clone, Copy)]
pub(super) enum Name {
    Path(usize),
    /// A folder's descriptor, and after it a path.
    Below(usize),
    Descriptor(usize),
}

/// What says whether a link at the end of the first name is followed.
#[derive(Clone, Copy)]
pub(super) enum Flags {
    Follows,
    Stays,
    /// `AT_` flags at this index.
    At(usize),
    /// `O_` flags at this index.
    Open(usize),
    /// The `open_how` of `openat2`.
    OpenHow,
}

pub(super) struct FileCall {
    pub(super) number: c_long,
    pub(super) effect: Effect,
    pub(super) names: &'static [Name],
    pub(super) flags: Flags,
}

const fn call(number: c_long, effect: Effect, names: &'static [Name], flags: Flags) -> FileCall {
    FileCall {
        number,
        effect,
        names,
        flags,
    }
}

#[cfg(target_arch = "aarch64")]
const SYS_RENAMEAT: c_long = 38;
#[cfg(target_arch = "x86_64")]
const SYS_RENAMEAT: c_long = SYS_renameat;

pub(super) const TIME_CALLS: &[c_long] = &[
    SYS_utimensat,
    #[cfg(target_arch = "x86_64")]
    SYS_utime,
    #[cfg(target_arch = "x86_64")]
    SYS_utimes,
    #[cfg(target_arch = "x86_64")]
    SYS_futimesat,
];

/// For a call of the `chmod` family, the index of the new mode.
pub(super) fn mode_argument(number: c_long) -> Option<usize> {
    #[cfg(target_arch = "x86_64")]
    if number == SYS_chmod {
        return Some(1);
    }
    let calls = [(SYS_fchmod, 1), (SYS_fchmodat, 2), (SYS_FCHMODAT2, 2)];
    calls
        .into_iter()
        .find_map(|(call, index)| (call == number).then_some(index))
}

/// It is checked only for a file that undo could not save, and has let a program open for appending.
pub(super) const FTRUNCATE: &FileCall = &call(SYS_ftruncate, Alter, &[Descriptor(0)], Follows);

pub(super) const FILE_CALLS: &[FileCall] = &[
    call(SYS_openat, Open, &[Below(0)], Flags::Open(2)),
    call(SYS_openat2, Open, &[Below(0)], OpenHow),
    call(SYS_mkdirat, MakeFolder, &[Below(0)], Stays),
    call(SYS_mknodat, Plant, &[Below(0)], Stays),
    call(SYS_symlinkat, MakeSymlink, &[Below(1)], Stays),
    call(SYS_unlinkat, Remove, &[Below(0)], Stays),
    call(SYS_RENAMEAT, Rename, &[Below(0), Below(2)], Stays),
    call(SYS_renameat2, Rename, &[Below(0), Below(2)], Stays),
    call(SYS_linkat, Link, &[Below(0), Below(2)], At(4)),
    call(SYS_truncate, Alter, &[Path(0)], Follows),
    call(SYS_fchmod, Alter, &[Descriptor(0)], Follows),
    call(SYS_fchmodat, Alter, &[Below(0)], Follows),
    call(SYS_FCHMODAT2, Alter, &[Below(0)], At(3)),
    call(SYS_setxattr, Alter, &[Path(0)], Follows),
    call(SYS_lsetxattr, Alter, &[Path(0)], Stays),
    call(SYS_fsetxattr, Alter, &[Descriptor(0)], Follows),
    call(SYS_SETXATTRAT, Alter, &[Below(0)], At(2)),
    call(SYS_removexattr, Label, &[Path(0)], Follows),
    call(SYS_lremovexattr, Label, &[Path(0)], Stays),
    call(SYS_fremovexattr, Label, &[Descriptor(0)], Follows),
    call(SYS_REMOVEXATTRAT, Label, &[Below(0)], At(2)),
    call(SYS_FILE_SETATTR, Label, &[Below(0)], At(4)),
    call(SYS_ioctl, Label, &[Descriptor(0)], Follows),
    call(SYS_fchown, Label, &[Descriptor(0)], Follows),
    call(SYS_fchownat, Label, &[Below(0)], At(4)),
    call(SYS_utimensat, Label, &[Below(0)], At(3)),
    #[cfg(target_arch = "x86_64")]
    call(SYS_open, Open, &[Path(0)], Flags::Open(1)),
    #[cfg(target_arch = "x86_64")]
    call(SYS_creat, Open, &[Path(0)], Follows),
    #[cfg(target_arch = "x86_64")]
    call(SYS_mkdir, MakeFolder, &[Path(0)], Stays),
    #[cfg(target_arch = "x86_64")]
    call(SYS_mknod, Plant, &[Path(0)], Stays),
    #[cfg(target_arch = "x86_64")]
    call(SYS_symlink, MakeSymlink, &[Path(1)], Stays),
    #[cfg(target_arch = "x86_64")]
    call(SYS_unlink, Remove, &[Path(0)], Stays),
    #[cfg(target_arch = "x86_64")]
    call(SYS_rmdir, Remove, &[Path(0)], Stays),
    #[cfg(target_arch = "x86_64")]
    call(SYS_rename, Rename, &[Path(0), Path(1)], Stays),
    #[cfg(target_arch = "x86_64")]
    call(SYS_link, Link, &[Path(0), Path(1)], Stays),
    #[cfg(target_arch = "x86_64")]
    call(SYS_chmod, Alter, &[Path(0)], Follows),
    #[cfg(target_arch = "x86_64")]
    call(SYS_chown, Label, &[Path(0)], Follows),
    #[cfg(target_arch = "x86_64")]
    call(SYS_lchown, Label, &[Path(0)], Stays),
    #[cfg(target_arch = "x86_64")]
    call(SYS_utime, Label, &[Path(0)], Follows),
    #[cfg(target_arch = "x86_64")]
    call(SYS_utimes, Label, &[Path(0)], Follows),
    #[cfg(target_arch = "x86_64")]
    call(SYS_futimesat, Label, &[Below(0)], Follows),
];
