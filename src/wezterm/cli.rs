//! The calls of `wezterm cli`, each with a deadline.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::task::spawn_blocking;
use tracing::Instrument;

use super::marks::is_agents_title;
use crate::clock::patience;
use crate::environment::{find_program, kept_from_agents};
use crate::error::{Code, Error};
use crate::login::command_path;
use crate::store::Pane;
use crate::sys::connect_socket;
use crate::sys::die_with_parent;
use crate::text::{clip, inert};

/// A call takes some 15 ms. Against a frozen WezTerm it would never return.
const DEADLINE: Duration = Duration::from_secs(3);
const MAX_COMPLAINT_CHARS: usize = 200;

#[derive(Debug, thiserror::Error)]
pub(crate) enum CliError {
    #[error("the `wezterm` program is not on PATH")]
    Missing,
    #[error("WezTerm has quit, or was restarted")]
    Gone,
    #[error("WezTerm did not answer within 3 s")]
    Silent,
    #[error("`wezterm cli` failed: {0}")]
    Failed(String),
    #[error("could not run `wezterm cli`: {0}")]
    Io(#[from] io::Error),
}

impl From<CliError> for Error {
    fn from(error: CliError) -> Self {
        Code::WeztermUnavailable.because(format!(
            "{error}. Check WezTerm, or run `mcp-wezterm doctor`"
        ))
    }
}

/// One run of WezTerm. Pane numbers mean something only within it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Instance {
    pub(crate) socket: PathBuf,
    /// The process that listens, and the socket's inode and time: each start makes a new socket.
    pub(crate) identity: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Listed {
    pub(super) window_id: u64,
    pub(crate) pane_id: u64,
    workspace: String,
    pub(crate) title: String,
    pub(crate) tab_title: String,
    /// A `file://` URL.
    cwd: Option<String>,
    pub(crate) tty_name: Option<PathBuf>,
    pub(crate) size: ListedSize,
    pub(crate) cursor_x: usize,
    pub(crate) cursor_y: usize,
}

impl Listed {
    /// Agents' tabs are known by their titles, whichever server made them. A stored window id could
    /// belong to another window after WezTerm restarts.
    pub(crate) fn is_ours(&self) -> bool {
        is_agents_title(&self.tab_title)
    }

    pub(crate) fn folder(&self) -> Option<String> {
        let host_and_path = self.cwd.as_ref()?.strip_prefix("file://")?;
        let path = percent_decode_str(&host_and_path[host_and_path.find('/')?..]);
        Some(inert(&path.decode_utf8_lossy()))
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct ListedSize {
    pub(crate) rows: usize,
    pub(crate) cols: usize,
}

/// A WezTerm with windows, as `list-clients` has it.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Gui {
    pub(super) pid: u32,
    workspace: Option<String>,
    /// The pane that last had the keyboard.
    pub(super) focused_pane_id: Option<u64>,
    pub(super) idle_time: IdleTime,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct IdleTime {
    pub(super) secs: u64,
}

impl Gui {
    pub(super) fn workspace(&self) -> Option<&str> {
        self.workspace.as_deref().filter(|name| !name.is_empty())
    }

    /// It shows one workspace at a time.
    pub(super) fn shows(&self, pane: &Listed) -> bool {
        self.workspace().is_none_or(|name| name == pane.workspace)
    }

    /// The window with agents' tabs, else the one that the person used last, else any.
    pub(super) fn window_for_tabs(&self, panes: &[Listed]) -> Option<u64> {
        let shown = panes.iter().filter(|pane| self.shows(pane));
        let is_focused = |pane: &Listed| self.focused_pane_id == Some(pane.pane_id);
        shown
            .max_by_key(|pane| {
                (
                    pane.is_ours(),
                    is_focused(pane) && !pane.is_ours(),
                    pane.window_id,
                )
            })
            .map(|pane| pane.window_id)
    }
}

pub(super) enum SpawnTarget {
    Window(u64),
    /// In this workspace, else the default one.
    NewWindow(Option<String>),
}

impl Instance {
    /// None unless something listens there.
    pub(crate) fn at(socket: PathBuf) -> Option<Self> {
        let connection = connect_socket(&socket).ok()?;
        let pid = crate::sys::identity::peer_pid(connection).map_or(0, |pid| pid.as_raw_pid());
        let file = socket.metadata().ok()?;
        let identity = format!(
            "{pid}-{}-{}.{}",
            file.ino(),
            file.mtime(),
            file.mtime_nsec()
        );
        Some(Self { socket, identity })
    }

    /// The WezTerm that made `pane`, if it is still running.
    pub(crate) async fn of(pane: &Pane) -> Result<Self, CliError> {
        let socket = pane.socket.clone();
        let found = spawn_blocking(|| Self::at(socket)).await.ok().flatten();
        let same = found.filter(|found| found.identity == pane.instance);
        same.ok_or(CliError::Gone)
    }

    pub(crate) fn pane(&self, id: u64) -> Pane {
        Pane {
            id,
            socket: self.socket.clone(),
            instance: self.identity.clone(),
        }
    }

    /// Whether `listed`, which this WezTerm listed, is `pane`.
    pub(crate) fn is_pane(&self, listed: &Listed, pane: &Pane) -> bool {
        self.pane(listed.pane_id) == *pane
    }

    pub(crate) fn is_running(&self) -> bool {
        Self::at(self.socket.clone()).as_ref() == Some(self)
    }

    async fn call(
        &self,
        verb: &str,
        arguments: &[impl AsRef<OsStr>],
        input: &str,
    ) -> Result<String, CliError> {
        let (this, path) = (self.clone(), command_path().await);
        let words = ["cli", "--no-auto-start", verb]
            .map(OsStr::new)
            .into_iter()
            .chain(arguments.iter().map(AsRef::as_ref));
        let words: Vec<_> = words.map(OsString::from).collect();
        let start = move || {
            // Pane and window numbers are about this instance only.
            if !this.is_running() {
                return Err(CliError::Gone);
            }
            let mut cli = Command::new(find_program("wezterm", path).ok_or(CliError::Missing)?);
            kept_from_agents(cli.as_std_mut(), path);
            cli.args(words)
                .env("WEZTERM_UNIX_SOCKET", this.socket)
                .env_remove("WEZTERM_PANE");
            cli.stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped());
            // Against a WezTerm that is quitting it can hang, and outlive a viewer that has exited.
            die_with_parent(cli.as_std_mut());
            Ok(cli.kill_on_drop(true).spawn()?)
        };
        let mut child = spawn_blocking(start).await.map_err(io::Error::from)??;
        let run = async {
            if let Some(mut stdin) = child.stdin.take() {
                // A call that fails early does not read, and says why on stderr.
                let _ = stdin.write_all(input.as_bytes()).await;
            }
            child.wait_with_output().await
        };
        let span = tracing::info_span!(
            "wezterm",
            otel.name = format!("wezterm {verb}"),
            otel.status_code = tracing::field::Empty
        );
        let output = tokio::time::timeout(patience(DEADLINE), run)
            .instrument(span.clone())
            .await;
        if !matches!(&output, Ok(Ok(output)) if output.status.success()) {
            span.record("otel.status_code", "ERROR");
        }
        let output = output.map_err(|_| CliError::Silent)??;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            // The line starts with a time and the logger's name.
            let complaint = said.trim().rsplit(" > ").next().unwrap_or_default();
            return Err(CliError::Failed(inert(&clip(
                complaint,
                MAX_COMPLAINT_CHARS,
            ))));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    async fn on_pane(
        &self,
        verb: &str,
        pane: u64,
        arguments: &[&str],
        input: &str,
    ) -> Result<String, CliError> {
        self.call(
            verb,
            &[&["--pane-id", &pane.to_string()], arguments].concat(),
            input,
        )
        .await
    }

    pub(crate) async fn list(&self) -> Result<Vec<Listed>, CliError> {
        let json = self.call("list", &["--format", "json"], "").await?;
        serde_json::from_str(&json)
            .map_err(|cause| CliError::Failed(format!("its listing is unreadable: {cause}")))
    }

    /// None for a mux server to which no window is attached.
    pub(super) async fn gui(&self) -> Result<Option<Gui>, CliError> {
        let json = self.call("list-clients", &["--format", "json"], "").await?;
        let clients: Vec<Gui> = serde_json::from_str(&json)
            .map_err(|cause| CliError::Failed(format!("its clients are unreadable: {cause}")))?;
        // A GUI is its own client, also before it has had the keyboard.
        let name = self
            .socket
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        let own_pid = name
            .strip_prefix("gui-sock-")
            .and_then(|pid| pid.parse().ok());
        let is_own = |client: &Gui| own_pid == Some(client.pid);
        Ok(clients
            .into_iter()
            .filter(|client| is_own(client) || client.focused_pane_id.is_some())
            .min_by_key(|client| (!is_own(client), client.idle_time.secs)))
    }

    /// Makes the pane a tab of `window`. Unlike a spawned tab, it does not become the active one.
    pub(super) async fn move_to(&self, pane: u64, window: u64) -> Result<(), CliError> {
        let window = format!("--window-id={window}");
        self.on_pane("move-pane-to-new-tab", pane, &[&window], "")
            .await
            .map(drop)
    }

    /// Succeeds even when `program` cannot be run, so the caller has to wait to hear from that.
    pub(super) async fn spawn(
        &self,
        target: SpawnTarget,
        program: &[OsString],
    ) -> Result<u64, CliError> {
        // The default domain may be a remote one.
        let mut arguments = vec!["--domain-name=local".to_owned(), "--cwd=/".into()];
        match target {
            SpawnTarget::Window(id) => arguments.push(format!("--window-id={id}")),
            SpawnTarget::NewWindow(workspace) => {
                arguments.push("--new-window".into());
                arguments.extend(workspace.map(|name| format!("--workspace={name}")));
            }
        }
        let arguments = arguments
            .into_iter()
            .chain(["--".into()])
            .map(OsString::from);
        let printed = self
            .call(
                "spawn",
                &arguments.chain(program.iter().cloned()).collect::<Vec<_>>(),
                "",
            )
            .await?;
        printed
            .trim()
            .parse()
            .map_err(|_| CliError::Failed("it printed no pane number".into()))
    }

    pub(super) async fn set_title(&self, pane: u64, title: &str) -> Result<(), CliError> {
        self.on_pane("set-tab-title", pane, &["--", title], "")
            .await
            .map(drop)
    }

    pub(crate) async fn activate(&self, pane: u64) -> Result<(), CliError> {
        self.on_pane("activate-pane", pane, &[], "").await.map(drop)
    }

    pub(crate) async fn kill(&self, pane: u64) -> Result<(), CliError> {
        self.on_pane("kill-pane", pane, &[], "").await.map(drop)
    }

    /// The screen, and up to `history` lines above it.
    pub(crate) async fn text(&self, pane: u64, history: usize) -> Result<String, CliError> {
        self.on_pane("get-text", pane, &[&format!("--start-line=-{history}")], "")
            .await
    }

    pub(crate) async fn type_text(&self, pane: u64, text: &str) -> Result<(), CliError> {
        self.on_pane("send-text", pane, &["--no-paste"], text)
            .await
            .map(drop)
    }
}
