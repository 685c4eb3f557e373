//! The confirm actor: the queue of questions, of which one is open at a time.

use std::sync::Arc;
use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::time::Instant;
use tracing::Span;

use super::handle::Message;
use super::pending::ANSWERED;
use super::question::{Caller, Question, Ruling, State, declined};
use crate::actors::address::{Address, Alarm, Letter, Reply};
use crate::actors::agent::OwnAgent;
use crate::actors::persistence::PersistenceHandle;
use crate::actors::policy::PolicyHandle;
use crate::actors::wezterm::WeztermHandle;
use crate::approval::Elicitation;
use crate::approval::{Answer, Prompt};
use crate::config::ConfirmMethod;
use crate::error::{Code, Result};
use crate::permissions::Lifetime;
use crate::store::StateFolder;

const MAX_QUESTIONS: usize = 64;
/// Nobody reads a question and answers it in less.
const HUMAN_TIME: Duration = Duration::from_millis(700);
/// How often an open question looks at what other servers have done.
pub(super) const LOOK_TIME: Duration = Duration::from_millis(200);
pub(in crate::actors) const CLIENT_HINT: &str = "The client may not have shown the question; CONFIRM_METHOD: zenity asks in a desktop dialog instead";

pub(in crate::actors) struct ConfirmActor {
    pub(in crate::actors) timeout: Duration,
    pub(in crate::actors) state: StateFolder,
    pub(in crate::actors) agent: OwnAgent,
    pub(in crate::actors) policy: PolicyHandle,
    pub(in crate::actors) persistence: PersistenceHandle,
    pub(in crate::actors) wezterm: WeztermHandle,
    pub(in crate::actors) address: Address<Message>,
}

#[derive(Default)]
pub(in crate::actors) struct Queue {
    pub(super) questions: Vec<Question>,
    /// When something was last granted. A verdict from before then is out of date.
    granted_at: Option<Instant>,
    alarm: Alarm,
}

impl Queue {
    fn find(&mut self, prompt: &Arc<Prompt>) -> Option<&mut Question> {
        self.questions
            .iter_mut()
            .find(|question| question.prompt == *prompt)
    }
}

impl Actor for ConfirmActor {
    type Msg = Letter<Message>;
    type State = Queue;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Self::Msg>, (): ()) -> Result<Queue, ActorProcessingErr> {
        Ok(Queue::default())
    }

    async fn handle(
        &self,
        _: ActorRef<Self::Msg>,
        letter: Self::Msg,
        queue: &mut Queue,
    ) -> Result<(), ActorProcessingErr> {
        self.expire(queue);
        match letter.open() {
            Message::Ask {
                judged_at, reply, ..
            } if Some(judged_at) < queue.granted_at => drop(reply.send(Ok(Ruling::JudgeAgain))),
            Message::Ask {
                prompt,
                methods,
                elicitation,
                reply,
                ..
            } => self.join(queue, prompt, methods, elicitation, reply),
            Message::KeepOnce(prompt, method) => {
                if queue.find(&prompt).is_none() && queue.questions.len() < MAX_QUESTIONS {
                    let mut question = Question::new(prompt, vec![method], self.timeout);
                    question.state = State::Decided(Ok(Answer::Once));
                    queue.questions.push(question);
                }
            }
            Message::Stored(prompt, stored) => {
                let outcome = stored.map(|()| Answer::Remember).map_err(|error| {
                    error.code.because(format!(
                        "the person answered remember, which failed, so nothing ran: {}. They can answer once or always meanwhile",
                        error.message
                    ))
                });
                self.decide(queue, &prompt, outcome);
            }
            Message::Withdraw(prompt) => queue
                .questions
                .retain(|q| q.prompt != prompt || !q.callers.is_empty()),
            Message::Pending(prompt, pending) => {
                if let Some(question) = queue.find(&prompt) {
                    question.leave_pending(pending);
                }
            }
            Message::Method(prompt, reply) => {
                let open = queue
                    .find(&prompt)
                    .filter(|question| question.opened.is_some());
                let _ = reply.send(Ok(open.map(|question| question.method())));
            }
            Message::Answered(prompt, answer) => {
                // By identity: an equal question that was asked since has a dialog of its own.
                // And a terminal may have answered first.
                if queue.find(&prompt).is_some_and(|question| {
                    Arc::ptr_eq(&question.prompt, &prompt) && question.is_unanswered()
                }) {
                    self.settle(queue, &prompt, answer);
                }
            }
            Message::Listed(id, news) => self.hear(queue, &id, news),
            Message::Shown(prompt) => {
                if let Some(question) = queue.find(&prompt) {
                    question.expires = Instant::now() + self.timeout;
                }
            }
            Message::Covered(prompt) => {
                queue.granted_at = Some(Instant::now());
                let is_covered =
                    |question: &mut Question| question.prompt == prompt && question.is_unanswered();
                for caller in queue
                    .questions
                    .extract_if(.., is_covered)
                    .flat_map(|question| question.callers)
                {
                    let _ = caller.reply.send(Ok(Ruling::JudgeAgain));
                }
            }
            Message::Wake => {}
        }
        while self.advance(queue) {}
        self.list(queue);
        let next_expiry = queue
            .questions
            .iter()
            .map(|question| {
                question
                    .retry_hold()
                    .unwrap_or(question.expires)
                    .min(question.expires)
            })
            .min();
        queue.alarm.set(next_expiry, &self.address, Message::Wake);
        Ok(())
    }
}

impl ConfirmActor {
    fn expire(&self, queue: &mut Queue) {
        queue.questions.retain_mut(|question| {
            question.callers.retain(|caller| !caller.reply.is_closed());
            let expired = question.expires <= Instant::now();
            if expired {
                if question.is_unanswered() && question.callers.is_empty() {
                    self.persistence.audit_later(question.expiry());
                }
                question.settle_pending(Code::ConfirmTimeout.as_str());
                let hint = if question.method() == ConfirmMethod::Elicitation {
                    CLIENT_HINT
                } else {
                    "Ask the person, then repeat the call"
                };
                let seconds = self.timeout.as_secs_f64();
                question.tell_all(&Code::ConfirmTimeout.because(format!(
                    "nobody answered within {seconds} s, so nothing ran. {hint}"
                )));
            }
            !expired
        });
    }

    fn join(
        &self,
        queue: &mut Queue,
        prompt: Arc<Prompt>,
        methods: Vec<ConfirmMethod>,
        elicitation: Elicitation,
        reply: Reply<Ruling>,
    ) {
        if queue.find(&prompt).is_none() {
            if queue.questions.len() >= MAX_QUESTIONS {
                return drop(reply.send(
                    Err(
                        Code::LimitReached.because(
                            "64 questions are waiting for the person. Wait for those first",
                        ),
                    ),
                ));
            }
            let question = Question::new(Arc::clone(&prompt), methods, self.timeout);
            queue.questions.push(question);
        }
        let Some(question) = queue.find(&prompt) else {
            return;
        };
        question.callers.push_back(Caller {
            reply,
            span: Span::current(),
            since: Instant::now(),
        });
        question.elicitation = elicitation.clone();
        if question.opened.is_some() {
            question.note_queue_time();
        }
        match (&question.state, elicitation) {
            (
                State::AwaitsRetry(id),
                Elicitation::Retry {
                    brought: Some((claimed, answer)),
                    ..
                },
            ) if *id == claimed => {
                self.settle(queue, &prompt, answer);
            }
            // The client lost or forged the id, so it is asked again under a new one.
            (State::AwaitsRetry(_), _) => question.state = State::Queued,
            _ => {}
        }
    }

    pub(super) fn settle(&self, queue: &mut Queue, prompt: &Arc<Prompt>, answer: Answer) {
        let Some(question) = queue.find(prompt) else {
            return;
        };
        let hasty = question.opened.is_some_and(|at| at.elapsed() < HUMAN_TIME)
            && question.method() == ConfirmMethod::Elicitation;
        let outcome = match answer {
            Answer::Unavailable(obstacle) => return question.try_next_method(obstacle),
            Answer::Deny if hasty => Err(Code::Declined.because(format!(
                "the client declined at once, so nothing ran. {CLIENT_HINT}"
            ))),
            Answer::Deny => Err(declined(question.reason.take())),
            Answer::Remember if prompt.can_remember => {
                let (policy, prompt, method) =
                    (self.policy.clone(), Arc::clone(prompt), question.method());
                let store = async move {
                    let stored = policy
                        .store(prompt.grants(&Lifetime::UntilRevoked, method.as_str()))
                        .await;
                    Message::Stored(prompt, stored)
                };
                return question.state = State::Storing {
                    _task: self.address.tell_later(store),
                };
            }
            Answer::Always if prompt.offers_always() => Ok(Answer::Always),
            Answer::Once | Answer::Always | Answer::Remember => Ok(Answer::Once),
        };
        self.decide(queue, prompt, outcome);
    }

    pub(super) fn decide(&self, queue: &mut Queue, prompt: &Arc<Prompt>, outcome: Result<Answer>) {
        let Some(question) = queue.find(prompt) else {
            return;
        };
        question.close(outcome.clone());
        let is_late = question.callers.is_empty();
        if is_late {
            self.persistence.audit_later(question.late_answer(&outcome));
        }
        question.settle_pending(ANSWERED);
        if outcome == Ok(Answer::Always) {
            self.policy
                .keep(prompt.grants(&Lifetime::Server, question.method().as_str()));
        }
        if let Ok(Answer::Always | Answer::Remember) = outcome {
            queue.granted_at = Some(Instant::now());
            // The grant answers the repeated call. A yes that was kept too would outlast a revocation.
            queue
                .questions
                .retain(|other| !is_late || other.prompt != *prompt);
            let may_be_covered = |other: &&mut Question| {
                matches!(other.state, State::Queued) && other.prompt.offers_always()
            };
            for caller in queue
                .questions
                .iter_mut()
                .filter(may_be_covered)
                .flat_map(|other| other.callers.drain(..))
            {
                let _ = caller.reply.send(Ok(Ruling::JudgeAgain));
            }
        }
    }

    /// Hands out one decision or opens one question. False when there is nothing to do.
    fn advance(&self, queue: &mut Queue) -> bool {
        let awaited = |question: &Question| {
            matches!(question.state, State::Decided(_)) && !question.callers.is_empty()
        };
        if let Some(index) = queue.questions.iter().position(awaited) {
            queue.questions.remove(index).hand_out();
            return true;
        }
        if queue.questions.iter().any(|question| {
            matches!(question.state, State::Open { .. } | State::Storing { .. })
                || question.retry_hold().is_some()
        }) {
            return false;
        }
        // One whose call has returned opens when the call is repeated.
        let is_due = |question: &&mut Question| {
            matches!(question.state, State::Queued)
                && (!question.callers.is_empty() || question.opened.is_some())
        };
        queue
            .questions
            .iter_mut()
            .find(is_due)
            .map(|question| self.open(question))
            .is_some()
    }
}
