//! The empty file that leads to a question in its server's memory.

use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use rustix::fs::{Mode, OFlags};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::question::{OpenQuestion, Reply};
use crate::reason::PersonsReason;
use crate::store::folder::StateFolder;

/// Well above the largest call, with each of its characters spelt out.
const MAX_QUESTION_BYTES: u64 = 256 * 1024 * 1024;

/// A question, with the secret that only a reader of the question has.
#[derive(Serialize, Deserialize)]
pub(super) struct Proven {
    pub(super) secret: String,
    pub(super) content: OpenQuestion,
}

/// An answer, with that secret.
#[derive(Serialize, Deserialize)]
pub(super) struct ProvenReply {
    pub(super) secret: String,
    pub(super) content: Reply,
    pub(super) reason: Option<PersonsReason>,
}

/// Its name is `ID.PID.DESCRIPTOR`.
pub(super) struct Card {
    pub(super) id: String,
    pub(super) pid: i32,
    pub(super) fd: i32,
}

impl Card {
    pub(super) fn all(state: &StateFolder) -> impl Iterator<Item = Self> + use<> {
        let entries = fs::read_dir(state.questions())
            .into_iter()
            .flatten()
            .flatten();
        entries.filter_map(|entry| {
            let name = entry.file_name();
            let mut parts = name.to_str()?.splitn(3, '.');
            Some(Self {
                id: parts.next()?.into(),
                pid: parts.next()?.parse().ok()?,
                fd: parts.next()?.parse().ok()?,
            })
        })
    }

    pub(super) fn path(&self, state: &StateFolder) -> PathBuf {
        state
            .questions()
            .join(format!("{}.{}.{}", self.id, self.pid, self.fd))
    }

    /// None once the question is closed, since its PID and descriptor may then be reused.
    pub(super) fn read(&self) -> Option<Proven> {
        read_memory_file::<Proven>(self.pid, self.fd, MAX_QUESTION_BYTES)
            .filter(|proven| proven.content.id == self.id)
    }
}

/// The JSON in a memory file of another process. Any other kind of file is left unopened, since
/// reading a pipe or terminal would take its data away.
pub(super) fn read_memory_file<T: DeserializeOwned>(
    pid: i32,
    fd: i32,
    max_bytes: u64,
) -> Option<T> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let handle = rustix::fs::open(format!("/proc/{pid}/fd/{fd}"), flags, Mode::empty()).ok()?;
    let path = format!("/proc/self/fd/{}", handle.as_raw_fd());
    fs::read_link(&path)
        .ok()?
        .to_str()?
        .starts_with("/memfd:")
        .then_some(())?;
    serde_json::from_reader(BufReader::new(File::open(path).ok()?.take(max_bytes))).ok()
}

/// Where the question's server takes the answer.
pub(super) fn socket(state: &StateFolder, id: &str) -> PathBuf {
    state.sockets().join(format!("question-{id}"))
}
