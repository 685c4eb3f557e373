//! `exec_once`.

use std::time::Duration;

use serde::Serialize;
use tokio::time::{Instant, timeout_at};

use super::{Launch, Terminals, Waiting};
use crate::actors::call::Call;
use crate::actors::policy::Proposal;
use crate::actors::session::{Origin, Output};
use crate::error::Result;
use crate::keeper::protocol::Work;
use crate::state::{Kind, ReportedStatus, SessionId};
use crate::wezterm::Feed;

#[derive(Serialize)]
pub(crate) struct JobResult {
    #[serde(flatten)]
    pub(crate) output: Output,
    pub(crate) session_id: SessionId,
    wezterm_pane_id: Option<u64>,
    confined: bool,
}

impl Terminals {
    async fn jobs_pane(&self, call: &Call) -> Result<Option<Feed>> {
        if let Some(feed) = self.jobs_pane.open_feed() {
            return Ok(Some(feed));
        }
        if !self.wezterm.is_wanted() {
            return Ok(None);
        }
        match timeout_at(call.deadline, self.jobs_pane.feed(&self.wezterm)).await {
            Ok(Err(error)) if self.wezterm.is_required() => Err(error),
            outcome => Ok(outcome.ok().and_then(Result::ok)),
        }
    }

    /// `timeout` is the caller's, where zero means never.
    pub(crate) async fn exec_once(
        &self,
        call: &Call,
        launch: Launch,
        (command, stdin): (String, Option<String>),
        timeout: Option<Duration>,
        waiting: Waiting,
    ) -> Result<JobResult> {
        let (profile, mut proposal) = self.propose(launch, command)?;
        let mut timeout = timeout
            .or(profile.default_timeout)
            .filter(|timeout| !timeout.is_zero());
        let mut spec = self.plan(Kind::Job, None, profile, &mut proposal).await?;
        let cleared = self
            .gate
            .clear(
                call,
                Proposal {
                    stdin: stdin.clone(),
                    ..proposal
                },
            )
            .await?;
        let feed = self.jobs_pane(call).await?;
        let mut channel = None;
        if let Some(host) = &cleared.proposal.host {
            // One deadline covers connecting and running.
            let began = Instant::now();
            let opened = channel.insert(
                self.ssh
                    .channel(host, call.within(timeout), &call.cancel)
                    .await?,
            );
            spec.route = Some(opened.route().clone());
            timeout = timeout.map(|timeout| timeout.saturating_sub(began.elapsed()));
        }
        call.check_cancelled()?;
        let (order, span) = cleared.order(timeout);
        spec.work = Work::Job { order, stdin };
        let (about, wezterm_pane_id) = (spec.about.clone(), feed.as_ref().map(|feed| feed.pane.id));
        let job = self
            .supervisor
            .open(
                about.clone(),
                Origin::Job {
                    spec,
                    span,
                    channel,
                    feed,
                },
            )
            .await?;
        let mut output = job.wait(waiting.for_command(call)).await?;
        if output.status == ReportedStatus::Running {
            output.add_note("still running: go on with read_output or wait_any. A job ends with this server, so use a session for long work");
        }
        Ok(JobResult {
            output,
            session_id: about.id,
            wezterm_pane_id,
            confined: about.confined,
        })
    }
}
