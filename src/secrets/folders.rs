//! Finds the `.env*` files in a project. A folder is listed again only when it has changed.

use std::collections::{HashMap, VecDeque};
use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// For each project. Those nearest to its top come first.
const MAX_FOLDERS: usize = 2048;
const MAX_ENTRIES_PER_FOLDER: usize = 20_000;
const MAX_REMEMBERED_FOLDERS: usize = 4 * MAX_FOLDERS;
/// These hold other people's code, or what a tool has made.
const SKIPPED: &str = ".git .hg .svn .jj node_modules bower_components vendor site-packages \
    __pycache__ target .next .nuxt .cache .tox .gradle .terraform .yarn .pnpm-store .direnv";
/// So does a folder that has one of these files.
const SKIPPED_WITH: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];
const NO_PROJECTS: [&str; 3] = ["/proc", "/sys", "/dev"];
/// A file's times are coarser than the clock, so a second change within this time may leave no trace.
const SETTLING_TIME: Duration = Duration::from_millis(25);

/// It differs after any change to a file, or to the names in a folder.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stamp {
    Missing,
    Changed { inode: u64, at: SystemTime },
    JustChanged,
}

impl Stamp {
    pub(super) fn of(path: &Path) -> Self {
        let Ok(found) = path.metadata() else {
            return Self::Missing;
        };
        let since = Duration::new(found.ctime().unsigned_abs(), found.ctime_nsec() as u32);
        let (inode, at) = (found.ino(), UNIX_EPOCH + since);
        match at.elapsed() {
            Ok(age) if age < SETTLING_TIME => Self::JustChanged,
            _ => Self::Changed { inode, at },
        }
    }

    pub(super) fn is_same(self, now: Self) -> bool {
        self == now && self != Self::JustChanged
    }
}

struct Listing {
    stamp: Stamp,
    env_files: Vec<Box<OsStr>>,
    folders: Vec<Box<OsStr>>,
}

#[derive(Default)]
pub(super) struct Folders(HashMap<Box<OsStr>, Listing>);

pub(crate) fn is_env_name(name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    name.starts_with(b".env") || name.ends_with(b".env")
}

impl Folders {
    /// The `.env*` files directly in `folder`.
    pub(super) fn files_in(&mut self, folder: &Path) -> Vec<PathBuf> {
        joined(folder, &self.list(folder).env_files).collect()
    }

    /// The `.env*` files in and below `root`. No symlink to a folder is followed.
    pub(super) fn files_below(&mut self, root: &Path) -> Vec<PathBuf> {
        self.files_below_all(&[root.into()], MAX_FOLDERS - 1)
    }

    /// The same for several `roots`, and the topmost `room` folders below them.
    pub(super) fn files_below_all(&mut self, roots: &[PathBuf], mut room: usize) -> Vec<PathBuf> {
        let is_searched = |root: &&PathBuf| !NO_PROJECTS.iter().any(|top| root.starts_with(top));
        let mut pending: VecDeque<_> = roots.iter().filter(is_searched).cloned().collect();
        let mut files = Vec::new();
        while let Some(folder) = pending.pop_front() {
            let listing = self.list(&folder);
            files.extend(joined(&folder, &listing.env_files));
            pending.extend(joined(&folder, &listing.folders).take(room));
            room = room.saturating_sub(listing.folders.len());
        }
        files
    }

    fn list(&mut self, folder: &Path) -> &Listing {
        let (key, stamp) = (folder.as_os_str(), Stamp::of(folder));
        if !self.0.get(key).is_some_and(|old| old.stamp.is_same(stamp)) {
            if self.0.len() >= MAX_REMEMBERED_FOLDERS {
                self.0.clear();
            }
            self.0.insert(key.into(), Listing::read(folder, stamp));
        }
        &self.0[key]
    }
}

fn joined<'a>(folder: &'a Path, names: &'a [Box<OsStr>]) -> impl Iterator<Item = PathBuf> + 'a {
    names.iter().map(|name| folder.join(&**name))
}

impl Listing {
    fn read(folder: &Path, stamp: Stamp) -> Self {
        let (mut env_files, mut folders, mut is_skipped) = (Vec::new(), Vec::new(), false);
        let mut entries = folder.read_dir().into_iter().flatten().flatten();
        for entry in entries.by_ref().take(MAX_ENTRIES_PER_FOLDER) {
            let name = entry.file_name().into_boxed_os_str();
            is_skipped |= SKIPPED_WITH.iter().any(|sign| *name == **sign);
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                env_files.extend(is_env_name(&name).then_some(name));
            } else if !SKIPPED.split(' ').any(|skipped| *name == *skipped) {
                folders.push(name);
            }
        }
        if entries.next().is_some() {
            env_files.extend([".env", ".env.local"].map(|name| OsStr::new(name).into()));
        }
        env_files.sort();
        folders.sort();
        folders.truncate(if is_skipped { 0 } else { MAX_FOLDERS });
        Self {
            stamp,
            env_files,
            folders,
        }
    }
}
