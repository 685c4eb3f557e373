//! The queue of commands and typed input, which reach the shell in the order in which they came.
//!
//! ```text
//! Queued → Refreshing → Judging → (Confirming) → Sent → parked, or on to its next line
//!              ↑  └→ Settling ─┐
//!              └───────────────┘
//! ```

use std::time::Duration;

use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, Span};

use super::connection::Asker;
use super::handle::{Caller, Message, Ticket};
use super::keys::Keystrokes;
use super::line::Line;
use super::parked::ParkedCalls;
use super::result::Output;
use super::shared::Shared;
use super::stray;
use super::typing::{Next, Typing};
use super::wait::{Goal, wants_input};
use crate::actors::authorizer::Authorized;
use crate::approval::Call;
use crate::approval::proposal::{Proposal, ProposalKind};
use crate::background::blocking;
use crate::clock::Moment;
use crate::error::{Code, Error, Result};
use crate::keeper::protocol::{Answer, Request, Typist};
use crate::store::Phase;
use crate::telemetry;
use crate::text::excerpt;

/// How long a command waits for earlier input to be typed.
const TURN_PATIENCE: Duration = Duration::from_secs(1);
/// After a command starts, the input queued behind it is held this long, to see whether the command or the next
/// prompt wants it. Then it is typed ahead, and comes back if the command does not read it.
const SETTLE_TIME: Duration = Duration::from_millis(500);
/// An rc file's question may time out by itself, and gets this long from the session's start.
const RC_PATIENCE: Duration = Duration::from_secs(10);
/// Longer input takes long enough to parse to be worth another thread.
const MAX_QUICK_BYTES: usize = 2048;
const UNFINISHED: &str = "the command is not complete, so nothing has run: send the rest and a newline, or C-c to discard it";

enum Work {
    Command {
        text: String,
        timeout: Option<Duration>,
    },
    /// Until its turn comes.
    Keys(Keystrokes),
    Typing(Box<Typing>),
}

enum Sender {
    Caller(Box<Caller>),
    /// A program left this unread, and no call is open for it.
    Unread(String),
}

/// What an input is to do once it is authorized.
#[derive(Clone, Copy)]
enum Action {
    /// Run a command, if the one with this number is still the last.
    RunAfter(u64),
    WriteTo(u64),
}

enum Step {
    Queued {
        until: Instant,
    },
    /// Nothing holds it up.
    Ready,
    /// The keeper has been asked what is in the foreground.
    Refreshing,
    /// Waiting until the shell or a program wants input.
    Settling {
        until: Instant,
    },
    /// Waiting for the first prompt, or for a change in the question asked before it.
    Starting {
        until: Instant,
        seen: Option<u64>,
    },
    Judging(Action),
    Confirming(Action),
    /// With the span of the command that it starts.
    Sent(Action, Span),
    Done(Result<()>),
}

struct Input {
    ticket: Ticket,
    call: Call,
    work: Work,
    sender: Sender,
    step: Step,
    authorization: Option<AbortOnDropHandle<()>>,
}

#[derive(Default)]
pub(super) struct Inputs {
    queue: Vec<Input>,
    line: Line,
}

impl Inputs {
    pub(super) fn add_command(
        &mut self,
        text: String,
        timeout: Option<Duration>,
        caller: Caller,
        shared: &mut Shared,
    ) {
        self.add(
            caller.call.clone(),
            Work::Command { text, timeout },
            Sender::Caller(Box::new(caller)),
            shared,
        );
    }

    pub(super) fn add_keys(&mut self, keys: Keystrokes, caller: Caller, shared: &mut Shared) {
        self.add(
            caller.call.clone(),
            Work::Keys(keys),
            Sender::Caller(Box::new(caller)),
            shared,
        );
    }

    /// Input that a program left unread is typed again at the prompt, where it is judged.
    pub(super) fn add_unread(&mut self, text: String, shared: &mut Shared) {
        let call =
            Call::without_client("typed ahead", shared.services.config.max_wait, Span::none());
        shared.view.is_retyping = true;
        self.add(
            call,
            Work::Keys(Keystrokes::raw(&text)),
            Sender::Unread(text),
            shared,
        );
    }

    fn add(&mut self, call: Call, work: Work, sender: Sender, shared: &mut Shared) {
        let until = call.within(matches!(work, Work::Command { .. }).then_some(TURN_PATIENCE));
        let (ticket, step) = (shared.new_ticket(), Step::Queued { until });
        self.queue.push(Input {
            ticket,
            call,
            work,
            sender,
            step,
            authorization: None,
        });
    }

    fn find(queue: &mut [Input], ticket: Ticket) -> Option<&mut Input> {
        queue.iter_mut().find(|input| input.ticket == ticket)
    }

    pub(super) fn on_confirming(&mut self, ticket: Ticket) {
        if let Some(input) = Self::find(&mut self.queue, ticket)
            && let Step::Judging(action) = input.step
        {
            input.step = Step::Confirming(action);
        }
    }

    pub(super) fn on_authorized(
        &mut self,
        ticket: Ticket,
        outcome: Result<Authorized>,
        shared: &mut Shared,
    ) {
        if let Some(input) = Self::find(&mut self.queue, ticket)
            && let Step::Judging(action) | Step::Confirming(action) = input.step
        {
            input.step = match outcome {
                Ok(authorized) => input.send(action, Some(&authorized), shared),
                Err(error) => Step::Done(Err(error)),
            };
        }
    }

    /// Returns the span of the command that has started, if one has.
    pub(super) fn on_answer(
        &mut self,
        ticket: Ticket,
        answer: Result<Answer>,
        shared: &Shared,
    ) -> Option<Span> {
        let input = Self::find(&mut self.queue, ticket)?;
        let (step, mut started) = (std::mem::replace(&mut input.step, Step::Ready), None);
        input.step = match (step, answer, &mut input.work) {
            (_, Err(error), _) => Step::Done(Err(error)),
            (Step::Sent(Action::RunAfter(last), span), Ok(Answer::Done), work) => {
                started = Some(span);
                match work {
                    Work::Typing(typing) => {
                        typing.started(last + 1);
                        if typing.rest().is_empty() {
                            Step::Done(Ok(()))
                        } else {
                            settle(&input.call)
                        }
                    }
                    _ => Step::Done(Ok(())),
                }
            }
            (
                Step::Sent(Action::WriteTo(run), _),
                Ok(Answer::Written { at, echoed }),
                Work::Typing(typing),
            ) => {
                typing.written(run, at, echoed, &mut self.line, &shared.view.status);
                Step::Done(Ok(()))
            }
            // The command that it was for ended first.
            (Step::Sent(..), Ok(_), _) => settle(&input.call),
            _ => Step::Ready,
        };
        started
    }

    pub(super) fn refuse_all(&mut self, error: &Error) {
        self.queue
            .iter_mut()
            .for_each(|input| input.step = Step::Done(Err(error.clone())));
    }

    pub(super) fn alarm(&self) -> Option<Instant> {
        let due = |input: &Input| match input.step {
            Step::Queued { until } | Step::Settling { until } | Step::Starting { until, .. } => {
                Some(until)
            }
            _ => None,
        };
        self.queue.iter().filter_map(due).min()
    }

    /// Takes every input as far as it can go now. Those that are done go on to wait for their output.
    pub(super) async fn advance(&mut self, parked: &mut ParkedCalls, shared: &mut Shared) {
        let mut is_turn_taken = false;
        for mut input in std::mem::take(&mut self.queue) {
            let (status, now) = (&shared.view.status, Instant::now());
            input.step = match input.step {
                Step::Queued { .. } if !is_turn_taken => refresh(input.ticket, shared),
                Step::Queued { until } if until <= now => Step::Done(Err(Code::Busy.because(
                    "earlier input to this session is still being typed, or waits for the person's answer. Try again later",
                ))),
                Step::Settling { until } if until <= now || wants_input(status) || status.is_ended() => refresh(input.ticket, shared),
                Step::Starting { until, seen } if until <= now || status.phase != Phase::Starting || status.waiting != seen => refresh(input.ticket, shared),
                step => step,
            };
            if matches!(input.step, Step::Ready) {
                input.step = self
                    .begin(&mut input, shared)
                    .await
                    .unwrap_or_else(|error| Step::Done(Err(error)));
            }
            match input.step {
                Step::Done(outcome) => {
                    self.finish(input.work, input.sender, outcome, parked, shared);
                    continue;
                }
                // Other input may pass a command that waits for the person, which is then refused as stale.
                Step::Confirming(_) if matches!(input.work, Work::Command { .. }) => {}
                _ => is_turn_taken = true,
            }
            self.queue.push(input);
        }
        shared.view.is_retyping = self
            .queue
            .iter()
            .any(|input| matches!(input.sender, Sender::Unread(_)));
    }

    /// Decides what the input does next, now that the status is fresh.
    async fn begin(&mut self, input: &mut Input, shared: &mut Shared) -> Result<Step> {
        shared.view.check_terminal()?;
        let status = &shared.view.status;
        // The rc files may still change the folder in which a command is judged.
        if status.phase == Phase::Starting {
            let info = &shared.view.info;
            let patience = status.waiting.map(|_| match info.host {
                Some(_) => Duration::ZERO,
                None => (info.created_at + RC_PATIENCE).since(Moment::now()),
            });
            let (until, seen) = (input.call.within(patience), status.waiting);
            return (until > Instant::now())
                .then_some(Step::Starting { until, seen })
                .ok_or_else(|| status.busy());
        }
        let last_run = status.run_number();
        if let Work::Keys(keys) = &input.work {
            input.work = Work::Typing(Box::new(Typing::new(
                keys.text(status.application_keys).into(),
                keys.options.clone(),
                &mut self.line,
            )));
        }
        let next = match &mut input.work {
            Work::Command { text, .. } if status.current().is_none() => {
                Next::Run(shared.view.propose(std::mem::take(text))?)
            }
            Work::Typing(typing) => self.next_of(typing, shared).await?,
            _ => return Err(status.busy()),
        };
        Ok(match next {
            Next::Done => Step::Done(Ok(())),
            Next::Settle => settle(&input.call),
            Next::Run(proposal) => input.authorize(proposal, Action::RunAfter(last_run), shared),
            Next::Write(Some(proposal), run) => {
                input.authorize(proposal, Action::WriteTo(run), shared)
            }
            Next::Write(None, run) => input.send(Action::WriteTo(run), None, shared),
        })
    }

    async fn next_of(&mut self, typing: &mut Typing, shared: &Shared) -> Result<Next> {
        if typing.rest().len() + self.line.len() <= MAX_QUICK_BYTES {
            return typing.next(&mut self.line, &shared.view);
        }
        let (mut moved, mut line, view) = (
            std::mem::take(typing),
            std::mem::take(&mut self.line),
            shared.view.clone(),
        );
        let next;
        (next, *typing, self.line) =
            blocking(move || Ok((moved.next(&mut line, &view), moved, line))).await?;
        next
    }

    fn finish(
        &mut self,
        work: Work,
        sender: Sender,
        outcome: Result<()>,
        parked: &mut ParkedCalls,
        shared: &mut Shared,
    ) {
        let (typing, outcome) = match (work, outcome) {
            (Work::Typing(typing), Err(error)) => (None, Err(typing.fail(error, &mut self.line))),
            (Work::Typing(typing), Ok(())) => (Some(typing), Ok(())),
            (_, outcome) => (None, outcome),
        };
        match (sender, outcome, typing) {
            (Sender::Unread(_), Ok(()), _) => {}
            (Sender::Unread(text), Err(error), _) => parked.add_note(format!(
                "input that was typed ahead (`{}`) did not run: {error}",
                excerpt(&text)
            )),
            (Sender::Caller(caller), Err(error), _) => drop(caller.reply.send(Err(error))),
            (Sender::Caller(caller), Ok(()), None) => parked.park(Goal::Command, *caller, shared),
            (Sender::Caller(caller), Ok(()), Some(typing)) if !caller.options.is_asked() => {
                let note = typing.is_unfinished.then(|| UNFINISHED.into());
                let _ = caller.reply.send(Ok(Output {
                    note,
                    ..Output::default()
                }));
            }
            (Sender::Caller(mut caller), Ok(()), Some(typing)) => {
                if typing.is_unfinished && !typing.had_effect() {
                    caller.options.time = Some(Duration::ZERO);
                }
                let note = typing.is_unfinished.then_some(UNFINISHED);
                parked.park(Goal::Typed(typing.into_typed(note)), *caller, shared);
            }
        }
    }
}

impl Input {
    /// The verdict, and any answer that it needs, come back as a message.
    fn authorize(&mut self, mut proposal: Proposal, action: Action, shared: &Shared) -> Step {
        let (ticket, call) = (self.ticket, self.call.clone());
        let (authorizer, address) = (shared.services.authorizer.clone(), shared.address.clone());
        let is_typed = matches!(self.work, Work::Typing(_));
        let work = async move {
            if is_typed && proposal.kind == ProposalKind::Command {
                proposal.is_secret = stray::may_be_password(&proposal.text, &proposal).await;
            }
            let on_question = || address.tell(Message::Confirming(ticket));
            Message::Authorized(
                ticket,
                authorizer
                    .authorize_reporting(&call, proposal, on_question)
                    .await,
            )
        };
        self.authorization = Some(
            shared
                .address
                .tell_later(work.instrument(self.call.span.clone())),
        );
        Step::Judging(action)
    }

    /// A command can only be made from an authorization.
    fn send(&self, action: Action, authorized: Option<&Authorized>, shared: &mut Shared) -> Step {
        let (request, span) = match (action, authorized, &self.work) {
            (Action::WriteTo(run), _, Work::Typing(typing)) => (
                Request::Input {
                    text: typing.rest().into(),
                    run,
                    options: typing.options.clone(),
                    typist: Typist {
                        client: self.call.client.clone(),
                        tool: self.call.tool.into(),
                        trace_id: telemetry::trace_id(&self.call.span),
                    },
                },
                Span::none(),
            ),
            (Action::RunAfter(after), Some(authorized), work) => {
                let timeout = if let Work::Command { timeout, .. } = work {
                    *timeout
                } else {
                    None
                };
                let (order, span) = authorized.command(&self.call, timeout);
                (Request::Run { order, after }, span)
            }
            _ => {
                return Step::Done(Err(
                    Code::Internal.because("the input was not authorized. Send it again")
                ));
            }
        };
        shared.keeper.ask(&request, Asker::Input(self.ticket));
        Step::Sent(action, span)
    }
}

/// While a command runs, only the keeper knows what is in the foreground.
fn refresh(ticket: Ticket, shared: &mut Shared) -> Step {
    if shared.keeper.is_established() && shared.view.status.current().is_none() {
        return Step::Ready;
    }
    shared.keeper.ask(&Request::Sync, Asker::Input(ticket));
    Step::Refreshing
}

fn settle(call: &Call) -> Step {
    if call.deadline <= Instant::now() {
        let late = "the session did not get ready for the rest of the input in time. Send it again";
        return Step::Done(Err(Code::Busy.because(late)));
    }
    Step::Settling {
        until: call.within(Some(SETTLE_TIME)),
    }
}
