//! What keepers, servers and viewers say to each other.
//!
//! A frame is a little-endian `u32` length, a kind byte, and then JSON or a terminal's raw bytes.
//! A keeper outlives the binary that started it, so its greeting names its [`VERSION`], and a client
//! of another version sends it nothing. Only the framing and [`Event::Greeting`] must never change.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::error::{Code, Error};
use crate::permissions::Permissions;
use crate::sandbox::{Notice, Ruling};
use crate::ssh::Route;
use crate::store::disk::DiskLimit;
use crate::store::{Pane, SessionFolder, SessionInfo, Status, TraceIds};

/// Raise this with any change to a message, or to a type that a message contains.
pub(crate) const VERSION: u32 = 5;
/// The id of a connection's first request, which is `Start` or `Hello`.
pub(crate) const FIRST_ID: u64 = 1;
/// The id of a request whose sender waits for no reply.
pub(crate) const NO_ID: u64 = 0;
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
    pub(crate) confinement: Option<Permissions>,
    pub(crate) secrets: crate::secrets::Sources,
    pub(crate) route: Option<Route>,
    pub(crate) agent_writable: crate::store::AgentWritableDirs,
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
    /// Its start, with masks for its secrets. Only this is listed, echoed and logged.
    pub(crate) shown: String,
    /// Whether it may be a password, which is not to be listed or recorded until it has run something.
    #[serde(default)]
    pub(crate) is_withheld: bool,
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
pub(crate) struct InputOptions {
    /// The lengths of the named keys with which the text ends.
    pub(crate) keys: Vec<usize>,
    /// Whether what is before them is pasted. None leaves that to the keeper.
    pub(crate) paste: Option<bool>,
}

/// The call that sent a [`Request::Input`], for the audit log.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Typist {
    pub(crate) client: Option<String>,
    pub(crate) tool: String,
    pub(crate) trace_id: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    /// The one server that may run commands in the session.
    Driver {
        take_over: bool,
        agent: Option<String>,
    },
    Viewer {
        size: Option<Size>,
        pane: Option<Pane>,
    },
}

/// A request, with the id that its [`Event::Reply`] repeats.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Numbered<R = Request> {
    pub(crate) id: u64,
    pub(crate) request: R,
}

/// The requests marked "answered" get one [`Event::Reply`] each.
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
        options: InputOptions,
        #[serde(default)]
        typist: Typist,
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
    /// A person's keys, which travel in a raw frame.
    #[serde(skip)]
    Keys(Vec<u8>),
    /// Stands for a request that could not be parsed. Answered, with [`unknown_request`].
    #[serde(skip)]
    Unknown,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Event {
    /// The first message on the keeper's socket. [`read_secret`] explains `secret_fd`.
    Greeting {
        version: u32,
        secret_fd: i32,
    },
    Reply {
        id: u64,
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
    /// A call waits for the person, or no longer does.
    Question(Notice),
    /// The terminal's output for a viewer, which travels in a raw frame.
    #[serde(skip)]
    Output(Vec<u8>),
}

impl Event {
    /// An error reply that says nothing about the session.
    pub(super) fn refusal(id: u64, error: Error) -> Self {
        Self::Reply {
            id,
            status: Box::default(),
            answer: Err(error),
        }
    }
}

pub(super) fn unknown_request() -> Error {
    Code::Internal.because(format!(
        "the session's keeper speaks version {VERSION} of the protocol, and does not know this request. start_session gives a new session"
    ))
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

pub(crate) fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut frame = vec![0; HEADER_BYTES];
    serde_json::to_writer(&mut frame, message)?;
    seal(frame, JSON)
}

pub(super) fn encode_raw(bytes: &[u8]) -> io::Result<Vec<u8>> {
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

/// Takes the first whole frame out of `buffer`, and passes its kind and body to `parse`.
fn decode<T>(
    buffer: &mut Vec<u8>,
    parse: impl FnOnce(u8, &[u8]) -> io::Result<T>,
) -> io::Result<Option<T>> {
    let Some((&[a, b, c, d, kind], rest)) = buffer.split_first_chunk() else {
        return Ok(None);
    };
    let length = within_limit(u32::from_le_bytes([a, b, c, d]) as usize)?;
    let Some(body) = rest.get(..length) else {
        return Ok(None);
    };
    let message = parse(kind, body)?;
    buffer.drain(..HEADER_BYTES + length);
    release_spare(buffer);
    Ok(Some(message))
}

pub(super) fn decode_request(buffer: &mut Vec<u8>) -> io::Result<Option<Numbered>> {
    decode(buffer, |kind, body| {
        let (id, request) = match kind {
            RAW => (NO_ID, Request::Keys(body.to_vec())),
            _ => match serde_json::from_slice(body) {
                Ok(known) => return Ok(known),
                Err(_) => {
                    let unknown = serde_json::from_slice::<Numbered<IgnoredAny>>(body);
                    (
                        unknown.map_or(NO_ID, |unknown| unknown.id),
                        Request::Unknown,
                    )
                }
            },
        };
        Ok(Numbered { id, request })
    })
}

pub(crate) fn decode_event(buffer: &mut Vec<u8>) -> io::Result<Option<Event>> {
    decode(buffer, |kind, body| match kind {
        RAW => Ok(Event::Output(body.to_vec())),
        _ => Ok(serde_json::from_slice(body)?),
    })
}

/// Gives back the memory that one large message took.
pub(super) fn release_spare(buffer: &mut Vec<u8>) {
    const KEPT_BYTES: usize = 16 * 1024;
    if buffer.is_empty() {
        buffer.shrink_to(KEPT_BYTES);
    }
}

/// Reads the secret that [`Request::Hello`] needs. The keeper stores it in no file, since a profile
/// may allow reading those. It is read through `/proc/PID/fd`, which Landlock closes to every
/// confined process.
pub(crate) fn read_secret(socket: impl AsFd, secret_fd: i32) -> io::Result<String> {
    crate::sys::identity::read_peer_file(socket, secret_fd)
}
