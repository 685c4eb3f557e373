//! Files and sockets that are reached by other means than an ordinary path.

use std::cell::OnceCell;
use std::fs::{DirBuilder, File};
use std::io::{self, Seek, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use rustix::fs::{FallocateFlags, MemfdFlags, Mode, OFlags};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::path::DecInt;

/// This program, for starting it again. The path gives the same version after an upgrade.
pub(crate) const THIS_PROGRAM: &str = "/proc/self/exe";

/// A path by which this process reaches the very file that it has open.
pub(crate) fn link_to(file: &impl AsFd) -> String {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd())
}

/// Creates the folder and its missing parents, for their owner alone.
pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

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
    act(&Path::new(&link_to(&folder)).join(name))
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

/// Whether any process has the file open, or mapped, for writing. The kernel refuses a read lease
/// then. None where leases cannot be had: on another user's file, or a network file system.
pub(crate) fn has_writer(file: &File) -> Option<bool> {
    const F_SETSIG: libc::c_int = 10;
    // SAFETY: both requests take a number, and touch no memory.
    let control =
        |request, value: libc::c_int| unsafe { libc::fcntl(file.as_raw_fd(), request, value) };
    // A writer that comes during the lease raises a signal. SIGIO would end this process.
    control(F_SETSIG, libc::SIGWINCH);
    if control(libc::F_SETLEASE, libc::F_RDLCK) == 0 {
        control(libc::F_SETLEASE, libc::F_UNLCK);
        return Some(false);
    }
    let is_refused = io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock;
    // NFS and SMB refuse a lease in the same way if their server has not given them one.
    let is_remote =
        |it: rustix::fs::StatFs| [0x6969, 0xff53_4d42, 0xfe53_4d42].contains(&it.f_type);
    (is_refused && !rustix::fs::fstatfs(file).is_ok_and(is_remote)).then_some(true)
}

/// Calls `act` with a folder and a name that lead to this very file. A path through `/proc/self`
/// takes twice as long, and the guard follows several for each call.
pub(crate) fn own_descriptor<T>(
    file: &impl AsRawFd,
    act: impl FnOnce(&File, DecInt) -> rustix::io::Result<T>,
) -> rustix::io::Result<T> {
    thread_local! {
        /// Only threads of a keeper or a command line use it, and those never fork without an exec.
        static FOLDER: OnceCell<File> = const { OnceCell::new() };
    }
    FOLDER.with(|known| {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let folder = match known.get() {
            Some(folder) => folder,
            None => {
                let folder = rustix::fs::open("/proc/self/fd", flags, Mode::empty())?;
                known.get_or_init(|| folder.into())
            }
        };
        act(folder, DecInt::new(file.as_raw_fd()))
    })
}
