//! Runs one of the person's own programs outside the walls, where it can use their logins.
//!
//! It has the keeper's environment, which is the person's and never a command's. It has no terminal to
//! prompt on, can neither read nor run what agents can write, and cannot listen on a socket.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::event::PollFlags;

use super::lender::Lender;
use crate::environment::{distrusted_now, own_command};
use crate::paths::real;
use crate::sandbox::guard::screen::Screen;
use crate::sys::awaited::Awaited;
use crate::sys::{self, in_own_session, memory_file};
use crate::text::inert;

/// For each of stdout and stderr.
const MAX_OUTPUT_BYTES: u64 = 64 << 20;
/// What is left on a disk that a program fills.
const MIN_FREE_BYTES: u64 = 256 << 20;
/// How often the size of the output and the free space are looked at.
const RECHECK: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub(in crate::sandbox) enum OutsideError {
    #[error(
        "{0} is not on the person's PATH, outside the folders that agents can write. Have them install it"
    )]
    Missing(String),
    #[error(
        "the person's {0} did not finish within {1} s. It may be waiting for a passphrase or a touch of their key"
    )]
    TimedOut(String, u64),
    #[error("the person's {0} printed more than 64 MiB")]
    TooMuchOutput(String),
    #[error(
        "the disk of the state folder has less than 256 MiB free. Have the person free some, or run `mcp-wezterm prune`"
    )]
    DiskFull,
    #[error("the command no longer waits")]
    Abandoned,
    #[error("cannot run the person's program: {0}")]
    System(#[from] io::Error),
}

pub(in crate::sandbox) struct Outside<'a> {
    /// For its arguments and variables. Its working folder is `/`.
    pub(in crate::sandbox) command: Command,
    /// Without one, it reads nothing. [`memory_file`] makes one of bytes.
    pub(in crate::sandbox) input: Option<OwnedFd>,
    /// Without one, what it prints is in [`Finished::stdout`].
    pub(in crate::sandbox) output: Option<OwnedFd>,
    /// A socket. When its other end is closed, the program is ended.
    pub(in crate::sandbox) caller: Option<BorrowedFd<'a>>,
    /// Folders of the keeper's own that it may use, even if they lie in a project.
    pub(in crate::sandbox) own_folders: Vec<PathBuf>,
    /// A folder to which it writes without a limit of its own.
    pub(in crate::sandbox) fills: Option<&'a Path>,
    name: String,
    lender: &'a Lender,
}

pub(in crate::sandbox) struct Finished {
    pub(in crate::sandbox) code: i32,
    pub(in crate::sandbox) stdout: Vec<u8>,
    /// It may hold a secret, so it must not reach the command as it is.
    pub(in crate::sandbox) stderr: String,
    /// The first file of an agent's that it was kept from, as a clause for an error.
    pub(in crate::sandbox) kept_from: Option<String>,
}

impl<'a> Outside<'a> {
    /// `name` is looked up on the person's `PATH`, unless it is absolute.
    pub(in crate::sandbox) fn new(lender: &'a Lender, name: &str) -> Result<Self, OutsideError> {
        Ok(Self {
            command: own_command(name).ok_or_else(|| OutsideError::Missing(inert(name)))?,
            input: None,
            output: None,
            caller: None,
            own_folders: Vec::new(),
            fills: None,
            name: inert(name),
            lender,
        })
    }

    /// Blocks. After an error, the program's process group is killed.
    pub(in crate::sandbox) fn run(self, time_limit: Duration) -> Result<Finished, OutsideError> {
        check_room(self.fills)?;
        let (mut command, permissions) = (self.command, &self.lender.permissions);
        let (stdout, stderr) = (memory_file(&[])?, memory_file(&[])?);
        let nothing = || File::open("/dev/null").map(OwnedFd::from);
        let captured = || stdout.try_clone().map(OwnedFd::from);
        command
            .stdin(self.input.map_or_else(nothing, Ok)?)
            .stdout(self.output.map_or_else(captured, Ok)?)
            .stderr(stderr.try_clone()?);
        in_own_session(&mut command);

        let mut closed = distrusted_now();
        closed.extend_from_slice(&self.lender.writable);
        closed.push(real(&permissions.state.projects));
        let screen = Screen::new(closed, &self.own_folders);
        let child = Awaited::start(|| screen.run(move || command.spawn()))?;

        let deadline = Instant::now() + time_limit;
        let mut interests = vec![(child.as_fd(), PollFlags::IN)];
        interests.extend(self.caller.map(|socket| (socket, PollFlags::empty())));
        let code = loop {
            let ready = sys::wait(&interests, Some(deadline.min(Instant::now() + RECHECK)))?;
            if stdout.metadata()?.len().max(stderr.metadata()?.len()) > MAX_OUTPUT_BYTES {
                return Err(OutsideError::TooMuchOutput(self.name));
            } else if let Some(code) = child.exit_code() {
                break code;
            } else if ready.get(1).is_some_and(|caller| !caller.is_empty()) {
                return Err(OutsideError::Abandoned);
            } else if Instant::now() >= deadline {
                return Err(OutsideError::TimedOut(self.name, time_limit.as_secs()));
            }
            check_room(self.fills)?;
        };
        Ok(Finished {
            code,
            stdout: content(stdout)?,
            stderr: String::from_utf8_lossy(&content(stderr)?).into_owned(),
            kept_from: screen.refused().map(|file| {
                let file = inert(&file.to_string_lossy());
                format!("it was kept from {file}, which agents can write")
            }),
        })
    }
}

/// Some file systems tell no size.
fn check_room(folder: Option<&Path>) -> Result<(), OutsideError> {
    let disk = folder.and_then(|folder| rustix::fs::statvfs(folder).ok());
    match disk.filter(|disk| disk.f_blocks > 0) {
        Some(disk) if disk.f_bavail.saturating_mul(disk.f_frsize) < MIN_FREE_BYTES => {
            Err(OutsideError::DiskFull)
        }
        _ => Ok(()),
    }
}

fn content(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    io::Seek::rewind(&mut file)?;
    file.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}
