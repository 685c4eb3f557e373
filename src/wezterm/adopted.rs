//! A pane that a person opened. Its byte stream is WezTerm's, so it is read by screen capture.

use std::path::PathBuf;
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::termios::{LocalModes, tcgetattr};
use tokio::time::{Instant, sleep_until};

use super::cli::{CliError, Instance, Listed};
use crate::background::blocking;
use crate::error::{Code, Error, Result};
use crate::output::Pattern;
use crate::secrets::SharedFinder;
use crate::store::Pane;
use crate::text::inert_lines;

const HISTORY_LINES: usize = 2000;
/// WezTerm does not report changes, so a wait has to look again and again.
const POLL_TIME: Duration = Duration::from_millis(200);

#[derive(Clone, PartialEq)]
pub(crate) struct AdoptedPane {
    wezterm: Instance,
    pane: u64,
    terminal: Option<PathBuf>,
    folder: Option<String>,
    columns: usize,
    secrets: SharedFinder,
}

/// A pane's screen, with its size and cursor.
pub(crate) struct Capture {
    pub(crate) text: String,
    pub(crate) listed: Listed,
}

/// A pane just before it is typed in.
#[derive(Clone)]
pub(crate) struct Before {
    pub(crate) text: String,
    /// Whether a line editor has the terminal, so that any echo is its own.
    pub(crate) is_editing: bool,
}

impl AdoptedPane {
    pub(crate) fn new(wezterm: Instance, listed: &Listed, secrets: SharedFinder) -> Self {
        Self {
            wezterm,
            pane: listed.pane_id,
            terminal: listed.tty_name.clone(),
            folder: listed.folder(),
            columns: listed.size.cols,
            secrets,
        }
    }

    pub(crate) fn as_pane(&self) -> Pane {
        self.wezterm.pane(self.pane)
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
        let (text, this) = (lines.join("\n"), self.clone());
        blocking(move || {
            let mut finder = this.secrets.lock();
            (this.folder.iter()).for_each(|folder| finder.visit(folder.as_ref(), ""));
            Ok(inert_lines(
                &finder.secrets().mask_screen(&text, this.columns),
            ))
        })
        .await
    }

    pub(crate) async fn screen(&self) -> Result<Capture> {
        let text = self.capture(0).await?;
        let panes = self
            .wezterm
            .list()
            .await
            .map_err(|error| self.explain(error))?;
        let listed = panes.into_iter().find(|pane| pane.pane_id == self.pane);
        Ok(Capture {
            text,
            listed: listed.unwrap_or_default(),
        })
    }

    /// An error if the pane is gone.
    pub(crate) async fn locate(&self) -> Result<Pane> {
        self.capture(0).await.map(|_| self.as_pane())
    }

    async fn is_editing(&self) -> Result<bool> {
        let terminal = self.terminal.clone();
        let flags = OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let look = move || {
            let modes = tcgetattr(rustix::fs::open(terminal?, flags, Mode::empty()).ok()?)
                .ok()?
                .local_modes;
            // A relay such as ssh turns signals off too.
            Some(
                modes & (LocalModes::ECHO | LocalModes::ICANON | LocalModes::ISIG)
                    == LocalModes::ISIG,
            )
        };
        blocking(move || Ok(look() == Some(true))).await
    }

    pub(crate) async fn type_text(&self, input: &str) -> Result<Before> {
        let before = Before {
            text: self.capture(HISTORY_LINES).await?,
            is_editing: self.is_editing().await?,
        };
        let typed = self.wezterm.type_text(self.pane, input).await;
        typed.map(|()| before).map_err(|error| self.explain(error))
    }

    /// The pane's text from the last line that was there `before`.
    pub(crate) async fn text_since(&self, before: &str) -> Result<String> {
        let text = self.capture(HISTORY_LINES).await?;
        let old = lines_kept(before, &text).saturating_sub(1);
        Ok(text.split_inclusive('\n').skip(old).collect())
    }

    /// The pane's text once `pattern` matches below the lines that were there `before`, or at
    /// `until`; and whether it does.
    pub(crate) async fn watch(
        &self,
        pattern: Option<Pattern>,
        before: String,
        until: Instant,
    ) -> Result<(String, Option<bool>)> {
        loop {
            let text = self.capture(HISTORY_LINES).await?;
            let new: String = text
                .split_inclusive('\n')
                .skip(lines_kept(&before, &text))
                .collect();
            let pattern = pattern.clone();
            let matched =
                blocking(move || Ok(pattern.map(|pattern| pattern.matches_any_line(&new)))).await?;
            if matched == Some(true) || Instant::now() >= until {
                return Ok((text, matched));
            }
            sleep_until(until.min(Instant::now() + POLL_TIME)).await;
        }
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
