//! Keeps a change to a file from reaching the other names that it has outside the project.
//!
//! pnpm and uv link files from stores that all of the person's projects share. Before such a file is
//! changed in place, the keeper puts a copy of it under the name that the command uses.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, FileTimes, Metadata};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirEntryExt, MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{XattrFlags, fgetxattr, flistxattr, fsetxattr};

use crate::random;
use crate::sys::link_to;

/// A file beyond these is treated as if it had a name outside, and so is copied.
const MAX_PRIVATE_FILES: usize = 200_000;
/// The kernel's limit on one extended attribute, and on the list of their names.
const MAX_ATTRIBUTE_BYTES: usize = 64 * 1024;

/// The time of birth tells a new file from a removed one that had the same inode number.
type Identity = (u64, u64, Option<SystemTime>);

fn identity(file: &Metadata) -> Identity {
    (file.dev(), file.ino(), file.created().ok())
}

/// What one command has found out about files with several names.
#[derive(Default)]
pub(in crate::sandbox) struct HardLinks {
    /// Those whose names are all the command's to change.
    private: HashSet<Identity>,
    has_counted: bool,
}

impl HardLinks {
    /// Notes that the command gives `file` another name.
    pub(super) fn link(&mut self, file: &Metadata, is_unlinked: bool) {
        if file.nlink() <= u64::from(!is_unlinked) {
            self.add(file);
        }
    }

    pub(super) fn is_private(&self, file: &Metadata) -> bool {
        self.private.contains(&identity(file))
    }

    /// Finds the files whose names all lie in `project`, and are not protected. It walks the project
    /// twice, and does so once for each command.
    pub(super) fn count(&mut self, project: &Path, is_protected: impl Fn(&Path) -> bool) {
        if std::mem::replace(&mut self.has_counted, true) {
            return;
        }
        let mut inodes = Vec::new();
        each_file(project, |entry| inodes.push(entry.ino()));
        inodes.sort_unstable();
        let repeated = inodes.chunk_by(u64::eq).filter(|same| same.len() > 1);
        let repeated: HashSet<_> = repeated
            .map(|same| same[0])
            .take(MAX_PRIVATE_FILES)
            .collect();
        if repeated.is_empty() {
            return;
        }
        let mut names = HashMap::<Identity, u64>::new();
        each_file(project, |entry| {
            if repeated.contains(&entry.ino())
                && !is_protected(&entry.path())
                && let Ok(file) = entry.metadata()
            {
                let count = names.entry(identity(&file)).or_default();
                *count += 1;
                if *count == file.nlink() {
                    self.add(&file);
                }
            }
        });
    }

    fn add(&mut self, file: &Metadata) {
        if self.private.len() < MAX_PRIVATE_FILES {
            self.private.insert(identity(file));
        }
    }
}

/// A folder that cannot be listed is passed over, so its names count as outside.
fn each_file(root: &Path, mut visit: impl FnMut(&fs::DirEntry)) {
    let mut pending = vec![PathBuf::from(root)];
    while let Some(folder) = pending.pop() {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            match entry.file_type() {
                Ok(kind) if kind.is_dir() => pending.push(entry.path()),
                Ok(kind) if kind.is_file() => visit(&entry),
                _ => {}
            }
        }
    }
}

/// Replaces `name` in `folder`, which has to be `file`, with a copy, and returns that. After a
/// failure nothing has changed.
pub(super) fn separate(file: &OwnedFd, folder: &OwnedFd, name: &Path) -> io::Result<File> {
    let mut original = File::open(link_to(file))?;
    let (found, folder) = (original.metadata()?, PathBuf::from(link_to(folder)));
    let (path, draft) = (
        folder.join(name),
        folder.join(format!(".copy-{}", random::word(8))),
    );
    let mut copy = File::create_new(&draft)?;
    let mut fill = || {
        // Only root can give a file away. Anyone else may write the original, and so may own its copy.
        let _ = fchown(&copy, Some(found.uid()), Some(found.gid()));
        copy_attributes(&original, &copy);
        copy.set_permissions(found.permissions())?;
        io::copy(&mut original, &mut copy)?;
        let times = FileTimes::new().set_accessed(found.accessed()?);
        copy.set_times(times.set_modified(found.modified()?))?;
        if identity(&path.symlink_metadata()?) != identity(&found) {
            return Err(io::ErrorKind::NotFound.into());
        }
        fs::rename(&draft, &path)
    };
    fill().inspect_err(|_| drop(fs::remove_file(&draft)))?;
    Ok(copy)
}

/// As `cp -a` does, this passes over those that the user may not set.
fn copy_attributes(from: &File, to: &File) {
    let mut names = vec![0; MAX_ATTRIBUTE_BYTES];
    let length = flistxattr(from, &mut names[..]).unwrap_or(0);
    for name in names[..length]
        .split(|&byte| byte == 0)
        .filter(|name| !name.is_empty())
    {
        let mut value = vec![0; MAX_ATTRIBUTE_BYTES];
        if let Ok(length) = fgetxattr(from, name, &mut value[..]) {
            let _ = fsetxattr(to, name, &value[..length], XattrFlags::empty());
        }
    }
}
