//! `read_changes`: the project's changes, or the diff of one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::tool::{Effect, Tool};
use crate::actors::{Selection, Services};
use crate::approval::Call;
use crate::error::{Code, Result};
use crate::text::{clip, inert_lines};
use crate::undo::{Brief, Listed};

const PAGE_CHANGES: usize = 20;
const PAGE_BYTES: usize = 16 * 1024;
const COMMAND_CHARS: usize = 200;

pub(crate) struct ReadChanges;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Arguments {
    /// A change, to get its diff
    id: Option<String>,
    /// Only these files or folders
    paths: Option<Vec<String>>,
    /// From the last result, to go on
    cursor: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Changes {
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<String>,
    changes: Vec<Row>,
    more: bool,
    cursor: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Row {
    #[serde(flatten)]
    brief: Brief,
    time: String,
    agent: Option<String>,
    command: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

impl From<Listed> for Row {
    fn from(listed: Listed) -> Self {
        Self {
            note: listed.remark(),
            time: listed.about.started_at.to_string(),
            command: clip(&listed.about.shown_command(), COMMAND_CHARS),
            agent: listed.about.agent,
            brief: listed.summary.brief,
        }
    }
}

impl Tool for ReadChanges {
    const NAME: &str = "read_changes";
    const DESCRIPTION: &str = "List what commands have changed in this project, newest first. With `id`, give that change as a diff.";
    const EFFECT: Effect = Effect::Reads;
    type Arguments = Arguments;
    type Result = Changes;

    async fn call(services: &Services, _: &Call, given: Arguments) -> Result<Changes> {
        let (start, paths) = (
            given.cursor.unwrap_or(0) as usize,
            given.paths.unwrap_or_default(),
        );
        let Some(id) = given.id else {
            if !paths.is_empty() {
                return Err(Code::InvalidArgument
                    .because("`paths` picks files of one change. Give its `id` too"));
            }
            let (all, faults) = services.supervisor.list_changes().await?;
            let (total, page) = (
                all.len(),
                all.into_iter().rev().skip(start).take(PAGE_CHANGES),
            );
            let changes: Vec<Row> = page.map(Row::from).collect();
            let cursor = start.saturating_add(changes.len());
            return Ok(Changes {
                diff: None,
                changes,
                more: cursor < total,
                cursor,
                note: (!faults.is_empty())
                    .then(|| format!("{} change(s) cannot be read", faults.len())),
            });
        };
        let diff = services.supervisor.diff(Selection { id, paths }).await?;
        let rest = &diff.text[diff.text.floor_char_boundary(start)..];
        let mut page = &rest[..rest.floor_char_boundary(PAGE_BYTES)];
        if let Some(end) = page.rfind('\n').filter(|_| page.len() < rest.len()) {
            page = &page[..=end];
        }
        Ok(Changes {
            diff: Some(inert_lines(&page.replace("\r\n", "\n"))),
            more: page.len() < rest.len(),
            cursor: diff.text.len() - rest.len() + page.len(),
            changes: vec![Row {
                note: None,
                ..diff.listed.into()
            }],
            note: diff.remark,
        })
    }
}
