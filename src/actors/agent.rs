//! The agent that this server serves: its label, its project, and whether the person has paused it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use tokio::sync::OnceCell;

use crate::approval::OwnProject;
use crate::background::blocking;
use crate::clock::Moment;
use crate::error::{Code, Result};
use crate::telemetry::{self, Identity};
use crate::undo::About;

use crate::store::agents::{self, Registration};
use crate::store::{SessionInfo, StateFolder, pauses};

#[derive(Clone)]
pub(crate) struct OwnAgent {
    state: StateFolder,
    pub(super) project: Arc<OwnProject>,
    registration: Arc<OnceCell<Registration>>,
    client: Arc<OnceLock<String>>,
    started_at: Moment,
}

impl OwnAgent {
    pub(crate) fn new(state: &StateFolder, home: &Path) -> Self {
        Self {
            state: state.clone(),
            project: Arc::new(OwnProject::new(home)),
            registration: Arc::default(),
            client: Arc::default(),
            started_at: Moment::now(),
        }
    }

    /// Takes a label at the handshake, or at the first call of a client that makes none.
    pub(crate) async fn register(&self, client: Option<&str>) -> Result<()> {
        let register = || {
            let (this, client) = (self.clone(), client.map(String::from));
            blocking(move || {
                Ok(agents::register(
                    &this.state,
                    client,
                    this.project.get().map(|project| &*project.root),
                ))
            })
        };
        if let Some(client) = client {
            self.client.get_or_init(|| client.into());
        }
        self.registration.get_or_try_init(register).await?;
        telemetry::release_spans();
        Ok(())
    }

    pub(super) fn client(&self) -> Option<String> {
        self.client.get().cloned()
    }

    /// The file that this server locks while it lives.
    pub(super) fn lock_file(&self) -> Option<PathBuf> {
        self.registration.get()?.lock_file(&self.state)
    }

    /// Has every span of this process name this agent.
    pub(super) fn sign_spans(&self) {
        let this = self.clone();
        telemetry::identify_by(move || Identity {
            agent: this.label(),
            client: this.client(),
            project: (this.project.get()).map(|project| project.root.display().to_string()),
        });
    }

    /// None before the client has named itself, and for `mcp-wezterm exec`.
    pub(crate) fn label(&self) -> Option<String> {
        Some(self.registration.get()?.label.clone())
    }

    /// Whether a session is among those that this agent is shown, and can name.
    pub(crate) fn sees(&self, session: &SessionInfo) -> bool {
        let is_own = session.agent.is_some() && session.agent == self.label();
        match (self.project.get(), session.belongs_to()) {
            (Some(own), Some(other)) => own == other,
            (None, None) => true,
            // It was started before the agent had a project, or by its server before a restart.
            _ => is_own,
        }
    }

    /// Another agent may have had its label before.
    pub(super) fn has_made(&self, change: &About) -> bool {
        change.agent.is_some()
            && change.agent == self.label()
            && change.started_at >= self.started_at
    }

    pub(crate) async fn check_not_paused(&self) -> Result<()> {
        let label = self.label();
        if pauses::is_known_free(&self.state, label.as_deref()) {
            return Ok(());
        }
        let state = self.state.clone();
        if blocking(move || Ok(pauses::is_paused(&state, label.as_deref()))).await? {
            drop(tracing::info_span!("paused", terminal.agent = self.label()));
            return Err(Code::Denied.because(
                "the person has paused this agent, so nothing was run or typed. You can still read output. Stop, and ask them how to go on; `mcp-wezterm resume` is theirs to run",
            ));
        }
        Ok(())
    }
}
