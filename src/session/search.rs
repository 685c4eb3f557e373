//! The search for a wait's pattern. It goes a step at a time, on another thread, so that it ends with its call.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::output::Matcher;
use crate::state::{SessionFolder, Stream};

#[derive(Debug, Default)]
pub(crate) struct Search {
    pub(super) matchers: Vec<(Stream, Matcher)>,
    /// How far each stream is to be searched.
    pub(super) limits: [u64; 2],
    /// The prompt and the echo of the agent's last command, which would often hold the pattern.
    pub(super) echo: Option<Range<u64>>,
    /// The end of the matching line.
    pub(super) found: Option<(Stream, u64)>,
}

impl Search {
    pub(super) fn is_behind(&self) -> bool {
        let is_behind = |(stream, matcher): &(Stream, Matcher)| {
            matcher.is_behind(self.limits[*stream as usize])
        };
        self.found.is_none() && self.matchers.iter().any(is_behind)
    }

    /// Reads the logs, and runs the pattern.
    pub(crate) fn step(mut self, folder: &SessionFolder) -> Result<Self> {
        for (stream, matcher) in &mut self.matchers {
            let limit = self.limits[*stream as usize];
            if self.found.is_some() || !matcher.is_behind(limit) {
                continue;
            }
            let end = self
                .echo
                .as_ref()
                .map_or(limit, |echo| matcher.avoid(echo, limit));
            let found = folder
                .reader(*stream)
                .and_then(|log| matcher.step(&log, end));
            let found = found.map_err(|cause| Error::storage("search the output", &cause))?;
            self.found = found.map(|end| (*stream, end));
        }
        Ok(self)
    }
}
