//! `wait_any`: one wait for several sessions or jobs.

use std::time::Duration;

use futures_util::future::{join_all, select_all};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arguments::{Seconds, wait_options};
use super::tool::{Effect, Tool};
use crate::actors::Services;
use crate::actors::SessionHandle;
use crate::call::Call;
use crate::error::{Code, Result};
use crate::session::wait::{Goal, WaitOptions};

pub(crate) struct WaitAny;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Arguments {
    /// Ids or names
    session_ids: Vec<String>,
    /// Return once a line matches this regex
    wait_for: Option<String>,
    /// Longest wait; the command goes on after it
    wait_s: Option<Seconds>,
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
}

impl Tool for WaitAny {
    const NAME: &str = "wait_any";
    const DESCRIPTION: &str = "Wait until any of several sessions or jobs finishes, wants input or prints a match. Returns those that did, without their output; none if time ran out.";
    const EFFECT: Effect = Effect::Reads;
    type Arguments = Arguments;
    type Result = WaitResult;

    async fn call(services: &Services, call: &Call, given: Arguments) -> Result<WaitResult> {
        if given.session_ids.is_empty() {
            return Err(Code::InvalidArgument.because("`session_ids` is empty. Give at least one"));
        }
        let options = wait_options(given.wait_for, given.wait_s, None).await?;
        let mut sessions: Vec<SessionHandle> = Vec::new();
        for id in &given.session_ids {
            let session = services.supervisor.find(id).await?;
            if sessions.iter().all(|other| other.id != session.id) {
                sessions.push(session);
            }
        }
        let peek_all = |is_final, options: WaitOptions| {
            let sessions = sessions.iter();
            sessions.map(move |session| {
                Box::pin(session.wait(call, Goal::Peek { is_final }, options.clone()))
            })
        };
        let (first, first_index, others) = select_all(peek_all(false, options.clone())).await;
        drop(others);
        // A second look at all of them, so that the answer has every one that is ready.
        let at_once = WaitOptions {
            time: Some(Duration::ZERO),
            ..options
        };
        let mut outcomes = join_all(peek_all(true, at_once)).await;
        // That look may have been cut short before a match that the first one found.
        if first
            .as_ref()
            .is_ok_and(|output| output.matched == Some(true))
        {
            outcomes[first_index] = first;
        }
        let mut woken = Vec::new();
        for (SessionHandle { id, .. }, outcome) in sessions.iter().zip(outcomes) {
            let output = outcome.map_err(|error| {
                error
                    .code
                    .because(format!("session {id}: {}", error.message))
            })?;
            woken.extend(output.is_settled.then(|| Woken {
                session_id: id.to_string(),
                status: output.status.as_str(),
                exit_code: output.exit_code,
                matched: output.matched == Some(true),
            }));
        }
        Ok(WaitResult { sessions: woken })
    }
}
