//! Telling others what a session does: its span, audit record, snapshot, jobs pane and supervisor.

use std::time::Duration;

use tokio::time::Instant;
use tracing::Span;

use super::output::Part;
use super::shared::Shared;
use crate::actors::supervisor::handle::Ending;
use crate::keeper::protocol::{Spec, Work};
use crate::ssh::Channel;
use crate::store::audit::{LINK_DROPPED, Record};
use crate::store::{ReportedStatus, Run, Saved, Stream};
use crate::telemetry::metrics;
use crate::text::{clip, inert, inert_lines};
use crate::wezterm::Feed;

/// A cursor is saved only this long after it moved, when its result has surely left the server. A
/// crash then repeats text, and never skips any.
const SAVE_DELAY: Duration = Duration::from_millis(150);
/// The jobs pane gets a job's new output at most this often, and this much of it at a time.
const SHOW_TIME: Duration = Duration::from_millis(100);
const SHOWN_BYTES: usize = 8 * 1024;
const SHOWN_COMMAND_CHARS: usize = 2000;

#[derive(Default)]
pub(super) struct Reporter {
    /// The span of the command with this number.
    command: Option<(u64, Span)>,
    /// The last command whose end was recorded.
    recorded_run: u64,
    counted_bytes: u64,
    saved: Option<[u64; 2]>,
    to_save: Option<(Instant, [u64; 2])>,
    /// The ssh channel of a remote job, held until the job is over.
    channel: Option<Channel>,
    feed: Option<Feed>,
    shown: [u64; 2],
    /// Until when the jobs pane gets nothing more.
    show_pause: Option<Instant>,
    announced: Option<Ending>,
}

impl Reporter {
    pub(super) fn for_job(
        spec: &Spec,
        span: Span,
        channel: Option<Channel>,
        feed: Option<Feed>,
    ) -> Self {
        if let (Some(feed), Work::Job { order, .. }) = (&feed, &spec.work) {
            let host = spec
                .about
                .host
                .as_ref()
                .map_or(String::new(), |host| format!("{host}:"));
            let place = inert(spec.cwd.as_deref().unwrap_or("~"));
            let command = inert_lines(&clip(order.shown.trim_end(), SHOWN_COMMAND_CHARS));
            feed.show(
                &spec.about.id,
                format!("\x1b[1m{host}{place}$ {command}\x1b[m\n"),
            );
        }
        let show_pause = feed.as_ref().map(|_| Instant::now() + SHOW_TIME);
        Self {
            command: Some((1, span)),
            channel,
            feed,
            show_pause,
            ..Self::default()
        }
    }

    pub(super) fn begin_command(&mut self, span: Span, number: u64) {
        self.command = Some((number, span));
    }

    pub(super) fn feed(&self) -> Option<&Feed> {
        self.feed.as_ref().filter(|feed| feed.is_open())
    }

    pub(super) fn alarm(&self) -> Option<Instant> {
        self.to_save
            .map(|(at, _)| at)
            .into_iter()
            .chain(self.show_pause)
            .min()
    }

    pub(super) async fn report(&mut self, shared: &mut Shared) {
        self.show_pause.take_if(|until| *until <= Instant::now());
        if !shared.keeper.is_established() {
            return;
        }
        self.show_output(shared).await;
        let run = shared.view.status.run.as_ref();
        if let Some(run) = run.filter(|run| run.finished && run.number > self.recorded_run) {
            self.record_end(run, shared);
        }
        self.channel.take_if(|_| shared.keeper.is_closed());
        self.save_in_time(shared);
        self.announce_end(shared);
    }

    fn record_end(&mut self, run: &Run, shared: &Shared) {
        let status = &shared.view.status;
        let (reported, exit_code) = match status.link_dropped {
            true => (ReportedStatus::LinkDropped, None),
            false => run.outcome(),
        };
        self.recorded_run = run.number;
        if let Some(record) = Record::exit(run) {
            shared.services.persistence.audit_later(record);
        }
        let all_bytes = status.ends[0] + status.ends[1];
        if let Some((_, span)) = self.command.take_if(|(number, _)| *number <= run.number) {
            let bytes =
                run.end.unwrap_or(0).saturating_sub(run.start.unwrap_or(0)) + status.ends[1];
            span.record("process.exit.code", exit_code.map(i64::from))
                .record("terminal.output.bytes", bytes as i64)
                .record("terminal.command.timed_out", run.timed_out)
                .record("terminal.command.walls", run.walls.len() as i64)
                .record("error.type", status.link_dropped.then_some(LINK_DROPPED));
            metrics::output(all_bytes.saturating_sub(self.counted_bytes), 0);
        }
        self.counted_bytes = all_bytes;
        if let Some(feed) = self.feed().filter(|_| exit_code != Some(0)) {
            let code = exit_code.map_or(String::new(), |code| format!(", exit {code}"));
            feed.show(
                &shared.view.info.id,
                format!("\x1b[2m[{}{code}]\x1b[m\n", reported.as_str()),
            );
        }
        // A stop that the far side did not confirm, or a failure of ssh, casts doubt on the connection.
        if let Some(channel) = self
            .channel
            .as_ref()
            .filter(|_| run.note.is_some() || status.failure.is_some())
        {
            channel.distrust();
        }
    }

    async fn show_output(&mut self, shared: &mut Shared) {
        let (ends, is_ended) = (shared.view.status.ends, shared.view.status.is_ended());
        let Some(feed) = self
            .feed()
            .cloned()
            .filter(|_| is_ended || self.show_pause.is_none())
        else {
            return;
        };
        let shown = std::mem::replace(&mut self.shown, ends);
        if shown == ends {
            return shared.keeper.watch(ends);
        }
        self.show_pause = Some(Instant::now() + SHOW_TIME);
        for (stream, (start, end)) in Stream::BOTH.into_iter().zip(shown.into_iter().zip(ends)) {
            if start < end
                && let Ok(page) = Part::tail(stream, start..end, SHOWN_BYTES)
                    .read(shared)
                    .await
            {
                let gap = match page.omitted_bytes + page.dropped_bytes {
                    0 => String::new(),
                    skipped => format!("\x1b[2m[{skipped} bytes not shown]\x1b[m\n"),
                };
                feed.show(&shared.view.info.id, gap + &page.text);
            }
        }
    }

    fn save_in_time(&mut self, shared: &Shared) {
        if let Some((_, cursors)) = self.to_save.take_if(|(at, _)| *at <= Instant::now()) {
            self.save(cursors, shared);
        }
        if self.saved != Some(shared.view.cursors) && self.to_save.is_none() {
            self.to_save = Some((Instant::now() + SAVE_DELAY, shared.view.cursors));
        }
    }

    pub(super) fn forget_saved(&mut self) {
        self.saved = None;
    }

    pub(super) fn save(&mut self, cursors: [u64; 2], shared: &Shared) {
        if shared.keeper.is_established() && !shared.services.delivery.is_stuck_for(SAVE_DELAY / 2)
        {
            self.saved = Some(cursors);
            let cause = shared
                .view
                .status
                .run
                .as_ref()
                .and_then(|run| run.label.traceparent.clone());
            shared.services.persistence.save(
                Saved {
                    about: shared.view.info.clone(),
                    cursors,
                },
                cause,
            );
        }
    }

    fn announce_end(&mut self, shared: &Shared) {
        let (view, status) = (&shared.view, &shared.view.status);
        let ending = Ending {
            at: status.used_at,
            ends: status.ends,
            has_keeper: !shared.keeper.is_closed(),
            is_read: !view.has_omitted && status.is_read(view.info.kind, view.cursors),
            is_awaited: view.is_awaited(),
        };
        if status.is_ended() && self.announced.replace(ending) != Some(ending) {
            shared
                .services
                .supervisor
                .ended(view.info.id.clone(), ending);
        }
    }
}
