//! `wait_any`: one wait for several sessions or jobs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arguments::{Seconds, wait_options};
use super::tool::{Effect, Tool};
use crate::actors::{Ready, Services, WaitForSeveral};
use crate::approval::Call;
use crate::error::{Code, Result};
use crate::undo::Brief;

pub(crate) struct WaitAny;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Arguments {
    /// Ids or names
    session_ids: Vec<String>,
    /// Return once a line matches this regex
    wait_for: Option<String>,
    /// Longest wait; the command goes on after it
    wait_s: Option<Seconds>,
    /// Wait for all of them
    all: Option<bool>,
    /// Also return their unread output, in this many bytes together
    max_bytes: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct WaitResult {
    sessions: Vec<Woken>,
}

#[derive(Serialize, JsonSchema)]
struct Woken {
    session_id: String,
    status: &'static str,
    exit_code: Option<i32>,
    matched: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    changes: Option<Brief>,
    #[serde(flatten)]
    unread: Option<Unread>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Unread {
    stdout: String,
    stderr: String,
    cursor: u64,
    omitted_bytes: u64,
    dropped_bytes: u64,
}

impl Tool for WaitAny {
    const NAME: &str = "wait_any";
    const DESCRIPTION: &str = "Wait until any (or all) of several sessions or jobs finishes, wants input or prints a match. Returns those that did; none if time ran out. \
        For parallel work: exec_once each with wait_s 0, then one wait_any with all and max_bytes.";
    const EFFECT: Effect = Effect::Reads;
    type Arguments = Arguments;
    type Result = WaitResult;

    async fn call(services: &Services, call: &Call, given: Arguments) -> Result<WaitResult> {
        if given.session_ids.is_empty() {
            return Err(Code::InvalidArgument.because("`session_ids` is empty. Give at least one"));
        }
        let options = wait_options(
            services,
            call,
            given.wait_for,
            given.wait_s,
            given.max_bytes,
        )
        .await?;
        let collects = given.max_bytes.is_some();
        let wait = WaitForSeveral {
            ids_or_names: given.session_ids,
            wants_all: given.all == Some(true),
            collects,
            options,
        };
        let ready = services.supervisor.wait_for_several(call, wait).await?;
        let describe = |Ready {
                            id,
                            matched,
                            output,
                        }| Woken {
            session_id: id.to_string(),
            status: output.status.as_str(),
            exit_code: output.exit_code,
            matched,
            changes: output.changes,
            unread: collects.then(|| Unread {
                stdout: output.stdout,
                stderr: output.stderr.unwrap_or_default(),
                cursor: output.cursor,
                omitted_bytes: output.omitted_bytes,
                dropped_bytes: output.dropped_bytes,
            }),
            note: output.note,
        };
        let sessions = ready.into_iter().map(describe).collect();
        Ok(WaitResult { sessions })
    }
}
