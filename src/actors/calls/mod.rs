//! The tools, as sequences of messages. This file starts the actors and finds sessions.

mod attach;
mod drive;
mod exec;
mod launch;
mod list;
mod start;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ractor::Actor;
use tokio::sync::OnceCell;
use tokio::task::JoinHandle;
use tracing::Span;

pub(crate) use drive::Waiting;
pub(crate) use launch::Launch;
pub(crate) use list::Listing;

use super::address::{Address, blocking};
use super::authorizer::Authorizer;
use super::confirm::ConfirmHandle;
use super::delivery::Delivery;
use super::persistence::PersistenceHandle;
use super::policy::PolicyHandle;
use super::session::{Origin, SessionHandle};
use super::supervisor::{Supervisor, SupervisorHandle, Target};
use crate::config::Config;
use crate::error::{Code, Error, Result};
use crate::ssh::Pool;
use crate::state::{SessionInfo, StateFolder, StatusProbe};
use crate::text::excerpt;
use crate::wezterm::{JobsPane, Wezterm};

pub(crate) struct Terminals {
    gate: Authorizer,
    supervisor: SupervisorHandle,
    state: StateFolder,
    home: PathBuf,
    wezterm: Arc<Wezterm>,
    jobs_pane: JobsPane,
    ssh: Pool,
    pub(crate) delivery: Delivery,
    /// Set once the state folder exists and has been surveyed.
    prepared: OnceCell<()>,
}

impl Terminals {
    /// The task that is returned ends only if the supervisor fails.
    pub(crate) async fn start(
        config: Config,
        state: StateFolder,
        home: PathBuf,
    ) -> Result<(Self, JoinHandle<()>)> {
        let wezterm = Arc::new(Wezterm::new(config.backend, home.clone()));
        let (jobs_pane, ssh) = (
            JobsPane::new(state.sockets()),
            Pool::new(config.ssh_config.clone(), state.sockets()),
        );
        let gate = Authorizer {
            config: Arc::new(config),
            policy: PolicyHandle(Address::new("policy")),
            confirm: ConfirmHandle(Address::new("confirm")),
            persistence: PersistenceHandle(Address::new("persistence")),
        };
        let supervisor = SupervisorHandle(Address::new("supervisor"));
        let delivery = Delivery::default();
        let actor = Supervisor {
            handle: supervisor.clone(),
            gate: gate.clone(),
            state: state.clone(),
            home: home.clone(),
            delivery: delivery.clone(),
            launcher: Arc::default(),
            wezterm: Arc::clone(&wezterm),
        };
        let started = Actor::spawn(None, actor, ()).await;
        let (_, task) = started.map_err(|cause| {
            Code::Internal.because(format!("could not start the actors: {cause}"))
        })?;
        Ok((
            Self {
                gate,
                supervisor,
                state,
                home,
                wezterm,
                jobs_pane,
                ssh,
                delivery,
                prepared: OnceCell::new(),
            },
            task,
        ))
    }

    pub(crate) fn config(&self) -> &Config {
        &self.gate.config
    }

    /// Tried again by every call that starts something, until it has worked.
    pub(crate) async fn prepare(&self) -> Result<()> {
        let prepare = async || {
            self.state.create().map_err(|cause| {
                Error::storage(
                    format_args!("create {}", self.state.data().display()),
                    &cause,
                )
            })?;
            self.reconcile().await
        };
        self.prepared.get_or_try_init(prepare).await.copied()
    }

    async fn reconcile(&self) -> Result<()> {
        self.supervisor
            .reconcile(&self.state, self.config().max_log_bytes)
            .await
    }

    /// Saves every cursor, unless a result has not reached the client.
    pub(crate) async fn save(&self) -> Result<()> {
        let is_delivered = !self.delivery.is_stuck_for(Duration::ZERO);
        for session in self
            .supervisor
            .hosted()
            .await?
            .iter()
            .filter(|_| is_delivered)
        {
            // One that is down has nothing newer than what it last saved.
            let _ = session.save().await;
        }
        self.gate.persistence.flush().await
    }

    /// Finds a session, and picks it up if no server drives it.
    async fn locate(&self, id_or_name: &str, take_over: bool) -> Result<Target> {
        let target = match self.supervisor.find(id_or_name).await? {
            Some(target) => target,
            None => Target::Hosted(
                self.pick_up(self.look_up(id_or_name).await?.file.about, take_over)
                    .await?,
            ),
        };
        let id = match &target {
            Target::Hosted(session) => &session.id,
            Target::Adopted(pane) => &pane.about.id,
        };
        Span::current().record("terminal.session.id", id.as_str());
        Ok(target)
    }

    async fn look_up(&self, id_or_name: &str) -> Result<StatusProbe> {
        let (state, wanted) = (self.state.clone(), id_or_name.to_owned());
        let found = blocking(move || {
            state
                .find(&wanted)
                .map_err(|cause| Error::storage("look for the session", &cause))
        })
        .await?;
        found.ok_or_else(|| {
            Code::UnknownSession.because(format!(
                "there is no session `{}`; an ended one is cleared after 24 h or 256 newer ones. list_sessions shows those that exist",
                excerpt(id_or_name)
            ))
        })
    }

    async fn pick_up(&self, about: SessionInfo, take_over: bool) -> Result<SessionHandle> {
        self.config().profile(Some(&about.profile))?;
        self.supervisor
            .open(about, Origin::PickUp { take_over })
            .await
    }

    async fn survey(&self) -> Result<Vec<StatusProbe>> {
        let state = self.state.clone();
        blocking(move || {
            state
                .survey()
                .map_err(|cause| Error::storage("list the sessions", &cause))
        })
        .await
    }

    /// Makes an actor fail, for the tests of supervision.
    pub(crate) async fn fail(&self, actor: &str) -> Result<()> {
        match actor {
            "supervisor" => self.supervisor.0.fail(),
            "policy" => self.gate.policy.0.fail(),
            "confirm" => self.gate.confirm.0.fail(),
            "persistence" => self.gate.persistence.0.fail(),
            session => self.hosted(session).await?.address.fail(),
        }
        Ok(())
    }

    async fn hosted(&self, id_or_name: &str) -> Result<SessionHandle> {
        match self.locate(id_or_name, false).await? {
            Target::Hosted(session) => Ok(session),
            Target::Adopted(_) => Err(Code::InvalidArgument.because(
                "this is a person's pane, where commands have no known start, end or exit code. Use send_input and read_output on it",
            )),
        }
    }
}
