//! Reading a range of a log within a budget: from its start, its end, or both.

use std::io;
use std::ops::Range;

use memchr::{memchr, memrchr};

use super::errors::{self, ErrorLines};
use super::line::MAX_REDRAWN_BYTES;
use super::log::{LogReader, is_continuation};

/// The longest character.
const MIN_PAGE_BYTES: usize = 4;
/// The room left for the line between head and tail.
const MARKER_BYTES: usize = 160;
/// Omitted lines that look like errors are shown in up to half the budget, and no more than this.
const MAX_ERROR_BYTES: usize = 1400;

#[derive(Debug, Default)]
pub struct Page {
    pub text: String,
    /// The offsets covered, whether returned or omitted.
    pub(crate) start: u64,
    pub end: u64,
    /// Passed over to fit the budget, and still in the log.
    pub(crate) omitted_bytes: u64,
    /// Asked for, but no longer in the log.
    pub(crate) dropped_bytes: u64,
}

/// The start of `range`. It ends at a line's end if that wastes no more than half the budget.
pub fn page(log: &LogReader, range: Range<u64>, max_bytes: usize) -> io::Result<Page> {
    let max_bytes = max_bytes.max(MIN_PAGE_BYTES);
    let mut page = Page {
        start: range.start,
        end: range.start,
        ..Page::default()
    };
    let mut text = Vec::new();
    while page.end < range.end {
        let room = max_bytes - text.len();
        let (from, bytes) = log.read(page.end..range.end, room + MAX_REDRAWN_BYTES + 1)?;
        if from > page.end {
            if !text.is_empty() {
                // The loss is the next page's to count, so that no page has a gap inside.
                break;
            }
            page.dropped_bytes += from - page.end;
            (page.start, page.end) = (from, from);
        }
        let (used, full) = copy_current(&bytes, room, &mut text);
        page.end += used as u64;
        if full {
            break;
        }
    }
    page.text = String::from_utf8(text)
        .unwrap_or_else(|damaged| String::from_utf8_lossy(damaged.as_bytes()).into_owned());
    Ok(page)
}

/// Copies up to `room` bytes that are not superseded. Returns how many bytes that used up, and
/// whether the page is full.
fn copy_current(bytes: &[u8], room: usize, text: &mut Vec<u8>) -> (usize, bool) {
    let (mut used, mut room) = (0, room);
    loop {
        let rest = &bytes[used..];
        let redraw = memchr(b'\r', rest);
        let current = match redraw {
            Some(at) => memrchr(b'\n', &rest[..at]).map_or(0, |newline| newline + 1),
            // Too little of what follows is in view to tell whether it is superseded.
            None if used > 0 => return (used, false),
            None => rest.len(),
        };
        if current > room {
            let by_line = memrchr(b'\n', &rest[..room]).filter(|&newline| newline >= room / 2);
            let by_character = || (0..=room).rfind(|&at| !is_continuation(rest[at]));
            let cut = by_line
                .map(|newline| newline + 1)
                .or_else(by_character)
                .unwrap_or(0);
            text.extend_from_slice(&rest[..cut]);
            return (used + cut, true);
        }
        text.extend_from_slice(&rest[..current]);
        room -= current;
        match redraw {
            Some(at) => used += at + 1,
            None => return (used + current, false),
        }
    }
}

/// The end of `range`. It starts at a line's start if that wastes no more than half the budget.
pub(crate) fn tail(log: &LogReader, range: Range<u64>, max_bytes: usize) -> io::Result<Page> {
    let oldest = log.kept()?.start.clamp(range.start, range.end);
    let from = |window: u64| range.end.saturating_sub(window).max(oldest);
    let mut window = max_bytes as u64;
    let mut last = page(log, from(window)..range.end, max_bytes)?;
    // Superseded text takes up none of the budget, so a wider window may still fit.
    while from(window) > oldest && last.text.len() < max_bytes / 2 {
        window *= 2;
        let wider = page(log, from(window)..range.end, max_bytes)?;
        if wider.end < range.end {
            break;
        }
        last = wider;
    }
    if from(window) > oldest
        && let Some(newline) = last.text.find('\n').filter(|&at| at < last.text.len() / 2)
    {
        last.text.drain(..=newline);
        last.start += newline as u64 + 1;
    }
    Ok(Page {
        start: oldest,
        omitted_bytes: last.start.saturating_sub(oldest + last.dropped_bytes),
        dropped_bytes: oldest - range.start + last.dropped_bytes,
        ..last
    })
}

/// All of `range` if it fits, else its two ends around a line that tells how to read the rest.
/// `hint` is put before the cursor in that line.
pub(crate) fn head_and_tail(
    log: &LogReader,
    range: Range<u64>,
    max_bytes: usize,
    hint: &str,
) -> io::Result<Page> {
    let whole = page(log, range.clone(), max_bytes)?;
    if whole.end >= range.end {
        return Ok(whole);
    }
    let ends = |room: usize| {
        let half = room.saturating_sub(MARKER_BYTES).max(room / 2) / 2;
        let head = page(log, range.clone(), half)?;
        let last = tail(log, head.end..range.end, half.max(MIN_PAGE_BYTES))?;
        let errors = errors::find(log, last.start..last.start + last.omitted_bytes)?;
        io::Result::Ok((head, last, errors))
    };
    let error_room = MAX_ERROR_BYTES.min(max_bytes / 2);
    let (head, last, errors) = match ends(max_bytes)? {
        (.., errors) if errors.count > 0 => ends(max_bytes - error_room)?,
        without_errors => without_errors,
    };
    let gap = if head.text.ends_with('\n') { "" } else { "\n" };
    let (count, lines) = describe(&errors, error_room);
    Ok(Page {
        text: format!(
            "{}{gap}[… {} bytes omitted; read_output with {hint}cursor={} returns them{count} …]\n{lines}{}",
            head.text, last.omitted_bytes, head.end, last.text
        ),
        start: head.start,
        dropped_bytes: head.dropped_bytes + last.dropped_bytes,
        ..last
    })
}

/// The marker's words about the errors, and as many of the first ones as fit in `room`.
fn describe(errors: &ErrorLines, room: usize) -> (String, String) {
    let count = match errors.count {
        0 => String::new(),
        1 => "; 1 of their lines looks like an error".into(),
        count => format!("; {count} of their lines look like errors"),
    };
    let mut lines = String::new();
    for (cursor, text) in &errors.first {
        let line = format!("[cursor={cursor}] {text}\n");
        if lines.len() + line.len() <= room {
            lines += &line;
        }
    }
    (count, lines)
}
