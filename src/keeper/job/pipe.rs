//! A job's stdout or stderr.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Instant;

use rustix::buffer::spare_capacity;
use rustix::event::PollFlags;
use rustix::io::Errno;

use crate::keeper::capture::Capture;
use crate::keeper::marks::Mark;
use crate::output::{Scanner, Token};
use crate::secrets::Release;

const READ_BYTES: usize = 64 * 1024;
/// A pipe holds 1 MiB at most. Draining stops there, since a background process may write for ever.
const MAX_DRAIN_READS: usize = 17;
const MAX_LAST_TEXT_BYTES: usize = 2048;

pub(super) struct Pipe {
    fd: Option<OwnedFd>,
    buffer: Vec<u8>,
    scanner: Scanner,
    sink: Sink,
}

struct Sink {
    capture: Capture,
    /// For a remote job, whose output starts at a mark.
    secret: Option<String>,
    last_mark: Option<Mark>,
    /// The newest text of a remote job, which has ssh's error message if ssh fails.
    last_text: Vec<u8>,
}

impl Sink {
    fn take(&mut self, token: Token<'_>) {
        let Some(secret) = &self.secret else {
            return self.capture.cleaner.feed(token);
        };
        if let Some(mark) = Mark::find(token, secret) {
            self.last_text.clear();
            self.last_mark = Some(mark);
            return;
        }
        if let Token::Text(text) = token {
            self.last_text
                .extend_from_slice(&text[text.len().saturating_sub(MAX_LAST_TEXT_BYTES)..]);
            self.last_text
                .drain(..self.last_text.len().saturating_sub(MAX_LAST_TEXT_BYTES));
        }
        if self.last_mark.is_some() {
            self.capture.cleaner.feed(token);
        }
    }
}

impl Pipe {
    pub(super) fn new(fd: Option<OwnedFd>, capture: Capture, secret: Option<String>) -> Self {
        let fd = fd.filter(|fd| rustix::io::ioctl_fionbio(fd, true).is_ok());
        let sink = Sink {
            capture,
            secret,
            last_mark: None,
            last_text: Vec::new(),
        };
        Self {
            fd,
            buffer: Vec::with_capacity(READ_BYTES),
            scanner: Scanner::default(),
            sink,
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.fd.is_some()
    }

    pub(super) fn interest(&self) -> Option<(BorrowedFd<'_>, PollFlags)> {
        self.fd.as_ref().map(|fd| (fd.as_fd(), PollFlags::IN))
    }

    pub(super) fn last_mark(&self) -> Option<&Mark> {
        self.sink.last_mark.as_ref()
    }

    pub(super) fn last_text(&self) -> String {
        let mut finder = self.sink.capture.finder.lock();
        finder
            .secrets()
            .mask(&String::from_utf8_lossy(&self.sink.last_text))
    }

    /// True when there was something to read.
    pub(super) fn read(&mut self) -> bool {
        let Some(fd) = &self.fd else { return false };
        self.buffer.clear();
        match rustix::io::read(fd, spare_capacity(&mut self.buffer)) {
            Ok(1..) => self
                .scanner
                .feed(&self.buffer, &mut |token| self.sink.take(token)),
            Err(Errno::AGAIN | Errno::INTR) => {}
            Ok(0) | Err(_) => {
                self.fd = None;
                self.sink.capture.release(Release::All);
            }
        }
        !self.buffer.is_empty()
    }

    pub(super) fn drain(&mut self) {
        for _ in 0..MAX_DRAIN_READS {
            if !self.read() {
                break;
            }
        }
    }

    pub(super) fn flush_due(&self) -> Option<Instant> {
        self.sink.capture.release_at
    }

    pub(super) fn flush(&mut self) -> u64 {
        self.sink.capture.flush()
    }

    pub(super) fn finish(&mut self) {
        self.scanner.finish(&mut |token| self.sink.take(token));
        self.sink.capture.cleaner.finish();
        self.sink.capture.release(Release::All);
    }
}
