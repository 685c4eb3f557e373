//! One question, and the calls that wait for its answer.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tracing::Span;

use super::listing::Listing;
use crate::actors::address::Reply;
use crate::approval::Elicitation;
use crate::approval::{Answer, Prompt};
use crate::clock::Moment;
use crate::config::ConfirmMethod;
use crate::error::{Code, Error, Result};
use crate::reason::PersonsReason;
use crate::store::audit::{Decision, Record, reason_text};

/// A client does not say when it drops a question that it was to answer by a retry.
const RETRY_HOLD: Duration = Duration::from_secs(20);

/// What a call that asked is told.
pub(in crate::actors) enum Ruling {
    Decided {
        method: ConfirmMethod,
        outcome: Result<Answer>,
    },
    /// Something was granted, which may cover this too.
    JudgeAgain,
    /// The call is to return the question, under this one-time id.
    AskByRetry(String),
}

pub(super) struct Caller {
    pub(super) reply: Reply<Ruling>,
    /// The call's span, and when it began to wait.
    pub(super) span: Span,
    pub(super) since: Instant,
}

pub(super) struct Question {
    pub(super) prompt: Arc<Prompt>,
    pub(super) callers: VecDeque<Caller>,
    /// The first is the one in use.
    pub(super) methods: VecDeque<ConfirmMethod>,
    pub(super) elicitation: Elicitation,
    /// Why the methods before it could not ask.
    pub(super) obstacles: Vec<String>,
    pub(super) expires: Instant,
    pub(super) opened: Option<Instant>,
    pub(super) state: State,
    /// There while the question is unanswered.
    pub(super) listing: Option<Listing>,
    /// Looks out for a grant that answers it, while it is listed.
    pub(super) lookout: Option<AbortOnDropHandle<()>>,
    /// Why no terminal can see the question, if that is so.
    pub(super) listing_failure: Option<String>,
    /// The terminal that answered, until it is told what came of that.
    pub(super) answerer: Option<Reply<()>>,
    /// What the person has said with their no.
    pub(super) reason: Option<PersonsReason>,
}

pub(super) enum State {
    Queued,
    /// Dropping the task closes the dialog.
    Open {
        _task: AbortOnDropHandle<()>,
    },
    AwaitsRetry(String),
    /// The answer was "remember".
    Storing {
        _task: AbortOnDropHandle<()>,
    },
    /// Kept for the call that repeats this one.
    Decided(Result<Answer>),
}

impl Question {
    pub(super) fn new(prompt: Arc<Prompt>, methods: Vec<ConfirmMethod>, life: Duration) -> Self {
        Self {
            prompt,
            callers: VecDeque::new(),
            methods: methods.into(),
            elicitation: Elicitation::Unsupported,
            obstacles: Vec::new(),
            expires: Instant::now() + life,
            opened: None,
            state: State::Queued,
            listing: None,
            lookout: None,
            listing_failure: None,
            answerer: None,
            reason: None,
        }
    }

    pub(super) fn is_unanswered(&self) -> bool {
        !matches!(self.state, State::Storing { .. } | State::Decided(_))
    }

    /// Keeps the outcome for a call, and tells the terminal that gave the answer.
    pub(super) fn close(&mut self, outcome: Result<Answer>) {
        // First, so that the terminal does not find the question listed afterwards.
        self.listing = None;
        if let Some(answerer) = self.answerer.take() {
            let failure = outcome
                .clone()
                .err()
                .filter(|error| error.code != Code::Declined);
            let _ = answerer.send(failure.map_or(Ok(()), Err));
        }
        self.state = State::Decided(outcome);
    }

    pub(super) fn method(&self) -> ConfirmMethod {
        self.methods
            .front()
            .copied()
            .unwrap_or(ConfirmMethod::Zenity)
    }

    /// Until when a question that the client has been handed keeps the others waiting.
    pub(super) fn retry_hold(&self) -> Option<Instant> {
        let end = self
            .opened
            .filter(|_| matches!(self.state, State::AwaitsRetry(_)))?
            + RETRY_HOLD;
        (end > Instant::now()).then_some(end)
    }

    pub(super) fn note_queue_time(&self) {
        for caller in &self.callers {
            let queued = self
                .opened
                .unwrap_or_else(Instant::now)
                .saturating_duration_since(caller.since);
            caller
                .span
                .record("confirm.queued_ms", queued.as_millis() as i64);
        }
    }

    pub(super) fn try_next_method(&mut self, obstacle: String) {
        self.obstacles.push(obstacle);
        self.state = if self.methods.len() > 1 {
            self.methods.pop_front();
            State::Queued
        } else {
            let obstacles = self.obstacles.join("; ");
            let advice = self.prompt.advice_without_asking();
            State::Decided(Err(Code::ConfirmUnavailable.because(format!(
                "this needs a person's yes, and nobody could be asked: {obstacles}. Nothing ran{advice}"
            ))))
        };
    }

    pub(super) fn tell_all(&mut self, error: &Error) {
        let method = self.method();
        for caller in self.callers.drain(..) {
            let _ = caller.reply.send(Ok(Ruling::Decided {
                method,
                outcome: Err(error.clone()),
            }));
        }
    }

    /// A yes is good for one call. The others ask again.
    pub(super) fn hand_out(mut self) {
        let State::Decided(outcome) = std::mem::replace(&mut self.state, State::Queued) else {
            return;
        };
        if let Err(error) = &outcome {
            return self.tell_all(error);
        }
        let mut ruling = Some(Ruling::Decided {
            method: self.method(),
            outcome,
        });
        for caller in self.callers {
            let _ = caller
                .reply
                .send(Ok(ruling.take().unwrap_or(Ruling::JudgeAgain)));
        }
    }
}

/// The person's no.
pub(super) fn declined(reason: Option<PersonsReason>) -> Error {
    let advice = match reason {
        Some(_) => "Go by that reason, or ask",
        None => "Ask",
    };
    let said = reason
        .as_ref()
        .map(|it| format!(" They gave this reason: {it}."));
    Code::Declined.because(format!(
"the person said no, so nothing ran.{} {advice} them how to go on; do not try it in another form", said.unwrap_or_default()
)).with_reason(reason)
}

/// An answer that no call is there to record.
pub(super) fn late_answer(
    prompt: &Prompt,
    method: ConfirmMethod,
    outcome: &Result<Answer>,
) -> Record {
    Record::Decision(Box::new(Decision {
        time: Moment::now().to_string(),
        tool: "late answer".into(),
        session: prompt.session.clone(),
        profile: prompt.profile.clone(),
        host: prompt.host.clone(),
        cwd: prompt.folder.clone(),
        command: prompt.for_audit_log(),
        verdict: "confirm".into(),
        decided_by: method.as_str().into(),
        outcome: outcome
            .as_ref()
            .map_or_else(|error| error.code.as_str(), Answer::as_str)
            .into(),
        reason: reason_text(outcome.as_ref().err().and_then(|it| it.reason.as_ref())),
        ..Decision::default()
    }))
}
