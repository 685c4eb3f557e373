//! `host.json`: what a host says about its session, for anyone to read without disturbing it.
//!
//! The host holds a lock on the file while it lives, so the lock, not a process id that may have
//! been reused, tells whether it does.

use std::fs::{File, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};

use super::folder::private_file;
use super::{About, Phase, SessionFolder, Status, Stream};

const FORMAT: u32 = 1;
const MAX_CARD_BYTES: u64 = 256 * 1024;
const MAX_READ_ATTEMPTS: usize = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Card {
    format: u32,
    /// Only a hint at where to look for the holder of the lock.
    pub(crate) pid: u32,
    pub(crate) about: About,
    pub(crate) status: Status,
}

#[derive(Clone, Debug)]
pub(crate) struct Seen {
    pub(crate) card: Card,
    /// An ended session keeps its host for as long as something that it started is running.
    pub(crate) has_host: bool,
    /// The host died without ending the session, so its processes may be left.
    pub(crate) lost_host: bool,
}

impl Card {
    pub(crate) fn look(folder: &SessionFolder) -> io::Result<Seen> {
        let mut attempt = 1;
        loop {
            match Self::look_once(folder) {
                // The read overlapped a write.
                Err(e) if e.kind() == io::ErrorKind::InvalidData && attempt < MAX_READ_ATTEMPTS => {
                    attempt += 1;
                }
                outcome => return outcome,
            }
        }
    }

    fn look_once(folder: &SessionFolder) -> io::Result<Seen> {
        let file = File::open(folder.card())?;
        // The lock first: once it is free, the text is final.
        let has_host = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        let mut text = Vec::with_capacity(4096);
        file.take(MAX_CARD_BYTES).read_to_end(&mut text)?;
        let mut card: Self = serde_json::from_slice(&text)?;
        if card.format > FORMAT {
            return Err(io::Error::other("a newer mcp-wezterm started this session"));
        }
        // The id leads to the folder and the processes that are acted on.
        if !folder.path().ends_with(card.about.id.as_str()) {
            return Err(io::Error::other("its status file is another session's"));
        }
        let lost_host = !has_host && !card.status.is_ended();
        if !has_host {
            card.status.lose_host(folder);
        }
        Ok(Seen {
            card,
            has_host,
            lost_host,
        })
    }
}

impl Status {
    /// Settles the status of a session whose host is gone, whether it said goodbye or not.
    pub(crate) fn lose_host(&mut self, folder: &SessionFolder) {
        (self.pane, self.waiting) = (None, None);
        if self.is_ended() {
            return;
        }
        (self.phase, self.killed) = (Phase::Ended, true);
        for stream in Stream::BOTH {
            let kept = folder.reader(stream).and_then(|log| log.kept());
            let end = &mut self.ends[stream as usize];
            *end = kept.map_or(*end, |kept| kept.end.max(*end));
        }
        if let Some(run) = self.run.as_mut().filter(|run| !run.finished) {
            self.output_end = self.ends[0];
            run.note = Some("its host process died, so the exit code is unknown".into());
        }
    }
}

/// The host's end.
pub(crate) struct CardFile {
    file: File,
    length: usize,
    pub(crate) card: Card,
}

impl CardFile {
    pub(crate) fn create(folder: &SessionFolder, about: About, status: Status) -> io::Result<Self> {
        let file = private_file()
            .write(true)
            .create_new(true)
            .open(folder.card())?;
        file.lock()?;
        let card = Card {
            format: FORMAT,
            pid: std::process::id(),
            about,
            status,
        };
        let mut this = Self {
            file,
            length: 0,
            card,
        };
        this.store()?;
        Ok(this)
    }

    /// Overwrites in place: one system call, and it still works on a full disk.
    pub(crate) fn store(&mut self) -> io::Result<()> {
        let mut text = serde_json::to_vec(&self.card)?;
        self.length = self.length.max(text.len());
        text.resize(self.length, b' ');
        self.file.write_all_at(&text, 0)
    }
}
