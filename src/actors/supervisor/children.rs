//! Starting the other actors, and starting them again when they fail.

use std::sync::Arc;

use ractor::{Actor, ActorCell, ActorProcessingErr, SpawnErr};
use tokio::time::Instant;
use tracing::{Instrument, field};

use super::handle::Message;
use super::{Entry, Supervisor, Table};
use crate::actors::address::{Address, Letter};
use crate::actors::authorizer::Authorizer;
use crate::actors::confirm::ConfirmActor;
use crate::actors::persistence::PersistenceActor;
use crate::actors::policy::PolicyActor;
use crate::actors::session::{Origin, SessionActor, SessionHandle};
use crate::error::{Code, Result};
use crate::state::{SessionId, SessionInfo};
use crate::telemetry::metrics;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::actors) enum Child {
    Policy,
    Confirm,
    Persistence,
    Session(SessionId),
}

impl Child {
    fn kind(&self) -> &'static str {
        match self {
            Self::Policy => "policy",
            Self::Confirm => "confirm",
            Self::Persistence => "persistence",
            Self::Session(_) => "session",
        }
    }
}

async fn spawn<M: Send + 'static, A: Actor<Msg = Letter<M>>>(
    actor: A,
    arguments: A::Arguments,
    address: &Address<M>,
    supervisor: ActorCell,
) -> Result<ActorCell, SpawnErr> {
    let (actor, _) = Actor::spawn_linked(None, actor, arguments, supervisor).await?;
    address.bind(actor.clone());
    Ok(actor.get_cell())
}

impl Supervisor {
    pub(super) async fn start(
        &self,
        child: Child,
        me: ActorCell,
        table: &mut Table,
    ) -> Result<(), ActorProcessingErr> {
        let Authorizer {
            config,
            policy,
            confirm,
            persistence,
        } = &self.gate;
        let actor = match &child {
            Child::Policy => {
                let actor = PolicyActor {
                    config: Arc::clone(config),
                    home: self.home.clone(),
                    state: self.state.clone(),
                };
                spawn(actor, (), &policy.0, me).await?
            }
            Child::Confirm => {
                let actor = ConfirmActor {
                    timeout: config.confirm_timeout,
                    policy: policy.clone(),
                    persistence: persistence.clone(),
                    address: confirm.0.clone(),
                };
                spawn(actor, (), &confirm.0, me).await?
            }
            Child::Persistence => {
                let actor = PersistenceActor {
                    folder: self.state.clone(),
                    address: persistence.0.clone(),
                };
                let actor = spawn(actor, (), &persistence.0, me).await?;
                // What the last one had not written yet is lost with it.
                table
                    .sessions
                    .values()
                    .for_each(|entry| entry.handle.save_again());
                actor
            }
            Child::Session(id) => {
                let Some(Entry { about, handle, .. }) = table.sessions.remove(id) else {
                    return Ok(());
                };
                return Ok(self
                    .start_session(
                        about,
                        handle,
                        Origin::PickUp { take_over: false },
                        me,
                        table,
                    )
                    .await?);
            }
        };
        table.children.insert(actor.get_id(), child);
        Ok(())
    }

    pub(super) async fn start_session(
        &self,
        about: SessionInfo,
        handle: SessionHandle,
        origin: Origin,
        me: ActorCell,
        table: &mut Table,
    ) -> Result<()> {
        let actor = SessionActor {
            about: about.clone(),
            folder: self.state.session(&about.id),
            handle: handle.clone(),
            gate: self.gate.clone(),
            supervisor: self.handle.clone(),
            delivery: self.delivery.clone(),
            launcher: Arc::clone(&self.launcher),
            wezterm: Arc::clone(&self.wezterm),
        };
        let actor = spawn(actor, origin, &handle.address, me).await;
        let actor = actor.map_err(|cause| {
            Code::Internal.because(format!(
                "could not start the session's actor: {cause}. Try again"
            ))
        })?;
        table
            .children
            .insert(actor.get_id(), Child::Session(about.id.clone()));
        table.sessions.insert(
            about.id.clone(),
            Entry {
                about,
                handle,
                actor,
            },
        );
        Ok(())
    }

    pub(super) fn on_failure(
        &self,
        child: Child,
        cause: &ActorProcessingErr,
        table: &mut Table,
    ) -> Result<(), ActorProcessingErr> {
        let kind = child.kind();
        let span = tracing::info_span!(parent: None, "actor restart", actor.kind = kind, terminal.session.id = field::Empty, otel.status_code = "ERROR");
        if let Child::Session(id) = &child {
            span.record("terminal.session.id", id.as_str());
        }
        span.in_scope(|| tracing::error!("the {kind} actor failed: {cause}"));
        metrics::restart(kind);
        match (
            table
                .failures
                .entry(child.clone())
                .or_default()
                .back_off(Instant::now()),
            child,
        ) {
            (Some(delay), child) => {
                let address = self.handle.0.clone();
                let restart = async move {
                    tokio::time::sleep(delay).await;
                    address.tell(Message::Restart(child));
                };
                tokio::spawn(restart.instrument(span));
            }
            // Its host lives on, and the next call picks it up afresh.
            (None, Child::Session(id)) => {
                table.sessions.remove(&id);
                table.failures.remove(&Child::Session(id));
            }
            (None, _) => return Err(format!("the {kind} actor keeps failing").into()),
        }
        Ok(())
    }
}
