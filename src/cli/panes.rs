//! What runs in the WezTerm panes that the server opens. Each exits with 0, which closes its pane.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use rustix::stdio::stdin;
use rustix::termios::{self, LocalModes, OptionalActions};

use super::setup::{Outcome, runtime};
use super::viewer::{Parting, Viewer};
use crate::environment::variable;
use crate::login::keep_own_path;
use crate::store::tabs::LastTab;
use crate::store::{Pane, SessionFolder, StateFolder};
use crate::sys::connect_socket;
use crate::wezterm::{Content, Instance, keep_titled};

/// A WezTerm that is quitting closes its panes first, and is gone within this time.
const QUIT_TIME: Duration = Duration::from_secs(1);

fn own_pane() -> io::Result<u64> {
    let id = variable("WEZTERM_PANE").and_then(|id| id.to_str()?.parse().ok());
    id.ok_or_else(|| io::Error::other("this is for WezTerm panes; use `mcp-wezterm attach`"))
}

/// `data` is the state folder's, since a pane need not have the server's `STATE_FILE`.
fn start_titling(wezterm: Option<Instance>, pane: u64, data: Option<&Path>, content: Content) {
    if let (Some(wezterm), Some(data), Ok(runtime)) = (wezterm, data, runtime()) {
        let state = StateFolder::with_data(data);
        std::thread::spawn(move || keep_titled(&runtime, (&wezterm, pane), &state, &content));
    }
}

pub(super) fn session(folder: PathBuf, socket: PathBuf, instance: String) -> Outcome {
    let id = own_pane()?;
    keep_own_path();
    let wezterm = Instance::at(socket.clone()).filter(|found| found.identity == instance);
    let pane = Pane {
        id,
        socket,
        instance,
    };
    let folder = SessionFolder::at(folder);
    let mut viewer = Viewer::connect(&folder, Some(pane))?;
    let content = Content::Session(folder.clone());
    let start = || start_titling(wezterm.clone(), id, folder.path().parent(), content);
    let is_closed = viewer.run(start)? == Parting::Closed;
    let Some(wezterm) =
        wezterm.filter(|wezterm| is_closed && wezterm.is_running() && viewer.outlasts(QUIT_TIME))
    else {
        return Ok(ExitCode::SUCCESS);
    };
    // WezTerm goes on without this pane, so a person closed it, and means the session to end.
    let panes = runtime()?.block_on(wezterm.list());
    if panes.is_ok_and(|panes| panes.iter().all(|pane| pane.pane_id != id)) && wezterm.is_running()
    {
        LastTab::of(&folder).forget();
        viewer.hang_up();
    }
    Ok(ExitCode::SUCCESS)
}

pub(super) fn jobs(
    socket: &Path,
    agent: Option<String>,
    wezterm: PathBuf,
    instance: &str,
) -> Outcome {
    let mut server = connect_socket(socket)?;
    server.set_nonblocking(false)?;
    // Nothing reads the keyboard here, so what is typed would only litter the screen. Line mode goes
    // too: without echo, WezTerm takes it for a password prompt.
    let mut modes = termios::tcgetattr(stdin()).map_err(io::Error::from)?;
    modes.local_modes -= LocalModes::ECHO | LocalModes::ISIG | LocalModes::ICANON;
    termios::tcsetattr(stdin(), OptionalActions::Now, &modes).map_err(io::Error::from)?;
    keep_own_path();
    let wezterm = Instance::at(wezterm).filter(|found| found.identity == instance);
    start_titling(
        wezterm,
        own_pane()?,
        socket.ancestors().nth(2),
        Content::Jobs(agent),
    );
    let mut buffer = vec![0; 16 * 1024];
    while let Ok(length @ 1..) = server.read(&mut buffer) {
        let mut out = io::stdout().lock();
        out.write_all(&buffer[..length])
            .and_then(|()| out.flush())?;
    }
    Ok(ExitCode::SUCCESS)
}
