//! Making a result from the logs, and moving the cursors.

use std::io;
use std::ops::Range;

use serde::Serialize;

use super::wait::{Goal, Waiter};
use super::{Session, SessionActor};
use crate::clock::Moment;
use crate::error::{Code, Error, Result};
use crate::output::{self, LogReader, Page, Pattern};
use crate::state::{Kind, ReportedStatus, SessionFolder, Stream};
use crate::telemetry::metrics;

/// How `read_output` reads.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reading {
    pub(crate) cursor: Option<u64>,
    pub(crate) tail: bool,
    /// With the number of lines of context.
    pub(crate) grep: Option<(Pattern, usize)>,
    pub(crate) stream: Option<Stream>,
}

/// The contract's *output*.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Output {
    pub(crate) stdout: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) stderr: Option<String>,
    pub(crate) status: ReportedStatus,
    pub(crate) exit_code: Option<i32>,
    pub(crate) cursor: u64,
    pub(crate) start_cursor: u64,
    pub(crate) more: bool,
    pub(crate) remaining_bytes: u64,
    pub(crate) omitted_bytes: u64,
    pub(crate) dropped_bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) matched: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) timeout_in_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cwd: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) note: Option<String>,
    /// False when only the time ended the wait.
    #[serde(skip)]
    pub(crate) is_settled: bool,
}

impl Output {
    pub(crate) fn add_note(&mut self, note: &str) {
        self.note = Some(
            self.note
                .take()
                .map_or(note.into(), |earlier| format!("{earlier}; {note}")),
        );
    }

    /// The first page is the one that the cursors are about.
    fn add(&mut self, is_first: bool, page: Page, remaining: u64) {
        self.omitted_bytes += page.omitted_bytes;
        self.dropped_bytes += page.dropped_bytes;
        self.remaining_bytes += remaining;
        self.more = self.remaining_bytes > 0;
        if is_first {
            (self.stdout, self.start_cursor, self.cursor) = (page.text, page.start, page.end);
        } else {
            self.stderr = Some(page.text);
        }
    }
}

/// One stream's part of a result.
struct Part {
    stream: Stream,
    range: Range<u64>,
    /// The end of the output that lies before the range.
    earlier_end: u64,
    max_bytes: usize,
}

impl SessionActor {
    pub(super) fn collect(&self, waiter: Waiter, session: &mut Session) {
        let mut output = self.describe(&waiter, session);
        let outcome = match &waiter.wait.goal {
            Goal::Settle | Goal::Peek { is_final: false } => Ok(()),
            // It shows no output, so the read that follows still has the command's end to report.
            Goal::Peek { is_final: true } => {
                session.reported.add_waiting(&session.status);
                Ok(())
            }
            Goal::Read(Reading {
                grep: Some(grep),
                cursor,
                ..
            }) => {
                let parts = self.parts(&waiter, session);
                let parts = parts
                    .into_iter()
                    .map(|part| Part {
                        range: cursor.unwrap_or(0)..part.range.end,
                        ..part
                    })
                    .collect();
                let (folder, grep) = (self.folder.clone(), grep.clone());
                let search = move || {
                    drop(
                        waiter
                            .reply
                            .send(search(&folder, parts, &grep, output).map_err(unreadable)),
                    )
                };
                return drop(tokio::task::spawn_blocking(search));
            }
            _ => self.read(&waiter, &mut output, session),
        };
        let _ = waiter.reply.send(outcome.map(|()| output));
    }

    fn describe(&self, waiter: &Waiter, session: &Session) -> Output {
        let status = &session.status;
        let own = waiter.run.as_ref().filter(|run| {
            run.finished && !status.is_ended() && matches!(waiter.wait.goal, Goal::Command(_))
        });
        let (standing, exit_code) =
            own.map_or_else(|| status.reported(self.about.kind), |run| run.outcome());
        let deadline = status.current().and_then(|run| run.deadline);
        let note = own.or(status.run.as_ref()).and_then(|run| run.note.clone());
        Output {
            status: standing,
            exit_code,
            matched: waiter
                .wait
                .pattern
                .as_ref()
                .map(|_| waiter.matched.is_some()),
            timeout_in_s: deadline.map(|deadline| deadline.since(Moment::now()).as_secs_f64()),
            cwd: status.cwd.clone().filter(|_| {
                self.about.kind == Kind::Session && matches!(waiter.wait.goal, Goal::Command(_))
            }),
            note: status.failure.as_ref().map(Error::to_string).or(note),
            is_settled: waiter.matched.is_some() || waiter.is_settled(session),
            ..Output::default()
        }
    }

    /// The streams share the budget: each gets half, and whatever the other leaves.
    fn parts(&self, waiter: &Waiter, session: &Session) -> Vec<Part> {
        let part = |&stream: &Stream| {
            let end = waiter.limit(stream, &session.status);
            let (start, earlier_end) = waiter
                .origin(stream, session.cursors)
                .unwrap_or((end, session.status.output_end));
            Part {
                stream,
                range: start..end.max(start),
                earlier_end,
                max_bytes: waiter.wait.max_bytes,
            }
        };
        let mut parts: Vec<_> = waiter.streams(self.about.kind).iter().map(part).collect();
        if let [first, second] = parts.as_mut_slice() {
            let budget = first.max_bytes;
            let share =
                |part: &Part| (part.range.end - part.range.start).min(budget as u64 / 2) as usize;
            (first.max_bytes, second.max_bytes) = (budget - share(second), budget - share(first));
        }
        parts
    }

    fn read(&self, waiter: &Waiter, output: &mut Output, session: &mut Session) -> Result<()> {
        if let (Goal::Command(_), Some(failure)) = (&waiter.wait.goal, &session.status.failure) {
            return Err(failure.clone());
        }
        let reading = if let Goal::Read(reading) = &waiter.wait.goal {
            Some(reading)
        } else {
            None
        };
        let mut cursors = session.cursors;
        for (index, part) in self.parts(waiter, session).into_iter().enumerate() {
            let end = session.status.ends[part.stream as usize];
            if reading.is_some_and(|reading| reading.cursor.is_some_and(|cursor| cursor > end)) {
                return Err(Code::InvalidArgument.because(format!("`cursor` is past the end of the output, which is {end}. Give one from an earlier result, or 0")));
            }
            let matched = waiter
                .matched
                .filter(|(stream, _)| *stream == part.stream)
                .map(|(_, end)| end);
            let page = self
                .folder
                .reader(part.stream)
                .and_then(|log| choose(&log, &part, reading, matched))
                .map_err(unreadable)?;
            let cursor = &mut cursors[part.stream as usize];
            let unread_before = part.earlier_end.saturating_sub(*cursor);
            if unread_before == 0 && reading.is_none_or(|reading| reading.cursor.is_none()) {
                *cursor = page.end.max(*cursor);
                metrics::output(0, page.dropped_bytes);
            }
            let remaining = unread_before + part.range.end.saturating_sub(page.end);
            output.add(index == 0, page, remaining);
        }
        session.cursors = cursors;
        session.reported.add(&session.status);
        session
            .notes
            .drain(..)
            .for_each(|note| output.add_note(&note));
        session.observer.has_omitted |= output.omitted_bytes > 0;
        Ok(())
    }
}

fn unreadable(cause: io::Error) -> Error {
    Error::storage("read the output", &cause)
}

fn choose(
    log: &LogReader,
    part: &Part,
    reading: Option<&Reading>,
    matched: Option<u64>,
) -> io::Result<Page> {
    let (range, max_bytes) = (part.range.clone(), part.max_bytes);
    let hint = if part.stream == Stream::Stderr {
        "stream=stderr, "
    } else {
        ""
    };
    let page = match reading {
        Some(Reading { tail: true, .. }) => {
            return output::tail(log, range.start..matched.unwrap_or(range.end), max_bytes);
        }
        Some(_) => output::page(log, range.clone(), max_bytes)?,
        None => output::head_and_tail(log, range.clone(), max_bytes, hint)?,
    };
    match matched {
        Some(end) if end > page.end || page.omitted_bytes > 0 => {
            output::head_and_tail(log, range.start..end, max_bytes, hint)
        }
        _ => Ok(page),
    }
}

fn search(
    folder: &SessionFolder,
    parts: Vec<Part>,
    (pattern, context): &(Pattern, usize),
    mut output: Output,
) -> io::Result<Output> {
    for (
        index,
        Part {
            stream,
            range,
            max_bytes,
            ..
        },
    ) in parts.into_iter().enumerate()
    {
        let page = output::grep(
            &folder.reader(stream)?,
            range.clone(),
            pattern,
            *context,
            max_bytes,
        )?;
        let remaining = range.end.saturating_sub(page.end);
        if index > 0 && remaining > 0 {
            output.add_note(&format!(
                "stderr has more: search on with stream=stderr, cursor={}",
                page.end
            ));
        }
        output.add(index == 0, page, remaining);
    }
    Ok(output)
}
