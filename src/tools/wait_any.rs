//! `wait_any`: one wait for several sessions or jobs.

use std::time::Duration;

use futures_util::future::{join_all, select_all};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arguments::{Seconds, wait_options};
use super::tool::{Effect, Tool};
use crate::actors::Services;
use crate::actors::SessionHandle;
use crate::actors::session::result::Output;
use crate::actors::session::wait::{Goal, WaitOptions};
use crate::approval::Call;
use crate::error::{Code, Result};
use crate::output::Pattern;
use crate::store::ReportedStatus;

/// What an entry has in the text besides its output.
const ENTRY_LINES: usize = 2;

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
    #[serde(flatten)]
    unread: Option<Unread>,
}

#[derive(Serialize, JsonSchema)]
struct Unread {
    stdout: String,
    stderr: String,
    cursor: u64,
    omitted_bytes: u64,
    dropped_bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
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
        let options = wait_options(call, given.wait_for, given.wait_s, given.max_bytes).await?;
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
        let mut first_looks: Vec<_> = sessions.iter().map(|_| None).collect();
        if given.all == Some(true) {
            let looks = join_all(peek_all(false, options.clone())).await;
            first_looks = looks.into_iter().map(Result::ok).collect();
        } else {
            let (look, index, _) = select_all(peek_all(false, options.clone())).await;
            first_looks[index] = look.ok();
        }
        if options.pattern.as_ref().is_some_and(Pattern::is_spent) {
            return Err(Code::LimitReached.because(Pattern::SPENT));
        }
        // A second look at all of them, so that the answer has every one that is ready.
        let (budget, all_lines) = (options.max_bytes, options.max_lines);
        let at_once = WaitOptions {
            time: Some(Duration::ZERO),
            ..options
        };
        let looks = join_all(peek_all(true, at_once)).await;
        let mut ready = Vec::new();
        for ((session, look), first) in sessions.iter().zip(looks).zip(first_looks) {
            let mut look = look.map_err(|error| {
                let message = format!("session {}: {}", session.id, error.message);
                error.code.because(message)
            })?;
            // That look may have been cut short before a match that the first one found.
            if first.is_some_and(|first| first.matched == Some(true)) {
                (look.matched, look.is_settled) = (Some(true), true);
            }
            ready.extend(look.is_settled.then_some((session, look)));
        }
        let needs: Vec<_> = ready.iter().map(|(_, look)| need(look)).collect();
        let max_lines =
            all_lines.map(|lines| (lines / needs.len().max(1)).saturating_sub(ENTRY_LINES));
        let entry = async |((session, look), max_bytes)| {
            let options = WaitOptions {
                max_bytes,
                max_lines,
                ..WaitOptions::default()
            };
            describe(call, session, look, given.max_bytes.map(|_| options)).await
        };
        let entries = ready.into_iter().zip(shares(&needs, budget)).map(entry);
        Ok(WaitResult {
            sessions: join_all(entries).await,
        })
    }
}

/// A session's screen may come in place of its output.
fn need(look: &Output) -> usize {
    const SCREEN_BYTES: usize = 4096;
    let is_waiting = look.status == ReportedStatus::WaitingInput;
    look.remaining_bytes as usize + if is_waiting { SCREEN_BYTES } else { 0 }
}

/// Each gets what it needs, or else an equal part of what the smaller ones leave.
fn shares(needs: &[usize], mut budget: usize) -> Vec<usize> {
    let mut order: Vec<_> = (0..needs.len()).collect();
    order.sort_by_key(|&index| needs[index]);
    let mut shares = vec![0; needs.len()];
    for (served, index) in order.into_iter().enumerate() {
        shares[index] = budget / (needs.len() - served);
        budget -= shares[index].min(needs[index]);
    }
    shares
}

/// One session's failure to be read must not lose the others' output, whose cursors have moved.
async fn describe(
    call: &Call,
    session: &SessionHandle,
    mut look: Output,
    collect: Option<WaitOptions>,
) -> Woken {
    let (matched, mut unread) = (look.matched == Some(true), None);
    if let Some(options) = collect {
        match session.wait(call, Goal::Collect, options).await {
            Ok(output) => look = output,
            Err(error) => look.add_note(&error.to_string()),
        }
        unread = Some(Unread {
            stdout: look.stdout,
            stderr: look.stderr.unwrap_or_default(),
            cursor: look.cursor,
            omitted_bytes: look.omitted_bytes,
            dropped_bytes: look.dropped_bytes,
            note: look.note,
        });
    }
    Woken {
        session_id: session.id.to_string(),
        status: look.status.as_str(),
        exit_code: look.exit_code,
        matched,
        unread,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_outputs_leave_their_room_to_large_ones() {
        let needs = [5000, 10, 0, 2000];
        let used = shares(&needs, 1010).into_iter().zip(needs);
        let used: Vec<_> = used.map(|(share, need)| share.min(need)).collect();
        assert_eq!(used, [500, 10, 0, 500]);
    }
}
