//! Opening a file from the kernel's cache of paths, which costs less than waking another thread.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};

pub(crate) struct CachedFile {
    _file: OwnedFd,
}

impl CachedFile {
    /// Fails with `WouldBlock` rather than wait for the disk.
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let flags = OFlags::CLOEXEC | OFlags::NONBLOCK;
        let _file = openat2(CWD, path, flags, Mode::empty(), ResolveFlags::CACHED)?;
        Ok(Self { _file })
    }
}
