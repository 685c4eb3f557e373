//! Choosing a WezTerm, and opening the agent's tabs in it.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::cli::{CliError, Instance, Listed, Place, TITLE_PREFIX};
use super::discover;
use crate::background::blocking;
use crate::config::Backend;
use crate::error::{Code, Error, Result};
use crate::state::Pane;
use crate::sys::this_program;
use crate::text::excerpt;

/// How long a WezTerm that did not answer is left alone.
const REST: Duration = Duration::from_secs(30);

pub(crate) struct Wezterm {
    backend: Backend,
    home: PathBuf,
    /// The socket of the one that answered last, which is tried first.
    pinned: Option<PathBuf>,
    /// The sockets of those that did not answer, and when.
    silent: HashMap<PathBuf, Instant>,
}

impl Wezterm {
    pub(crate) fn new(backend: Backend, home: PathBuf) -> Self {
        Self {
            backend,
            home,
            pinned: None,
            silent: HashMap::new(),
        }
    }

    /// This starts no program.
    pub(crate) async fn is_running(&mut self) -> bool {
        !self.candidates().await.is_empty()
    }

    async fn candidates(&mut self) -> Vec<Instance> {
        self.silent.retain(|_, since| since.elapsed() < REST);
        let (pinned, home) = (self.pinned.clone(), self.home.clone());
        let mut all = blocking(move || Ok(discover::instances(pinned, &home)))
            .await
            .unwrap_or_default();
        all.retain(|instance| !self.silent.contains_key(&instance.socket));
        all
    }

    /// The first WezTerm that answers, and its panes.
    pub(crate) async fn find(&mut self) -> Result<(Instance, Vec<Listed>)> {
        let mut cause = "no WezTerm is running, or it does not answer".to_owned();
        for instance in self.candidates().await {
            match instance.list().await {
                Ok(panes) => {
                    self.pinned = Some(instance.socket.clone());
                    return Ok((instance, panes));
                }
                Err(error) => {
                    cause = error.to_string();
                    self.silent.insert(instance.socket, Instant::now());
                }
            }
        }
        Err(Code::WeztermUnavailable.because(format!(
            "{cause}. Start WezTerm, or watch from any terminal with `mcp-wezterm attach ID`; everything else works without it"
        )))
    }

    /// For a tab whose program never reported. It is closed, and its WezTerm left alone for a while,
    /// so that not every call opens another.
    pub(crate) async fn give_up_on(&mut self, pane: &Pane) -> Error {
        self.silent.insert(pane.socket.clone(), Instant::now());
        if let Ok(instance) = Instance::of(pane).await {
            let _ = instance.kill(pane.id).await;
        }
        Code::WeztermUnavailable.because("a pane opened, but could not run mcp-wezterm. WezTerm has to see the same files as this server")
    }

    /// Opens a tab that runs this program with `arguments`, and then the socket and identity of its WezTerm.
    pub(crate) async fn open_tab(&mut self, title: &str, arguments: &[OsString]) -> Result<Pane> {
        let may_start = self.backend == Backend::Wezterm && self.silent.is_empty();
        if may_start && !self.is_running().await {
            discover::start(self.home.clone()).await?;
        }
        let (instance, panes) = self.find().await?;
        let program = [
            &[blocking(|| Ok(this_program())).await?.into()],
            arguments,
            &[
                instance.socket.clone().into(),
                instance.identity.clone().into(),
            ],
        ]
        .concat();
        let beside_ours = match panes.iter().rfind(|pane| pane.is_ours()) {
            Some(ours) => Some(
                instance
                    .spawn(Place::Window(ours.window_id), &program)
                    .await,
            ),
            None => None,
        };
        let id = match beside_ours {
            // The window may also have closed since the listing.
            None | Some(Err(CliError::Failed(_))) => {
                let workspace = instance.shown_workspace().await;
                instance
                    .spawn(Place::NewWindow(workspace), &program)
                    .await?
            }
            Some(spawned) => spawned?,
        };
        instance
            .set_title(id, &format!("{TITLE_PREFIX}{}", excerpt(title)))
            .await?;
        Ok(instance.pane(id))
    }
}
