//! One stream on its way into its log.

use std::io;
use std::path::PathBuf;

use super::protocol::Spec;
use crate::output::{Cleaner, LogWriter};
use crate::store::Stream;
use crate::store::disk::{DiskLimit, FREE_BYTES};

pub(super) struct Capture {
    pub(super) cleaner: Cleaner,
    path: PathBuf,
    capacity: u64,
    log: Option<LogWriter>,
    /// Keeps growing even if the log could not be created, so that readers see how much was lost.
    end: u64,
    disk: DiskLimit,
    /// How far the log may grow before more credit has to be taken.
    allowed_end: u64,
}

impl Capture {
    /// The file is made when there is something to keep: most jobs write nothing to stderr.
    pub(super) fn new(spec: &Spec, stream: Stream) -> Self {
        Self {
            cleaner: Cleaner::default(),
            path: spec.folder.log(stream),
            capacity: spec.log_bytes,
            disk: spec.disk.clone(),
            allowed_end: FREE_BYTES,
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
            let is_first = self.end == 0;
            self.end += update.text.len() as u64;
            if self.end > self.allowed_end {
                // The more it has printed, the more it is likely to.
                self.allowed_end += self.disk.take(self.end - self.allowed_end, 4 * self.end);
            }
            if self.log.is_none() && is_first {
                self.log = LogWriter::create(&self.path, self.capacity).ok();
            }
            if let Some(log) = &mut self.log {
                log.update(update);
            }
        });
        self.end
    }
}
