//! The agent that this server serves: its label, its project, and whether the person has paused it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use tokio::sync::OnceCell;

use crate::approval::OwnProject;
use crate::background::blocking;
use crate::clock::Moment;
use crate::error::Result;
use crate::store::agents::{self, Registration};
use crate::store::{SessionInfo, StateFolder, pauses};
use crate::telemetry::{self, Identity};
use crate::undo::About;

#[derive(Clone)]
pub(crate) struct OwnAgent {
    state: StateFolder,
    pub(super) project: Arc<OwnProject>,
    /// Its label until the first call.
    arrival: Arc<OnceCell<Mutex<Option<Registration>>>>,
    /// The name alone, which stays while the first call moves `arrival` to `registration`.
    arrival_label: Arc<OnceLock<String>>,
    registration: Arc<OnceCell<Registration>>,
    client: Arc<OnceLock<String>>,
    started_at: Moment,
}

impl OwnAgent {
    pub(crate) fn new(state: &StateFolder, home: &Path) -> Self {
        Self {
            state: state.clone(),
            project: Arc::new(OwnProject::new(home)),
            arrival: Arc::default(),
            arrival_label: Arc::default(),
            registration: Arc::default(),
            client: Arc::default(),
            started_at: Moment::now(),
        }
    }

    /// Takes a label as soon as the client has named itself, so that the person can see and pause it.
    pub(crate) async fn arrive(&self, client: Option<&str>) -> Result<()> {
        let arrive = || {
            let (this, client) = (self.clone(), client.map(String::from));
            blocking(move || {
                let own = this.take_label(client);
                this.arrival_label.get_or_init(|| own.agent.label.clone());
                Ok(Mutex::new(Some(own)))
            })
        };
        if let Some(client) = client {
            self.client.get_or_init(|| client.into());
        }
        self.arrival.get_or_try_init(arrive).await?;
        telemetry::release_spans();
        Ok(())
    }

    fn take_label(&self, client: Option<String>) -> Registration {
        agents::arrive(
            &self.state,
            client,
            self.project.get().map(|project| &*project.root),
        )
    }

    /// Makes the label final, at the first call.
    pub(crate) async fn register(&self, client: Option<&str>) -> Result<()> {
        let register = || async {
            self.arrive(client).await?;
            let (this, client) = (self.clone(), client.map(String::from));
            blocking(move || {
                let held = this.arrival.get().and_then(|held| held.lock().ok()?.take());
                let mut own = held.unwrap_or_else(|| this.take_label(client));
                let is_free = pauses::find(&this.state, Some(&own.agent.label)).is_none();
                own.settle(&this.state, is_free);
                Ok(own)
            })
            .await
        };
        self.registration.get_or_try_init(register).await.map(drop)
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
            agent: this.label().or_else(|| this.arrival_label.get().cloned()),
            client: this.client(),
            project: (this.project.get()).map(|project| project.root.display().to_string()),
        });
    }

    /// None before the first call, and for `mcp-wezterm exec`.
    pub(crate) fn label(&self) -> Option<String> {
        Some(self.registration.get()?.agent.label.clone())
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
        let checked = blocking(move || pauses::check_free(&state, label.as_deref())).await;
        checked.inspect_err(|_| drop(tracing::info_span!("paused", terminal.agent = self.label())))
    }
}
