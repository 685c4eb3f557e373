//! A stand-in's connection to its keeper.
//!
//! Nothing listens at the address. The guard knows it, and connects the caller to its own keeper, so
//! no command can reach another's. A message is a little-endian `u32` length and JSON. Nothing is read
//! ahead, so raw bytes may follow one.

use std::io::{self, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// An abstract name.
const ADDRESS: &[u8] = b"mcp-wezterm/own-keeper";
const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// A session outlives an upgrade, and its stand-ins may then be of the new release.
pub(super) const RELEASE: &str = env!("CARGO_PKG_VERSION");

pub(super) struct Channel(pub(super) UnixStream);

/// `address` is a `sockaddr`.
pub(in crate::sandbox) fn is_keepers_address(address: &[u8]) -> bool {
    let family = (libc::AF_UNIX as u16).to_ne_bytes();
    (address.strip_prefix(&family)).and_then(|path| path.strip_prefix(&[0])) == Some(ADDRESS)
}

impl Channel {
    /// Inside the walls: reaches the `serve` of the stand-in with this name.
    pub(super) fn open(name: &str) -> io::Result<Self> {
        let connected = UnixStream::connect_addr(&SocketAddr::from_abstract_name(ADDRESS)?);
        let channel = Self(connected.map_err(|cause| {
            io::Error::new(io::ErrorKind::NotConnected, format!(
"no keeper answers ({cause}). Logins are lent only to the commands of a workspace"
            ))
        })?);
        channel.send(&(RELEASE, name))?;
        channel.receive_outcome().map(|()| channel)
    }

    pub(super) fn send(&self, message: &impl Serialize) -> io::Result<()> {
        let json = serde_json::to_vec(message)?;
        let length = within_limit(json.len())? as u32;
        (&self.0).write_all(&[&length.to_le_bytes(), &*json].concat())
    }

    pub(super) fn receive<T: DeserializeOwned>(&self) -> io::Result<T> {
        let mut length = [0; 4];
        (&self.0).read_exact(&mut length)?;
        let length = within_limit(u32::from_le_bytes(length) as usize)?;
        let mut json = Vec::new();
        (&self.0).take(length as u64).read_to_end(&mut json)?;
        Ok(serde_json::from_slice(&json)?)
    }

    /// Receives a `Result<T, String>`.
    pub(super) fn receive_outcome<T: DeserializeOwned>(&self) -> io::Result<T> {
        (self.receive::<Result<T, String>>()?).map_err(io::Error::other)
    }
}

fn within_limit(length: usize) -> io::Result<usize> {
    (length <= MAX_MESSAGE_BYTES)
        .then_some(length)
        .ok_or_else(|| io::Error::other("the message for the keeper is over 16 MiB"))
}
