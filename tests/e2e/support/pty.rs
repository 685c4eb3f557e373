//! A person's terminal, with `mcp-wezterm attach` or `top` running in it.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use alacritty_terminal::event::VoidListener;
use alacritty_terminal::index::Line;
use alacritty_terminal::term::test::TermSize;
use alacritty_terminal::term::{Config, Term};
use alacritty_terminal::vte::ansi::{Processor, StdSyncHandler};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, LocalModes, Winsize};

use super::{Owned, TIME_LIMIT, World, until, until_true};

pub struct Terminal {
    pub process: Owned,
    master: File,
    shown: Arc<Mutex<Vec<u8>>>,
    is_top: bool,
}

impl Terminal {
    /// Returns once the session's screen is drawn.
    pub fn attach(world: &World, id: &str) -> Self {
        let terminal = Self::run(world.command(&world.binary).args(["attach", id]));
        terminal.shows("\x1b[2J");
        terminal
    }

    pub fn run(command: &mut Command) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = pty::openpt(flags).unwrap();
        pty::unlockpt(&master).unwrap();
        let slave = || pty::ioctl_tiocgptpeer(&master, flags).unwrap();
        command.stdin(slave()).stdout(slave()).stderr(slave());
        let take_terminal = || {
            Ok(rustix::process::setsid()
                .and_then(|_| rustix::process::ioctl_tiocsctty(rustix::stdio::stdin()))?)
        };
        // SAFETY: both are bare system calls.
        unsafe { command.pre_exec(take_terminal) };
        resize(&master, 24, 80);
        let (process, master, shown) = (
            Owned::spawn(command),
            File::from(master),
            Arc::<Mutex<Vec<u8>>>::default(),
        );
        let (mut reader, sink) = (master.try_clone().unwrap(), Arc::clone(&shown));
        std::thread::spawn(move || {
            let mut buffer = [0; 16384];
            while let Ok(length @ 1..) = reader.read(&mut buffer) {
                sink.lock().unwrap().extend(&buffer[..length]);
            }
        });
        Self {
            process,
            master,
            shown,
            is_top: command.get_args().any(|word| word == "top"),
        }
    }

    pub fn press(&self, keys: &str) {
        (&self.master).write_all(keys.as_bytes()).unwrap();
    }

    pub fn resize(&self, rows: u16, cols: u16) {
        resize(&self.master, rows, cols);
    }

    pub fn shown(&self) -> String {
        String::from_utf8_lossy(&self.shown.lock().unwrap()).into_owned()
    }

    /// What a terminal of 24 rows and 80 columns shows after all that was printed, less a frame of
    /// `top` that has only partly arrived.
    pub fn screen(&self) -> String {
        let mut term = Term::new(Config::default(), &TermSize::new(80, 24), VoidListener);
        let shown = self.shown.lock().unwrap().clone();
        let whole = if self.is_top {
            whole_frames(&shown)
        } else {
            &shown
        };
        Processor::<StdSyncHandler>::new().advance(&mut term, whole);
        let row = |row| {
            term.grid()[Line(row)][..]
                .iter()
                .map(|cell| cell.c)
                .collect::<String>()
        };
        (0..24)
            .map(|at| row(at).trim_end().to_owned() + "\n")
            .collect()
    }

    #[track_caller]
    pub fn screen_with(&self, part: &str) -> String {
        self.screen_with_all(&[part])
    }

    #[track_caller]
    pub fn screen_with_all(&self, parts: &[&str]) -> String {
        let began = Instant::now();
        until(parts[0], || {
            let screen = self.screen();
            assert!(
                began.elapsed() < TIME_LIMIT / 2,
                "no {parts:?} in:\n{screen}"
            );
            parts
                .iter()
                .all(|part| screen.contains(part))
                .then_some(screen)
        })
    }

    #[track_caller]
    pub fn shows(&self, part: &str) {
        until_true(&format!("the terminal shows {part:?}"), || {
            self.shown().contains(part)
        });
    }

    pub fn is_cooked(&self) -> bool {
        termios::tcgetattr(&self.master)
            .unwrap()
            .local_modes
            .contains(LocalModes::ICANON | LocalModes::ECHO)
    }
}

/// `top` ends each frame by hiding the cursor, and shows it again when it gives up the screen.
fn whole_frames(shown: &[u8]) -> &[u8] {
    let last = |code: &str| memchr::memmem::rfind(shown, code.as_bytes());
    match (last("\x1b[?25l"), last("\x1b[?25h")) {
        (hidden, visible) if visible > hidden => shown,
        (hidden, _) => &shown[..hidden.unwrap_or(0)],
    }
}

fn resize(master: impl std::os::fd::AsFd, rows: u16, cols: u16) {
    termios::tcsetwinsize(
        master,
        Winsize {
            ws_row: rows,
            ws_col: cols,
            ws_xpixel: 0,
            ws_ypixel: 0,
        },
    )
    .unwrap();
}
