//! Masks a text that comes in pieces, any of which may end in the middle of a secret.

use std::borrow::Cow;
use std::collections::VecDeque;

use super::known::{CONTEXT_BYTES, Secrets};
use super::mask::push_mask;

/// A prompt may end by chance as a secret starts, but hardly in more bytes than this.
const MAX_CHANCE_BYTES: usize = 3;
/// How many masks back [`Masker::moved`] can see.
const MAX_SHIFTS: usize = 1024;

/// What to do with an end of the text that may be the start of a secret.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Release {
    Nothing,
    /// The program has paused, so a few bytes are let through.
    Prompt,
    /// The program has ended.
    All,
}

#[derive(Default)]
pub(crate) struct Masker {
    /// The end of the text so far. It is no longer than a secret and [`CONTEXT_BYTES`].
    tail: String,
    /// How much of `tail` has been passed on.
    passed: usize,
    /// How much text has been passed on in all, before masking and after.
    offsets: (u64, u64),
    /// `offsets` as it was after each of the newest masks.
    shifts: VecDeque<(u64, u64)>,
}

impl Masker {
    /// Takes the next piece, and returns what can be passed on now.
    pub(crate) fn feed<'a>(
        &mut self,
        secrets: &Secrets,
        piece: &'a str,
        release: Release,
    ) -> Cow<'a, str> {
        if secrets.is_empty() && self.tail.is_empty() {
            self.advance(piece.len(), piece.len());
            return piece.into();
        }
        let text = std::mem::take(&mut self.tail) + piece;
        let unfinished = secrets.unfinished(&text).unwrap_or(text.len());
        let is_released = match release {
            Release::Nothing => false,
            Release::Prompt => text.len() - unfinished <= MAX_CHANCE_BYTES,
            Release::All => true,
        };
        let end = if is_released { text.len() } else { unfinished };
        let (mut out, mut at) = (String::with_capacity(text.len()), self.passed);
        for found in secrets.find(&text, is_released) {
            if found.range.end > at && found.range.start < end {
                let before = out.len();
                out.push_str(&text[at..found.range.start.max(at)]);
                push_mask(&mut out, found.name);
                self.advance(found.range.end - at, out.len() - before);
                self.note_shift();
                at = found.range.end;
            }
        }
        let end = end.max(at);
        out.push_str(&text[at..end]);
        self.advance(end - at, end - at);
        let kept = text.ceil_char_boundary(unfinished.saturating_sub(CONTEXT_BYTES));
        (self.tail, self.passed) = (text[kept..].into(), end - kept);
        out.into()
    }

    /// How many bytes wait for the next piece.
    pub(crate) fn held_bytes(&self) -> usize {
        self.tail.len() - self.passed
    }

    /// Where the byte at `offset` of the text is in the masked text. None if that is long ago.
    pub(crate) fn moved(&self, offset: u64) -> Option<u64> {
        match self.shifts.iter().rfind(|(given, _)| *given <= offset) {
            Some((given, masked)) => Some(masked + (offset - given)),
            None => (self.shifts.len() < MAX_SHIFTS).then_some(offset),
        }
    }

    fn advance(&mut self, given: usize, masked: usize) {
        self.offsets.0 += given as u64;
        self.offsets.1 += masked as u64;
    }

    fn note_shift(&mut self) {
        if self.shifts.len() == MAX_SHIFTS {
            self.shifts.pop_front();
        }
        self.shifts.push_back(self.offsets);
    }
}
