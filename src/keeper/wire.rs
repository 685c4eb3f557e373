//! Buffered input and output that never blocks, for the processes that have no async runtime.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use rustix::buffer::spare_capacity;
use rustix::event::PollFlags;
use rustix::io::Errno;
use serde::Serialize;

use super::protocol::{self, Event, Numbered, release_spare};

/// A peer that lets this much pile up is cut off.
const MAX_BACKLOG_BYTES: usize = 8 << 20;
const READ_BYTES: usize = 16 * 1024;

/// Bytes that wait for a descriptor to become writable. The caller of `push` enforces the size limit.
#[derive(Default)]
pub(super) struct Outbox {
    bytes: Vec<u8>,
    sent: usize,
}

impl Outbox {
    pub(super) fn push(&mut self, bytes: &[u8]) {
        self.bytes.drain(..std::mem::take(&mut self.sent));
        self.bytes.extend_from_slice(bytes);
    }

    pub(super) fn len(&self) -> usize {
        self.bytes.len() - self.sent
    }

    pub(super) fn take(&mut self) -> Vec<u8> {
        let mut taken = std::mem::take(self);
        taken.bytes.split_off(taken.sent)
    }

    pub(super) fn interest(&self) -> PollFlags {
        if self.len() > 0 {
            PollFlags::OUT
        } else {
            PollFlags::empty()
        }
    }

    /// On an error what was waiting is dropped, since nobody is left to read it.
    pub(super) fn flush(&mut self, to: impl AsFd) -> io::Result<()> {
        let mut outcome = Ok(());
        while self.len() > 0 && outcome.is_ok() {
            match rustix::io::write(&to, &self.bytes[self.sent..]) {
                Ok(written) => self.sent += written,
                Err(Errno::AGAIN | Errno::INTR) => return Ok(()),
                Err(error) => outcome = Err(error.into()),
            }
        }
        self.bytes.clear();
        self.sent = 0;
        release_spare(&mut self.bytes);
        outcome
    }
}

pub(crate) struct Connection {
    stream: UnixStream,
    inbox: Vec<u8>,
    outbox: Outbox,
    open: bool,
}

impl Connection {
    pub(crate) fn new(stream: UnixStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        Ok(Self {
            stream,
            inbox: Vec::new(),
            outbox: Outbox::default(),
            open: true,
        })
    }

    /// False once the peer is gone. What it sent before can still be taken.
    pub(crate) fn is_open(&self) -> bool {
        self.open
    }

    pub(super) fn close(&mut self) {
        self.open = false;
        self.inbox.clear();
        let _ = self.stream.shutdown(std::net::Shutdown::Both);
    }

    pub(super) fn backlog(&self) -> usize {
        self.outbox.len()
    }

    pub(crate) fn interest(&self) -> (BorrowedFd<'_>, PollFlags) {
        (self.as_fd(), PollFlags::IN | self.outbox.interest())
    }

    pub(crate) fn send(&mut self, message: &impl Serialize) {
        self.queue(protocol::encode(message));
    }

    pub(crate) fn send_raw(&mut self, bytes: &[u8]) {
        self.queue(protocol::encode_raw(bytes));
    }

    fn queue(&mut self, frame: io::Result<Vec<u8>>) {
        match frame {
            Ok(frame) if self.backlog() < MAX_BACKLOG_BYTES => self.outbox.push(&frame),
            _ => self.close(),
        }
        // A write error is ignored. Reading finds that the peer is gone, after its last messages.
        let _ = self.outbox.flush(&self.stream);
    }

    /// Reads and writes as far as `ready` allows.
    pub(crate) fn pump(&mut self, ready: PollFlags) {
        if ready.contains(PollFlags::OUT) {
            let _ = self.outbox.flush(&self.stream);
        }
        if self.open && !(ready - PollFlags::OUT).is_empty() {
            self.inbox.reserve(READ_BYTES);
            match rustix::io::read(&self.stream, spare_capacity(&mut self.inbox)) {
                Ok(1..) | Err(Errno::AGAIN | Errno::INTR) => {}
                Ok(0) | Err(_) => self.open = false,
            }
        }
    }

    pub(super) fn next_request(&mut self) -> Option<Numbered> {
        let decoded = protocol::decode_request(&mut self.inbox);
        decoded.inspect_err(|_| self.close()).ok()?
    }

    pub(crate) fn next_event(&mut self) -> Option<Event> {
        let decoded = protocol::decode_event(&mut self.inbox);
        decoded.inspect_err(|_| self.close()).ok()?
    }
}

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}
