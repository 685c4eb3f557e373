//! The log's newest text: what is not written out yet, and what a program may still redraw.

use super::line::MAX_REDRAWN_BYTES;

/// Lines further back than this can no longer be redrawn.
const MAX_KEPT_BYTES: usize = 32 * 1024;

/// What has to be done to the log: `text` is added, and then the lines are retracted.
pub struct Update<'a> {
    pub text: &'a str,
    /// The offsets of newlines that are to become CRs, which supersedes their lines.
    pub retracted: &'a [u64],
}

#[derive(Default)]
pub(super) struct Recent {
    pub(super) text: String,
    /// The offset in the log at which `text` starts.
    base: u64,
    /// How much of `text` is in the log already.
    drained: usize,
    /// No line that starts before this offset may be redrawn.
    floor: u64,
    retracted: Vec<u64>,
}

impl Recent {
    pub(super) fn end(&self) -> u64 {
        self.base + self.text.len() as u64
    }

    pub(super) fn undrained_bytes(&self) -> usize {
        self.text.len() - self.drained
    }

    /// What has been written so far stays as it is.
    pub(super) fn settle(&mut self) {
        self.floor = self.end();
    }

    /// The last whole line before the offset `before` that is not superseded: where its newline
    /// is, and its text.
    pub(super) fn line_before(&self, before: u64) -> Option<(u64, &str)> {
        let from = self.floor.saturating_sub(self.base) as usize;
        let text = (self.text).get(from..before.checked_sub(self.base)? as usize)?;
        let newline = text.rfind('\n')?;
        let start = match text[..newline].rfind(['\n', '\r']) {
            Some(at) => at + 1,
            None if self.floor >= self.base => 0,
            // Its beginning has been forgotten.
            None => return None,
        };
        let offset = self.base + (from + newline) as u64;
        (newline - start <= MAX_REDRAWN_BYTES).then_some((offset, &text[start..newline]))
    }

    /// Supersedes the line whose newline is at `offset`.
    pub(super) fn retract(&mut self, offset: u64) {
        if let Some(at) = offset.checked_sub(self.base).map(|at| at as usize) {
            self.text.replace_range(at..=at, "\r");
        }
        if offset < self.base + self.drained as u64 {
            self.retracted.push(offset);
        }
    }

    pub(super) fn drain(&mut self, store: impl FnOnce(Update<'_>)) {
        if self.undrained_bytes() > 0 || !self.retracted.is_empty() {
            store(Update {
                text: &self.text[self.drained..],
                retracted: &self.retracted,
            });
            self.retracted.clear();
        }
        let mut forgotten = self.floor.saturating_sub(self.base) as usize;
        if self.text.len() - forgotten > 2 * MAX_KEPT_BYTES {
            forgotten = self
                .text
                .ceil_char_boundary(self.text.len() - MAX_KEPT_BYTES);
        }
        self.text.drain(..forgotten);
        self.base += forgotten as u64;
        self.drained = self.text.len();
    }
}
