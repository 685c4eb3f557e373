//! One command's part of its session's logs.

use std::io;
use std::ops::Range;

use super::session::Session;
use super::sheet::{Part, Piece};
use crate::output::{page, tail};
use crate::store::runs::Ran;
use crate::store::{Kind, Stream};

const TITLE: &str = "Output";
pub(super) const CLEARED: &str =
    "the output has been cleared: after a day, for `MAX_DISK_MIB`, or by `mcp-wezterm prune`";

pub(super) fn remark(words: impl Into<String>) -> Part {
    Part::new(TITLE, vec![Piece::Remark(words.into())])
}

/// Of a stream that has more than `max_bytes`, the two ends.
pub(super) fn parts(session: &Session, ran: &Ran, max_bytes: usize) -> io::Result<Vec<Part>> {
    let mut parts = Vec::new();
    for stream in Stream::BOTH {
        let title = match (session.kind, stream) {
            (Kind::Job, Stream::Stdout) => "Standard output",
            (Kind::Job, Stream::Stderr) => "Standard error",
            _ => TITLE,
        };
        let pieces = without_echoes(session, ran, stream, max_bytes)?;
        parts.extend((!pieces.is_empty()).then(|| Part::new(title, pieces)));
    }
    if parts.is_empty() {
        parts.push(remark("none"));
    }
    Ok(parts)
}

/// A terminal shows what is typed before a program has turned that off, and no mask knows that text.
fn without_echoes(
    session: &Session,
    ran: &Ran,
    stream: Stream,
    max_bytes: usize,
) -> io::Result<Vec<Piece>> {
    let (whole, mut echoes) = (session.range(ran, stream), ran.run.echoes.clone());
    if ran.run.is_withheld {
        echoes.add(whole.clone());
    }
    let ranges = echoes.around(whole);
    let total: u64 = ranges
        .iter()
        .map(|it| it.end.saturating_sub(it.start))
        .sum();
    let share = match total <= max_bytes as u64 {
        true => max_bytes,
        false => max_bytes / ranges.iter().filter(|it| !it.is_empty()).count(),
    };
    let (mut all, id) = (Vec::new(), &session.id);
    for (at, range) in ranges.into_iter().enumerate() {
        all.extend((at > 0).then(|| Piece::Remark(format!(
            "left out here, since the terminal may have echoed a password; `mcp-wezterm logs {id}` prints it"
        ))));
        all.extend(pieces(session, stream, range, share)?);
    }
    Ok(all)
}

fn pieces(
    session: &Session,
    stream: Stream,
    range: Range<u64>,
    max_bytes: usize,
) -> io::Result<Vec<Piece>> {
    let log = session.folder.reader(stream)?;
    let (mut head, mut last) = (page(&log, range.clone(), max_bytes)?, None);
    if head.end < range.end {
        head = page(&log, range.clone(), max_bytes / 2)?;
        last = Some(tail(&log, head.end..range.end, max_bytes / 2)?);
    }
    let text = |text: String| (!text.is_empty()).then_some(Piece::Text(text));
    let cleared =
        |bytes: u64| {
            (bytes > 0).then(|| Piece::Remark(format!(
            "{bytes} bytes have been cleared, for `MAX_LOG_MIB`, `MAX_DISK_MIB` or a full disk"
        )))
        };
    let mut pieces = vec![cleared(head.dropped_bytes), text(head.text)];
    if let Some(last) = last {
        let (bytes, id) = (last.omitted_bytes, &session.id);
        let cut = format!("{bytes} bytes are left out here; `mcp-wezterm logs {id}` prints them");
        let cut = (bytes > 0).then_some(Piece::Remark(cut));
        pieces.extend([cleared(last.dropped_bytes), cut, text(last.text)]);
    }
    Ok(pieces.into_iter().flatten().collect())
}
