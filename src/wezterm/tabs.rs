//! Choosing a WezTerm, and opening the agent's tabs in it.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::cli::{CliError, Gui, Instance, Listed, SpawnTarget};
use super::discover;
use super::hold::KeyHold;
use super::signs::{Caption, notification, print_in, user_variable};
use crate::background::blocking;
use crate::config::Backend;
use crate::error::{Code, Error, Result};
use crate::store::Pane;
use crate::sys::this_program;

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
    /// The pane whose user variable says that this server has a question open.
    asking_in: Option<Pane>,
}

impl Wezterm {
    pub(crate) fn new(backend: Backend, home: PathBuf) -> Self {
        Self {
            backend,
            home,
            pinned: None,
            silent: HashMap::new(),
            asking_in: None,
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
    pub(crate) async fn open_tab(
        &mut self,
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
        Ok(instance.pane(id))
    }

    /// WezTerm takes notifications and variables only from a pane. Any will do, but the agent's own
    /// is the one to jump to.
    pub(crate) async fn show_questions(&mut self, agent: &str, open: usize, new: Option<String>) {
        let Ok((instance, panes)) = self.find().await else {
            return;
        };
        let used = self.asking_in.take();
        let local = panes.iter().filter(|pane| pane.tty_name.is_some());
        let Some(pane) = local.max_by_key(|pane| {
            let is_used = used
                .as_ref()
                .is_some_and(|used| instance.is_pane(pane, used));
            (is_used, pane.is_ours(), pane.tab_title.ends_with(agent))
        }) else {
            return;
        };
        // By the process id, the Lua module knows the variable of a server that has died.
        let name = format!("question_{}", std::process::id());
        let mut text = user_variable(&name, if open > 0 { agent } else { "" });
        if let Some(summary) = new {
            text += &notification("An agent asks", &format!("{agent}: {summary}"));
        }
        print_in(pane, text).await;
        self.asking_in = (open > 0).then(|| instance.pane(pane.pane_id));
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
