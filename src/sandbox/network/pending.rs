//! A connection that stays "in progress" until the keeper knows where it leads.
//!
//! A non-blocking `connect` has to return at once, also while the person is asked. So the socket is
//! aimed at a listener that ignores it, and the program sees what it sees of a slow host. Later the
//! keeper connects back from the listener's address, which TCP takes for a simultaneous open
//! (RFC 9293, 3.5). The keeper holds no copy of the socket, so the program can close it as usual.
//!
//! Such a connection is relayed, so its peer address is `127.77.87.1`, and a host that cannot be reached
//! gives `ECONNRESET`. Later connections go straight to the host.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};
use tokio::net::{TcpSocket, TcpStream};

use super::addresses::{PROXIES, canonical};
use super::direct::Connect;
use crate::sys::sockets::{Transport, receivers};

/// The kernel's limit. With its default, a program would give up on the person after two minutes.
const MAX_SYN_RETRIES: i32 = 127;
/// Loopback answers at once, unless a firewall drops the packets.
const JOIN_TIME: Duration = Duration::from_secs(5);

/// Dropping it fails the program's connection with `ECONNRESET`.
pub(super) struct Pending {
    listener: Deaf,
    here: SocketAddr,
    /// The address of the program's socket. None once that is connected.
    program: Option<SocketAddr>,
}

/// Whether the socket is connected, or on its way there.
pub(super) fn is_under_way(socket: BorrowedFd<'_>) -> bool {
    // An unconnected socket counts as writable, and a connecting one does not.
    let ready = || crate::sys::wait(&[(socket, PollFlags::OUT)], Some(Instant::now()));
    net::getpeername(socket).is_ok() || ready().is_ok_and(|ready| ready[0].is_empty())
}

impl Pending {
    /// None if the socket cannot be kept waiting, such as one for IPv6 only. It is then unconnected.
    pub(super) fn begin(socket: BorrowedFd<'_>, connect: Connect<'_>) -> Option<Self> {
        let listener = TcpListener::bind((PROXIES, 0)).ok()?;
        let here = listener.local_addr().ok()?;
        // It will be needed to tell the program's socket from a server's.
        receivers(Transport::Tcp, here).ok()?;
        let listener = Deaf::new(listener.into()).ok()?;
        let outcome = connect(here).map_err(|cause| Errno::from_io_error(&cause));
        let program = (net::getsockname(socket).ok())
            .and_then(|address| SocketAddr::try_from(address).ok())
            .filter(|_| outcome == Err(Some(Errno::INPROGRESS)));
        let Some(program) = program else {
            let _ = net::connect_unspec(socket);
            return None;
        };
        let _ = set_option(socket, libc::SOL_TCP, libc::TCP_SYNCNT, MAX_SYN_RETRIES);
        Some(Self {
            listener,
            here,
            program: Some(canonical(program)),
        })
    }

    /// Completes the program's connection, and returns its other end.
    pub(super) async fn complete(mut self) -> io::Result<TcpStream> {
        let program = self.program()?;
        let socket = TcpSocket::from_std_stream(self.socket_here()?.into());
        let stream = tokio::time::timeout(JOIN_TIME, socket.connect(program)).await??;
        self.program()?;
        self.program = None;
        Ok(stream)
    }

    /// An error if the program has closed its socket, and a server has taken that port.
    fn program(&self) -> io::Result<SocketAddr> {
        match self.program {
            Some(address) if receivers(Transport::Tcp, address)?.is_empty() => Ok(address),
            _ => Err(io::ErrorKind::ConnectionAborted.into()),
        }
    }

    /// The listener shares its port only from now on, so that no command could listen there too.
    fn socket_here(&self) -> io::Result<OwnedFd> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = net::socket_with(AddressFamily::INET, SocketType::STREAM, flags, None)?;
        sockopt::set_socket_reuseport(&self.listener.0, true)?;
        sockopt::set_socket_reuseport(&socket, true)?;
        net::bind(&socket, &self.here)?;
        Ok(socket)
    }

    /// The first socket leaves the connection half open. The second one starts anew, gets an answer
    /// that is meant for the first, and resets it (RFC 9293, 3.5.1). The program never sees success.
    fn reset(&self) -> io::Result<()> {
        let program = self.program()?;
        let _ = net::connect(Deaf::new(self.socket_here()?)?.0, &program);
        let _ = net::connect(self.socket_here()?, &program);
        Ok(())
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        // Should this fail, the program's next SYN finds the port closed.
        let _ = self.reset();
    }
}

/// A socket that drops what arrives for it, and sends no reset.
struct Deaf(OwnedFd);

impl Deaf {
    /// Packets start with a TTL of 64. A socket filter would do too, but some kernels keep that for root.
    fn new(socket: OwnedFd) -> io::Result<Self> {
        set_option(socket.as_fd(), libc::SOL_IP, libc::IP_MINTTL, 255)?;
        Ok(Self(socket))
    }
}

fn set_option(socket: BorrowedFd<'_>, level: i32, name: i32, value: i32) -> io::Result<()> {
    let (pointer, length) = ((&raw const value).cast(), size_of::<i32>() as _);
    // SAFETY: the kernel only reads the value, and is told its length.
    match unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, pointer, length) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
