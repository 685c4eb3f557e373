//! `LOG_FILE`: private, bounded in size, and shared with any other servers that name it.

use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

/// At this size the file becomes `NAME.1`, replacing the one before it.
const ROTATE_AT_BYTES: u64 = 8 * 1024 * 1024;
/// While the file cannot be rotated, lines are dropped once it is this many times too large.
const MAX_OVERRUN_FACTOR: u64 = 2;
const FILE_MODE: u32 = 0o600;
const FOLDER_MODE: u32 = 0o700;

pub(super) struct LogFile {
    file: Mutex<File>,
    /// With links resolved, so that rotation moves the file and not a link to it.
    /// `None` for a device or a pipe, which is never rotated.
    path: Option<PathBuf>,
    rotate_at_bytes: u64,
}

impl LogFile {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let file = open_to_append(path)?;
        let metadata = file.metadata()?;
        if is_stdout(&metadata) {
            return Err(io::Error::other("it is stdout, which carries the protocol"));
        }
        let path = if metadata.is_file() {
            // Only the owner may change a mode, and another's file is still one we can log to.
            let _ = file.set_permissions(Permissions::from_mode(FILE_MODE));
            Some(path.canonicalize().or_else(|_| std::path::absolute(path))?)
        } else {
            None
        };
        Ok(Self {
            file: Mutex::new(file),
            path,
            rotate_at_bytes: ROTATE_AT_BYTES,
        })
    }

    /// One `write` in append mode, so the lines of several servers never mix.
    pub(super) fn append(&self, line: &[u8]) -> io::Result<()> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(path) = &self.path {
            if !is_at(&file, path) {
                *file = open_to_append(path)?;
            }
            let size = file.metadata()?.len();
            if size >= self.rotate_at_bytes {
                match rotate(&file, path) {
                    Ok(()) => *file = open_to_append(path)?,
                    Err(error) if size >= self.rotate_at_bytes * MAX_OVERRUN_FACTOR => {
                        return Err(error);
                    }
                    Err(_) => {}
                }
            }
        }
        file.write_all(line)
    }
}

/// The lock keeps a second server from moving the new, empty file over the one just rotated.
/// It is not waited for, since its holder may be a stopped process.
fn rotate(file: &File, path: &Path) -> io::Result<()> {
    file.try_lock()?;
    let mut older = path.as_os_str().to_owned();
    older.push(".1");
    let moved = if is_at(file, path) {
        fs::rename(path, older)
    } else {
        Ok(())
    };
    file.unlock().and(moved)
}

fn open_to_append(path: &Path) -> io::Result<File> {
    if let Some(folder) = path.parent().filter(|folder| !folder.exists()) {
        let mut builder = DirBuilder::new();
        builder.recursive(true).mode(FOLDER_MODE).create(folder)?;
    }
    File::options()
        .append(true)
        .create(true)
        .mode(FILE_MODE)
        // A named pipe must not block the server, nor a terminal become its controlling one.
        .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
        .open(path)
}

fn is_at(file: &File, path: &Path) -> bool {
    matches!((file.metadata(), fs::metadata(path)), (Ok(a), Ok(b)) if same_file(&a, &b))
}

/// A terminal or `/dev/null` does not count: no client reads the protocol from those.
fn is_stdout(log: &Metadata) -> bool {
    let stdout = io::stdout().as_fd().try_clone_to_owned();
    let stdout = stdout.and_then(|fd| File::from(fd).metadata());
    !log.file_type().is_char_device() && stdout.is_ok_and(|stdout| same_file(log, &stdout))
}

fn same_file(a: &Metadata, b: &Metadata) -> bool {
    (a.dev(), a.ino()) == (b.dev(), b.ino())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn small(path: &Path, rotate_at_bytes: u64) -> LogFile {
        LogFile {
            rotate_at_bytes,
            ..LogFile::open(path).unwrap()
        }
    }

    fn read(path: impl AsRef<Path>) -> String {
        fs::read_to_string(path).unwrap()
    }

    #[test]
    fn servers_follow_each_others_rotation_and_keep_one_private_older_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new/log");
        let servers = [small(&path, 4), small(&path, 4)];
        for n in 0..6 {
            servers[n % 2].append(format!("{n}\n").as_bytes()).unwrap();
        }
        assert_eq!(read(path.with_extension("1")), "2\n3\n");
        assert_eq!(read(&path), "4\n5\n");
        let files = fs::read_dir(folder.path().join("new")).unwrap();
        let modes = files.map(|file| file.unwrap().metadata().unwrap().mode() & 0o777);
        assert_eq!(modes.collect::<Vec<_>>(), [0o600, 0o600]);
    }

    #[test]
    fn a_held_lock_neither_blocks_nor_lets_the_file_grow_for_ever() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        let log = small(&path, 4);
        let stopped_server = File::open(&path).unwrap();
        stopped_server.lock().unwrap();
        let written = (0..10).filter(|_| log.append(b"x\n").is_ok()).count();
        assert_eq!(written, 4);
        stopped_server.unlock().unwrap();
        log.append(b"y\n").unwrap();
        assert_eq!(read(&path), "y\n");
    }

    #[test]
    fn rotation_leaves_a_link_in_place() {
        let folder = tempfile::tempdir().unwrap();
        let link = folder.path().join("link");
        std::os::unix::fs::symlink("real", &link).unwrap();
        let log = small(&link, 1);
        log.append(b"a\n").unwrap();
        log.append(b"b\n").unwrap();
        assert!(link.is_symlink());
        assert_eq!(read(&link), "b\n");
    }
}
