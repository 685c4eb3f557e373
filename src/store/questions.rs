//! The questions that wait for the person, as any terminal lists and answers them.
//!
//! A question's text may hold a password, so it stays in a memory file of its server. On disk there
//! is only an empty card, whose name says where that file is. So a question goes with its server,
//! and no confined process can read it.

mod card;
mod posting;
mod question;

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::time::Duration;

use rustix::fs::FlockOperation;
use rustix::process::{Flock, FlockType};

use super::files::private_file;
use super::folder::StateFolder;
use crate::clock::patience;
use crate::error::{Code, Error, Result};
use crate::reason::PersonsReason;
use crate::sys::{connect_socket, create_private_folder, memory_file};
use crate::text::excerpt;
use card::{Card, Proven, ProvenReply, socket};
pub(crate) use posting::{Posting, read_reply};
pub(crate) use question::{OpenQuestion, Reply};

/// How long an answer waits for a server, which may be stopped.
const PATIENCE: Duration = Duration::from_secs(5);
const MAX_VERDICT_BYTES: u64 = 16 * 1024;

/// Those of all live servers, oldest first. No server is spoken to, so none can hold this up.
pub(crate) fn open(state: &StateFolder) -> Vec<OpenQuestion> {
    let posted = read_cards(state, |_| true);
    let mut all: Vec<_> = posted.map(|proven| proven.content).collect();
    all.sort_by(|a, b| (a.asked_at, &a.id).cmp(&(b.asked_at, &b.id)));
    // A question has two cards while one replaces the other.
    all.dedup_by(|a, b| a.id == b.id);
    all
}

/// A card that cannot be read may have been replaced since it was listed, so then all are listed again.
fn read_cards(
    state: &StateFolder,
    is_wanted: impl Fn(&Card) -> bool,
) -> impl Iterator<Item = Proven> {
    let read = || Card::all(state).filter(&is_wanted).map(|card| card.read());
    let whole: Option<Vec<_>> = read().collect();
    whole
        .unwrap_or_else(|| read().flatten().collect())
        .into_iter()
}

/// Blocks until the server has taken the answer, or has refused it. A `reason` goes with a no.
pub(crate) fn answer(
    state: &StateFolder,
    id: &str,
    reply: Reply,
    reason: Option<PersonsReason>,
) -> Result<()> {
    let secret = read_cards(state, |card| card.id == id)
        .next()
        .ok_or_else(|| not_open(id))?
        .secret;
    let send = || -> io::Result<Result<()>> {
        let proven = ProvenReply {
            secret,
            content: reply,
            reason,
        };
        let file = memory_file(&serde_json::to_vec(&proven)?)?;
        let mut stream = connect_socket(&socket(state, id))?;
        stream.set_nonblocking(false)?;
        stream.set_read_timeout(Some(patience(PATIENCE)))?;
        stream.write_all(&file.as_raw_fd().to_be_bytes())?;
        let mut verdict = Vec::new();
        stream.take(MAX_VERDICT_BYTES).read_to_end(&mut verdict)?;
        Ok(serde_json::from_slice(&verdict)?)
    };
    send().unwrap_or_else(|cause| {
        use io::ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, NotFound, UnexpectedEof, WouldBlock};
        Err(match cause.kind() {
            NotFound | ConnectionRefused | ConnectionReset | BrokenPipe | UnexpectedEof => not_open(id),
            WouldBlock => Code::Busy.because(
                "the server that asks does not respond, and may be stopped. Let its client go on, then answer again",
            ),
            _ => Error::system("pass on the answer", &cause),
        })
    })
}

pub(crate) fn not_open(id: &str) -> Error {
    Code::InvalidArgument.because(format!(
        "no open question has the id `{}`: it may have been answered or withdrawn, or have expired. `mcp-wezterm questions` lists the open ones",
        excerpt(id)
    ))
}

/// Held by each `top`. While one exists, `CONFIRM_METHOD: terminal` can ask.
pub(crate) struct Watcher {
    _lock: File,
}

impl Watcher {
    pub(crate) fn new(state: &StateFolder) -> io::Result<Self> {
        create_private_folder(&state.questions())?;
        let file = private_file()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(state.watchers())?;
        // A record lock, since a server can test for one without taking it.
        rustix::fs::fcntl_lock(&file, FlockOperation::NonBlockingLockShared)?;
        Ok(Self { _lock: file })
    }
}

/// Whether another process has a [`Watcher`].
pub(crate) fn is_watched(state: &StateFolder) -> bool {
    private_file()
        .read(true)
        .open(state.watchers())
        .is_ok_and(|file| {
            let holder = rustix::process::fcntl_getlk(&file, &Flock::from(FlockType::WriteLock));
            holder.is_ok_and(|holder| holder.is_some())
        })
}

/// The right to show a dialog, which lasts until the file is closed. None while another server has it.
pub(crate) fn take_dialog(state: &StateFolder) -> std::io::Result<Option<std::fs::File>> {
    // A folder can be locked like a file, and this one exists even on a full disk.
    let folder = std::fs::File::open(state.sockets())?;
    Ok(folder.try_lock().is_ok().then_some(folder))
}
