//! One wait for several sessions. It takes three rounds of messages: wait until one or all are
//! ready, ask each whether it is ready now, and collect the output of those that are.

use std::time::Duration;

use futures_util::future::{join_all, select_all};

use super::handle::{Ready, SupervisorHandle, WaitForSeveral};
use crate::actors::session::handle::SessionHandle;
use crate::actors::session::result::Output;
use crate::actors::session::wait::{Goal, WaitOptions};
use crate::approval::Call;
use crate::error::{Code, Result};
use crate::output::Pattern;
use crate::store::ReportedStatus;

/// The lines that a session takes in the rendered result, besides its output.
const ENTRY_LINES: usize = 2;

pub(super) async fn wait(
    supervisor: &SupervisorHandle,
    call: &Call,
    wait: WaitForSeveral,
) -> Result<Vec<Ready>> {
    let mut sessions: Vec<SessionHandle> = Vec::new();
    for id in &wait.ids_or_names {
        let session = supervisor.find(call, id).await?;
        if sessions.iter().all(|other| other.id != session.id) {
            sessions.push(session);
        }
    }
    let ready = find_ready(&sessions, call, &wait).await?;
    let needs: Vec<_> = ready.iter().map(|(_, look)| need(look)).collect();
    let lines_each = |lines| usize::saturating_sub(lines / needs.len().max(1), ENTRY_LINES);
    let max_lines = wait.options.max_lines.map(lines_each);
    let collect = async |((session, mut output), max_bytes): ((SessionHandle, Output), usize)| {
        let matched = output.matched == Some(true);
        let options = WaitOptions {
            max_bytes,
            max_lines,
            ..WaitOptions::default()
        };
        if wait.collects {
            // A failure here must not lose the other sessions' output, whose cursors have moved.
            match session.wait(call, Goal::Collect, options).await {
                Ok(unread) => output = unread,
                Err(error) => output.add_note(&error.to_string()),
            }
        }
        // The other sessions may be waiting for the memory that this result has reserved.
        output.share = None;
        Ready {
            id: session.id,
            matched,
            output,
        }
    };
    let budgets = shares(&needs, wait.options.max_bytes);
    Ok(join_all(ready.into_iter().zip(budgets).map(collect)).await)
}

async fn find_ready(
    sessions: &[SessionHandle],
    call: &Call,
    wait: &WaitForSeveral,
) -> Result<Vec<(SessionHandle, Output)>> {
    let peek_all = |is_final, time| {
        sessions.iter().map(move |session| {
            let options = WaitOptions {
                time,
                ..wait.options.clone()
            };
            Box::pin(session.wait(call, Goal::Peek { is_final }, options))
        })
    };
    let has_matched = |look: Result<Output>| look.is_ok_and(|look| look.matched == Some(true));
    let first_round = peek_all(false, wait.options.time);
    let matched: Vec<_> = if wait.wants_all {
        join_all(first_round)
            .await
            .into_iter()
            .map(has_matched)
            .collect()
    } else {
        let (look, first, _) = select_all(first_round).await;
        let matched = has_matched(look);
        (0..sessions.len())
            .map(|index| matched && index == first)
            .collect()
    };
    if wait.options.pattern.as_ref().is_some_and(Pattern::is_spent) {
        return Err(Code::LimitReached.because(Pattern::SPENT));
    }
    let looks = join_all(peek_all(true, Some(Duration::ZERO))).await;
    let mut ready = Vec::new();
    for ((session, look), matched) in sessions.iter().zip(looks).zip(matched) {
        let mut look = look.map_err(|error| {
            let message = format!("session {}: {}", session.id, error.message);
            error.code.because(message)
        })?;
        // The second round does not wait, so its search may stop short of a match that the first found.
        if matched {
            (look.matched, look.is_settled) = (Some(true), true);
        }
        ready.extend(look.is_settled.then(|| (session.clone(), look)));
    }
    Ok(ready)
}

/// The bytes that a session has to report. One that waits for input may report its screen.
fn need(look: &Output) -> usize {
    const SCREEN_BYTES: usize = 4096;
    let is_waiting = look.status == ReportedStatus::WaitingInput;
    look.remaining_bytes as usize + if is_waiting { SCREEN_BYTES } else { 0 }
}

/// Divides `budget`: each gets what it needs, or else an equal part of what the smaller ones leave.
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
