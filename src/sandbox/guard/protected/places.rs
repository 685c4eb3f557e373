//! Follows the folders that hold protected paths when the person renames them.
//!
//! The rules name each path as it was when the sandbox was built. The keeper holds the project and
//! the other writable folders open, and asks the kernel where they are now.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{self, Mode, OFlags, ResolveFlags};
use rustix::io::{Errno, Result};

use crate::paths::Compare;
use crate::sandbox::guard::process::LOOK;
use crate::sandbox::guard::resolve::{Target, path_of};
use crate::sandbox::links::open_resolved;

/// A folder that is renamed more often than this during one call makes the call fail.
const MAX_TRIES: usize = 4;
/// In a flood of calls, the kernel is asked where the folders are only this often.
const RECHECK: Duration = Duration::from_millis(1);

struct Place {
    granted: PathBuf,
    /// As the keeper sees it.
    own: OwnedFd,
    /// As commands see it, if they have mounts of their own. A rename may not show there.
    mounted: Option<OwnedFd>,
    /// Where commands saw it at the latest call.
    seen_at: PathBuf,
}

impl Place {
    fn for_commands(&self) -> &OwnedFd {
        self.mounted.as_ref().unwrap_or(&self.own)
    }
}

/// The deepest comes first. The time is when they were last seen where they had been before.
pub(super) struct Places(Vec<Place>, Option<Instant>);

impl Places {
    /// `mounts` is the root folder of the commands' namespace.
    pub(super) fn open(
        mut folders: Vec<PathBuf>,
        mounts: Option<BorrowedFd<'_>>,
    ) -> io::Result<Self> {
        folders.sort_by(|one, other| other.cmp(one));
        folders.dedup();
        let mut places = Vec::new();
        for granted in folders {
            let open =
                |root| fs::openat2(root, &granted, LOOK, Mode::empty(), ResolveFlags::IN_ROOT);
            let mounted = match mounts.map(open).transpose() {
                // The project's own `/tmp` has only that name there.
                Err(Errno::NOENT) => continue,
                mounted => mounted?,
            };
            places.push(Place {
                own: open_resolved(&granted)?,
                mounted,
                seen_at: granted.clone(),
                granted,
            });
        }
        Ok(Self(places, None))
    }

    /// The path of a command's file as the command sees it, and as the rules name it. The second is
    /// None in a folder that has taken the old name of one of these.
    pub(super) fn name(&mut self, target: &Target) -> Result<(PathBuf, Option<PathBuf>)> {
        for _ in 0..MAX_TRIES {
            let seen = target.path()?;
            if self.are_fresh()
                && let Some(named) = self.named(&seen)
            {
                return Ok((seen, Some(named)));
            }
            if self.refresh()? {
                let named = self
                    .named(&seen)
                    .or_else(|| (!self.hold(&seen)).then(|| seen.clone()));
                return Ok((seen, named));
            }
        }
        Err(Errno::AGAIN)
    }

    /// The name of `seen`, if nothing is there, and no symlink or mount lies on the way from one of these.
    pub(super) fn name_missing(&mut self, seen: &Path) -> Option<PathBuf> {
        (self.are_fresh() || self.refresh().ok()?).then_some(())?;
        let mut places = self.0.iter();
        let (place, rest) = places.find_map(|it| Some((it, seen.inside(&it.seen_at)?)))?;
        let limits = ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV | ResolveFlags::BENEATH;
        let found = fs::openat2(
            place.for_commands(),
            rest,
            LOOK | OFlags::NOFOLLOW,
            Mode::empty(),
            limits,
        );
        matches!(found, Err(Errno::NOENT)).then(|| self.named(seen))?
    }

    /// Asks where they are. True if that is where they were before.
    fn refresh(&mut self) -> Result<bool> {
        let mut is_settled = true;
        for place in &mut self.0 {
            let now = path_of(place.for_commands())?;
            is_settled &= now.as_os_str() == place.seen_at.as_os_str();
            place.seen_at = now;
        }
        self.1 = is_settled.then(Instant::now);
        Ok(is_settled)
    }

    fn are_fresh(&self) -> bool {
        self.1.is_some_and(|at| at.elapsed() < RECHECK)
    }

    fn named(&self, seen: &Path) -> Option<PathBuf> {
        (self.0.iter()).find_map(|place| moved(seen, &place.seen_at, &place.granted))
    }

    /// Whether `named` lies in one of these.
    pub(super) fn hold(&self, named: &Path) -> bool {
        self.0.iter().any(|place| named.lies_in(&place.granted))
    }

    pub(super) fn have_moved(&self) -> bool {
        self.now().0.iter().any(|(granted, now)| granted != now)
    }

    pub(super) fn replaced(&self) -> Option<PathBuf> {
        let identity = |status: fs::Stat| (status.st_dev, status.st_ino);
        let is_replaced = |place: &&Place| {
            let both = fs::stat(&place.granted)
                .ok()
                .zip(fs::fstat(&place.own).ok());
            both.is_some_and(|(now, own)| identity(now) != identity(own))
        };
        (self.0.iter().rfind(is_replaced)).map(|place| place.granted.clone())
    }

    pub(super) fn now(&self) -> Whereabouts {
        let pair = |place: &Place| {
            let now = path_of(&place.own).unwrap_or_else(|_| place.granted.clone());
            (place.granted.clone(), now)
        };
        Whereabouts(self.0.iter().map(pair).collect())
    }
}

/// Each folder's path in the rules, and its path on the disk.
#[derive(Clone)]
pub(super) struct Whereabouts(Vec<(PathBuf, PathBuf)>);

impl Whereabouts {
    pub(super) fn on_disk(&self, named: &Path) -> PathBuf {
        let found = self
            .0
            .iter()
            .find_map(|(granted, now)| moved(named, granted, now));
        found.unwrap_or_else(|| named.into())
    }

    /// None outside these folders.
    pub(super) fn named(&self, on_disk: &Path) -> Option<PathBuf> {
        self.0
            .iter()
            .find_map(|(granted, now)| moved(on_disk, now, granted))
    }

    /// Whether `on_disk` is one of these folders, or lies above one.
    pub(super) fn is_whole(&self, on_disk: &Path) -> bool {
        self.0.iter().any(|(_, now)| now.starts_with(on_disk))
    }

    /// The disk as it will be once the folder `from` has been renamed to `to`.
    pub(super) fn after_move(&self, from: &Path, to: &Path) -> Self {
        let first = (to.into(), self.on_disk(from));
        Self([first].into_iter().chain(self.0.iter().cloned()).collect())
    }
}

fn moved(path: &Path, from: &Path, to: &Path) -> Option<PathBuf> {
    let rest = path.inside(from)?;
    Some(if from.as_os_str() == to.as_os_str() {
        path.into()
    } else if rest.as_os_str().is_empty() {
        to.into()
    } else {
        to.join(rest)
    })
}
