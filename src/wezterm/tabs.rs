//! Choosing a WezTerm, and opening the agent's tabs in it.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::cli::{CliError, Gui, Instance, Listed, SpawnTarget};
use super::discover;
use super::hold::KeyHold;
use super::signs::{Caption, notification, print_in};
use crate::background::blocking;
use crate::config::Backend;
use crate::environment::is_agents_file;
use crate::error::{Code, Error, Result};
use crate::store::tabs::{self, LastTab};
use crate::store::{Pane, SessionFolder, StateFolder};
use crate::sys::this_program;

/// WezTerm reports success even when it cannot run the viewer.
pub(crate) const VIEWER_PATIENCE: Duration = Duration::from_secs(5);
/// How long a WezTerm that did not answer is left alone.
const REST: Duration = Duration::from_secs(30);
/// The workspace in which a pane starts, out of sight and of the keyboard's reach.
const BACKSTAGE: &str = "mcp-wezterm-opening";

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

    /// The caller has the session's turn, and waits for the viewer.
    pub(crate) async fn open_session_tab(
        &mut self,
        state: &StateFolder,
        session: &SessionFolder,
        caption: &Caption,
    ) -> Result<Pane> {
        let (arguments, hold) = (
            ["session-pane".into(), session.path().into()],
            KeyHold::of(session),
        );
        let pane = self
            .open_tab(state, caption, &arguments, Some(&hold))
            .await?;
        let (last, opened) = (LastTab::of(session), pane.clone());
        // On a full disk the tab works, but does not come back by itself.
        let _ = blocking(move || Ok(last.set(&opened))).await;
        Ok(pane)
    }

    /// Opens a tab that runs this program with `arguments`, and then the socket and identity of its WezTerm.
    pub(super) async fn open_tab(
        &mut self,
        state: &StateFolder,
        caption: &Caption,
        arguments: &[OsString],
        hold: Option<&KeyHold>,
    ) -> Result<Pane> {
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
        let id = match instance.gui().await? {
            Some(gui) => {
                let spawn = spawn_behind(&instance, &gui, &panes, &program);
                KeyHold::during(hold, spawn).await?
            }
            None => spawn_unwatched(&instance, &panes, &program).await?,
        };
        instance.set_title(id, &caption.title()).await?;
        let state = state.clone();
        let note = move || {
            leave_program_link(&state);
            Ok(tabs::tell_placed(&state, id))
        };
        let _ = blocking(note).await;
        Ok(instance.pane(id))
    }

    /// WezTerm takes notifications only from a pane. Any will do.
    pub(crate) async fn announce_question(&mut self, agent: &str, summary: &str) {
        let Ok((_, panes)) = self.find().await else {
            return;
        };
        let local = panes.iter().filter(|pane| pane.tty_name.is_some());
        if let Some(pane) = local.max_by_key(|pane| pane.is_ours()) {
            print_in(
                pane,
                notification("An agent asks", &format!("{agent}: {summary}")),
            )
            .await;
        }
    }
}

/// Tells the Lua module where this program is. WezTerm runs it outside the walls, also long after
/// this server has gone, so it has to be a file that no agent can write.
pub(crate) fn leave_program_link(state: &StateFolder) {
    let is_safe = |program: &PathBuf| {
        program.exists() && program.to_str().is_some_and(|path| !is_agents_file(path))
    };
    if let Some(program) = std::env::current_exe().ok().filter(is_safe) {
        let _ = tabs::link_program(state, &program);
    }
}

/// A new window or tab would take the keyboard. So the pane starts in a workspace that is not shown,
/// and is then moved behind the tabs of a window that is there already.
async fn spawn_behind(
    instance: &Instance,
    gui: &Gui,
    panes: &[Listed],
    program: &[OsString],
) -> Result<u64, CliError> {
    let Some(window) = gui.window_for_tabs(panes) else {
        let shown = gui.workspace().map(String::from);
        return instance.spawn(SpawnTarget::NewWindow(shown), program).await;
    };
    let backstage = SpawnTarget::NewWindow(Some(BACKSTAGE.into()));
    let id = instance.spawn(backstage, program).await?;
    match instance.move_to(id, window).await {
        // The window has closed since the listing. `focus_ui` fetches the pane if there is no other.
        Err(CliError::Failed(_)) => {
            let mut panes = instance.list().await?;
            panes.retain(|pane| pane.pane_id != id);
            if let Some(window) = gui.window_for_tabs(&panes) {
                instance.move_to(id, window).await?;
            }
        }
        moved => moved?,
    }
    Ok(id)
}

/// Where no window is attached, nobody is typing, and agents get a window of their own.
async fn spawn_unwatched(
    instance: &Instance,
    panes: &[Listed],
    program: &[OsString],
) -> Result<u64, CliError> {
    if let Some(ours) = panes.iter().rfind(|pane| pane.is_ours()) {
        match instance
            .spawn(SpawnTarget::Window(ours.window_id), program)
            .await
        {
            // The window may have closed since the listing.
            Err(CliError::Failed(_)) => {}
            spawned => return spawned,
        }
    }
    instance.spawn(SpawnTarget::NewWindow(None), program).await
}
