//! The addresses of the actors that are always there, and what they were started with.

use std::path::PathBuf;
use std::sync::Arc;

use super::address::Address;
use super::authorizer::Authorizer;
use super::confirm::handle::ConfirmHandle;
use super::keepers::KeepersHandle;
use super::persistence::PersistenceHandle;
use super::policy::PolicyHandle;
use super::ssh::SshHandle;
use super::supervisor::handle::SupervisorHandle;
use super::wezterm::WeztermHandle;
use crate::actors::agent::OwnAgent;
use crate::actors::delivery::Delivery;
use crate::approval::Call;
use crate::background::Searches;
use crate::config::Config;
use crate::output::LastPattern;
use crate::secrets::SharedFinder;
use crate::store::audit::Decision;
use crate::store::{SessionId, StateFolder};

pub(crate) struct Services {
    pub(crate) config: Arc<Config>,
    pub(crate) supervisor: SupervisorHandle,
    pub(crate) policy: PolicyHandle,
    pub(crate) wezterm: WeztermHandle,
    pub(crate) delivery: Delivery,
    pub(crate) last_pattern: LastPattern,
    pub(crate) agent: OwnAgent,
    pub(super) searches: Searches,
    pub(super) authorizer: Authorizer,
    pub(super) persistence: PersistenceHandle,
    pub(super) ssh: SshHandle,
    pub(super) keepers: KeepersHandle,
    pub(super) state: StateFolder,
    pub(super) home: PathBuf,
    /// Those of the server's variables, and of all that has been judged.
    pub(super) secrets: SharedFinder,
}

impl Services {
    pub(super) fn new(config: Config, state: StateFolder, home: PathBuf) -> Self {
        let config = Arc::new(config);
        let policy = PolicyHandle(Address::new("policy"));
        let persistence = PersistenceHandle(Address::new("persistence"));
        let agent = OwnAgent::new(&state, &home);
        agent.sign_spans();
        Self {
            authorizer: Authorizer {
                agent: agent.clone(),
                config: Arc::clone(&config),
                policy: policy.clone(),
                confirm: ConfirmHandle(Address::new("confirm")),
                persistence: persistence.clone(),
            },
            supervisor: SupervisorHandle(Address::new("supervisor")),
            wezterm: WeztermHandle::new(config.backend),
            ssh: SshHandle(Address::new("ssh")),
            keepers: KeepersHandle(Address::new("keepers")),
            delivery: Delivery::default(),
            last_pattern: LastPattern::default(),
            searches: Searches::default(),
            secrets: SharedFinder::at(&home),
            agent,
            config,
            policy,
            persistence,
            state,
            home,
        }
    }

    /// Records that this agent has ended a session, or taken it over.
    pub(crate) fn audit_act(&self, call: &Call, action: &str, session: &SessionId) {
        let decision = Decision {
            client: call.client.clone(),
            tool: call.tool.into(),
            session: Some(session.to_string()),
            trace_id: crate::telemetry::trace_id(&call.span),
            ..Decision::act(action, "agent")
        };
        self.persistence.audit_later(decision.into());
    }

    /// Makes the actor of this name or session panic.
    #[cfg(feature = "test-hooks")]
    pub(crate) async fn fail(&self, actor: &str) -> crate::error::Result<()> {
        use super::address::Letter;
        match actor {
            "supervisor" => self.supervisor.0.post(Letter::Panic),
            "policy" => self.policy.0.post(Letter::Panic),
            "confirm" => self.authorizer.confirm.0.post(Letter::Panic),
            "persistence" => self.persistence.0.post(Letter::Panic),
            "wezterm" => self.wezterm.address.post(Letter::Panic),
            "keepers" => self.keepers.0.post(Letter::Panic),
            "ssh" => self.ssh.0.post(Letter::Panic),
            session => self
                .supervisor
                .find(
                    &Call::without_client("fail", self.config.max_wait, tracing::Span::none()),
                    session,
                )
                .await?
                .address
                .post(Letter::Panic),
        }
        Ok(())
    }
}
