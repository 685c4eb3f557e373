//! Following symbolic links, but not those that a confined command could have made.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};

/// Linux gives up after as many.
const MAX_LINKS: usize = 40;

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
        let names = |path: &Path| -> Vec<OsString> { path.iter().rev().map(Into::into).collect() };
        let (mut later, mut real, mut count) = (names(path), PathBuf::new(), 0);
        while let Some(name) = later.pop() {
            if name == ".." {
                real.pop();
            } else if name != "." {
                real.push(name);
                let Ok(target) = fs::read_link(&real) else {
                    continue;
                };
                count += 1;
                if count > MAX_LINKS || self.is_untrusted(&real) {
                    return None;
                }
                later.append(&mut names(&target));
                self.followed.insert(real.clone(), target);
                real.pop();
            }
        }
        real.is_absolute().then_some(real)
    }

    pub(super) fn resolve_existing(&mut self, path: &Path) -> Option<PathBuf> {
        path.exists().then(|| self.resolve(path))?
    }
}

/// `path` with every link followed, whoever made it.
pub(super) fn real(path: &Path) -> PathBuf {
    Links::default().resolve(path).unwrap_or(path.into())
}

/// Whether `path` is one of `roots`, or lies in one.
pub(super) fn is_below(path: &Path, roots: &[PathBuf]) -> bool {
    roots.iter().any(|root| path.starts_with(root))
}

/// Fails if a link has been put in the way since `path` was resolved.
pub(super) fn open_resolved(path: &Path) -> io::Result<OwnedFd> {
    Ok(openat2(
        CWD,
        path,
        OFlags::PATH | OFlags::CLOEXEC,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    )?)
}
