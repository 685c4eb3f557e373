//! The one way to permission: a verdict, a person's answer where that is needed, and the audit record.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tracing::{Instrument, Span, field};

use super::confirm::actor::CLIENT_HINT;
use super::confirm::handle::ConfirmHandle;
use super::confirm::pending::Pending;
use super::confirm::question::Ruling;
use super::persistence::PersistenceHandle;
use super::policy::PolicyHandle;
use crate::actors::agent::OwnAgent;
use crate::approval::assess::Assessment;
use crate::approval::proposal::{Proposal, ProposalKind};
use crate::approval::{Answer, Prompt};
use crate::approval::{Call, Elicitation};
use crate::clock::Moment;
use crate::config::{Config, ConfirmMethod};
use crate::error::{Code, Result};
use crate::keeper::protocol::ApprovedCommand;
use crate::permissions::{Allowed, Lifetime, Project};
use crate::policy::{Judgement, Verdict};
use crate::store::TraceIds;
use crate::store::audit::{self, Decision, MAX_COMMAND_CHARS, Record};
use crate::text::clip;
use crate::{environment, random, telemetry};

const ONCE: &str = Answer::Once.as_str();

#[derive(Clone)]
pub(super) struct Authorizer {
    pub(super) agent: OwnAgent,
    pub(super) config: Arc<Config>,
    pub(super) policy: PolicyHandle,
    pub(super) confirm: ConfirmHandle,
    pub(super) persistence: PersistenceHandle,
}

/// A proposal that may be carried out. Only an authorization makes one.
pub(super) struct Authorized {
    pub(super) proposal: Arc<Proposal>,
    /// False if a grant is behind it.
    pub(super) is_once: bool,
    /// The command has to run inside the read-only walls of an allow list.
    pub(super) is_walled: bool,
    programs: Vec<String>,
    pub(super) masked_text: String,
    pub(super) audit_id: String,
}

impl Authorized {
    /// The command for a keeper, and the span that lasts as long as it runs. That span is tied to the
    /// call by id only, since a true child would keep the call's span from being exported.
    pub(super) fn command(
        &self,
        call: &Call,
        timeout: Option<Duration>,
    ) -> (ApprovedCommand, Span) {
        let (proposal, is_withheld) = (&self.proposal, self.proposal.is_secret);
        let has_text = telemetry::captures_commands() && !is_withheld;
        let span = tracing::info_span!(
            parent: None,
            "command",
            terminal.command.id = self.audit_id,
            terminal.session.id = proposal.session.as_ref().map(|id| id.as_str()),
            terminal.profile = proposal.profile,
            server.address = proposal.host.as_ref().map(field::display),
            terminal.command.programs = (!is_withheld).then(|| self.programs.join(" ")),
            terminal.command.text = has_text.then_some(&self.masked_text),
            process.exit.code = field::Empty,
            terminal.output.bytes = field::Empty,
            terminal.command.timed_out = field::Empty,
            terminal.command.walls = field::Empty,
            "error.type" = field::Empty,
        );
        telemetry::continue_trace(&span, telemetry::traceparent(&call.span).as_deref(), None);
        let label = TraceIds {
            audit_id: Some(self.audit_id.clone()),
            traceparent: telemetry::traceparent(&span),
        };
        (
            ApprovedCommand {
                command: proposal.text.clone(),
                shown: self.masked_text.clone(),
                is_withheld,
                timeout,
                label,
            },
            span,
        )
    }
}

#[derive(Clone, Copy)]
enum Decider {
    Policy,
    Person(ConfirmMethod),
    Nobody,
}

impl Decider {
    fn as_str(self) -> &'static str {
        match self {
            Self::Policy => "policy",
            Self::Person(method) => method.as_str(),
            Self::Nobody => "nobody",
        }
    }
}

/// Who decided, and what.
type Outcome = (Decider, Result<&'static str>);

impl Authorizer {
    pub(super) async fn authorize(&self, call: &Call, proposal: Proposal) -> Result<Authorized> {
        self.authorize_reporting(call, proposal, || {}).await
    }

    /// Calls `on_question` when the verdict turns out to need a person.
    pub(super) async fn authorize_reporting(
        &self,
        call: &Call,
        proposal: Proposal,
        on_question: impl Fn(),
    ) -> Result<Authorized> {
        let mut proposal = Arc::new(proposal);
        let mut asked: Option<Arc<Prompt>> = None;
        // A `once` for what the command needs is not used up while a later question is open.
        let mut unused_once = Vec::new();
        let audit_id = random::command_id();
        // Input that is let through gets its record from the keeper, which sees what reads it.
        let is_input = proposal.kind == ProposalKind::NestedInput;
        // What a running command wants is traced under the id of that command.
        let traced_id = (!is_input && proposal.want.is_none()).then_some(&*audit_id);
        let (mut is_walled, mut masked_text, mut stdin);
        let (judgement, (decided_by, outcome)) = loop {
            let judged_at = Instant::now();
            let Assessment {
                judgement,
                question: prompt,
                is_walled: needs_walls,
                masked_text: masked,
                masked_stdin,
            } = self.policy.assess(&proposal, traced_id).await?;
            (is_walled, masked_text, stdin) = (needs_walls, masked, masked_stdin);
            if let Some(stale) = asked.take().filter(|asked| Some(asked) != prompt.as_ref()) {
                self.confirm.withdraw(&stale);
            }
            let Some(prompt) = prompt else {
                let denied = || {
                    Code::Denied.because(format!(
                        "profile `{}` refuses this: {}",
                        proposal.profile, judgement.reason
                    ))
                };
                let outcome = if judgement.verdict == Verdict::Allow {
                    Ok("allowed")
                } else {
                    Err(denied())
                };
                break (judgement, (Decider::Policy, outcome));
            };
            on_question();
            let answered = self.ask(call, &prompt, judged_at, &audit_id).await;
            if let Err(error) | Ok(Some((_, Err(error)))) = &answered
                && error.code == Code::ConfirmPending
            {
                for (prompt, method) in unused_once.drain(..) {
                    self.confirm.keep_once(prompt, method);
                }
            }
            match answered? {
                Some((Decider::Person(method), Ok(answer))) if prompt.is_preliminary() => {
                    let record = Decision {
                        id: random::command_id(),
                        decided_by: method.as_str().into(),
                        outcome: answer.into(),
                        ..decision(call, &proposal, &masked_text, &judgement)
                    };
                    self.persistence.audit(record.into()).await?;
                    self.apply_yes(Arc::make_mut(&mut proposal), &prompt, method, answer)
                        .await?;
                    unused_once.extend(
                        (answer == ONCE && !proposal.in_session).then_some((prompt, method)),
                    );
                }
                // The yes was to the files as they were when the question was put.
                Some((_, Ok(ONCE)))
                    if prompt.changed.is_some() && self.has_changed(&proposal, &prompt).await? => {}
                Some(outcome) => break (judgement, outcome),
                None => asked = Some(prompt),
            }
        };

        // The pause may have come while the proposal waited for its turn, or for an answer.
        let outcome = match (self.agent.check_not_paused().await, outcome) {
            // The next call hears of the pause, but not of this reason.
            (Err(pause), Err(no)) if no.reason.is_some() && no.reason != pause.reason => Err(no),
            (free, outcome) => free.and(outcome),
        };
        call.span.record("terminal.command.id", traced_id);
        if !is_input || outcome.is_err() {
            let record = Record::Decision(Box::new(Decision {
                id: audit_id.clone(),
                decided_by: decided_by.as_str().into(),
                outcome: in_a_word(&outcome).into(),
                reason: audit::reason_text(
                    outcome.as_ref().err().and_then(|it| it.reason.as_ref()),
                ),
                stdin: stdin.map(|stdin| clip(&stdin, MAX_COMMAND_CHARS)),
                ..decision(call, &proposal, &masked_text, &judgement)
            }));
            // The line that gives a hidden record its text has to come after it.
            let is_urgent = judgement.beyond_allow_list || proposal.is_secret;
            match outcome {
                Ok(_) if is_urgent => self.persistence.audit(record).await?,
                Ok(_) => self.persistence.audit_later(record),
                // The refusal is what the caller has to hear, even if it could not be recorded.
                Err(_) => drop(self.persistence.audit(record).await),
            }
        }
        let is_once = outcome? == ONCE;
        call.check_cancelled()?;
        Ok(Authorized {
            proposal,
            is_once,
            is_walled,
            programs: judgement.programs,
            masked_text: clip(&masked_text, MAX_COMMAND_CHARS),
            audit_id,
        })
    }

    async fn has_changed(&self, proposal: &Arc<Proposal>, asked: &Prompt) -> Result<bool> {
        let now = self.policy.assess(proposal, None).await?.question;
        Ok(now.is_some_and(|now| now.changed != asked.changed))
    }

    /// Takes a yes to something that the proposal needs. A session keeps a `once` for its whole life.
    async fn apply_yes(
        &self,
        proposal: &mut Proposal,
        prompt: &Prompt,
        method: ConfirmMethod,
        answer: &str,
    ) -> Result<()> {
        let session = proposal
            .session
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default();
        let grants = prompt.grants(&Lifetime::Session(session), method.as_str());
        proposal
            .answered
            .extend(grants.iter().map(|grant| grant.allowed.clone()));
        let opened = grants
            .iter()
            .filter_map(|grant| grant.path())
            .filter(|one| one.writes);
        let folders = proposal.project.iter().flat_map(Project::folders);
        environment::distrust(folders.chain(opened.map(|one| &*one.path)));
        if answer == ONCE && (proposal.in_session || proposal.kind == ProposalKind::Session) {
            self.policy.store(grants).await?;
        }
        Ok(())
    }

    /// None when the proposal is to be judged again. An error means that nothing is decided yet.
    async fn ask(
        &self,
        call: &Call,
        prompt: &Arc<Prompt>,
        judged_at: Instant,
        audit_id: &str,
    ) -> Result<Option<Outcome>> {
        let Some(elicitation) = &call.elicitation else {
            let refusal = Code::Denied
                .because("it needs a person's yes, and no call was open to ask in. Send it again");
            return Ok(Some((Decider::Policy, Err(refusal))));
        };
        let methods = &self.config.profile(Some(&prompt.profile))?.confirm_methods;
        let span = tracing::info_span!(
            "confirm",
            terminal.command.id = audit_id,
            confirm.method = field::Empty,
            confirm.decision = field::Empty,
            confirm.queued_ms = field::Empty,
            confirm.total_ms = field::Empty,
            actor.mailbox_us = field::Empty,
        );
        let began = Instant::now();
        let ruling = tokio::select! {
            biased;
            () = call.cancel.cancelled() => None,
            ruling = self.confirm.ask(prompt, methods, elicitation, judged_at).instrument(span.clone()) => Some(ruling?),
            () = tokio::time::sleep_until(call.asks_until.unwrap_or(call.deadline)) => None,
        };
        span.record("confirm.total_ms", began.elapsed().as_millis() as i64);
        match (ruling, elicitation) {
            (Some(Ruling::JudgeAgain), _) => Ok(None),
            (Some(Ruling::Decided { method, outcome }), _) => {
                let outcome = outcome.map(|answer| answer.as_str());
                span.record("confirm.method", method.as_str())
                    .record("confirm.decision", in_a_word(&outcome));
                let by_person = outcome
                    .as_ref()
                    .err()
                    .is_none_or(|error| error.code == Code::Declined);
                Ok(Some((
                    if by_person {
                        Decider::Person(method)
                    } else {
                        Decider::Nobody
                    },
                    outcome,
                )))
            }
            (Some(Ruling::AskByRetry(id)), Elicitation::Retry { question, .. }) => {
                let _ = question.set((id, Arc::clone(prompt)));
                Err(Code::ConfirmPending
                    .because("the person has to be asked first. Repeat the call with their answer"))
            }
            _ if call.cancel.is_cancelled() => {
                self.confirm.withdraw(prompt);
                Ok(Some((
                    Decider::Nobody,
                    Err(Code::Declined.because("the call was cancelled")),
                )))
            }
            _ => {
                span.record("confirm.decision", Code::ConfirmPending.as_str());
                let pending = Pending::new(audit_id, call, &self.persistence);
                self.confirm.leave_pending(prompt, pending);
                let by_client =
                    self.confirm.method(prompt).await? == Some(ConfirmMethod::Elicitation);
                let hint = if by_client {
                    format!(". {CLIENT_HINT}")
                } else {
                    String::new()
                };
                Ok(Some((Decider::Nobody, Err(Code::ConfirmPending.because(format!("the person has not answered yet, and nothing has run. Repeat the same call to go on waiting{hint}"))))))
            }
        }
    }
}

fn in_a_word(outcome: &Result<&'static str>) -> &'static str {
    outcome.clone().unwrap_or_else(|error| error.code.as_str())
}

/// No program has shown refused input, so all of it may be a password but the lines that the rule is about.
fn refused_lines(input: &str, judgement: &Judgement) -> String {
    let is_one_line = !input.trim_end().contains('\n');
    let program = judgement.denied_program.as_deref();
    let is_named = |line: &str| line.split_whitespace().any(|word| Some(word) == program);
    let is_kept =
        |line: &str| judgement.verdict == Verdict::Deny && (is_one_line || is_named(line));
    let lines = input.lines().map(|line| {
        if is_kept(line) {
            line
        } else {
            audit::HIDDEN_INPUT
        }
    });
    lines.flat_map(|line| [line, "\n"]).collect()
}

fn decision(
    call: &Call,
    proposal: &Proposal,
    masked_text: &str,
    judgement: &Judgement,
) -> Decision {
    let text = match proposal.kind {
        ProposalKind::NestedInput => &refused_lines(masked_text, judgement),
        _ => masked_text,
    };
    let command = audit::command_text(text, proposal.is_secret);
    Decision {
        time: Moment::now().to_string(),
        client: call.client.clone(),
        tool: call.tool.into(),
        session: proposal.session.as_ref().map(ToString::to_string),
        profile: proposal.profile.clone(),
        host: proposal.host.as_ref().map(ToString::to_string),
        cwd: proposal.cwd.clone(),
        command: match &proposal.want {
            Some(want) => format!("{want}, for: {command}"),
            None if proposal.opened.is_empty() => command,
            None => {
                let opened = proposal
                    .opened
                    .iter()
                    .map(|one| Allowed::Path(one.clone()).to_string());
                format!("{command}  # may {}", opened.collect::<Vec<_>>().join(", "))
            }
        },
        env: proposal.env.keys().cloned().collect(),
        verdict: judgement.verdict.as_str().into(),
        rule: judgement.rule.clone(),
        trace_id: telemetry::trace_id(&call.span),
        ..Decision::default()
    }
}
