//! Telling others what a session does: its span, audit record, snapshot, jobs pane and supervisor.

use std::time::Duration;

use tokio::time::Instant;
use tracing::Span;

use super::{Session, SessionActor};
use crate::keeper::protocol::{Spec, Work};
use crate::output;
use crate::state::audit::Record;
use crate::state::{Pane, Run, Saved, Stream};
use crate::telemetry::metrics;
use crate::text::{clip, inert, inert_lines};
use crate::wezterm::Feed;

/// A cursor is saved only this long after it moved, when its result has surely left the server. A
/// crash then repeats text, and never skips any.
const SAVE_DELAY: Duration = Duration::from_millis(150);
const SHOW_TIME: Duration = Duration::from_millis(100);
/// Of a job's new output, the jobs pane gets at most this much at a time.
const SHOWN_BYTES: usize = 8 * 1024;
const SHOWN_COMMAND_CHARS: usize = 2000;

#[derive(Default)]
pub(super) struct Observer {
    /// The span of the command with this number.
    command: Option<(u64, Span)>,
    /// The last command whose end was recorded.
    recorded_run: u64,
    counted_bytes: u64,
    pub(super) saved: Option<[u64; 2]>,
    to_save: Option<(Instant, [u64; 2])>,
    feed: Option<Feed>,
    shown: [u64; 2],
    next_show: Option<Instant>,
    /// Whether a result left something out, which the agent may come back for.
    pub(super) has_omitted: bool,
    /// What the supervisor was last told: whether the host is gone, and whether all is read.
    announced: Option<(bool, bool)>,
}

impl Observer {
    pub(super) fn begin_command(&mut self, span: Span, number: u64) {
        self.command = Some((number, span));
    }

    pub(super) fn begin_job(&mut self, spec: &Spec, span: Span, feed: Option<Feed>) {
        self.begin_command(span, 1);
        if let (Some(feed), Work::Job { order, .. }) = (&feed, &spec.work) {
            let host = spec
                .about
                .host
                .as_ref()
                .map_or(String::new(), |host| format!("{host}:"));
            let place = inert(spec.cwd.as_deref().unwrap_or("~"));
            let command = inert_lines(&clip(order.command.trim_end(), SHOWN_COMMAND_CHARS));
            feed.show(
                &spec.about.id,
                format!("\x1b[1m{host}{place}$ {command}\x1b[m\n"),
            );
            self.next_show = Some(Instant::now() + SHOW_TIME);
        }
        self.feed = feed;
    }

    pub(super) fn jobs_pane(&self) -> Option<Pane> {
        self.feed
            .as_ref()
            .filter(|feed| feed.is_open())
            .map(|feed| feed.pane.clone())
    }

    pub(super) fn next_alarm(&self) -> Option<Instant> {
        self.to_save
            .map(|(at, _)| at)
            .into_iter()
            .chain(self.next_show)
            .min()
    }
}

impl SessionActor {
    pub(super) fn observe(&self, session: &mut Session) {
        if !session.is_known || session.refusal.is_some() {
            return;
        }
        self.show_output(session);
        let finished = session
            .status
            .run
            .as_ref()
            .filter(|run| run.finished && run.number > session.observer.recorded_run);
        if let Some(run) = finished.cloned() {
            self.record_end(&run, session);
        }
        self.save_in_time(session);
        self.announce_end(session);
    }

    fn record_end(&self, run: &Run, session: &mut Session) {
        let (observer, ends) = (&mut session.observer, session.status.ends);
        observer.recorded_run = run.number;
        let (standing, exit_code) = run.outcome();
        if let (Some(id), Some(code)) = (&run.label.audit_id, exit_code) {
            self.gate
                .persistence
                .audit_later(Record::exit(id.clone(), code));
        }
        if let Some((_, span)) = observer
            .command
            .take_if(|(number, _)| *number <= run.number)
        {
            let bytes = run.end.unwrap_or(0).saturating_sub(run.start.unwrap_or(0)) + ends[1];
            span.record("process.exit.code", exit_code.map(i64::from))
                .record("terminal.output.bytes", bytes as i64);
            span.record("terminal.command.timed_out", run.timed_out);
            metrics::output(
                (ends[0] + ends[1]).saturating_sub(observer.counted_bytes),
                0,
            );
        }
        observer.counted_bytes = ends[0] + ends[1];
        if let Some(feed) = observer.feed.as_ref().filter(|_| exit_code != Some(0)) {
            let code = exit_code.map_or(String::new(), |code| format!(", exit {code}"));
            feed.show(
                &self.about.id,
                format!("\x1b[2m[{}{code}]\x1b[m\n", standing.as_str()),
            );
        }
        // A stop that the far side did not confirm, or a failure of ssh, casts doubt on the connection.
        if let Some(channel) = session
            .channel
            .as_ref()
            .filter(|_| run.note.is_some() || session.status.failure.is_some())
        {
            channel.distrust();
        }
    }

    fn show_output(&self, session: &mut Session) {
        let Some(feed) = session.observer.feed.clone() else {
            return;
        };
        let is_ended = session.status.is_ended();
        if !is_ended
            && session
                .observer
                .next_show
                .is_none_or(|at| at > Instant::now())
        {
            return;
        }
        for stream in Stream::BOTH {
            let end = session.status.ends[stream as usize];
            let start = std::mem::replace(&mut session.observer.shown[stream as usize], end);
            if start < end
                && let Ok(page) = self
                    .folder
                    .reader(stream)
                    .and_then(|log| output::tail(&log, start..end, SHOWN_BYTES))
            {
                let skipped = page.omitted_bytes + page.dropped_bytes;
                let gap = if skipped > 0 {
                    format!("\x1b[2m[{skipped} bytes not shown]\x1b[m\n")
                } else {
                    String::new()
                };
                feed.show(&self.about.id, gap + &page.text);
            }
        }
        session.observer.next_show =
            (!is_ended && feed.is_open()).then(|| Instant::now() + SHOW_TIME);
        if !is_ended {
            self.sync(session);
        }
    }

    fn save_in_time(&self, session: &mut Session) {
        if let Some((_, cursors)) = session
            .observer
            .to_save
            .take_if(|(at, _)| *at <= Instant::now())
        {
            self.save(cursors, session);
        }
        let observer = &mut session.observer;
        if observer.saved != Some(session.cursors) && observer.to_save.is_none() {
            observer.to_save = Some((Instant::now() + SAVE_DELAY, session.cursors));
        }
    }

    pub(super) fn save(&self, cursors: [u64; 2], session: &mut Session) {
        if session.is_known && !self.delivery.is_stuck_for(SAVE_DELAY / 2) {
            session.observer.saved = Some(cursors);
            let cause = session
                .status
                .run
                .as_ref()
                .and_then(|run| run.label.traceparent.clone());
            self.gate.persistence.save(
                Saved {
                    about: self.about.clone(),
                    cursors,
                },
                cause,
            );
        }
    }

    fn announce_end(&self, session: &mut Session) {
        let (status, observer) = (&session.status, &mut session.observer);
        let is_read = !observer.has_omitted && status.is_read(self.about.kind, session.cursors);
        let news = (session.link.is_none(), is_read);
        if status.is_ended() && observer.announced.replace(news) != Some(news) {
            self.supervisor
                .ended(self.about.id.clone(), status, news.0, is_read);
        }
    }
}
