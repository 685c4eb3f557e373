//! Connects a command's own socket to one of a name's addresses, so that its bytes need no relay.

use std::io;
use std::net::SocketAddr;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::net::{connect_unspec, sockopt};

use super::dial::MAX_ADDRESSES;

/// How long a socket that does not block gets for an address that is not the last.
const ATTEMPT_TIME: Duration = Duration::from_secs(2);
/// After these, another address may do better.
const UNREACHABLE: [Errno; 5] = [
    Errno::CONNREFUSED,
    Errno::HOSTUNREACH,
    Errno::NETUNREACH,
    Errno::TIMEDOUT,
    Errno::ADDRNOTAVAIL,
];

/// Makes the command's `connect` call with another address.
pub(super) type Connect<'a> = &'a dyn Fn(SocketAddr) -> io::Result<()>;

/// Tries the IPv4 addresses in order, since the command's socket was made for an IPv4 placeholder.
/// None if only IPv6 addresses are left to try.
pub(super) fn connect(
    socket: BorrowedFd<'_>,
    addresses: &[SocketAddr],
    connect: Connect<'_>,
) -> Option<io::Result<()>> {
    let usable = addresses.iter().filter(|address| address.is_ipv4());
    for (tried, address) in usable.take(MAX_ADDRESSES).enumerate() {
        let outcome = connect(*address);
        let has_failed = match outcome.as_ref().err().and_then(Errno::from_io_error) {
            _ if tried + 1 == addresses.len().min(MAX_ADDRESSES) => false,
            Some(Errno::INPROGRESS) => !gets_through(socket),
            Some(errno) => UNREACHABLE.contains(&errno),
            None => false,
        };
        if !has_failed {
            return Some(outcome);
        }
        if let Err(errno) = connect_unspec(socket) {
            return Some(Err(errno.into()));
        }
    }
    None
}

fn gets_through(socket: BorrowedFd<'_>) -> bool {
    let until = Some(Instant::now() + ATTEMPT_TIME);
    crate::sys::wait(&[(socket, PollFlags::OUT)], until)
        .is_ok_and(|ready| ready[0].contains(PollFlags::OUT))
        && sockopt::socket_error(socket) == Ok(Ok(()))
}
