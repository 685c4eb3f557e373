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
use crate::store::{Pane, SessionFolder};
use crate::sys::connect_socket;
use crate::wezterm::{Instance, keep_titled};

/// A WezTerm that is quitting closes its panes first, and is gone within this time.
const QUIT_TIME: Duration = Duration::from_secs(1);

pub(super) fn session(folder: PathBuf, socket: PathBuf, instance: String) -> Outcome {
    let id = variable("WEZTERM_PANE").and_then(|id| id.to_str()?.parse().ok());
    let id =
        id.ok_or_else(|| io::Error::other("this is for WezTerm panes; use `mcp-wezterm attach`"))?;
    keep_own_path();
    let wezterm = Instance::at(socket.clone()).filter(|found| found.identity == instance);
    let pane = Pane {
        id,
        socket,
        instance,
    };
    let folder = SessionFolder::at(folder);
    let mut viewer = Viewer::connect(&folder, Some(pane))?;
    let titled = wezterm.clone().zip(runtime().ok());
    let start_titling = || {
        if let Some((wezterm, runtime)) = titled {
            std::thread::spawn(move || keep_titled(&runtime, &wezterm, id, &folder));
        }
    };
    let is_closed = viewer.run(start_titling)? == Parting::Closed;
    let Some(wezterm) =
        wezterm.filter(|wezterm| is_closed && wezterm.is_running() && viewer.outlasts(QUIT_TIME))
    else {
        return Ok(ExitCode::SUCCESS);
    };
    // WezTerm goes on without this pane, so a person closed it, and means the session to end.
    let panes = runtime()?.block_on(wezterm.list());
    if panes.is_ok_and(|panes| panes.iter().all(|pane| pane.pane_id != id)) && wezterm.is_running()
    {
        viewer.hang_up();
    }
    Ok(ExitCode::SUCCESS)
}

pub(super) fn jobs(socket: &Path) -> Outcome {
    let mut server = connect_socket(socket)?;
    server.set_nonblocking(false)?;
    // Nothing reads the keyboard here, so what is typed would only litter the screen. Line mode goes
    // too: without echo, WezTerm takes it for a password prompt.
    let mut modes = termios::tcgetattr(stdin()).map_err(io::Error::from)?;
    modes.local_modes -= LocalModes::ECHO | LocalModes::ISIG | LocalModes::ICANON;
    termios::tcsetattr(stdin(), OptionalActions::Now, &modes).map_err(io::Error::from)?;
    let (mut buffer, mut out) = (vec![0; 16 * 1024], io::stdout().lock());
    while let Ok(length @ 1..) = server.read(&mut buffer) {
        out.write_all(&buffer[..length])
            .and_then(|()| out.flush())?;
    }
    Ok(ExitCode::SUCCESS)
}
