//! The keeper's questions, on their way to the person and back.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::DropGuard;
use tracing::Instrument;

use super::handle::Message;
use super::shared::Shared;
use crate::actors::services::Services;
use crate::approval::proposal::Proposal;
use crate::approval::{Call, Elicitation};
use crate::error::{Code, Error, Result};
use crate::keeper::protocol::Request;
use crate::permissions::Lending;
use crate::sandbox::{Notice, Ruling, Want};
use crate::store::Kind;
use crate::telemetry;

/// Keeps the question's own deadline behind the confirm actor's, which also takes the dialog down.
const MARGIN: Duration = Duration::from_secs(1);

struct Question {
    id: u64,
    want: Want,
    _withdraws: DropGuard,
}

#[derive(Default)]
pub(super) struct KeeperQuestions {
    /// The keeper limits how many there are.
    open: Vec<Question>,
    /// Of the latest call. The call itself is not kept, since that would hold back its trace.
    client: Option<String>,
    elicitation: Option<Elicitation>,
    /// A job may ask before the call that started it has come to wait for it.
    early: Vec<Notice>,
}

impl KeeperQuestions {
    pub(super) fn saw(&mut self, call: &Call, shared: &Shared) {
        self.client.clone_from(&call.client);
        // The retry kind would have the client repeat a call whose command is running.
        self.elicitation = Some(match &call.elicitation {
            Some(request @ Elicitation::Request(_)) => request.clone(),
            _ => Elicitation::Unsupported,
        });
        for notice in std::mem::take(&mut self.early) {
            self.on_notice(notice, shared);
        }
    }

    pub(super) fn on_notice(&mut self, notice: Notice, shared: &Shared) {
        match notice {
            Notice::Lent(lending) => trace_lending(&lending, shared),
            _ if self.elicitation.is_none() && shared.view.info.kind == Kind::Job => {
                self.early.push(notice)
            }
            Notice::Asked { id, want } => self.ask(id, want, shared),
            Notice::Withdrawn { id } => self.open.retain(|question| question.id != id),
        }
    }

    fn ask(&mut self, id: u64, want: Want, shared: &Shared) {
        let (name, to) = match &want {
            Want::Connection(to) => ("connection", Some(to)),
            Want::GitConfig(_) => ("git_config", None),
            Want::Unsaved(_) => ("unsaved", None),
            Want::Lending(_) => ("login", None),
            Want::Edit(_) => ("edit", None),
        };
        let run = shared.view.status.run.as_ref();
        let span = tracing::info_span!(
            parent: None,
            "question", otel.name = name, terminal.session.id = shared.view.info.id.as_str(),
            terminal.command.id = run.and_then(|run| run.label.audit_id.as_deref()),
            server.address = to.map(|to| to.host.as_str()),
            server.port = to.map(|to| i64::from(to.port)),
        );
        let command_span = run.and_then(|run| run.label.traceparent.as_deref());
        telemetry::continue_trace(&span, command_span, None);
        // A question may wait this long for its turn, and as long again for its answer.
        let time = shared.services.config.confirm_timeout * 2 + MARGIN;
        let call = Call {
            client: self.client.clone(),
            elicitation: Some(self.elicitation.clone().unwrap_or(Elicitation::Unsupported)),
            ..Call::without_client(name, time, span.clone())
        };
        let text = match run.and_then(|run| Some((run.command.as_ref()?, run.finished))) {
            Some((command, false)) => command.clone(),
            Some((_, true)) => "# something that runs in the background".into(),
            None => "# something that the agent did not start in this command".into(),
        };
        let proposal = shared.view.propose(text);
        self.open.push(Question {
            id,
            want: want.clone(),
            _withdraws: call.cancel.clone().drop_guard(),
        });
        let (services, address) = (Arc::clone(&shared.services), shared.address.clone());
        let work = async move {
            let ruling = async { decide(&services, &call, proposal?, want).await }.await;

            address.tell(Message::Ruled(id, ruling));
        };
        tokio::spawn(work.instrument(span));
    }

    /// Returns a note with the person's reason, if they gave one. That is for the agent, so the
    /// command does not get it, and it is told even if the command goes on as if nothing had happened.
    pub(super) fn on_ruled(
        &mut self,
        id: u64,
        outcome: Result<Ruling>,
        shared: &Shared,
    ) -> Option<String> {
        let index = self.open.iter().position(|question| question.id == id)?;
        let held = self.open.remove(index).want.held();
        let declined = outcome
            .as_ref()
            .err()
            .filter(|it| it.code == Code::Declined);
        let reason = declined.and_then(|error| error.reason.clone());
        let ruling = outcome.unwrap_or_else(|error| Ruling::No(clause(&error)));
        shared.keeper.tell(&Request::Ruled { id, ruling });
        reason.map(|reason| format!("the person said no to {held}, and gave this reason: {reason}"))
    }

    pub(super) fn withdraw_all(&mut self) {
        self.open.clear();
        self.early.clear();
    }

    /// For the results that are returned meanwhile.
    pub(super) fn note(&self) -> Option<String> {
        let held = self.open.first()?.want.held();
        Some(format!(
            "the sandbox holds {held} until the person has answered; read_output waits on"
        ))
    }
}

/// The keeper has written the audit record.
fn trace_lending(lending: &Lending, shared: &Shared) {
    let run = shared.view.status.run.as_ref();
    let span = tracing::info_span!(
        parent: None,
        "lend",
        terminal.session.id = shared.view.info.id.as_str(),
        terminal.command.id = run.and_then(|run| run.label.audit_id.as_deref()),
        terminal.login.purpose = lending.name(),
        terminal.login.target = telemetry::captures_commands().then(|| lending.to_string()),
    );
    let command_span = run.and_then(|run| run.label.traceparent.as_deref());
    telemetry::continue_trace(&span, command_span, None);
}

async fn decide(services: &Services, call: &Call, command: Proposal, want: Want) -> Result<Ruling> {
    let authorized = services
        .authorizer
        .authorize(call, command.wanting(want))
        .await?;
    Ok(if authorized.is_once {
        Ruling::Once
    } else {
        Ruling::Granted
    })
}

/// The authorizer's own messages say that nothing ran, which is not so here.
fn clause(error: &Error) -> String {
    match error.code {
        Code::Declined => "the person said no".into(),
        Code::ConfirmTimeout | Code::ConfirmPending => "the person did not answer in time".into(),
        Code::ConfirmUnavailable => "nobody could be asked, since neither the client nor zenity can show a question while a command runs, and no `mcp-wezterm top` is open".into(),
        _ => error.message.clone(),
    }
}
