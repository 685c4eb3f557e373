//! `host.json`: what a keeper says about its session, for anyone to read without disturbing it.
//!
//! The keeper holds a lock on the file while it lives, so the lock, not a process id that may have
//! been reused, tells whether it does.

use std::fs::{File, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};

use super::files::private_file;
use super::session_folder::{SessionFolder, Stream};
use super::status::{Phase, SessionInfo, Status};

const FORMAT: u32 = 1;
const MAX_STATUS_BYTES: u64 = 256 * 1024;
const MAX_READ_ATTEMPTS: usize = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StatusFile {
    format: u32,
    /// Only a hint at where to look for the holder of the lock.
    pub(crate) pid: u32,
    pub(crate) about: SessionInfo,
    pub(crate) status: Status,
}

#[derive(Clone, Debug)]
pub(crate) struct StatusProbe {
    pub(crate) file: StatusFile,
    /// An ended session keeps its keeper for as long as something that it started is running.
    pub(crate) has_keeper: bool,
    /// The keeper died without ending the session, so its processes may be left.
    pub(crate) lost_keeper: bool,
}

impl StatusFile {
    pub(crate) fn probe(folder: &SessionFolder) -> io::Result<StatusProbe> {
        let mut attempt = 1;
        loop {
            match Self::probe_once(folder) {
                // The read overlapped a write.
                Err(e) if e.kind() == io::ErrorKind::InvalidData && attempt < MAX_READ_ATTEMPTS => {
                    attempt += 1;
                }
                outcome => return outcome,
            }
        }
    }

    /// Stops a session from being listed as interrupted. Its keeper must be gone.
    pub(crate) fn dismiss(folder: &SessionFolder) {
        let Ok(StatusProbe {
            mut file,
            lost_keeper,
            ..
        }) = Self::probe(folder)
        else {
            return;
        };
        if file.status.interrupted.take().is_some() || lost_keeper {
            let path = folder.status_file();
            let length = std::fs::metadata(&path).map_or(0, |file| file.len() as usize);
            let open = private_file().write(true).open(path);
            // If this fails, it is listed as interrupted until it is cleared.
            let _ = open.and_then(|open| {
                StatusWriter {
                    file: open,
                    length,
                    content: file,
                }
                .store()
            });
        }
    }

    fn probe_once(folder: &SessionFolder) -> io::Result<StatusProbe> {
        let file = File::open(folder.status_file())?;
        // Test the lock before reading: once it is free, the text cannot change.
        let has_keeper = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        let mut text = Vec::with_capacity(4096);
        file.take(MAX_STATUS_BYTES).read_to_end(&mut text)?;
        let mut stored: Self = serde_json::from_slice(&text)?;
        if stored.format > FORMAT {
            return Err(io::Error::other("a newer mcp-wezterm started this session"));
        }
        // The id selects the folder to clear and the processes to kill, so it has to match.
        if !folder.path().ends_with(stored.about.id.as_str()) {
            return Err(io::Error::other("its status file is another session's"));
        }
        let lost_keeper = !has_keeper && (!stored.status.is_ended() || stored.status.has_leftovers);
        if !has_keeper {
            stored.status.lose_keeper(folder);
        }
        Ok(StatusProbe {
            file: stored,
            has_keeper,
            lost_keeper,
        })
    }
}

impl Status {
    /// Settles the status of a session whose keeper is gone, whether or not it stored a last status.
    pub(crate) fn lose_keeper(&mut self, folder: &SessionFolder) {
        (self.pane, self.waiting, self.full_screen) = (None, None, false);
        self.has_leftovers = false;
        if self.is_ended() {
            return;
        }
        self.interrupt();
        (self.phase, self.killed) = (Phase::Ended, true);
        self.measure_logs(folder);
        if let Some(run) = self.run.as_mut().filter(|run| !run.finished) {
            self.output_end = self.ends[0];
            run.note = Some("its keeper process died, so the exit code is unknown".into());
        }
    }

    /// Brings `ends` up to date, since a keeper does not store its status for new output alone.
    pub(crate) fn measure_logs(&mut self, folder: &SessionFolder) {
        for stream in Stream::BOTH {
            let kept = folder.reader(stream).and_then(|log| log.kept());
            let end = &mut self.ends[stream as usize];
            *end = kept.map_or(*end, |kept| kept.end.max(*end));
        }
    }
}

/// The keeper's handle on the file, which holds the lock.
pub(crate) struct StatusWriter {
    file: File,
    length: usize,
    pub(crate) content: StatusFile,
}

impl StatusWriter {
    pub(crate) fn create(
        folder: &SessionFolder,
        about: SessionInfo,
        status: Status,
    ) -> io::Result<Self> {
        let file = private_file()
            .write(true)
            .create_new(true)
            .open(folder.status_file())?;
        file.lock()?;
        let content = StatusFile {
            format: FORMAT,
            pid: std::process::id(),
            about,
            status,
        };
        let mut this = Self {
            file,
            length: 0,
            content,
        };
        this.store()?;
        Ok(this)
    }

    /// Overwrites in place: one system call, and it still works on a full disk.
    pub(crate) fn store(&mut self) -> io::Result<()> {
        let mut text = serde_json::to_vec(&self.content)?;
        self.length = self.length.max(text.len());
        text.resize(self.length, b' ');
        self.file.write_all_at(&text, 0)
    }
}
