//! The agent that this server serves: its label, and whether the person has paused it.

use std::path::Path;
use std::sync::Arc;

use tokio::sync::OnceCell;

use crate::background::blocking;
use crate::error::{Code, Result};
use crate::git;
use crate::store::agents::{self, Registration};
use crate::store::{StateFolder, pauses};

#[derive(Clone)]
pub(crate) struct OwnAgent {
    state: StateFolder,
    home: Arc<Path>,
    registration: Arc<OnceCell<Registration>>,
}

impl OwnAgent {
    pub(crate) fn new(state: &StateFolder, home: &Path) -> Self {
        Self {
            state: state.clone(),
            home: home.into(),
            registration: Arc::default(),
        }
    }

    /// Takes a label at the first call, since only a call is sure to name its client.
    pub(crate) async fn register(&self, client: Option<&str>) -> Result<()> {
        let register = || {
            let (this, client) = (self.clone(), client.map(String::from));
            blocking(move || {
                let folder = std::env::current_dir().ok();
                let project = folder.and_then(|folder| git::project_around(&folder, &this.home));
                Ok(agents::register(
                    &this.state,
                    client,
                    project.as_ref().map(|project| &*project.root),
                ))
            })
        };
        self.registration.get_or_try_init(register).await.map(drop)
    }

    /// None before the first call, and for `mcp-wezterm exec`.
    pub(crate) fn label(&self) -> Option<String> {
        Some(self.registration.get()?.label.clone())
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
