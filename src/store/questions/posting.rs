//! The server's side: putting a question up, and judging who answers it. All of this blocks.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;

use super::card::{Card, Proven, ProvenReply, read_memory_file, socket};
use super::question::{OpenQuestion, Reply};
use crate::error::{Code, Result};
use crate::reason::PersonsReason;
use crate::store::files::private_file;
use crate::store::folder::StateFolder;
use crate::sys::{bind_socket, connect_socket, identity, lineage, memory_file};

const MAX_REPLY_BYTES: u64 = 8 * 1024;

/// The question is listed until this is dropped.
pub(crate) struct Posting {
    _memory: File,
    /// Held open, so that whoever watches the folder hears of this server's death.
    _card: File,
    pub(crate) card_path: PathBuf,
}

impl Posting {
    /// The socket on which the question is answered, and its path. It has to be there first.
    pub(crate) fn listen(state: &StateFolder, id: &str) -> io::Result<(UnixListener, PathBuf)> {
        crate::store::reserve::with_room(state, || state.create_all())?;
        clear_dead(state);
        let path = socket(state, id);
        Ok((bind_socket(&path)?, path))
    }

    pub(crate) fn new(
        state: &StateFolder,
        question: OpenQuestion,
        secret: String,
    ) -> io::Result<Self> {
        let id = question.id.clone();
        let memory = memory_file(&serde_json::to_vec(&Proven {
            secret,
            content: question,
        })?)?;
        let card = Card {
            id,
            pid: rustix::process::getpid().as_raw_pid(),
            fd: memory.as_raw_fd(),
        };
        let card_path = card.path(state);
        Ok(Self {
            _memory: memory,
            _card: private_file()
                .write(true)
                .create(true)
                .truncate(true)
                .open(&card_path)?,
            card_path,
        })
    }
}

/// Removes what killed servers left behind.
fn clear_dead(state: &StateFolder) {
    use io::ErrorKind::{ConnectionRefused, NotFound};
    for card in Card::all(state) {
        let socket = socket(state, &card.id);
        if connect_socket(&socket)
            .is_err_and(|cause| matches!(cause.kind(), ConnectionRefused | NotFound))
        {
            let _ = (fs::remove_file(socket), fs::remove_file(card.path(state)));
        }
    }
}

/// Reads the answer from the memfd `fd` of the process at the other end of `stream`, if that process is the
/// person's. The answer is not sent on the socket, because a socket can be passed to another process, and the
/// PID of the one that connected can be reused.
pub(crate) fn read_reply(
    stream: impl AsFd,
    fd: i32,
    secret: &str,
) -> Result<(Reply, Option<PersonsReason>)> {
    let refusal = |why: &str| {
        Code::Denied.because(format!(
            "the server takes no answer from this process: {why}. The person has to answer in a terminal of their own"
        ))
    };
    let peer = identity::peer_pid(stream).map_err(|cause| refusal(&cause.to_string()))?;
    let proven = read_memory_file::<ProvenReply>(peer.as_raw_pid(), fd, MAX_REPLY_BYTES);
    if let Some(doubt) = lineage::doubt_about(peer) {
        return Err(refusal(doubt));
    }
    let proven = proven.filter(|proven| proven.secret == secret);
    proven
        .map(|proven| (proven.content, proven.reason))
        .ok_or_else(|| refusal("it does not have the question's secret"))
}
