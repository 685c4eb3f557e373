//! One stream on its way into its log.

use std::io;
use std::path::PathBuf;

use crate::output::{Cleaner, LogWriter};

pub(super) struct Capture {
    pub(super) cleaner: Cleaner,
    path: PathBuf,
    capacity: u64,
    log: Option<LogWriter>,
    /// Counts on when there is no log, so that readers see what was lost.
    end: u64,
}

impl Capture {
    /// The file is made when there is something to keep: most jobs write nothing to stderr.
    pub(super) fn new(path: PathBuf, capacity: u64) -> Self {
        Self {
            cleaner: Cleaner::default(),
            path,
            capacity,
            log: None,
            end: 0,
        }
    }

    pub(super) fn create_now(&mut self) -> io::Result<()> {
        self.log = Some(LogWriter::create(&self.path, self.capacity)?);
        Ok(())
    }

    /// Writes out what is new, and returns the log's end.
    pub(super) fn flush(&mut self) -> u64 {
        self.cleaner.drain(|update| {
            if self.log.is_none() && self.end == 0 {
                self.log = LogWriter::create(&self.path, self.capacity).ok();
            }
            self.end += update.text.len() as u64;
            if let Some(log) = &mut self.log {
                log.update(update);
            }
        });
        self.end
    }
}
