//! A caller's regular expression, and the time that it may take.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use regex::{Regex, RegexBuilder};
use tokio_util::sync::CancellationToken;

use crate::sys::resources::thread_time;

const MAX_COMPILED_BYTES: usize = 1 << 20;
/// A pattern's budget of processor time in one call: this much, and more for each byte. Usual patterns take a
/// hundredth of that.
const BASE_TIME: Duration = Duration::from_secs(1);
const NANOSECONDS_PER_BYTE: i64 = 150;
/// A pattern that has used this much of its base time counts as slow.
const SLOW_TIME: Duration = Duration::from_millis(20);
/// The budget and the call are looked at after this many bytes, and the rest of their line.
const PIECE_BYTES: usize = 16 * 1024;

#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    regex: Arc<Regex>,
    /// The nanoseconds used beyond the allowance for the bytes searched so far.
    overrun: Arc<AtomicI64>,
    call: CancellationToken,
}

/// The last pattern that was compiled. An agent that drives a program waits for the same prompt again
/// and again, and compiling it each time makes such a call a quarter slower.
#[derive(Default)]
pub(crate) struct LastPattern(Mutex<Option<Arc<Regex>>>);

impl LastPattern {
    /// Returns the pattern with a new time budget, if `text` is the last one's.
    pub(crate) fn get(&self, text: &str, call: CancellationToken) -> Option<Pattern> {
        let regex = self.0.lock().ok()?.clone()?;
        (regex.as_str() == text).then(|| Pattern {
            regex,
            overrun: Arc::default(),
            call,
        })
    }

    pub(crate) fn set(&self, pattern: &Pattern) {
        if let Ok(mut last) = self.0.lock() {
            *last = Some(Arc::clone(&pattern.regex));
        }
    }
}

impl Pattern {
    pub(crate) const SPENT: &str = "the pattern is too slow, so the search was given up. Use a simpler one, without large repeat counts or \\b";

    /// Searches with it stop when `call` is cancelled.
    pub(crate) fn new(pattern: &str, call: CancellationToken) -> Result<Self, regex::Error> {
        let mut builder = RegexBuilder::new(pattern);
        builder.multi_line(true).size_limit(MAX_COMPILED_BYTES);
        Ok(Self {
            regex: builder.build()?.into(),
            overrun: Arc::default(),
            call,
        })
    }

    fn has_overrun(&self, time: Duration) -> bool {
        self.overrun.load(Ordering::Relaxed) > time.as_nanos() as i64
    }

    pub(crate) fn is_slow(&self) -> bool {
        self.has_overrun(SLOW_TIME)
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.has_overrun(BASE_TIME)
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.is_spent() || self.call.is_cancelled()
    }

    /// `text` in pieces of whole lines, until the pattern is stopped. The time from one piece to the
    /// next goes to its budget.
    fn pieces<'a>(&'a self, mut text: &'a str) -> impl Iterator<Item = &'a str> {
        let mut last = None;
        std::iter::from_fn(move || {
            let now = thread_time();
            if let Some((began, bytes)) = last.take() {
                let taken = Duration::as_nanos(&(now - began)) as i64;
                self.overrun
                    .fetch_add(taken - bytes * NANOSECONDS_PER_BYTE, Ordering::Relaxed);
            }
            if text.is_empty() || self.is_stopped() {
                return None;
            }
            let least = PIECE_BYTES.min(text.len());
            let newline = memchr::memchr(b'\n', &text.as_bytes()[least..]);
            let piece;
            (piece, text) = text.split_at(newline.map_or(text.len(), |at| least + at + 1));
            last = Some((now, piece.len() as i64));
            Some(piece)
        })
    }

    /// The lines of `text` with their newlines, until the pattern is stopped.
    pub(super) fn lines<'a>(&'a self, text: &'a str) -> impl Iterator<Item = &'a str> {
        self.pieces(text)
            .flat_map(|piece| piece.split_inclusive('\n'))
    }

    /// Where the match starts. `line` may have its newline, which the pattern is then free to name.
    pub(super) fn find(&self, line: &str) -> Option<usize> {
        let start = |text| self.regex.find(text).map(|found| found.start());
        let within = start(line).filter(|start| *start < line.len());
        within.or_else(|| start(line.strip_suffix('\n').unwrap_or(line)))
    }

    pub(super) fn matches(&self, line: &str) -> bool {
        self.find(line).is_some()
    }

    /// For text that is in no log.
    pub(crate) fn matching_lines(&self, text: &str) -> String {
        self.lines(text).filter(|line| self.matches(line)).collect()
    }

    /// A screen's rows have lost the spaces at their ends, with which prompts are often written.
    pub(crate) fn matches_screen(&self, screen: &str) -> bool {
        let matches =
            |row: &str| self.regex.is_match(row) || self.regex.is_match(&format!("{row} "));
        self.lines(screen).any(|row| matches(row.trim_end()))
    }

    pub(crate) fn matches_any_line(&self, text: &str) -> bool {
        // One pass over a piece rules most out far quicker than one for each line.
        self.pieces(text).any(|piece| {
            self.regex.is_match(piece) && piece.split_inclusive('\n').any(|line| self.matches(line))
        })
    }
}
