//! Which sockets of this machine listen on a port, and which process holds one.

use std::io;
use std::net::{IpAddr, SocketAddr};

use rustix::net::{
    AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink, recv, send, socket_with,
};
use rustix::process::Pid;

use super::processes::numbered;

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const HEADER_BYTES: usize = 16;
/// The header, and a `struct inet_diag_req_v2`.
const REQUEST_BYTES: usize = HEADER_BYTES + 56;
const TCP_LISTEN: u32 = 10;
/// The kernel puts no more than this into one part of its answer.
const BUFFER_BYTES: usize = 32 << 10;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Transport {
    Tcp,
    Udp,
}

pub(crate) struct BoundSocket {
    pub(crate) address: SocketAddr,
    /// The kernel never gives this number to another socket.
    pub(crate) cookie: u64,
    pub(crate) user: u32,
    inode: u32,
}

impl BoundSocket {
    /// Reads a `struct inet_diag_msg`.
    fn parse(bytes: &[u8]) -> Option<Self> {
        let word = |at: usize| Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?));
        let ip = if i32::from(*bytes.first()?) == libc::AF_INET {
            IpAddr::from(*bytes.get(8..)?.first_chunk::<4>()?)
        } else {
            IpAddr::from(*bytes.get(8..)?.first_chunk::<16>()?).to_canonical()
        };
        Some(Self {
            address: SocketAddr::new(ip, u16::from_be_bytes(*bytes.get(4..)?.first_chunk()?)),
            cookie: u64::from(word(44)?) | u64::from(word(48)?) << 32,
            user: word(64)?,
            inode: word(68)?,
        })
    }

    /// An IPv6 socket on every address may take IPv4 too.
    fn may_receive(&self, to: SocketAddr) -> bool {
        let ip = self.address.ip();
        self.address.port() == to.port()
            && (ip == to.ip() || (ip.is_unspecified() && (ip.is_ipv6() || to.is_ipv4())))
    }

    /// None if it is another user's, or lies outside this PID namespace.
    pub(crate) fn holder(&self) -> Option<Pid> {
        let name = format!("socket:[{}]", self.inode);
        numbered("/proc").find(|pid| {
            let files = std::fs::read_dir(format!("/proc/{}/fd", pid.as_raw_pid()));
            let mut targets = files
                .into_iter()
                .flatten()
                .flatten()
                .flat_map(|file| file.path().read_link());
            targets.any(|target| target.as_os_str() == name.as_str())
        })
    }
}

/// The sockets that could get what is sent to `to`.
pub(crate) fn receivers(transport: Transport, to: SocketAddr) -> io::Result<Vec<BoundSocket>> {
    list(transport, to.port(), |socket| socket.may_receive(to))
}

/// The sockets on `port`, whatever their address. With port 0, those on every port.
pub(crate) fn on_port(transport: Transport, port: u16) -> io::Result<Vec<BoundSocket>> {
    list(transport, port, |socket| {
        port == 0 || socket.address.port() == port
    })
}

/// sock_diag(7) is asked, since reading `/proc/net/tcp` goes through every connection of the machine.
fn list(
    transport: Transport,
    port: u16,
    is_wanted: impl Fn(&BoundSocket) -> bool,
) -> io::Result<Vec<BoundSocket>> {
    let link = socket_with(
        AddressFamily::NETLINK,
        SocketType::DGRAM,
        SocketFlags::CLOEXEC,
        Some(netlink::SOCK_DIAG),
    )?;
    let (mut found, mut buffer) = (Vec::new(), vec![0; BUFFER_BYTES]);
    for family in [libc::AF_INET, libc::AF_INET6] {
        send(&link, &request(transport, family, port), SendFlags::empty())?;
        let mut is_done = false;
        while !is_done {
            let (length, _) = recv(&link, &mut buffer[..], RecvFlags::empty())?;
            is_done = read_part(&buffer[..length], &mut found)
                .ok_or_else(|| io::Error::other("the kernel does not list its sockets"))?;
            found.retain(&is_wanted);
        }
    }
    Ok(found)
}

fn request(transport: Transport, family: i32, port: u16) -> Vec<u8> {
    let (protocol, states) = match transport {
        Transport::Tcp => (libc::IPPROTO_TCP, 1 << TCP_LISTEN),
        Transport::Udp => (libc::IPPROTO_UDP, u32::MAX),
    };
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16;
    let mut bytes = [
        &(REQUEST_BYTES as u32).to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &flags.to_ne_bytes(),
        &[0; 8],
        &[family as u8, protocol as u8, 0, 0],
        &states.to_ne_bytes(),
        &port.to_be_bytes(),
    ]
    .concat();
    bytes.resize(REQUEST_BYTES, 0);
    bytes
}

/// Whether this part ends the answer. None for an error.
fn read_part(mut bytes: &[u8], found: &mut Vec<BoundSocket>) -> Option<bool> {
    while !bytes.is_empty() {
        let length = u32::from_ne_bytes(*bytes.first_chunk()?) as usize;
        let body = bytes.get(HEADER_BYTES..length)?;
        match i32::from(u16::from_ne_bytes(*bytes.get(4..)?.first_chunk()?)) {
            libc::NLMSG_DONE => return (body.first_chunk() == Some(&[0; 4])).then_some(true),
            libc::NLMSG_ERROR => return None,
            _ => found.push(BoundSocket::parse(body)?),
        }
        bytes = bytes.get(length.next_multiple_of(4)..).unwrap_or_default();
    }
    Some(false)
}
