//! Regular expressions over the lines of a log: `wait_for` and `grep`.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;

use super::log::LogReader;
use super::pattern::Pattern;
use super::read::{Page, page};

/// How much is searched at a time. A longer line is searched in pieces.
const STEP_BYTES: usize = 256 * 1024;
/// How much of an overlong line is searched again with its next piece.
const OVERLAP_BYTES: u64 = 4096;

/// Looks for a pattern in a growing log, a step at a time.
#[derive(Debug)]
pub(crate) struct Matcher {
    pattern: Pattern,
    /// The start of the first line that is not ruled out.
    next: u64,
    /// The end of the log at the last look.
    seen: u64,
    /// Typed lines whose echo is still to come, and must not count.
    echoes: VecDeque<String>,
}

impl Matcher {
    pub(crate) fn new(pattern: Pattern, from: u64, typed: &str) -> Self {
        let lines = typed.split(['\r', '\n']).map(str::trim);
        let printable = |line: &&str| !line.is_empty() && !line.contains(char::is_control);
        let echoes = lines.filter(printable).map(String::from).collect();
        Self {
            pattern,
            next: from,
            seen: from,
            echoes,
        }
    }

    pub(crate) fn is_behind(&self, end: u64) -> bool {
        self.seen < end && !self.pattern.is_stopped()
    }

    /// How far the next step may go without entering `gap`, which it jumps when it gets there.
    pub(crate) fn avoid(&mut self, gap: &Range<u64>, end: u64) -> u64 {
        if self.seen < gap.start {
            return end.min(gap.start);
        }
        if self.next < gap.end {
            (self.next, self.seen) = (gap.end, gap.end);
        }
        end
    }

    /// Searches on towards `end`. Returns the end of the matching line.
    pub(crate) fn step(&mut self, log: &LogReader, end: u64) -> io::Result<Option<u64>> {
        let step = page(log, self.next..end.max(self.next), STEP_BYTES)?;
        self.seen = step.end;
        if self.echoes.is_empty() && !self.pattern.matches_any_line(&step.text) {
            self.next = match step.text.rfind('\n') {
                Some(newline) => offset_after(log, &step, newline + 1)?,
                None if step.text.len() > STEP_BYTES / 2 => step.end - OVERLAP_BYTES,
                None => step.end - step.text.len() as u64,
            };
            return Ok(None);
        }
        let (mut read, mut finished) = (0, 0);
        let pattern = self.pattern.clone();
        for line in pattern.lines(&step.text) {
            read += line.len();
            if !self.is_echo(line) && pattern.matches(line) {
                return offset_after(log, &step, read).map(Some);
            }
            if line.ends_with('\n') || line.len() > STEP_BYTES / 2 {
                finished = read;
            }
        }
        self.next = offset_after(log, &step, finished)?;
        Ok(None)
    }

    fn is_echo(&mut self, line: &str) -> bool {
        let (Some(typed), shown) = (self.echoes.front(), line.trim_end()) else {
            return false;
        };
        if line.ends_with('\n') {
            let echoed = shown.ends_with(typed.as_str());
            return echoed && self.echoes.pop_front().is_some();
        }
        // An echo in progress ends in the start of what was typed.
        let mut starts = typed
            .char_indices()
            .map(|(at, c)| &typed[..at + c.len_utf8()]);
        starts.any(|start| shown.ends_with(start))
    }
}

/// The lines at the start of `range` that have `text`, by their places in the log.
pub(crate) fn lines_with(
    log: &LogReader,
    range: Range<u64>,
    text: &str,
) -> io::Result<Vec<Range<u64>>> {
    /// More than an ssh link holds back.
    const MAX_SEARCHED_BYTES: usize = 4 << 20;
    let (from, bytes) = log.read(range, MAX_SEARCHED_BYTES)?;
    let (finder, mut lines, mut end) = (memchr::memmem::Finder::new(text), Vec::new(), 0);
    while let Some(at) = finder
        .find(&bytes[end..])
        .map(|at| end + at)
        .filter(|_| end < bytes.len())
    {
        let start = memchr::memrchr(b'\n', &bytes[..at]).map_or(0, |newline| newline + 1);
        end = memchr::memchr(b'\n', &bytes[at..]).map_or(bytes.len(), |newline| at + newline + 1);
        lines.push(from + start as u64..from + end as u64);
    }
    Ok(lines)
}

/// The offset in the log just after the first `length` bytes of a page's text, which end a line.
fn offset_after(log: &LogReader, step: &Page, length: usize) -> io::Result<u64> {
    if length == step.text.len() {
        return Ok(step.end);
    }
    if length == 0 || step.text.len() as u64 == step.end - step.start {
        return Ok(step.start + length as u64);
    }
    // The log also holds superseded text, but that has no newlines: count those.
    let mut lines = step.text[..length].matches('\n').count();
    let mut offset = step.start;
    while offset < step.end {
        let (from, bytes) = log.read(offset..step.end, STEP_BYTES)?;
        for newline in memchr::memchr_iter(b'\n', &bytes) {
            lines -= 1;
            if lines == 0 {
                return Ok(from + newline as u64 + 1);
            }
        }
        offset = from + bytes.len() as u64;
    }
    Ok(offset)
}

/// The lines of `range` that match, with `context` lines around them and `--` between groups.
/// The page ends where the budget, or the pattern's own, ran out.
pub(crate) fn grep(
    log: &LogReader,
    range: Range<u64>,
    pattern: &Pattern,
    context: usize,
    max_bytes: usize,
) -> io::Result<Page> {
    let mut found = Page {
        start: range.start,
        end: range.start,
        ..Page::default()
    };
    let mut groups = Groups {
        context,
        max_bytes,
        ..Groups::default()
    };
    while found.end < range.end {
        let step = page(log, found.end..range.end, STEP_BYTES)?;
        found.dropped_bytes += step.dropped_bytes;
        let mut read = 0;
        if context == 0 && !pattern.matches_any_line(&step.text) && !pattern.is_stopped() {
            read = step.text.len();
        }
        for line in pattern.lines(&step.text[read..]) {
            if !groups.take(line, pattern.find(line), &mut found) {
                break;
            }
            read += line.len();
        }
        found.end = offset_after(log, &step, read)?;
        if read < step.text.len() {
            break;
        }
    }
    Ok(found)
}

#[derive(Default)]
struct Groups {
    context: usize,
    max_bytes: usize,
    /// The newest lines not shown: `context` at most, and no more than fit the budget.
    before: VecDeque<String>,
    before_bytes: usize,
    /// How many more lines follow the last match.
    after: usize,
    skipped: bool,
}

impl Groups {
    /// False when `line` should be shown but does not fit.
    fn take(&mut self, line: &str, match_at: Option<usize>, found: &mut Page) -> bool {
        if match_at.is_none() && self.after == 0 {
            self.hold(line);
            return true;
        }
        let divided = self.context > 0 && self.skipped && !found.text.is_empty();
        let divider = if divided { "--\n" } else { "" };
        let needed = divider.len() + self.before_bytes + line.len();
        if found.text.len() + needed <= self.max_bytes {
            found.text.push_str(divider);
            found.text.extend(self.before.iter().map(String::as_str));
            found.text.push_str(line);
        } else if found.text.is_empty() {
            // Even alone it is too long: show the part with the match, so that paging moves on.
            let from = match_at.unwrap_or(0).saturating_sub(self.max_bytes / 2);
            let from = line.ceil_char_boundary(from);
            found
                .text
                .push_str(&line[from..line.floor_char_boundary(from + self.max_bytes)]);
            found.omitted_bytes += (needed - found.text.len()) as u64;
        } else {
            return false;
        }
        self.before.clear();
        (self.before_bytes, self.skipped) = (0, false);
        self.after = match_at.map_or(self.after.saturating_sub(1), |_| self.context);
        true
    }

    fn hold(&mut self, line: &str) {
        self.before.push_back(line.to_owned());
        self.before_bytes += line.len();
        while self.before.len() > self.context || self.before_bytes > self.max_bytes {
            self.before_bytes -= self.before.pop_front().map_or(0, |line| line.len());
            self.skipped = true;
        }
    }
}
