//! The search for a wait's pattern. It goes a step at a time, on another thread, so that it ends with its call.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::output::{Matcher, Pattern};
use crate::store::{SessionFolder, Stream};

#[derive(Debug, Default)]
pub(crate) struct Search {
    pub(super) matchers: Vec<(Stream, Matcher)>,
    /// How far each stream is to be searched.
    pub(super) limits: [u64; 2],
    /// What does not count, in order: text that has been returned, and the prompt and echo of the
    /// agent's last command, which would often hold the pattern.
    pub(super) skipped: Vec<Range<u64>>,
    /// A screen that is still to be searched.
    pub(super) screen: Option<(Pattern, String)>,
    pub(super) is_on_screen: bool,
    /// The end of the matching line.
    pub(super) found: Option<(Stream, u64)>,
}

impl Search {
    pub(super) fn is_behind(&self) -> bool {
        let is_behind = |(stream, matcher): &(Stream, Matcher)| {
            matcher.is_behind(self.limits[*stream as usize])
        };
        let has_more = self.screen.is_some() || self.matchers.iter().any(is_behind);
        self.found.is_none() && !self.is_on_screen && has_more
    }

    /// Reads the logs, and runs the pattern.
    pub(crate) fn step(mut self, folder: &SessionFolder) -> Result<Self> {
        if let Some((pattern, screen)) = self.screen.take() {
            self.is_on_screen = pattern.matches_screen(&screen);
        }
        for (stream, matcher) in &mut self.matchers {
            let limit = self.limits[*stream as usize];
            if self.found.is_some() || !matcher.is_behind(limit) {
                continue;
            }
            let end = (self.skipped.iter()).fold(limit, |end, gap| matcher.avoid(gap, end));
            let found = folder
                .reader(*stream)
                .and_then(|log| matcher.step(&log, end));
            let found = found.map_err(|cause| Error::storage("search the output", &cause))?;
            self.found = found.map(|end| (*stream, end));
        }
        Ok(self)
    }
}
