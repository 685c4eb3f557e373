//! Following symbolic links, but not those that a confined command could have made.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};

use crate::paths::{Step, follow_links, is_below};

#[derive(Default)]
pub(super) struct Links {
    /// Where an agent can write. A link in there must not widen what it can reach.
    pub(super) untrusted: Vec<PathBuf>,
    /// Each link that was followed, with its target.
    pub(super) followed: BTreeMap<PathBuf, PathBuf>,
}

impl Links {
    pub(super) fn is_untrusted(&self, path: &Path) -> bool {
        is_below(path, &self.untrusted)
    }

    /// `path` without links. Its end need not exist.
    pub(super) fn resolve(&mut self, path: &Path) -> Option<PathBuf> {
        let (real, is_complete) = follow_links(path, |at| match at.read_link() {
            Err(_) => Step::Plain,
            Ok(_) if self.is_untrusted(at) => Step::Stop,
            Ok(target) => {
                self.followed.insert(at.into(), target.clone());
                Step::Link(target)
            }
        });
        (is_complete && real.is_absolute()).then_some(real)
    }

    pub(super) fn resolve_existing(&mut self, path: &Path) -> Option<PathBuf> {
        path.exists().then(|| self.resolve(path))?
    }
}

/// Fails if a link has been put in the way since `path` was resolved.
pub(super) fn open_resolved(path: &Path) -> io::Result<OwnedFd> {
    open_resolved_in(CWD, path)
}

/// The same for a path that is relative to `folder`.
pub(super) fn open_resolved_in(folder: impl AsFd, path: &Path) -> io::Result<OwnedFd> {
    Ok(openat2(
        folder,
        path,
        OFlags::PATH | OFlags::CLOEXEC,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    )?)
}
