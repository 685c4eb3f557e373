//! Starting the other actors, and starting them again when they fail.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::sync::Arc;

use ractor::{Actor, ActorCell, ActorId, ActorProcessingErr};
use tokio::time::Instant;
use tracing::{Instrument, field};

use super::handle::Message;
use super::restart::{Child, Failures};
use super::table::{Entry, Table};
use crate::actors::address::{Address, Letter};
use crate::actors::confirm::actor::ConfirmActor;
use crate::actors::keepers::KeepersActor;
use crate::actors::persistence::PersistenceActor;
use crate::actors::policy::PolicyActor;
use crate::actors::runner::{Runner, SimpleActor};
use crate::actors::services::Services;
use crate::actors::session::actor::SessionActor;
use crate::actors::session::adopted::{AdoptedActor, Adoption};
use crate::actors::session::handle::{self as session, SessionHandle, StartMode};
use crate::actors::session::view::SessionView;
use crate::actors::ssh::SshActor;
use crate::actors::wezterm::WeztermActor;
use crate::error::{Code, Result};
use crate::store::SessionInfo;
use crate::telemetry::metrics;
use crate::wezterm::Wezterm;

pub(super) struct Children {
    services: Arc<Services>,
    supervisor: ActorCell,
    running: HashMap<ActorId, Child>,
    failures: HashMap<Child, Failures>,
}

impl Children {
    pub(super) fn new(services: Arc<Services>, supervisor: ActorCell) -> Self {
        Self {
            services,
            supervisor,
            running: HashMap::new(),
            failures: HashMap::new(),
        }
    }

    async fn spawn<M: Send + 'static, A: Actor<Msg = Letter<M>>>(
        &mut self,
        child: Child,
        actor: A,
        arguments: A::Arguments,
        address: &Address<M>,
    ) -> Result<ActorCell> {
        let spawned = Actor::spawn_linked(None, actor, arguments, self.supervisor.clone()).await;
        let (actor, _) = spawned.map_err(|cause| {
            Code::Internal.because(format!(
                "could not start the {} actor: {cause}. Try again",
                child.kind()
            ))
        })?;
        address.bind(actor.clone());
        self.running.insert(actor.get_id(), child);
        Ok(actor.get_cell())
    }

    async fn run<A: SimpleActor>(
        &mut self,
        child: Child,
        actor: A,
        address: &Address<A::Message>,
    ) -> Result<ActorCell> {
        self.spawn(child, Runner(PhantomData), actor, address).await
    }

    pub(super) async fn start(&mut self, child: Child, table: &mut Table) -> Result<()> {
        let services = Arc::clone(&self.services);
        let Services {
            config,
            policy,
            persistence,
            wezterm,
            ssh,
            state,
            home,
            ..
        } = &*services;
        match &child {
            Child::Policy => {
                let actor = PolicyActor {
                    secrets: services.secrets.clone(),
                    config: Arc::clone(config),
                    home: home.clone(),
                    state: state.clone(),
                    agent: services.agent.clone(),
                };
                self.spawn(child, actor, (), &policy.0).await?;
            }
            Child::Confirm => {
                let address = &services.authorizer.confirm.0;
                let actor = ConfirmActor {
                    timeout: config.confirm_timeout,
                    state: state.clone(),
                    agent: services.agent.clone(),
                    policy: policy.clone(),
                    persistence: persistence.clone(),
                    wezterm: wezterm.clone(),
                    address: address.clone(),
                };
                self.spawn(child, actor, (), address).await?;
            }
            Child::Persistence => {
                let actor = PersistenceActor {
                    secrets: services.secrets.clone(),
                    folder: state.clone(),
                    agent: services.agent.clone(),
                    address: persistence.0.clone(),
                    pending: Default::default(),
                };
                self.run(child, actor, &persistence.0).await?;
                // The previous persistence actor's unwritten changes were lost with it.
                for entry in table.driven.values() {
                    entry.handle.address.tell(session::Message::SaveAgain);
                }
            }
            Child::Wezterm => {
                let actor = WeztermActor {
                    handle: wezterm.clone(),
                    wezterm: Wezterm::new(config.backend, home.clone()),
                    state: state.clone(),
                    agent: self.services.agent.clone(),
                };
                self.run(child, actor, &wezterm.address).await?;
            }
            Child::Ssh => {
                let actor = SshActor {
                    config: config.ssh_config.clone(),
                    sockets: state.sockets(),
                    address: ssh.0.clone(),
                    hosts: HashMap::new(),
                };
                self.run(child, actor, &ssh.0).await?;
            }
            Child::Keepers => {
                let address = &services.keepers.0;
                let actor = KeepersActor::new(address.clone());
                self.run(child, actor, address).await?;
            }
            Child::Session(id) => {
                if let Some(old) = table.driven.remove(id) {
                    let pick_up = StartMode::PickUp { take_over: false };
                    let mode = old.adopted.map_or(pick_up, StartMode::Adopt);
                    self.start_session(old.info, old.handle, mode, table)
                        .await?;
                }
            }
        }
        Ok(())
    }

    pub(super) async fn start_session(
        &mut self,
        info: SessionInfo,
        handle: SessionHandle,
        mode: StartMode,
        table: &mut Table,
    ) -> Result<()> {
        let child = Child::Session(info.id.clone());
        let (address, services) = (handle.address.clone(), Arc::clone(&self.services));
        let mut adopted = None;
        let actor = if let StartMode::Adopt(pane) = mode {
            adopted = Some(pane.clone());
            let view = SessionView::of_pane(info.clone(), pane.as_pane());
            let actor = AdoptedActor::new(Adoption {
                view,
                pane,
                address,
                services,
            });
            self.run(child, actor, &handle.address).await?
        } else {
            let actor = SessionActor::new(info.clone(), mode, address, services);
            self.run(child, actor, &handle.address).await?
        };
        let entry = Entry {
            info,
            handle,
            actor,
            adopted,
        };
        table.driven.insert(entry.info.id.clone(), entry);
        Ok(())
    }

    pub(super) fn on_stopped(&mut self, actor: ActorId) {
        self.running
            .remove(&actor)
            .and_then(|child| self.failures.remove(&child));
    }

    /// An error ends the supervisor, and with it the server.
    pub(super) fn on_failure(
        &mut self,
        actor: ActorId,
        cause: &ActorProcessingErr,
        table: &mut Table,
    ) -> Result<(), ActorProcessingErr> {
        let Some(child) = self.running.remove(&actor) else {
            return Ok(());
        };
        let kind = child.kind();
        let span = tracing::info_span!(parent: None, "actor restart", actor.kind = kind, terminal.session.id = field::Empty, otel.status_code = "ERROR");
        if let Child::Session(id) = &child {
            span.record("terminal.session.id", id.as_str());
        }
        span.in_scope(|| tracing::error!("the {kind} actor failed: {cause}"));
        metrics::restart(kind);
        let delay = self
            .failures
            .entry(child.clone())
            .or_default()
            .back_off(Instant::now());
        match (delay, child) {
            (Some(delay), child) => {
                let address = self.services.supervisor.0.clone();
                let restart = async move {
                    tokio::time::sleep(delay).await;
                    address.tell(Message::Restart(child));
                };
                tokio::spawn(restart.instrument(span));
            }
            // Its keeper lives on, and the next call picks it up afresh.
            (None, Child::Session(id)) => {
                table.driven.remove(&id);
                self.failures.remove(&Child::Session(id));
            }
            (None, _) => return Err(format!("the {kind} actor keeps failing").into()),
        }
        Ok(())
    }
}
