//! Replacing a file atomically, so that no reader sees half of it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::random;

/// How to name the temporary file that is renamed into place.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Draft {
    /// [`fixed_draft`], a name that a sandbox can hide. The caller must hold a lock.
    Fixed,
    /// A random name, for writers that share no lock.
    Random,
}

pub(crate) fn fixed_draft(path: &Path) -> PathBuf {
    path.with_added_extension("new")
}

/// Has `write` fill a new file of mode 0600, and renames that to `path`. After a failure, `path`
/// is unchanged and the draft is gone.
pub(crate) fn replace_file(
    path: &Path,
    naming: Draft,
    write: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let draft = match naming {
        Draft::Fixed => fixed_draft(path),
        Draft::Random => path.with_added_extension(random::word(8)),
    };
    let mut options = File::options();
    // A fixed draft that a crash left behind is overwritten. A named pipe there must not block.
    options.write(true).create(true).truncate(true);
    options.create_new(naming == Draft::Random);
    let mut file = (options.mode(0o600).custom_flags(libc::O_NONBLOCK)).open(&draft)?;
    let replaced = write(&mut file).and_then(|()| fs::rename(&draft, path));
    replaced.inspect_err(|_| drop(fs::remove_file(&draft)))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_failed_write_keeps_the_old_file_and_leaves_no_draft() {
        for naming in [Draft::Fixed, Draft::Random] {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("file");
            replace_file(&path, naming, |file| file.write_all(b"old")).unwrap();
            let half = |file: &mut File| file.write_all(b"n").and(Err(io::Error::other("full")));
            assert!(replace_file(&path, naming, half).is_err());
            assert_eq!(fs::read(&path).unwrap(), b"old");
            assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
        }
    }
}
