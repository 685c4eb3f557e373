//! Reading that fails rather than wait for a disk. Output that was just written is in the kernel's
//! cache, and taking it from there costs far less than waking another thread.

use std::io::{self, IoSliceMut};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::{ReadWriteFlags, preadv2};

pub(crate) struct CachedFile(OwnedFd);

impl CachedFile {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let flags = OFlags::CLOEXEC | OFlags::NONBLOCK;
        Ok(Self(openat2(
            CWD,
            path,
            flags,
            Mode::empty(),
            ResolveFlags::CACHED,
        )?))
    }
}

impl FileExt for CachedFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        Ok(preadv2(
            &self.0,
            &mut [IoSliceMut::new(buffer)],
            offset,
            ReadWriteFlags::NOWAIT,
        )?)
    }

    fn write_at(&self, _: &[u8], _: u64) -> io::Result<usize> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
