//! One message that a caller wants to send.

use std::os::fd::AsRawFd;

use rustix::io::{Errno, Result};
use rustix::net::AddressFamily;

use super::call::Call;
use super::control::Control;
use super::destination::{self, Destination};
use super::listener::checked;
use super::rules::GuardRules;
use super::socket::{Socket, read_address};

/// How much of a stream is copied at a time.
const MAX_PIECE_BYTES: u64 = 256 * 1024;
const MAX_DATAGRAM_BYTES: u64 = 4 * 1024 * 1024;
/// The kernel's limits for one call.
const MAX_MESSAGE_BYTES: u64 = 0x7fff_f000;
pub(super) const MAX_PARTS: u64 = 1024;

pub(super) struct Message {
    to: Destination,
    control: Control,
    /// The address and length of each part of the data, in the caller's memory.
    parts: Vec<[u64; 2]>,
    length: u64,
    pub(super) sent: u64,
}

impl Message {
    /// From the arguments of `sendto`.
    pub(super) fn plain(rules: &GuardRules, call: &Call, socket: &Socket) -> Result<Self> {
        let [_, data, length, _, name, name_length] = call.arguments;
        let mut this = Self::new(
            rules,
            call,
            socket,
            [name, name_length],
            vec![[data, length]],
        )?;
        // musl drops an answer whose source differs from the address that it passed here. Only root
        // can answer from port 53, so that address is changed to the one that will answer.
        if this.to.is_resolver && this.to.address.len() == name_length as u32 as usize {
            // Where it is read-only, the program has to accept the answer as it is.
            let _ = call.write(name, &mut this.to.address);
        }
        Ok(this)
    }

    /// From the `msghdr` at `address`.
    pub(super) fn read(
        rules: &GuardRules,
        call: &Call,
        socket: &Socket,
        address: u64,
    ) -> Result<Self> {
        let [name, name_length, parts, count, control, control_length] =
            call.read_words(address, 6)?[..]
        else {
            return Err(Errno::FAULT);
        };
        if count > MAX_PARTS {
            return Err(Errno::MSGSIZE);
        }
        let parts = call
            .read_words(parts, 2 * count as usize)?
            .as_chunks()
            .0
            .into();
        Ok(Self {
            control: Control::read(call, control, control_length)?,
            ..Self::new(rules, call, socket, [name, name_length], parts)?
        })
    }

    fn new(
        rules: &GuardRules,
        call: &Call,
        socket: &Socket,
        [name, name_length]: [u64; 2],
        parts: Vec<[u64; 2]>,
    ) -> Result<Self> {
        // TCP takes no notice of an address.
        let is_tcp = socket.is_stream() && socket.family != AddressFamily::UNIX;
        let to = if name == 0 || name_length as i32 == 0 || is_tcp {
            Destination::default()
        } else {
            destination::judge(
                rules,
                call,
                socket,
                read_address(call, name, name_length as i32)?,
            )?
        };
        let lengths = parts.iter().map(|[_, length]| *length);
        let length = lengths.fold(0, u64::saturating_add).min(MAX_MESSAGE_BYTES);
        if !socket.is_stream() && length > MAX_DATAGRAM_BYTES {
            return Err(Errno::MSGSIZE);
        }
        Ok(Self {
            to,
            control: Control::default(),
            parts,
            length,
            sent: 0,
        })
    }

    fn next_piece(&self, call: &Call, limit: u64) -> Result<Vec<u8>> {
        let (mut piece, mut skip) = (Vec::new(), self.sent);
        let limit = limit.min(self.length - self.sent);
        for &[address, length] in &self.parts {
            let skipped = skip.min(length);
            skip -= skipped;
            let wanted = (length - skipped).min(limit - piece.len() as u64);
            call.read_onto(&mut piece, address.wrapping_add(skipped), wanted as usize)?;
        }
        call.still_waits().map(|()| piece)
    }

    /// Sends what is left, and fails with EAGAIN where that would block.
    pub(super) fn send(&mut self, call: &Call, socket: &Socket, flags: i32) -> Result<()> {
        let limit = if socket.is_stream() {
            MAX_PIECE_BYTES
        } else {
            MAX_DATAGRAM_BYTES
        };
        loop {
            let mut piece = self.next_piece(call, limit)?;
            let mut data = libc::iovec {
                iov_base: piece.as_mut_ptr().cast(),
                iov_len: piece.len(),
            };
            // SAFETY: a `msghdr` of zeros is an empty message.
            let mut header: libc::msghdr = unsafe { std::mem::zeroed() };
            if !self.to.address.is_empty() {
                header.msg_name = self.to.address.as_mut_ptr().cast();
                header.msg_namelen = self.to.address.len() as _;
            }
            (header.msg_iov, header.msg_iovlen) = (&raw mut data, 1);
            header.msg_control = self.control.bytes.as_mut_ptr().cast();
            header.msg_controllen = self.control.bytes.len() as _;
            let flags = flags | libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;
            // SAFETY: the header points to live buffers, each with its length.
            let sent = unsafe { libc::sendmsg(socket.file.as_raw_fd(), &header, flags) };
            self.sent += checked(sent as i64)? as u64;
            // It goes with the first byte only.
            self.control = Control::default();
            if self.sent >= self.length || !socket.is_stream() {
                return Ok(());
            }
        }
    }
}
