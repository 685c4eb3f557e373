//! Files and sockets that are reached by other means than an ordinary path.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use rustix::fs::{FallocateFlags, MemfdFlags};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

/// This program, for starting it again. The path gives the same version after an upgrade.
pub(crate) const THIS_PROGRAM: &str = "/proc/self/exe";

/// This program, by a path that another process can run, also after an upgrade has removed the file.
pub(crate) fn this_program() -> PathBuf {
    let installed = std::env::current_exe().ok().filter(|path| path.exists());
    installed.unwrap_or_else(|| format!("/proc/{}/exe", std::process::id()).into())
}

/// A file that is in no folder, open at its start.
pub(crate) fn memory_file(content: &[u8]) -> io::Result<File> {
    let mut file = File::from(rustix::fs::memfd_create(
        "mcp-wezterm",
        MemfdFlags::CLOEXEC,
    )?);
    file.write_all(content)?;
    file.rewind()?;
    Ok(file)
}

/// A socket's address holds 108 bytes, so a socket is reached through a descriptor of its folder.
fn by_short_path<T>(path: &Path, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let folder = File::open(folder)?;
    act(&Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name))
}

/// The listener does not block.
pub(crate) fn bind_socket(path: &Path) -> io::Result<UnixListener> {
    let listener = by_short_path(path, |short| UnixListener::bind(short))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// Neither this call nor the stream blocks, even when the other side is stopped.
pub(crate) fn connect_socket(path: &Path) -> io::Result<UnixStream> {
    let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
    let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    by_short_path(path, |short| {
        Ok(rustix::net::connect(&socket, &SocketAddrUnix::new(short)?)?)
    })?;
    Ok(socket.into())
}

/// Frees the disk under these bytes, which then read as zeros.
pub(crate) fn punch_hole(file: &File, position: u64, length: u64) -> io::Result<()> {
    let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
    Ok(rustix::fs::fallocate(file, flags, position, length)?)
}

/// What an ordinary user can still write on the file system of `path`.
pub(crate) fn free_bytes(path: &Path) -> io::Result<u64> {
    let disk = rustix::fs::statvfs(path)?;
    // Some file systems, such as a tmpfs without a size, count no blocks at all.
    Ok(match disk.f_blocks {
        0 => u64::MAX / 2,
        _ => disk.f_bavail * disk.f_frsize,
    })
}

/// Has SIGIO sent whenever something is removed from `folder`, for as long as the result is open.
/// A user has too few inotify instances for every keeper to take one.
pub(crate) fn signal_removals(folder: &Path) -> io::Result<File> {
    const DELETIONS: libc::c_uint = 0x8;
    const REPEATEDLY: libc::c_uint = 0x8000_0000;
    let folder = File::open(folder)?;
    // SAFETY: F_NOTIFY takes its flags by value, and touches no memory.
    match unsafe { libc::fcntl(folder.as_raw_fd(), libc::F_NOTIFY, DELETIONS | REPEATEDLY) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(folder),
    }
}
