//! A session's pseudo-terminal, and the three places that its output goes: log, emulator and viewers.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::time::Instant;

use rustix::buffer::spare_capacity;
use rustix::event::PollFlags;

use rustix::process::Pid;

use rustix::termios::{
    self, InputModes, LocalModes, OptionalActions, OutputModes, QueueSelector, SpecialCodeIndex,
    Winsize,
};

use super::full_screen::FullScreen;
use crate::keeper::audience::{Audience, audience};
use crate::keeper::capture::Capture;
use crate::keeper::protocol::{Screen, Size};
use crate::keeper::screen::Emulator;
use crate::keeper::wire::Outbox;
use crate::output::{Sequence, Token};
use crate::sys::{self, hides_input, is_readable};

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
    /// Counts the changes to the screen.
    pub(super) frames: u64,
    pub(super) full_screen: Option<FullScreen>,
    screen_copy: PathBuf,
    /// The size without a viewer.
    own_size: Size,
    viewers_size: Option<Size>,
    /// A size that the agent asked for holds until a person types.
    keeps_own_size: bool,
}

/// How much of the terminal's own handling a program has turned off.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mode {
    Lines,
    /// The program gets each key.
    Keys,
    /// Nothing is left on, as under a relay such as ssh.
    Raw,
}

impl Terminal {
    pub(super) fn open(
        capture: Capture,
        size: Option<Size>,
        screen_copy: PathBuf,
    ) -> io::Result<Self> {
        let (master, slave, path) = sys::open_pty()?;
        let mut modes = termios::tcgetattr(&slave)?;
        // Without flow control, a stray C-s cannot stop all output.
        modes.input_modes = (modes.input_modes | InputModes::IUTF8) - InputModes::IXON;
        termios::tcsetattr(&slave, OptionalActions::Now, &modes)?;
        let own_size = size.unwrap_or(Size::DEFAULT);
        let emulator = Emulator::new(own_size);
        let mut this = Self {
            master: Some(master),
            slave,
            path,
            input: Outbox::default(),
            capture,
            emulator,
            feed: None,
            frames: 1,
            full_screen: None,
            screen_copy,
            own_size,
            viewers_size: None,
            keeps_own_size: size.is_some(),
        };
        this.resize();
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

    /// None when the last viewer has gone.
    pub(super) fn fit_viewer(&mut self, size: Option<Size>) {
        if std::mem::replace(&mut self.viewers_size, size) != size {
            self.resize();
        }
    }

    pub(super) fn yield_size(&mut self) {
        if std::mem::take(&mut self.keeps_own_size) {
            self.resize();
        }
    }

    fn resize(&mut self) {
        let viewers = self.viewers_size.filter(|_| !self.keeps_own_size);
        let size = viewers.unwrap_or(self.own_size);
        let size = Size {
            rows: size.rows.clamp(Size::MIN.rows, Size::MAX.rows),
            cols: size.cols.clamp(Size::MIN.cols, Size::MAX.cols),
        };
        (self.capture.cleaner).resize(size.rows.into(), size.cols.into());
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
        self.frames += 1;
        match (&mut self.full_screen, token) {
            (Some(_), Token::Sequence(sequence, bytes)) if leaves_full_screen(sequence, bytes) => {
                self.end_full_screen();
            }
            (Some(full_screen), _) => full_screen.saw_drawing(),
            (None, _) => self.capture.cleaner.feed(token),
        }
        let was_full = self.emulator.is_full_screen();
        let (bytes, audience) = match token {
            Token::Text(bytes) => (bytes, Audience::Both),
            Token::Sequence(sequence, bytes) => (bytes, audience(sequence, bytes)),
        };
        if matches!(audience, Audience::Both | Audience::Emulator) {
            self.emulator.take(token);
        }
        match (was_full, self.emulator.is_full_screen()) {
            (false, true) => self.full_screen = Some(FullScreen::new(self.screen_copy.clone())),
            (true, false) => self.full_screen = None,
            _ => {}
        }
        if let (Some(feed), Audience::Both | Audience::Viewers) = (&mut self.feed, audience) {
            feed.extend_from_slice(bytes);
        }
    }

    /// The screen, with masks for its secrets. Only viewers get it without those.
    pub(super) fn snapshot(&mut self) -> Screen {
        self.emulator.snapshot(self.capture.finder.lock().secrets())
    }

    pub(super) fn copy_screen_if_due(&mut self, now: Instant) {
        if let Some(full_screen) = &mut self.full_screen {
            let finder = &self.capture.finder;
            full_screen.on_time(now, || {
                self.emulator.snapshot(finder.lock().secrets()).screen
            });
        }
    }

    /// Logs the screen if nobody has seen it, and whatever is printed from here on. Returns whether
    /// it logged the screen.
    pub(super) fn end_full_screen(&mut self) -> bool {
        let unread = self.full_screen.take().filter(|full| !full.was_read);
        let text = unread.map(|_| self.snapshot().screen);
        let text = text.filter(|text| !text.is_empty());
        if let Some(text) = &text {
            self.capture.cleaner.seal();
            self.capture.cleaner.feed(Token::Text(text.as_bytes()));
            self.capture.cleaner.seal();
        }
        text.is_some()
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

    pub(super) fn mode(&self) -> Mode {
        match termios::tcgetattr(&self.slave) {
            Ok(modes) if modes.local_modes.contains(LocalModes::ICANON) => Mode::Lines,
            Ok(modes)
                if modes.local_modes.contains(LocalModes::ISIG)
                    || modes.output_modes.contains(OutputModes::OPOST) =>
            {
                Mode::Keys
            }
            _ => Mode::Raw,
        }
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

fn leaves_full_screen(sequence: Sequence, bytes: &[u8]) -> bool {
    const RESET: &[u8] = b"\x1bc";
    let resets_mode = matches!(sequence, Sequence::Csi { action: 'l', .. });
    bytes == RESET || (resets_mode && memchr::memmem::find(bytes, b"1049").is_some())
}
