//! One stream on its way into its log.

use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::protocol::Spec;
use crate::output::{Cleaner, LogWriter, Update};
use crate::secrets::{Masker, Release, SharedFinder};
use crate::store::Stream;
use crate::store::disk::{DiskLimit, FREE_BYTES};

/// After this much silence, a few bytes with which a secret starts are taken for the end of a prompt.
const PAUSE: Duration = Duration::from_millis(50);

pub(super) struct Capture {
    pub(super) cleaner: Cleaner,
    pub(super) finder: SharedFinder,
    masker: Masker,
    /// When to flush again, since the masker holds text back.
    pub(super) release_at: Option<Instant>,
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
    pub(super) fn new(spec: &Spec, stream: Stream, finder: SharedFinder) -> Self {
        Self {
            cleaner: Cleaner::default(),
            finder,
            masker: Masker::default(),
            release_at: None,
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

    /// Writes out what is new, but for what may be the start of a secret. Returns the log's end.
    pub(super) fn flush(&mut self) -> u64 {
        self.release(Release::Nothing);
        if self.release_at.is_some_and(|at| at <= Instant::now()) {
            self.release(Release::Prompt);
        }
        self.end
    }

    /// Writes out what is new, and as much as `release` says of what may be the start of a secret.
    pub(super) fn release(&mut self, release: Release) {
        let mut cleaner = std::mem::take(&mut self.cleaner);
        cleaner.drain(|update| self.write(update, Release::Nothing));
        self.cleaner = cleaner;
        if release != Release::Nothing {
            if self.masker.held_bytes() > 0 {
                let (text, retracted) = ("", &[][..]);
                self.write(Update { text, retracted }, release);
            }
            self.release_at = None;
        }
    }

    fn write(&mut self, update: Update<'_>, release: Release) {
        // The files are looked at after the text was read, so they have whatever it quotes from them.
        let text = (self.masker).feed(self.finder.lock().secrets(), update.text, release);
        self.release_at = (self.masker.held_bytes() > 0).then(|| Instant::now() + PAUSE);
        let moved = update
            .retracted
            .iter()
            .filter_map(|&at| self.masker.moved(at));
        let (text, retracted) = (&*text, &moved.collect::<Vec<_>>()[..]);
        let is_first = self.end == 0;
        self.end += text.len() as u64;
        if self.end > self.allowed_end {
            // The more it has printed, the more it is likely to.
            self.allowed_end += self.disk.take(self.end - self.allowed_end, 4 * self.end);
        }
        if self.log.is_none() && is_first {
            self.log = LogWriter::create(&self.path, self.capacity).ok();
        }
        if let Some(log) = &mut self.log {
            log.update(Update { text, retracted });
        }
    }
}
