//! Judges where a unix socket or a datagram may go.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, FileType};
use rustix::io::{Errno, Result};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketType, getsockname, sockopt};
use rustix::process::{Pid, PidfdGetfdFlags, pidfd_getfd};

use super::call::{Call, HAS_TO_ASK};
use super::listener::errno_of;
use super::process;
use super::resolve::{Target, path_of, resolve};
use super::rules::{GuardRules, is_on_writable_mount};
use super::socket::{Socket, family_of, internet_address};
use crate::sandbox::refusals::Refusal;
use crate::sys::link_to;
use crate::sys::processes::descendants;

/// The C library tries these by itself, and does without them. They explain no failure.
const TRIED_BY_LIBC: &[&str] = &[
    "/dev/log",
    "/run/avahi-daemon",
    "/run/nscd",
    "/run/systemd/journal",
    "/run/systemd/machine",
    "/run/systemd/resolve",
    "/run/systemd/userdb",
    "/var/lib/sss",
    "/var/run/nscd",
];

/// An address that may be used.
#[derive(Default)]
pub(super) struct Destination {
    pub(super) address: Vec<u8>,
    /// It leads to the stub resolver, in the place of a name server.
    pub(super) is_resolver: bool,
    /// While this is open, the address leads to the socket that was judged.
    _pinned: Option<OwnedFd>,
}

impl Destination {
    pub(super) fn connect(&self, socket: &Socket) -> Result<i64> {
        socket.connect(&self.address)
    }
}

/// Not for TCP connections.
pub(super) fn judge(
    rules: &GuardRules,
    call: &Call,
    socket: &Socket,
    mut address: Vec<u8>,
) -> Result<Destination> {
    if socket.family == AddressFamily::UNIX {
        return match (family_of(&address)?, &address[2..]) {
            (AddressFamily::UNIX, [0, name @ ..]) => Ok(Destination {
                _pinned: Some(by_name(rules, socket, name)?),
                is_resolver: false,
                address,
            }),
            (AddressFamily::UNIX, path @ [_, ..]) => by_path(rules, call, path),
            _ => Err(Errno::INVAL),
        };
    }
    if let Some(network) = rules.network.as_ref().filter(|_| socket.is_internet()) {
        let to = internet_address(&mut address)?;
        if let Some(resolver) = network.resolver_for(to).map_err(errno_of)? {
            socket.receive_locally(rules)?;
            return Ok(Destination {
                address: socket.address_of(resolver),
                is_resolver: true,
                _pinned: None,
            });
        }
        // libc does this to sort a name's addresses, and sends nothing. So it deserves no note.
        if call.number == libc::SYS_connect && network.is_placeholder(to) {
            return Err(Errno::ACCESS);
        }
        if call.number == libc::SYS_connect && network.refuses_route(to) {
            return Err(Errno::ACCESS);
        }
        match network.allows_datagram(to, call.may_block) {
            Some(true) => {}
            Some(false) => return Err(Errno::ACCESS),
            None => return Err(HAS_TO_ASK),
        }
        // Sending gives the socket a port, which would be open to other machines.
        if to.ip().is_loopback() {
            socket.receive_locally(rules)?;
        }
    }
    Ok(Destination {
        address,
        ..Destination::default()
    })
}

fn by_path(rules: &GuardRules, call: &Call, path: &[u8]) -> Result<Destination> {
    let path = &path[..memchr::memchr(0, path).unwrap_or(path.len())];
    let file = match resolve(call, libc::AT_FDCWD, path, true) {
        Ok(Target::Existing(file)) => file,
        Ok(Target::Missing { .. }) | Err(Errno::NOENT) => {
            note_if_out_of_sight(rules, Path::new(OsStr::from_bytes(path)));
            return Err(Errno::NOENT);
        }
        Err(errno) => return Err(errno),
    };
    if FileType::from_raw_mode(fs::fstat(&file)?.st_mode) != FileType::Socket {
        return Err(Errno::CONNREFUSED);
    }
    let real = path_of(&file)?;
    let is_below = |root: &Path| real.starts_with(root);
    let opens = |root: &PathBuf| {
        let hides = |hidden: &PathBuf| is_below(hidden) && hidden.starts_with(root);
        // A folder that is only readable can be mounted inside the project's own `/tmp`.
        let is_writable =
            || *root == real || !rules.has_namespace || is_on_writable_mount(&link_to(&file));
        is_below(root) && is_writable() && !rules.restrictions().hidden.iter().any(hides)
    };
    if rules
        .sockets
        .as_ref()
        .is_some_and(|roots| !roots.iter().any(opens))
        && !rules.is_in_own_home(&real, &link_to(&file))
    {
        if !TRIED_BY_LIBC.iter().map(Path::new).any(is_below) {
            rules
                .refusals
                .add(Refusal::Socket(real.display().to_string()));
        }
        return Err(Errno::ACCESS);
    }
    Ok(Destination {
        address: [
            &AddressFamily::UNIX.as_raw().to_ne_bytes(),
            link_to(&file).as_bytes(),
        ]
        .concat(),
        is_resolver: false,
        _pinned: Some(file),
    })
}

/// A command has a home and a `/tmp` of its own, so a socket in the person's is missing for it.
fn note_if_out_of_sight(rules: &GuardRules, path: &Path) {
    if path.is_absolute()
        && path
            .metadata()
            .is_ok_and(|found| found.file_type().is_socket())
    {
        rules
            .refusals
            .add(Refusal::Socket(path.display().to_string()));
    }
}

/// The abstract socket of this name, if one of the keeper's commands holds it.
fn by_name(rules: &GuardRules, from: &Socket, name: &[u8]) -> Result<OwnedFd> {
    let has_name = |held: &Socket| {
        let address = getsockname(&held.file)
            .ok()
            .and_then(|any| SocketAddrUnix::try_from(any).ok());
        address.is_some_and(|address| address.abstract_name() == Some(name))
    };
    // Each type and each network namespace has names of its own. An accepted connection shows its
    // listener's name without holding it.
    let answers = |held: &Socket| {
        held.kind == from.kind
            && has_name(held)
            && (held.kind == SocketType::DGRAM
                || sockopt::socket_acceptconn(&held.file) == Ok(true))
            && held
                .namespace()
                .is_ok_and(|own| from.namespace() == Ok(own))
    };
    if let Some(held) = descendants().into_iter().flat_map(sockets_of).find(answers) {
        return Ok(held.file);
    }
    let shown = format!("@{}", String::from_utf8_lossy(name).replace('\0', "@"));
    let all = std::fs::read("/proc/net/unix").unwrap_or_default();
    if !String::from_utf8_lossy(&all).contains(&format!(" {shown}\n")) {
        return Err(Errno::CONNREFUSED);
    }
    rules.refusals.add(Refusal::Socket(shown));
    Err(Errno::ACCESS)
}

fn sockets_of(holder: Pid) -> impl Iterator<Item = Socket> {
    let handle = process::handle(holder).ok();
    let entries = std::fs::read_dir(format!("/proc/{}/fd", holder.as_raw_pid()));
    entries
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(move |entry| {
            entry
                .path()
                .read_link()
                .ok()?
                .to_str()?
                .strip_prefix("socket:")?;
            let number = entry.file_name().to_str()?.parse().ok()?;
            Socket::new(pidfd_getfd(handle.as_ref()?, number, PidfdGetfdFlags::empty()).ok()?).ok()
        })
}
