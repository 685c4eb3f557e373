//! What keepers, servers and viewers say to each other.
//!
//! A frame is a little-endian `u32` length, a kind byte, and then JSON or a terminal's raw bytes.
//! Keepers outlive the binary that started them: add messages and defaulted fields, change none, and
//! look at [`Event::Greeting`]'s version before sending a new message.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::sandbox::Confinement;
use crate::sandbox::network::{Notice, Ruling};
use crate::ssh::Route;
use crate::store::disk::DiskLimit;
use crate::store::{Pane, SessionFolder, SessionInfo, Status, TraceIds};

pub(crate) const VERSION: u32 = 1;
/// A command and its stdin of 1 MiB each, with every byte escaped.
const MAX_FRAME_BYTES: usize = 16 << 20;
const HEADER_BYTES: usize = 5;
const JSON: u8 = b'J';
const RAW: u8 = b'R';

/// Start-up settings shared by jobs and sessions.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Spec {
    pub(crate) about: SessionInfo,
    pub(crate) folder: SessionFolder,
    pub(crate) cwd: Option<String>,
    /// Added to the keeper's own environment, or to the remote one.
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) log_bytes: u64,
    pub(crate) disk: DiskLimit,
    pub(crate) confinement: Option<Confinement>,
    pub(crate) route: Option<Route>,
    pub(crate) distrust: crate::store::Distrust,
    pub(crate) work: Work,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Work {
    Shell {
        idle_ttl: Option<Duration>,
        /// What the caller asked for, if anything.
        size: Option<Size>,
    },
    Job {
        order: ApprovedCommand,
        stdin: Option<String>,
    },
}

/// A command that the policy has allowed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ApprovedCommand {
    pub(crate) command: String,
    pub(crate) timeout: Option<Duration>,
    pub(crate) label: TraceIds,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Size {
    pub(crate) rows: u16,
    pub(crate) cols: u16,
}

impl Size {
    /// Without a viewer. Wide, since programs such as `ps` cut what does not fit.
    pub(crate) const DEFAULT: Self = Self {
        rows: 36,
        cols: 200,
    };
    pub(crate) const MIN: Self = Self { rows: 2, cols: 2 };
    pub(crate) const MAX: Self = Self {
        rows: 300,
        cols: 1000,
    };
}

/// How the text of a [`Request::Input`] is to arrive.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Manner {
    /// The lengths of the named keys with which the text ends.
    pub(crate) keys: Vec<usize>,
    /// Whether what is before them is pasted. None leaves that to the keeper.
    pub(crate) paste: Option<bool>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    /// The one server that may run commands in the session.
    Driver {
        take_over: bool,
        /// Whether it answers [`Event::Network`], which an older server passes over.
        #[serde(default)]
        can_ask: bool,
        #[serde(default)]
        agent: Option<String>,
    },
    Viewer {
        size: Option<Size>,
        pane: Option<Pane>,
    },
}

/// Those marked "answered" get one [`Event::Reply`] each, in order.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Request {
    /// The first message to a new keeper. Answered.
    Start(Box<Spec>),
    /// The first message on the keeper's socket. Answered.
    Hello {
        secret: String,
        role: Role,
    },
    /// Answered, with a fresh status.
    Sync,
    /// Answered.
    Screen,
    /// Refused unless the command numbered `after` is still the last. Answered.
    Run {
        order: ApprovedCommand,
        after: u64,
    },
    /// Keys for the command numbered `run`. Answered.
    Input {
        text: String,
        run: u64,
        #[serde(default)]
        manner: Manner,
    },
    /// Asks for one status as soon as [`Status::progress`] is no longer this.
    Watch([u64; 2]),
    Stop {
        run: u64,
    },
    /// Ends everything that the session started.
    Kill,
    /// Closes the terminal, as closing its window would.
    HangUp,
    Resize(Size),
    /// The answer to a [`Notice::Asked`].
    Ruled {
        id: u64,
        ruling: Ruling,
    },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Event {
    /// See [`read_secret`].
    Greeting {
        version: u32,
        secret_fd: i32,
    },
    Reply {
        status: Box<Status>,
        answer: Result<Answer, Error>,
    },
    Status(Box<Status>),
    /// Input from the agent that a program left unread.
    Unread(String),
    /// Another server took the session over.
    Displaced,
    /// The job and all that it started are over, and the keeper can take another.
    Free,
    /// A connection waits for the person, or no longer does.
    Network(Notice),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Answer {
    Done,
    Screen(Screen),
    /// The input went to the program when the log ended at `at`.
    Written {
        at: u64,
        echoed: bool,
    },
    /// The command ended first, so nothing was written.
    Missed,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Screen {
    pub(crate) screen: String,
    pub(crate) rows: usize,
    pub(crate) cols: usize,
    pub(crate) cursor_row: usize,
    pub(crate) cursor_col: usize,
    pub(crate) highlights: Vec<Highlight>,
    /// Whether the program has yet to react to input.
    pub(crate) is_stale: bool,
}

/// Text that stands out by reverse video or its background. `end_col` is the first column after it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Highlight {
    pub(crate) row: usize,
    pub(crate) start_col: usize,
    pub(crate) end_col: usize,
    pub(crate) text: String,
}

pub(crate) enum Frame<T> {
    Message(T),
    Raw(Vec<u8>),
}

pub(crate) fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut frame = vec![0; HEADER_BYTES];
    serde_json::to_writer(&mut frame, message)?;
    seal(frame, JSON)
}

pub(crate) fn encode_raw(bytes: &[u8]) -> io::Result<Vec<u8>> {
    seal([&[0; HEADER_BYTES], bytes].concat(), RAW)
}

fn seal(mut frame: Vec<u8>, kind: u8) -> io::Result<Vec<u8>> {
    let length = within_limit(frame.len() - HEADER_BYTES)? as u32;
    frame[..4].copy_from_slice(&length.to_le_bytes());
    frame[4] = kind;
    Ok(frame)
}

fn within_limit(length: usize) -> io::Result<usize> {
    let fits = length <= MAX_FRAME_BYTES;
    fits.then_some(length)
        .ok_or_else(|| io::Error::other("the message is over 16 MiB"))
}

/// Takes the first whole frame out of `buffer`. Messages of a newer version are passed over.
pub(crate) fn decode<T: DeserializeOwned>(buffer: &mut Vec<u8>) -> io::Result<Option<Frame<T>>> {
    while let Some((&[a, b, c, d, kind], rest)) = buffer.split_first_chunk() {
        let length = within_limit(u32::from_le_bytes([a, b, c, d]) as usize)?;
        let Some(body) = rest.get(..length) else {
            break;
        };
        let frame = match kind {
            RAW => Some(Frame::Raw(body.to_vec())),
            _ => serde_json::from_slice(body).ok().map(Frame::Message),
        };
        buffer.drain(..HEADER_BYTES + length);
        release_spare(buffer);
        if frame.is_some() {
            return Ok(frame);
        }
    }
    Ok(None)
}

/// Gives back the memory that one large message took.
pub(super) fn release_spare(buffer: &mut Vec<u8>) {
    const KEPT_BYTES: usize = 16 * 1024;
    if buffer.is_empty() {
        buffer.shrink_to(KEPT_BYTES);
    }
}

/// Reads the secret that [`Request::Hello`] needs. It is in none of the keeper's files, since a profile's paths may cover
/// those. It is read through `/proc/PID/fd`, which Landlock closes to every confined process.
pub(crate) fn read_secret(socket: impl AsFd, secret_fd: i32) -> io::Result<String> {
    crate::sys::identity::read_peer_file(socket, secret_fd)
}
