//! What reading a session returns, and the ways to ask for it.

use schemars::JsonSchema;
use serde::Serialize;

use crate::output::Pattern;
use crate::state::{ReportedStatus, Stream};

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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) matched: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) timeout_in_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) note: Option<String>,
    /// False when only the time ended the wait.
    #[serde(skip)]
    pub(crate) is_settled: bool,
}

impl Output {
    pub(crate) fn add_note(&mut self, note: &str) {
        let earlier = self.note.take();
        self.note = Some(earlier.map_or(note.into(), |earlier| format!("{earlier}; {note}")));
    }
}
