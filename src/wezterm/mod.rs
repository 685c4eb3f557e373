//! WezTerm, through `wezterm cli`. It only shows things: no command or read waits for it.

mod cli;
mod discover;
mod jobs_pane;

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

pub(crate) use cli::{CliError, Instance, Listed};
pub(crate) use jobs_pane::{Feed, JobsPane};

use crate::config::Backend;
use crate::environment::this_program;
use crate::error::{Code, Error, Result};
use crate::state::Pane;
use crate::text::excerpt;
use cli::Place;

/// The agent's window is known by its tabs' titles, whichever server made them. A remembered window
/// number could be a stranger's after WezTerm restarts.
const TITLE_PREFIX: &str = "agent: ";
/// How long a WezTerm that did not answer is left alone.
const REST: Duration = Duration::from_secs(30);

pub(crate) struct Wezterm {
    backend: Backend,
    home: PathBuf,
    known: Mutex<Known>,
    /// Held while a tab is made, so that two calls do not each open a window.
    making: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Known {
    pinned: Option<PathBuf>,
    silent: HashMap<PathBuf, Instant>,
}

impl Listed {
    pub(crate) fn is_ours(&self) -> bool {
        self.tab_title.starts_with(TITLE_PREFIX)
    }
}

impl Wezterm {
    pub(crate) fn new(backend: Backend, home: PathBuf) -> Self {
        Self {
            backend,
            home,
            known: Mutex::default(),
            making: tokio::sync::Mutex::default(),
        }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether a new session or job should be shown. This starts no program.
    pub(crate) fn is_wanted(&self) -> bool {
        match self.backend {
            Backend::Auto => !self.candidates().is_empty(),
            backend => backend == Backend::Wezterm,
        }
    }

    /// Whether a call fails for want of a pane.
    pub(crate) fn is_required(&self) -> bool {
        self.backend == Backend::Wezterm
    }

    fn candidates(&self) -> Vec<Instance> {
        let mut known = self.known();
        known.silent.retain(|_, since| since.elapsed() < REST);
        let sockets = known
            .pinned
            .clone()
            .into_iter()
            .chain(discover::sockets(&self.home));
        let mut all: Vec<Instance> = Vec::new();
        for socket in sockets.filter(|socket| !known.silent.contains_key(socket)) {
            if all.iter().all(|instance| instance.socket != socket) {
                all.extend(Instance::at(socket));
            }
        }
        all
    }

    /// The first WezTerm that answers, and its panes.
    pub(crate) async fn find(&self) -> Result<(Instance, Vec<Listed>)> {
        let mut cause = "no WezTerm is running, or it does not answer".to_owned();
        for instance in self.candidates() {
            match instance.list().await {
                Ok(panes) => {
                    self.known().pinned = Some(instance.socket.clone());
                    return Ok((instance, panes));
                }
                Err(error) => {
                    cause = error.to_string();
                    self.known().silent.insert(instance.socket, Instant::now());
                }
            }
        }
        Err(Code::WeztermUnavailable.because(format!(
            "{cause}. Start WezTerm, or watch from any terminal with `mcp-wezterm attach ID`; everything else works without it"
        )))
    }

    /// For a tab whose program never reported. It is closed, and its WezTerm left alone for a while,
    /// so that not every call opens another.
    pub(crate) async fn give_up_on(&self, pane: &Pane) -> Error {
        self.known()
            .silent
            .insert(pane.socket.clone(), Instant::now());
        if let Ok(instance) = Instance::of(pane).await {
            let _ = instance.kill(pane.id).await;
        }
        Code::WeztermUnavailable.because("a pane opened, but could not run mcp-wezterm. WezTerm has to see the same files as this server")
    }

    /// Opens a tab that runs this program with `arguments`, and then the socket and identity of its WezTerm.
    pub(crate) async fn open_tab(&self, title: &str, arguments: &[OsString]) -> Result<Pane> {
        let _making = self.making.lock().await;
        let may_start = self.is_required() && self.known().silent.is_empty();
        if may_start && self.candidates().is_empty() {
            discover::start(|| !self.candidates().is_empty()).await?;
        }
        let (instance, panes) = self.find().await?;
        let program = [
            &[this_program().into()],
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
