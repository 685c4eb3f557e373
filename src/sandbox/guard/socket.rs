//! A socket taken from the caller, and the addresses that it is given.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use rustix::fs::OFlags;
use rustix::io::{Errno, Result};
use rustix::net::{AddressFamily, SocketType, sockopt};

use super::call::Call;
use super::listener::checked;
use super::rules::GuardRules;

/// Every network namespace gives its loopback device this number.
const LOOPBACK_INDEX: i32 = 1;
const SO_BINDTOIFINDEX: i32 = 62;
const SO_NETNS_COOKIE: i32 = 71;

pub(super) struct Socket {
    pub(super) file: OwnedFd,
    pub(super) family: AddressFamily,
    pub(super) kind: SocketType,
}

impl Socket {
    pub(super) fn new(file: OwnedFd) -> Result<Self> {
        Ok(Self {
            family: sockopt::socket_domain(&file)?,
            kind: sockopt::socket_type(&file)?,
            file,
        })
    }

    /// The call's first argument.
    pub(super) fn of(call: &Call) -> Result<Self> {
        Self::new(call.take(call.int(0))?)
    }

    pub(super) fn is_internet(&self) -> bool {
        matches!(self.family, AddressFamily::INET | AddressFamily::INET6)
    }

    pub(super) fn is_stream(&self) -> bool {
        self.kind == SocketType::STREAM
    }

    pub(super) fn blocks(&self) -> Result<bool> {
        Ok(!rustix::fs::fcntl_getfl(&self.file)?.contains(OFlags::NONBLOCK))
    }

    pub(super) fn connect(&self, address: &[u8]) -> Result<i64> {
        let (socket, length) = (self.file.as_raw_fd(), address.len() as libc::socklen_t);
        // SAFETY: the kernel only reads `address`, and is told its length.
        checked(unsafe { libc::connect(socket, address.as_ptr().cast(), length) }.into())
    }

    /// The `sockaddr` of `to` for this socket. An IPv6 socket reaches IPv4 by a mapped address.
    pub(super) fn address_of(&self, to: SocketAddr) -> Vec<u8> {
        let start = |family: AddressFamily| {
            [family.as_raw().to_ne_bytes(), to.port().to_be_bytes()].concat()
        };
        let ip = match to.ip() {
            IpAddr::V4(ip) if self.family == AddressFamily::INET => {
                return [&start(AddressFamily::INET)[..], &ip.octets(), &[0; 8]].concat();
            }
            IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            IpAddr::V6(ip) => ip,
        };
        [
            &start(AddressFamily::INET6)[..],
            &[0; 4],
            &ip.octets(),
            &[0; 4],
        ]
        .concat()
    }

    fn option<const SIZE: usize>(&self, name: i32) -> Result<[u8; SIZE]> {
        let (mut value, mut length) = ([0; SIZE], SIZE as libc::socklen_t);
        let (socket, buffer) = (self.file.as_raw_fd(), value.as_mut_ptr().cast());
        // SAFETY: `length` is the size of the buffer.
        let outcome =
            unsafe { libc::getsockopt(socket, libc::SOL_SOCKET, name, buffer, &mut length) };
        checked(outcome.into())?;
        Ok(value)
    }

    /// Tells network namespaces apart, since Linux 5.14.
    pub(super) fn namespace(&self) -> Result<[u8; 8]> {
        self.option(SO_NETNS_COOKIE)
    }

    /// From now on, only this machine reaches it, whatever address it is bound to. Its port counts
    /// as the project's own.
    pub(super) fn receive_locally(&self, rules: &GuardRules) -> Result<()> {
        if let Some(network) = &rules.network {
            network.note_own(self.file.as_fd());
        }
        let index = LOOPBACK_INDEX.to_ne_bytes();
        // Setting it a second time takes a privilege.
        if self.option(SO_BINDTOIFINDEX)? == index {
            return Ok(());
        }
        let (socket, value, length) = (
            self.file.as_raw_fd(),
            index.as_ptr().cast(),
            index.len() as libc::socklen_t,
        );
        // SAFETY: the kernel only reads the value, and is told its length.
        let set =
            unsafe { libc::setsockopt(socket, libc::SOL_SOCKET, SO_BINDTOIFINDEX, value, length) };
        checked(set.into()).map(drop)
    }
}

/// Copies a `sockaddr` from the caller.
pub(super) fn read_address(call: &Call, address: u64, length: i32) -> Result<Vec<u8>> {
    let fits = |length: &usize| *length <= size_of::<libc::sockaddr_storage>();
    call.read(
        address,
        usize::try_from(length)
            .ok()
            .filter(fits)
            .ok_or(Errno::INVAL)?,
    )
}

pub(super) fn family_of(address: &[u8]) -> Result<AddressFamily> {
    let family = address.first_chunk().ok_or(Errno::INVAL)?;
    Ok(AddressFamily::from_raw(u16::from_ne_bytes(*family)))
}

/// Where a `sockaddr` leads. "Any address" becomes loopback, in `address` too, so that the kernel
/// is given what was judged.
pub(super) fn internet_address(address: &mut [u8]) -> Result<SocketAddr> {
    fn field<const SIZE: usize>(address: &mut [u8], at: usize) -> Result<&mut [u8; SIZE]> {
        let rest = address.get_mut(at..);
        rest.and_then(|rest| rest.first_chunk_mut())
            .ok_or(Errno::INVAL)
    }
    let port = u16::from_be_bytes(*field(address, 2)?);
    let ip = match family_of(address)? {
        AddressFamily::INET => {
            let ip = field(address, 4)?;
            if *ip == [0; 4] {
                *ip = Ipv4Addr::LOCALHOST.octets();
            }
            IpAddr::from(*ip)
        }
        AddressFamily::INET6 => {
            let ip = field::<16>(address, 8)?;
            match IpAddr::from(*ip).to_canonical() {
                IpAddr::V4(Ipv4Addr::UNSPECIFIED) => {
                    *ip = Ipv4Addr::LOCALHOST.to_ipv6_mapped().octets()
                }
                IpAddr::V6(Ipv6Addr::UNSPECIFIED) => *ip = Ipv6Addr::LOCALHOST.octets(),
                _ => {}
            }
            IpAddr::from(*ip).to_canonical()
        }
        _ => return Err(Errno::AFNOSUPPORT),
    };
    Ok(SocketAddr::new(ip, port))
}
