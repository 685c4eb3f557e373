//! Learning that files have changed, without looking at them again and again.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

const EVENT_BYTES: usize = 16 * 1024;
/// Leaves the rest of an endless stream of changes for the next call.
const MAX_CHANGES: usize = 16 * 1024;

/// Readable when there are changes to take.
pub(crate) struct Watches(OwnedFd);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct WatchId(i32);

pub(crate) enum Change {
    /// To the watched file, or to the entry of this name in the watched folder.
    At(WatchId, Option<String>),
    /// The kernel dropped changes, so anything may have happened.
    Unknown,
}

impl Watches {
    pub(crate) fn new() -> io::Result<Self> {
        let flags = CreateFlags::CLOEXEC | CreateFlags::NONBLOCK;
        Ok(Self(inotify::init(flags)?))
    }

    /// The death of a process that had a file open for writing counts as a change; reading does not.
    pub(crate) fn add(&self, path: &Path) -> io::Result<WatchId> {
        let entries = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        let content = WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE;
        Ok(WatchId(inotify::add_watch(
            &self.0,
            path,
            entries | content,
        )?))
    }

    pub(crate) fn take(&self) -> Vec<Change> {
        let mut buffer = [MaybeUninit::uninit(); EVENT_BYTES];
        let mut reader = inotify::Reader::new(&self.0, &mut buffer);
        let mut changes = Vec::new();
        while let Ok(event) = reader.next() {
            let name = event.file_name().map(|name| name.to_string_lossy().into());
            changes.push(if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                Change::Unknown
            } else {
                Change::At(WatchId(event.wd()), name)
            });
            if changes.len() >= MAX_CHANGES && reader.is_buffer_empty() {
                break;
            }
        }
        changes
    }
}

impl AsFd for Watches {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
