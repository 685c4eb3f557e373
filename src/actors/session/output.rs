//! Making a result from the logs when a wait has ended, and moving the cursors.

use std::io;
use std::ops::Range;
use std::time::Duration;

use super::result::{Output, Reading};
use super::returned::Returned;
use super::shared::Shared;
use super::view::SessionView;
use super::wait::{Goal, Typed, Wait};
use crate::clock::Moment;
use crate::error::{Code, Error, Result};
use crate::output::{self, LogReader, Page, Pattern};
use crate::store::{Kind, Run, Stream};
use crate::telemetry::metrics;

/// A job that has printed nothing for this long may never end.
const LONG_IDLE: Duration = Duration::from_secs(10);

/// One stream's part of a result.
#[derive(Clone)]
pub(crate) struct Part {
    stream: Stream,
    range: Range<u64>,
    /// The end of the output that lies before the range.
    earlier_end: u64,
    max_bytes: usize,
    max_lines: Option<usize>,
    /// None for a command's own output, of which the head and the tail are returned.
    reading: Option<Reading>,
    /// The end of the line that the wait's pattern matched.
    matched: Option<u64>,
    /// The parts of the range that were returned before, and are skipped.
    returned: Returned,
}

impl Wait {
    /// The result without its text.
    pub(crate) fn describe(&mut self, view: &SessionView) -> Output {
        let (status, is_command) = (&view.status, matches!(self.goal, Goal::Command));
        let own = self
            .run
            .as_ref()
            .filter(|run| run.finished && !status.is_ended() && is_command);
        let (reported, exit_code) =
            own.map_or_else(|| status.reported(view.info.kind), Run::outcome);
        let deadline = status.current().and_then(|run| run.deadline);
        let note = own.or(status.run.as_ref()).and_then(|run| run.note.clone());
        let mut output = Output {
            status: reported,
            exit_code,
            matched: self.options.pattern.as_ref().map(|_| self.is_matched()),
            timeout_in_s: deadline.map(|deadline| deadline.since(Moment::now()).as_secs_f64()),
            cwd: status.cwd.clone(),
            note: view.persons_act(),
            is_settled: self.is_settled(view),
            changes: own
                .or(status.run.as_ref())
                .and_then(|run| run.changes.clone()),
            ..Output::default()
        };
        if let Some(note) = status.failure.as_ref().map(Error::to_string).or(note) {
            // After "do not start it again", nothing may say how to.
            output.add_note(match status.intervention {
                Some(_) => crate::sandbox::without_advice(&note),
                None => &note,
            });
        }
        if let Goal::Typed(Typed {
            note: Some(note), ..
        }) = self.goal
        {
            output.add_note(note);
        }
        if self.options.pattern.as_ref().is_some_and(Pattern::is_spent) && !self.is_matched() {
            output.add_note(Pattern::SPENT);
        }
        let started = status.current().and_then(|run| run.started_at);
        let idle = started.map(|started| Moment::now().since(status.output_at.unwrap_or(started)));
        if let Some(idle) = idle.filter(|idle| view.info.kind == Kind::Job && *idle >= LONG_IDLE) {
            output.add_note(&format!(
                "it has printed nothing for {} s. It may be watching for changes, or want a terminal: kill_session ends it, and `env` can set CI=1 to have many tools run once",
                idle.as_secs()
            ));
        }
        if let Goal::Peek { .. } = self.goal {
            let unread = |stream| {
                view.returned
                    .unread_bytes(view.cursors[stream as usize]..status.ends[stream as usize])
            };
            output.remaining_bytes = Stream::BOTH.map(unread).iter().sum();
        }
        let is_shown = self.is_about_screen(status) || self.is_matched();
        output.screen = self.screen.take().filter(|_| is_shown);
        output
    }

    /// What is to be read. The streams share the budget: each gets half, and whatever the other leaves.
    pub(crate) fn parts(&self, view: &SessionView) -> Result<Vec<Part>> {
        let status = &view.status;
        let reading = match (&self.goal, &status.failure) {
            (Goal::Peek { .. } | Goal::FirstPrompt | Goal::Screen, _) => return Ok(Vec::new()),
            (Goal::Command, Some(failure)) => return Err(failure.clone()),
            (Goal::Command | Goal::Typed(_) | Goal::Collect, _) => None,
            (Goal::Read(reading), _) => Some(reading),
        };
        let part = |&stream: &Stream| {
            let (end, origin) = (self.limit(stream, status), self.origin(stream, view));
            let start = match reading.map(|reading| (reading.cursor, &reading.grep)) {
                Some((cursor, Some(_))) => cursor.unwrap_or(0),
                Some((Some(cursor), None)) if cursor > end => {
                    return Err(Code::InvalidArgument.because(format!("`cursor` is past the end of the output, which is {end}. Give one from an earlier result, or 0")));
                }
                _ => origin.map_or(end, |origin| origin.start),
            };
            let returned = self.returned(view);
            // When only unread pieces are returned, a trailing prompt is left out too.
            let is_picky = !returned.ranges().is_empty() || matches!(self.goal, Goal::Collect);
            let end = match view.info.kind {
                Kind::Session if is_picky && status.current().is_none() => status.output_end,
                _ => end,
            };
            Ok(Part {
                stream,
                returned,
                range: start..end.max(start),
                earlier_end: origin.map_or(status.output_end, |origin| origin.earlier_end),
                max_bytes: self.options.max_bytes,
                max_lines: self.options.max_lines,
                reading: reading.cloned(),
                matched: self
                    .matched()
                    .filter(|found| found.0 == stream)
                    .map(|found| found.1),
            })
        };
        let mut parts: Vec<_> = self.streams(view).iter().map(part).collect::<Result<_>>()?;
        if let [first, second] = parts.as_mut_slice() {
            let budget = first.max_bytes;
            let share = |part: &Part| part.len().min(budget as u64 / 2) as usize;
            (first.max_bytes, second.max_bytes) = (budget - share(second), budget - share(first));
            if first.len() > 0 && second.len() > 0 {
                let half = first.max_lines.map(|lines| lines / 2);
                (first.max_lines, second.max_lines) = (half, half);
            }
        }
        Ok(parts)
    }

    /// Notes what the agent has been told, so that it ends no later wait.
    pub(crate) fn mark_reported(&self, view: &mut SessionView) {
        match self.goal {
            Goal::FirstPrompt | Goal::Peek { is_final: false } => return,
            // It shows no output, so the read that follows still has the command's end to report.
            Goal::Peek { is_final: true } | Goal::Screen => {}
            _ => {
                view.reported_run = view.last_finished_run().unwrap_or(view.reported_run);
                view.untold = None;
            }
        }
        view.has_reported_end = view.status.is_ended();
        view.reported_prompt = view.status.waiting.unwrap_or(view.reported_prompt);
    }
}

impl Part {
    /// The newest `max_bytes` of `range`.
    pub(crate) fn tail(stream: Stream, range: Range<u64>, max_bytes: usize) -> Self {
        let reading = Some(Reading {
            tail: true,
            ..Reading::default()
        });
        Self {
            stream,
            range,
            earlier_end: 0,
            max_bytes,
            max_lines: None,
            reading,
            matched: None,
            returned: Returned::default(),
        }
    }

    fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// The most bytes that this part can add to the result.
    pub(crate) fn reply_bytes(&self) -> usize {
        self.max_bytes.min(self.len() as usize)
    }

    pub(crate) fn is_grep(&self) -> bool {
        self.reading
            .as_ref()
            .is_some_and(|reading| reading.grep.is_some())
    }

    /// Reads the log on another thread. The future borrows nothing, so a task can take it.
    pub(super) fn read(&self, shared: &Shared) -> impl Future<Output = Result<Page>> + use<> {
        let (part, path) = (self.clone(), shared.folder.log(self.stream));
        let searches = shared.services.searches.clone();
        async move {
            let Range { start, end } = part.range;
            if start == end {
                return Ok(Page {
                    start,
                    end,
                    ..Page::default()
                });
            }
            let is_long = part.is_grep();
            let read = move || {
                let page = LogReader::open(&path).and_then(|log| part.page(&log));
                page.map_err(|cause| Error::storage("read the output", &cause))
            };
            searches.run(is_long, read).await
        }
    }

    fn page(&self, log: &LogReader) -> io::Result<Page> {
        let mut max_bytes = self.max_bytes;
        loop {
            let page = self.unread_page(log, max_bytes)?;
            let too_many = |most: usize| {
                Some((most, page.text.lines().count())).filter(|(_, lines)| *lines > most)
            };
            match self.max_lines.and_then(too_many).filter(|_| max_bytes > 0) {
                Some((most, lines)) => {
                    max_bytes = max_bytes.min(page.text.len()) * most / (lines + lines / 16)
                }
                None => return Ok(page),
            }
        }
    }

    /// Reads the pieces that have not been returned yet.
    fn unread_page(&self, log: &LogReader, max_bytes: usize) -> io::Result<Page> {
        let mut pieces = self.returned.unread(self.range.clone());
        let (start, end) = (self.range.start, self.range.end);
        if self.reading.as_ref().is_some_and(|reading| reading.tail) {
            let last = pieces.pop().unwrap_or(end..end);
            let mut page = self.page_of(log, last.clone(), max_bytes)?;
            page.omitted_bytes += self.returned.unread_bytes(start..last.start);
            return Ok(page);
        }
        let first_end = pieces.first().map_or(end, |first| first.end);
        if let Some(matched) = self
            .matched
            .filter(|at| *at > first_end && self.reading.is_some())
        {
            // The match has to be in the text, if need be after an omission.
            let to_match = Self {
                range: start..matched,
                reading: None,
                ..self.clone()
            };
            return to_match.unread_page(log, max_bytes);
        }
        let mut all = Page {
            start,
            end,
            ..Page::default()
        };
        for (index, piece) in pieces.iter().enumerate() {
            let shares = if self.reading.is_none() {
                pieces.len() - index
            } else {
                1
            };
            let room = max_bytes.saturating_sub(all.text.len()) / shares;
            let page = self.page_of(log, piece.clone(), room)?;
            if index == 0 {
                all.start = page.start;
            }
            all.text += &page.text;
            all.omitted_bytes += page.omitted_bytes;
            all.dropped_bytes += page.dropped_bytes;
            if page.end < piece.end {
                all.end = page.end;
                break;
            }
        }
        Ok(all)
    }

    fn page_of(&self, log: &LogReader, range: Range<u64>, max_bytes: usize) -> io::Result<Page> {
        let matched = (self.matched).filter(|end| (range.start..=range.end).contains(end));
        let hint = if self.stream == Stream::Stderr {
            "stream=stderr, "
        } else {
            ""
        };
        let page = match &self.reading {
            Some(Reading {
                grep: Some((pattern, context)),
                ..
            }) => {
                return output::grep(log, range, pattern, *context, max_bytes);
            }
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

    /// Moves the session's cursor past `page`, unless unread output lies before it or the caller
    /// gave a cursor of its own. Returns how much lies unread before it.
    pub(crate) fn move_cursor(&self, page: &Page, view: &mut SessionView) -> u64 {
        let cursor = &mut view.cursors[self.stream as usize];
        let unread_before = view.returned.unread_bytes(*cursor..self.earlier_end);
        if (self.reading.as_ref()).is_none_or(|reading| reading.cursor.is_none()) {
            if unread_before == 0 {
                *cursor = view.returned.pass(page.end.max(*cursor));
            } else {
                view.returned
                    .add(self.earlier_end.min(page.start)..page.end);
            }
            metrics::output(0, page.dropped_bytes);
        }
        view.has_omitted |= page.omitted_bytes > 0;
        unread_before
    }

    /// The first part is the one that the result's cursors are about.
    pub(crate) fn add_to(
        &self,
        output: &mut Output,
        page: Page,
        is_first: bool,
        unread_before: u64,
    ) {
        let remaining = self.returned.unread_bytes(page.end..self.range.end);
        output.omitted_bytes += page.omitted_bytes;
        output.dropped_bytes += page.dropped_bytes;
        if page.dropped_bytes > 0 {
            output.add_note(&format!(
                "{} bytes of {} are no longer kept, through MAX_LOG_MIB, MAX_DISK_MIB, a full disk or the clearing of ended logs",
                page.dropped_bytes,
                self.stream.as_str()
            ));
        }
        if let Some(Reading {
            grep: Some((pattern, _)),
            ..
        }) = &self.reading
            && pattern.is_spent()
            && is_first
        {
            output.add_note(Pattern::SPENT);
        }
        output.remaining_bytes += unread_before + remaining;
        output.more = output.remaining_bytes > 0;
        if is_first {
            return (output.stdout, output.start_cursor, output.cursor) =
                (page.text, page.start, page.end);
        }
        if self.is_grep() && remaining > 0 {
            output.add_note(&format!(
                "stderr has more: search on with stream=stderr, cursor={}",
                page.end
            ));
        }
        output.stderr = Some(page.text);
    }
}
