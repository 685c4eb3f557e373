//! A person's terminal, with `mcp-wezterm attach` running in it.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{Arc, Mutex};

use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, LocalModes, Winsize};

use super::{Owned, World, until_true};

pub struct Terminal {
    pub process: Owned,
    master: File,
    shown: Arc<Mutex<Vec<u8>>>,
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
