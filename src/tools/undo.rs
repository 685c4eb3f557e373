//! `undo`: takes one change back.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::tool::{Effect, Tool};
use crate::actors::{Selection, Services};
use crate::approval::Call;
use crate::error::Result;
use crate::undo::Brief;

pub(crate) struct Undo;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Arguments {
    /// From a result's `changes`, or read_changes
    id: String,
    /// Only these files or folders
    paths: Option<Vec<String>>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct UndoResult {
    ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    changes: Option<Brief>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

impl Tool for Undo {
    const NAME: &str = "undo";
    const DESCRIPTION: &str = "Take back what one command did to the project, ignored files and .git too. Later edits stay; on a conflict nothing changes. An undo can be undone.";
    const EFFECT: Effect = Effect::Runs;
    type Arguments = Arguments;
    type Result = UndoResult;

    async fn call(services: &Services, call: &Call, given: Arguments) -> Result<UndoResult> {
        let selection = Selection {
            id: given.id,
            paths: given.paths.unwrap_or_default(),
        };
        let undone = services.supervisor.undo(call, selection).await?;
        Ok(UndoResult {
            ok: true,
            note: undone.remark(),
            changes: undone.summary.map(|summary| summary.brief),
        })
    }
}
