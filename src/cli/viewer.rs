//! The viewer: shows a session on this terminal, and passes a person's keys to it.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::stdio::stdin;
use rustix::termios::{self, OptionalActions, Termios};

use crate::clock::patience;
use crate::keeper::protocol::{Event, NO_ID, Numbered, Request, Role, Size, VERSION, read_secret};
use crate::keeper::wire::Connection;
use crate::store::{Pane, SessionFolder};
use crate::sys::{self, connect_socket, signals::Signals};
use crate::wezterm::KeyHold;

/// Ctrl-].
const DETACH_KEY: u8 = 0x1d;
/// What WezTerm types into a pane as it lets go of it. Passed on, it would submit a half-typed line
/// and then end the shell. A person's Enter is a CR.
const PARTING_KEYS: &[u8] = b"\n\x04";
const GREETING_PATIENCE: Duration = Duration::from_secs(5);
/// Leaves the alternate screen, and undoes every mode that a program in the session may have set.
const RESET: &str = "\x1b[?1047l\x1b[m\x1b[?1l\x1b[?7h\x1b[?25h\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?2004l\x1b>\x1b7\x1b[r\x1b8\r\n";

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Parting {
    Detached,
    SessionEnded,
    /// This terminal was closed, or the viewer was told to end.
    Closed,
}

pub(super) struct Viewer {
    keeper: Connection,
    /// Only in a pane.
    hold: Option<KeyHold>,
}

/// Puts the terminal back as it was.
struct RawMode(Termios);

impl RawMode {
    fn enter() -> io::Result<Self> {
        let before = termios::tcgetattr(stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        termios::tcsetattr(stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = show(RESET.as_bytes());
        let _ = termios::tcsetattr(stdin(), OptionalActions::Now, &self.0);
    }
}

fn show(bytes: &[u8]) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(bytes).and_then(|()| out.flush())
}

fn size() -> Option<Size> {
    let window = termios::tcgetwinsize(stdin())
        .ok()
        .filter(|window| window.ws_row > 0)?;
    Some(Size {
        rows: window.ws_row,
        cols: window.ws_col,
    })
}

impl Viewer {
    /// `pane` is the WezTerm pane that was opened for this viewer, if it was.
    pub(super) fn connect(folder: &SessionFolder, pane: Option<Pane>) -> io::Result<Self> {
        let mut keeper = Connection::new(connect_socket(&folder.socket())?)?;
        let until = Instant::now() + patience(GREETING_PATIENCE);
        while keeper.is_open() && Instant::now() < until {
            let ready = sys::wait(&[keeper.interest()], Some(until))?;
            keeper.pump(ready[0]);
            let Some(Event::Greeting { version, secret_fd }) = keeper.next_event() else {
                continue;
            };
            if version != VERSION {
                return Err(io::Error::new(
                    io::ErrorKind::Unsupported,
                    "another release of mcp-wezterm started it. `mcp-wezterm logs -f` prints its output, and `mcp-wezterm kill` ends it",
                ));
            }
            let secret = read_secret(&keeper, secret_fd)?;
            let hold = pane.is_some().then(|| KeyHold::of(folder));
            let (mut viewer, role) = (Self { keeper, hold }, Role::Viewer { size: size(), pane });
            viewer.send(Request::Hello { secret, role });
            return Ok(viewer);
        }
        Err(io::Error::other("its keeper does not answer"))
    }

    fn send(&mut self, request: Request) {
        self.keeper.send(&Numbered { id: NO_ID, request });
    }

    /// `start` is called once signals are blocked, so that a thread which it starts receives none.
    pub(super) fn run(&mut self, start: impl FnOnce()) -> io::Result<Parting> {
        let signals = Signals::catch(&[libc::SIGWINCH, libc::SIGHUP, libc::SIGTERM, libc::SIGINT])?;
        let _raw = RawMode::enter()?;
        start();
        loop {
            let ready = sys::wait(
                &[
                    self.keeper.interest(),
                    (stdin(), PollFlags::IN),
                    (signals.as_fd(), PollFlags::IN),
                ],
                None,
            )?;
            self.keeper.pump(ready[0]);
            while let Some(event) = self.keeper.next_event() {
                if matches!(event, Event::Output(output) if show(&output).is_err()) {
                    return Ok(Parting::Closed);
                }
            }
            if !self.keeper.is_open() {
                return Ok(Parting::SessionEnded);
            }
            if !ready[2].is_empty() {
                if signals
                    .take()
                    .iter()
                    .any(|&signal| signal != libc::SIGWINCH)
                {
                    return Ok(Parting::Closed);
                }
                if let Some(size) = size() {
                    self.send(Request::Resize(size));
                }
            }
            if !ready[1].is_empty()
                && let Some(parting) = self.pass_keys()
            {
                return Ok(parting);
            }
        }
    }

    fn pass_keys(&mut self) -> Option<Parting> {
        let mut buffer = [0; 4096];
        let keys = match rustix::io::read(stdin(), &mut buffer) {
            Ok(0) | Err(_) => return Some(Parting::Closed),
            Ok(length) => &buffer[..length],
        };
        let keys = keys.strip_suffix(PARTING_KEYS).unwrap_or(keys);
        let detach = keys
            .iter()
            .position(|&key| key == DETACH_KEY && self.hold.is_none());
        let keys = &keys[..detach.unwrap_or(keys.len())];
        if !keys.is_empty() && !self.hold.as_ref().is_some_and(KeyHold::drops_keys) {
            self.keeper.send_raw(keys);
        }
        detach.map(|_| Parting::Detached)
    }

    /// Waits for `time`, and returns whether the session is still there.
    pub(super) fn outlasts(&mut self, time: Duration) -> bool {
        let until = Instant::now() + time;
        while self.keeper.is_open() && Instant::now() < until {
            let Ok(ready) = sys::wait(&[self.keeper.interest()], Some(until)) else {
                break;
            };
            self.keeper.pump(ready[0]);
            while self.keeper.next_event().is_some() {}
        }
        self.keeper.is_open()
    }

    pub(super) fn hang_up(mut self) {
        self.send(Request::HangUp);
    }
}
