//! A session's pseudo-terminal, and the three places that its output goes: log, emulator and viewers.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

use rustix::buffer::spare_capacity;
use rustix::event::PollFlags;

use rustix::process::Pid;

use rustix::termios::{
    self, InputModes, LocalModes, OptionalActions, QueueSelector, SpecialCodeIndex, Winsize,
};

use crate::keeper::audience::{Audience, audience};
use crate::keeper::capture::Capture;
use crate::keeper::protocol::Size;
use crate::keeper::screen::Emulator;
use crate::keeper::wire::Outbox;
use crate::output::Token;
use crate::sys::{self, hides_input, is_readable};

/// Until a viewer brings its own.
const DEFAULT_SIZE: Size = Size {
    rows: 36,
    cols: 120,
};
const MAX_SIZE: Size = Size {
    rows: 300,
    cols: 1000,
};
/// Input that a program has not taken yet: an encoded command of 1 MiB fits.
pub(super) const MAX_INPUT_BYTES: usize = 5 << 20;

const SIGNAL_KEYS: [(SpecialCodeIndex, i32); 3] = [
    (SpecialCodeIndex::VINTR, libc::SIGINT),
    (SpecialCodeIndex::VSUSP, libc::SIGTSTP),
    (SpecialCodeIndex::VQUIT, libc::SIGQUIT),
];

pub(super) struct Terminal {
    /// None once hung up.
    master: Option<OwnedFd>,
    /// Held open, so that the terminal stays whole whatever the commands close.
    slave: OwnedFd,
    pub(super) path: PathBuf,
    pub(super) input: Outbox,
    pub(super) capture: Capture,
    pub(super) emulator: Emulator,
    /// What viewers have not been sent yet. None while there are none.
    pub(super) feed: Option<Vec<u8>>,
}

impl Terminal {
    pub(super) fn open(capture: Capture) -> io::Result<Self> {
        let (master, slave, path) = sys::open_pty()?;
        let mut modes = termios::tcgetattr(&slave)?;
        // Without flow control, a stray C-s cannot stop all output.
        modes.input_modes = (modes.input_modes | InputModes::IUTF8) - InputModes::IXON;
        termios::tcsetattr(&slave, OptionalActions::Now, &modes)?;
        let emulator = Emulator::new(DEFAULT_SIZE);
        let mut this = Self {
            master: Some(master),
            slave,
            path,
            input: Outbox::default(),
            capture,
            emulator,
            feed: None,
        };
        this.resize(DEFAULT_SIZE);
        Ok(this)
    }

    pub(super) fn slave(&self) -> io::Result<OwnedFd> {
        self.slave.try_clone()
    }

    pub(super) fn interest(&self) -> Option<(BorrowedFd<'_>, PollFlags)> {
        self.master
            .as_ref()
            .map(|master| (master.as_fd(), PollFlags::IN | self.input.interest()))
    }

    pub(super) fn hang_up(&mut self) {
        self.master = None;
    }

    /// Reads into `buffer` until that is full or nothing is left.
    pub(super) fn read(&self, buffer: &mut Vec<u8>) {
        /// The kernel hands over 4 KiB at most at a time, so less means that there is no more.
        const FULL_READ_BYTES: usize = 4000;
        let Some(master) = &self.master else { return };
        while rustix::io::read(master, spare_capacity(buffer))
            .is_ok_and(|bytes| bytes >= FULL_READ_BYTES)
        {}
    }

    pub(super) fn write(&mut self, bytes: &[u8]) {
        if self.input.len() + bytes.len() <= MAX_INPUT_BYTES {
            self.input.push(bytes);
        }
        self.flush_input();
    }

    /// Writes keys. For C-c, C-z and C-\ the kernel would discard unread output along with unread
    /// input, marks and all, so their signal is sent from here instead.
    pub(super) fn press(&mut self, mut keys: &[u8]) {
        let modes = termios::tcgetattr(&self.slave)
            .ok()
            .filter(|modes| modes.local_modes.contains(LocalModes::ISIG));
        let signal_of = |key: u8| {
            let codes = &modes.as_ref()?.special_codes;
            SIGNAL_KEYS
                .iter()
                .find(|(index, _)| key != 0 && codes[*index] == key)
                .map(|(_, signal)| *signal)
        };
        while let Some((at, signal)) = keys
            .iter()
            .enumerate()
            .find_map(|(at, &key)| Some((at, signal_of(key)?)))
        {
            self.input.take();
            let _ = termios::tcflush(&self.slave, QueueSelector::IFlush);
            if self.line_mode().1 {
                self.print(&format!("^{}", char::from(keys[at] ^ 0x40)));
            }
            if let Some(master) = &self.master {
                sys::signal_foreground(master, signal);
            }
            keys = &keys[at + 1..];
        }
        self.write(keys);
    }

    pub(super) fn flush_input(&mut self) {
        if let Some(master) = &self.master {
            let _ = self.input.flush(master);
        }
    }

    pub(super) fn resize(&mut self, size: Size) {
        let size = Size {
            rows: size.rows.clamp(2, MAX_SIZE.rows),
            cols: size.cols.clamp(2, MAX_SIZE.cols),
        };
        self.emulator.resize(size);
        let window = Winsize {
            ws_row: size.rows,
            ws_col: size.cols,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        let _ = termios::tcsetwinsize(&self.slave, window);
    }

    pub(super) fn show(&mut self, token: Token<'_>) {
        self.capture.cleaner.feed(token);
        let (bytes, audience) = match token {
            Token::Text(bytes) => (bytes, Audience::Both),
            Token::Sequence(sequence, bytes) => (bytes, audience(sequence, bytes)),
        };
        if matches!(audience, Audience::Both | Audience::Emulator) {
            self.emulator.take(token);
        }
        if let (Some(feed), Audience::Both | Audience::Viewers) = (&mut self.feed, audience) {
            feed.extend_from_slice(bytes);
        }
    }

    /// Shows text of the keeper's own, which must hold no control characters but tab and newline.
    pub(super) fn print(&mut self, text: &str) {
        self.show(Token::Text(text.replace('\n', "\r\n").as_bytes()));
    }

    /// Whether the kernel collects whole lines, and whether it echoes them.
    pub(super) fn line_mode(&self) -> (bool, bool) {
        let modes = termios::tcgetattr(&self.slave).map_or(LocalModes::empty(), |t| t.local_modes);
        (
            modes.contains(LocalModes::ICANON),
            modes.contains(LocalModes::ECHO),
        )
    }

    pub(super) fn hides_input(&self) -> bool {
        hides_input(&self.slave)
    }

    pub(super) fn foreground_group(&self) -> Option<Pid> {
        termios::tcgetpgrp(self.master.as_ref()?).ok()
    }

    /// Polling also makes the kernel deliver input that is on its way.
    pub(super) fn has_unread_input(&self) -> bool {
        self.input.len() > 0 || is_readable(self.slave.as_fd())
    }

    pub(super) fn has_unread_output(&self) -> bool {
        self.master
            .as_ref()
            .is_some_and(|master| is_readable(master.as_fd()))
    }
}
