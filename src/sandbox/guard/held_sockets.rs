//! Sockets where `pidfd_getfd` is forbidden, as it is by Docker's default seccomp profile.
//!
//! The keeper cannot copy a caller's socket there. So it makes each socket itself, and keeps a copy
//! until the socket is connected or listens. Any longer, and a peer would not see it close.

use std::collections::{HashMap, HashSet};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use rustix::fs::{self, FileType};
use rustix::io::{Errno, Result};
use rustix::net::{SocketType, sockopt};
use rustix::process::{PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};

use super::listener::{checked, errno_of};
use crate::sys::link_to;
use crate::sys::processes::descendants;

/// Of a command's datagram sockets and unconnected sockets.
const MAX_HELD_SOCKETS: usize = 512;
/// Not an answer: the keeper has no way to get at the caller's open file.
pub(super) const OUT_OF_REACH: Errno = Errno::NOMEDIUM;
pub(in crate::sandbox) const ALLOW_COPYING: &str = "start the container with `--cap-add SYS_PTRACE`, or with a seccomp profile that allows pidfd_getfd";

/// Whether this process may copy descriptors of other processes.
pub(in crate::sandbox) fn can_copy_descriptors() -> bool {
    static CAN: LazyLock<bool> = LazyLock::new(|| {
        let own = pidfd_open(getpid(), PidfdFlags::empty());
        let copy = own.and_then(|own| pidfd_getfd(own, i32::MAX, PidfdGetfdFlags::empty()));
        !matches!(copy, Err(Errno::PERM | Errno::NOSYS | Errno::ACCESS))
    });
    *CAN
}

/// By their inode numbers.
#[derive(Default)]
pub(super) struct HeldSockets(Mutex<HashMap<u64, OwnedFd>>);

impl HeldSockets {
    fn lock(&self) -> MutexGuard<'_, HashMap<u64, OwnedFd>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Does what `socket` does, whose arguments the filter has judged. `give` hands the caller its copy.
    pub(super) fn make(
        &self,
        [family, kind, protocol]: [i32; 3],
        give: impl FnOnce(BorrowedFd<'_>) -> Result<i64>,
    ) -> Result<i64> {
        if self.lock().len() >= MAX_HELD_SOCKETS {
            self.release_closed();
        }
        if self.lock().len() >= MAX_HELD_SOCKETS {
            return Err(Errno::NOBUFS);
        }

        // SAFETY: the call takes numbers only.
        let made = unsafe { libc::socket(family, kind | libc::SOCK_CLOEXEC, protocol) };
        // SAFETY: the descriptor is new, and has no other owner.
        let socket = unsafe { OwnedFd::from_raw_fd(checked(made.into())? as i32) };
        let (inode, number) = (fs::fstat(&socket)?.st_ino, give(socket.as_fd())?);
        self.lock().insert(inode, socket);
        Ok(number)
    }

    /// The socket that `file`, an `O_PATH` descriptor, names.
    pub(super) fn get(&self, file: &OwnedFd) -> Result<OwnedFd> {
        let inode = socket_inode(file).ok_or(OUT_OF_REACH)?;
        let held = self.lock();
        (held.get(&inode).ok_or(OUT_OF_REACH)?.try_clone()).map_err(errno_of)
    }

    /// For a socket that is connected or listens. One for datagrams is kept, since it can still send anywhere.
    pub(super) fn release(&self, file: &OwnedFd) {
        let Some(inode) = socket_inode(file) else {
            return;
        };
        let mut held = self.lock();
        let kind = held.get(&inode).map(sockopt::socket_type);
        if matches!(kind, Some(Ok(SocketType::STREAM | SocketType::SEQPACKET))) {
            held.remove(&inode);
        }
    }

    /// Closes those that no command has open any more, which frees their ports and names.
    pub(super) fn release_closed(&self) {
        let mut held = self.lock();
        if held.is_empty() {
            return;
        }
        let lists = descendants().into_iter();
        let lists =
            lists.flat_map(|pid| std::fs::read_dir(format!("/proc/{}/fd", pid.as_raw_pid())));
        let links = lists.flatten().flatten();
        let inode = |link: std::fs::DirEntry| {
            let target = link.path().read_link().ok()?;
            let number = target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']');
            number?.parse().ok()
        };
        let open: HashSet<u64> = links.filter_map(inode).collect();
        held.retain(|inode, _| open.contains(inode));
    }
}

fn socket_inode(file: &OwnedFd) -> Option<u64> {
    let status = fs::fstat(file).ok()?;
    // A socket's file in a folder has the same type, and no protocol.
    let is_socket = FileType::from_raw_mode(status.st_mode) == FileType::Socket;
    (is_socket && protocol(file).is_some()).then_some(status.st_ino)
}

fn protocol(file: &OwnedFd) -> Option<Vec<u8>> {
    let mut name = [0; 32];
    let length = fs::getxattr(link_to(file), "system.sockprotoname", &mut name[..]).ok()?;
    Some(name[..length.saturating_sub(1)].into())
}

/// Whether the socket that `file` names is a stream. The kernel gives sequenced unix sockets the
/// same protocol name as those for datagrams.
pub(super) fn is_stream(file: &OwnedFd) -> bool {
    matches!(
        protocol(file).as_deref(),
        Some(b"TCP" | b"TCPv6" | b"UNIX-STREAM")
    )
}
