//! A pane that a person opened and let the agent use.
//!
//! Its byte stream is WezTerm's, so it is read by screen capture and has no host, log or cursor,
//! and so nothing for an actor to own. The person's yes lasts as long as this server.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use tokio::time::{Instant, sleep_until};

use super::authorizer::Authorizer;
use super::call::Call;
use super::policy::{Proposal, ProposalKind};
use super::session::{Line, Output, Reading, special_keys};
use crate::error::{Code, Error, Result};
use crate::keeper::protocol::Screen;
use crate::output::{Pattern, asks_for_secret};
use crate::state::SessionInfo;
use crate::sys::hides_input;
use crate::text::inert_lines;
use crate::wezterm::{CliError, Instance, Listed};

const HISTORY_LINES: usize = 2000;
const POLL_TIME: Duration = Duration::from_millis(200);
pub(super) const CAPTURE_NOTE: &str = "this is a screen capture of a person's pane: lines are cut at its width, text that scrolled far off is gone, and there is no cursor or exit code";

pub(super) struct Adopted {
    pub(super) about: SessionInfo,
    pub(super) wezterm: Instance,
    pub(super) pane: u64,
    pub(super) terminal: Option<PathBuf>,
    pub(super) line: Mutex<Line>,
}

impl Adopted {
    pub(super) fn is_same_pane(&self, other: &Self) -> bool {
        (&self.wezterm, self.pane, &self.about.profile)
            == (&other.wezterm, other.pane, &other.about.profile)
    }

    fn line(&self) -> MutexGuard<'_, Line> {
        self.line.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn hides_input(&self) -> bool {
        let flags = OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        self.terminal
            .as_ref()
            .is_some_and(|path| rustix::fs::open(path, flags, Mode::empty()).is_ok_and(hides_input))
    }

    fn explain(&self, error: CliError) -> Error {
        match error {
            CliError::Gone | CliError::Failed(_) => Code::SessionEnded.because(format!(
                "pane {} is gone ({error}). list_sessions with include_panes shows those that are there",
                self.pane
            )),
            error => error.into(),
        }
    }

    async fn capture(&self, history: usize) -> Result<String> {
        let text = self
            .wezterm
            .text(self.pane, history)
            .await
            .map_err(|error| self.explain(error))?;
        let lines: Vec<_> = text.trim_end().lines().map(str::trim_end).collect();
        Ok(inert_lines(&lines.join("\n")))
    }

    pub(super) async fn screen(&self) -> Result<Screen> {
        let screen = self.capture(0).await?;
        let panes = self
            .wezterm
            .list()
            .await
            .map_err(|error| self.explain(error))?;
        let Listed {
            size,
            cursor_x,
            cursor_y,
            ..
        } = panes
            .into_iter()
            .find(|pane| pane.pane_id == self.pane)
            .unwrap_or_default();
        Ok(Screen {
            screen,
            rows: size.rows,
            cols: size.cols,
            cursor_row: cursor_y,
            cursor_col: cursor_x,
        })
    }

    pub(super) async fn focus(&self) -> Result<()> {
        self.wezterm
            .activate(self.pane)
            .await
            .map_err(|error| self.explain(error))
    }

    /// Returns what the pane showed before.
    pub(super) async fn send(&self, gate: &Authorizer, call: &Call, input: &str) -> Result<String> {
        let (lines, unfinished) = self.line().preview(0, input);
        let before = self.capture(HISTORY_LINES).await?;
        let proposal = Proposal {
            is_secret: self.hides_input()
                || asks_for_secret(before.lines().last().unwrap_or_default()),
            kind: ProposalKind::PaneInput,
            text: format!("{lines}{unfinished}{}", special_keys(input)),
            profile: self.about.profile.clone(),
            session: Some(self.about.id.clone()),
            in_session: true,
            ..Proposal::default()
        };
        gate.clear(call, proposal).await?;
        let before = self.capture(HISTORY_LINES).await?;
        self.wezterm
            .type_text(self.pane, input)
            .await
            .map_err(|error| self.explain(error))?;
        self.line().track(0, unfinished);
        Ok(before)
    }

    /// The newest text. `pattern` is looked for below the lines that were there `before`.
    pub(super) async fn read(
        &self,
        reading: &Reading,
        pattern: Option<&Pattern>,
        until: Instant,
        before: &str,
        max_bytes: usize,
    ) -> Result<Output> {
        let (mut text, matched) = loop {
            let text = self.capture(HISTORY_LINES).await?;
            let kept = lines_kept(before, &text);
            let new: String = text.split_inclusive('\n').skip(kept).collect();
            let matched = pattern.map(|pattern| pattern.matches_any_line(&new));
            if matched == Some(true) || Instant::now() >= until {
                break (text, matched);
            }
            sleep_until(until.min(Instant::now() + POLL_TIME)).await;
        };
        if let Some((grep, _)) = &reading.grep {
            text = grep.matching_lines(&text);
        }
        let omitted = text.ceil_char_boundary(text.len().saturating_sub(max_bytes));
        Ok(Output {
            stdout: text.split_off(omitted),
            omitted_bytes: omitted as u64,
            matched,
            note: Some(CAPTURE_NOTE.into()),
            ..Output::default()
        })
    }
}

/// How many lines at the start of `now` were there `before`. The oldest of those may have scrolled
/// off since, and the last may have grown.
fn lines_kept(before: &str, now: &str) -> usize {
    let (before, now): (Vec<_>, Vec<_>) = (before.lines().collect(), now.lines().collect());
    let lines_up = |&count: &usize| {
        let kept = &before[before.len() - count..];
        now[..count - 1] == kept[..count - 1] && now[count - 1].starts_with(kept[count - 1])
    };
    (1..=before.len().min(now.len()))
        .rfind(lines_up)
        .unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_lines_are_known_after_scrolling() {
        assert_eq!(lines_kept("a\nOK\n$", "OK\n$ make\nnew"), 2);
        assert_eq!(lines_kept("a\n$", "cleared"), 0);
    }
}
