//! Callers that wait, and what ends their wait.

use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Span;

use super::{Asker, Output, Reading, Session, SessionActor};
use crate::actors::address::Reply;
use crate::error::{Error, Result};
use crate::keeper::protocol::Request;
use crate::output::{Matcher, Pattern};
use crate::state::{Kind, Phase, Run, SessionFolder, Status, StatusFile, Stream};
use crate::telemetry;

/// How often the host is asked to look for `waiting_input` while someone waits.
const SAMPLE_TIME: Duration = Duration::from_millis(200);

pub(in crate::actors) struct Wait {
    pub(in crate::actors) goal: Goal,
    pub(in crate::actors) until: Instant,
    pub(in crate::actors) pattern: Option<Pattern>,
    pub(in crate::actors) max_bytes: usize,
}

pub(in crate::actors) enum Goal {
    /// The output of the command that is being started. Cancelling stops that command.
    Command(CancellationToken),
    /// What follows typed input.
    Typed(Typed),
    Read(Reading),
    /// As a read, but only the status is wanted. Only the final one reaches the agent.
    Peek {
        is_final: bool,
    },
    /// The shell's first prompt, the end of the current command, or a wait for input. Nothing counts as reported.
    Settle,
}

/// Where input went.
#[derive(Clone, Debug, Default)]
pub(in crate::actors) struct Typed {
    /// The last command that it started or went to.
    pub(in crate::actors) run: Option<u64>,
    /// Where its effects start in the log, and the end of the output before that. None until its
    /// first command has started.
    pub(super) from: Option<(u64, u64)>,
    pub(super) echo: String,
}

/// What the agent has been told already, and so does not end another wait.
#[derive(Default)]
pub(super) struct Reported {
    finished_run: u64,
    waiting: u64,
}

impl Reported {
    pub(super) fn add(&mut self, status: &Status) {
        self.finished_run = status
            .run
            .as_ref()
            .filter(|run| run.finished)
            .map_or(self.finished_run, |run| run.number);
        self.add_waiting(status);
    }

    pub(super) fn add_waiting(&mut self, status: &Status) {
        self.waiting = status.waiting.unwrap_or(self.waiting);
    }
}

pub(super) struct Waiter {
    pub(super) wait: Wait,
    pub(super) reply: Reply<Output>,
    span: Span,
    /// The command whose end ends the wait, as last probe.
    pub(super) run: Option<Run>,
    /// How many replies the host must have given before the status is fresh enough.
    fresh_at: u64,
    is_expiring: bool,
    matchers: Vec<(Stream, Matcher)>,
    /// The end of the matching line.
    pub(super) matched: Option<(Stream, u64)>,
}

impl Waiter {
    pub(super) fn refuse(self, error: Error) {
        let _ = self.reply.send(Err(error));
    }

    /// With `retyping`, a new command is input that the last one left unread, and so is waited for too.
    pub(super) fn follow(&mut self, status: &Status, retyping: bool) {
        if retyping && !matches!(self.wait.goal, Goal::Command(_)) {
            let origin = self.origin(Stream::Stdout, [0; 2]);
            if let Goal::Typed(typed) = &mut self.wait.goal {
                typed.from = origin;
            }
            return self.run.clone_from(&status.run);
        }
        match (&self.run, &status.run) {
            (Some(own), Some(new)) if own.number != new.number => {}
            (None, _)
                if status.current().is_none() && !matches!(self.wait.goal, Goal::Command(_)) => {}
            _ => self.run.clone_from(&status.run),
        }
    }

    /// Where the text that this wait is about starts, and the end of the output before that.
    pub(super) fn origin(&self, stream: Stream, cursors: [u64; 2]) -> Option<(u64, u64)> {
        let of_run = || {
            self.run
                .as_ref()
                .and_then(|run| Some((run.start?, run.earlier_output_end)))
        };
        match &self.wait.goal {
            Goal::Command(_) if stream == Stream::Stderr => Some((0, 0)),
            Goal::Command(_) => of_run(),
            Goal::Typed(typed) => typed.from.or_else(of_run),
            Goal::Read(Reading {
                cursor: Some(cursor),
                ..
            }) => Some((*cursor, 0)),
            _ => Some((cursors[stream as usize], 0)),
        }
    }

    /// Where that text ends so far.
    pub(super) fn limit(&self, stream: Stream, status: &Status) -> u64 {
        let own_end = self
            .run
            .as_ref()
            .and_then(|run| run.end)
            .filter(|_| stream == Stream::Stdout);
        let is_own = matches!(self.wait.goal, Goal::Command(_) | Goal::Typed(_));
        own_end
            .filter(|_| is_own)
            .unwrap_or(status.ends[stream as usize])
    }

    pub(super) fn streams(&self, kind: Kind) -> &'static [Stream] {
        match &self.wait.goal {
            Goal::Read(Reading {
                stream: Some(Stream::Stderr),
                ..
            }) => &[Stream::Stderr],
            Goal::Read(reading) if reading.stream.is_some() || reading.cursor.is_some() => {
                &[Stream::Stdout]
            }
            _ if kind == Kind::Job => &Stream::BOTH,
            _ => &[Stream::Stdout],
        }
    }

    /// Searches one step further. Returns whether more is left to search.
    fn search(&mut self, kind: Kind, folder: &SessionFolder, session: &Session) -> Result<bool> {
        let Some(pattern) = self
            .wait
            .pattern
            .as_ref()
            .filter(|_| self.matched.is_none())
        else {
            return Ok(false);
        };
        if self.matchers.is_empty() {
            let echo = if let Goal::Typed(typed) = &self.wait.goal {
                &typed.echo
            } else {
                ""
            };
            let matcher = |&stream| {
                Some((
                    stream,
                    Matcher::new(
                        pattern.clone(),
                        self.origin(stream, session.cursors)?.0,
                        echo,
                    ),
                ))
            };
            self.matchers = self.streams(kind).iter().filter_map(matcher).collect();
        }
        let limits = Stream::BOTH.map(|stream| self.limit(stream, &session.status));
        // The prompt and the echo of the agent's last command, which would often hold the pattern.
        let last = session
            .status
            .run
            .as_ref()
            .filter(|run| run.command.is_some());
        let echo = last
            .and_then(|run| Some(run.earlier_output_end..run.start?))
            .filter(|echo| !echo.is_empty());
        let mut is_behind = false;
        for (stream, matcher) in self
            .matchers
            .iter_mut()
            .filter(|(stream, m)| m.is_behind(limits[*stream as usize]))
        {
            let limit = limits[*stream as usize];
            let end = echo
                .as_ref()
                .map_or(limit, |echo| matcher.avoid(echo, limit));
            let found = folder
                .reader(*stream)
                .and_then(|log| matcher.step(&log, end));
            if let Some(end) = found.map_err(|cause| Error::storage("search the output", &cause))? {
                self.matched = Some((*stream, end));
                return Ok(false);
            }
            is_behind |= matcher.is_behind(limit);
        }
        Ok(is_behind)
    }

    /// Whether the wait has ended for another reason than a match or the time.
    pub(super) fn is_settled(&self, session: &Session) -> bool {
        let (status, reported) = (&session.status, &session.reported);
        if session.retyping > 0 && !matches!(self.wait.goal, Goal::Command(_) | Goal::Settle) {
            return false;
        }
        let has_pattern = self.wait.pattern.is_some();
        let newly_waiting =
            !has_pattern && status.waiting.is_some_and(|wait| wait > reported.waiting);
        let last_finished = status
            .run
            .as_ref()
            .filter(|run| run.finished)
            .map(|run| run.number);
        let unreported = last_finished.is_some_and(|number| number > reported.finished_run);
        let at_rest = !has_pattern && status.current().is_none();
        status.is_ended()
            || self.run.as_ref().is_some_and(|run| run.finished)
            || match &self.wait.goal {
                Goal::Command(_) => !has_pattern && status.waiting.is_some(),
                Goal::Typed(typed) => newly_waiting || (typed.run.is_none() && !has_pattern),
                Goal::Read(_) => {
                    newly_waiting
                        || unreported
                        || (at_rest && status.output_end > session.cursors[0])
                }
                Goal::Peek { .. } => {
                    newly_waiting || unreported || (at_rest && last_finished.is_some())
                }
                Goal::Settle => status.waiting.is_some() || status.phase == Phase::Prompt,
            }
    }
}

impl Session {
    pub(super) fn next_wait_alarm(&self) -> Option<Instant> {
        let soonest = self
            .waiters
            .iter()
            .filter(|waiter| !waiter.is_expiring)
            .map(|waiter| waiter.wait.until)
            .min();
        let next_sample = self
            .last_sync
            .filter(|_| !self.waiters.is_empty())
            .map(|last| last + SAMPLE_TIME);
        soonest.into_iter().chain(next_sample).min()
    }

    fn send(&self, request: &Request) {
        // A host that is this far behind is reported by `check_host`.
        let _ = self.link.as_ref().map(|link| link.send(request));
    }
}

impl SessionActor {
    pub(super) fn park(&self, wait: Wait, reply: Reply<Output>, session: &mut Session) {
        if let Some(refusal) = &session.refusal {
            return drop(reply.send(Err(refusal.clone())));
        }
        // What a job left in the background may have printed since, and only its card tells.
        if session.is_known
            && session.link.is_none()
            && self.about.kind == Kind::Job
            && let Ok(probe) = StatusFile::probe(&self.folder)
        {
            session.status.ends = probe.file.status.ends.max(session.status.ends);
        }
        let is_expiring = wait.until <= Instant::now();
        // The host reports a command's end by itself, but its output only when asked.
        let fresh_at = if is_expiring || matches!(wait.goal, Goal::Read(_) | Goal::Peek { .. }) {
            self.sync(session)
        } else {
            0
        };
        let run = match &wait.goal {
            Goal::Typed(typed) => session
                .status
                .run
                .clone()
                .filter(|run| Some(run.number) == typed.run),
            _ => None,
        };
        let span = Span::current();
        let mut waiter = Waiter {
            wait,
            reply,
            span,
            run,
            fresh_at,
            is_expiring,
            matchers: Vec::new(),
            matched: None,
        };
        waiter.follow(&session.status, session.retyping > 0);
        if session.waiters.is_empty() {
            session.last_sync = Some(Instant::now());
        }
        session.waiters.push(waiter);
    }

    /// Asks for a fresh status, and returns the number of the reply that will bring it.
    pub(super) fn sync(&self, session: &mut Session) -> u64 {
        self.request(&Request::Sync, Asker::Nobody, session);
        session.last_sync = Some(Instant::now());
        session.replies + session.askers.len() as u64
    }

    /// Answers every waiter whose wait has ended. Returns whether a search has more to do.
    pub(super) fn serve_waiters(&self, session: &mut Session) -> bool {
        let mut any_behind = false;
        for mut waiter in std::mem::take(&mut session.waiters) {
            if let Goal::Command(cancel) = &waiter.wait.goal
                && cancel.is_cancelled()
            {
                session.send(&Request::Stop {
                    run: waiter.run.as_ref().map_or(1, |run| run.number),
                });
                continue;
            }
            // A caller that has given up must not move the cursor.
            if waiter.reply.is_closed() {
                continue;
            }
            match self.is_ready(&mut waiter, &mut any_behind, session) {
                Ok(true) => self.answer(waiter, session),
                Ok(false) => session.waiters.push(waiter),
                Err(error) => waiter.refuse(error),
            }
        }
        if !session.waiters.is_empty()
            && session
                .last_sync
                .is_none_or(|last| last.elapsed() >= SAMPLE_TIME)
        {
            self.sync(session);
        }
        let wants_output = session
            .waiters
            .iter()
            .any(|waiter| waiter.wait.pattern.is_some());
        if wants_output && !any_behind && !std::mem::replace(&mut session.is_watching, true) {
            session.send(&Request::Watch(session.status.ends));
        }
        any_behind
    }

    fn is_ready(
        &self,
        waiter: &mut Waiter,
        any_behind: &mut bool,
        session: &mut Session,
    ) -> Result<bool> {
        if !waiter.is_expiring && waiter.wait.until <= Instant::now() {
            (waiter.is_expiring, waiter.fresh_at) = (true, self.sync(session));
        }
        if !session.is_known || (session.link.is_some() && session.replies < waiter.fresh_at) {
            return Ok(false);
        }
        let is_behind = waiter.search(self.about.kind, &self.folder, session)?;
        // A flood could keep a search behind for ever.
        let may_search_on = is_behind && waiter.wait.until.elapsed() < SAMPLE_TIME;
        *any_behind |= may_search_on;
        Ok(!may_search_on
            && (waiter.matched.is_some() || waiter.is_expiring || waiter.is_settled(session)))
    }

    fn answer(&self, waiter: Waiter, session: &mut Session) {
        let read = waiter
            .run
            .as_ref()
            .or(session.status.run.as_ref())
            .and_then(|run| run.label.traceparent.as_deref());
        if let (Some(command), Goal::Read(_) | Goal::Peek { .. } | Goal::Typed(_)) =
            (read, &waiter.wait.goal)
        {
            telemetry::link(&waiter.span, command);
        }
        self.collect(waiter, session);
    }
}
