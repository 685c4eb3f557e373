//! What reading a session returns, and the ways to ask for it.

use schemars::JsonSchema;
use serde::Serialize;

use crate::actors::delivery::Share;
use crate::keeper::protocol::{Highlight, Screen};
use crate::output::Pattern;
use crate::store::{ReportedStatus, Stream};
use crate::undo::Brief;

/// How `read_output` reads.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reading {
    pub(crate) cursor: Option<u64>,
    pub(crate) tail: bool,
    /// With the number of lines of context.
    pub(crate) grep: Option<(Pattern, usize)>,
    pub(crate) stream: Option<Stream>,
}

/// The *output* of docs/tools.md.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub(crate) struct Output {
    pub(crate) stdout: String,
    /// This and `cwd` are in some tools' results only, which add them.
    #[serde(skip)]
    pub(crate) stderr: Option<String>,
    #[serde(skip)]
    pub(crate) cwd: Option<String>,
    #[schemars(with = "String")]
    pub(crate) status: ReportedStatus,
    #[schemars(extend("nullable" = true))]
    pub(crate) exit_code: Option<i32>,
    pub(crate) cursor: u64,
    pub(crate) start_cursor: u64,
    pub(crate) more: bool,
    pub(crate) remaining_bytes: u64,
    pub(crate) omitted_bytes: u64,
    pub(crate) dropped_bytes: u64,
    #[serde(flatten)]
    pub(crate) layout: Option<Layout>,
    /// The screen at the end of the wait, if the wait was for the screen.
    #[serde(skip)]
    pub(crate) screen: Option<Screen>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) matched: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) timeout_in_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) changes: Option<Brief>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) note: Option<String>,
    /// Counts this result against the memory limit for undelivered results, until it is dropped.
    #[serde(skip)]
    pub(crate) share: Option<Share>,
    /// False when only the time ended the wait.
    #[serde(skip)]
    pub(crate) is_settled: bool,
}

/// What is known of a screen that is returned as `stdout`, besides its text.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Layout {
    full_screen: bool,
    cursor_row: usize,
    cursor_col: usize,
    highlights: Vec<Highlight>,
}

impl Output {
    /// Puts the screen after any text from the log, within `max_bytes` for both.
    pub(crate) fn show_screen(&mut self, max_bytes: usize) {
        let Some(screen) = self.screen.take() else {
            return;
        };
        if !self.stdout.is_empty() && !self.stdout.ends_with('\n') {
            self.stdout.push('\n');
        }
        let room = max_bytes.saturating_sub(self.stdout.len());
        let shown = &screen.screen[..screen.screen.floor_char_boundary(room)];
        self.stdout += shown;
        if shown.len() < screen.screen.len() {
            self.add_note("the screen is cut at max_bytes; read_screen has all of it");
        }
        self.layout = Some(Layout {
            full_screen: true,
            cursor_row: screen.cursor_row,
            cursor_col: screen.cursor_col,
            highlights: screen.highlights,
        });
    }

    pub(crate) fn add_note(&mut self, note: &str) {
        let earlier = self.note.take();
        self.note = Some(earlier.map_or(note.into(), |earlier| format!("{earlier}; {note}")));
    }
}
