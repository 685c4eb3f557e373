//! Finding a running WezTerm, and starting one.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use tokio::process::Command;

use super::cli::Instance;
use crate::background::blocking;
use crate::environment::{find_program, for_keepers, has_display, kept_from_agents, variable};
use crate::error::{Code, Result};
use crate::login::{command_path, skipped_file};

const START_PATIENCE: Duration = Duration::from_secs(10);
const RECHECK: Duration = Duration::from_millis(25);

pub(super) fn socket_folders(home: &Path) -> [PathBuf; 2] {
    let usual_runtime = || format!("/run/user/{}", rustix::process::getuid().as_raw()).into();
    let runtime = PathBuf::from(variable("XDG_RUNTIME_DIR").unwrap_or_else(usual_runtime));
    [runtime.join("wezterm"), home.join(".local/share/wezterm")]
}

pub(super) fn is_socket_name(name: &str) -> bool {
    name == "sock" || name.starts_with("gui-sock-")
}

/// Where a WezTerm may listen, best first: the named socket, the newest GUI, then a mux server.
/// Clients often strip the variables by which `wezterm cli` would find one.
fn sockets(home: &Path) -> Vec<PathBuf> {
    let folders = socket_folders(home);
    let entries = folders
        .iter()
        .filter_map(|folder| folder.read_dir().ok())
        .flatten()
        .flatten();
    let mut found: Vec<_> = entries
        .filter(|entry| is_socket_name(&entry.file_name().to_string_lossy()))
        .collect();
    found.sort_by_cached_key(|entry| {
        (
            entry.file_name() == "sock",
            Reverse(entry.metadata().and_then(|m| m.modified()).ok()),
        )
    });
    let named = variable("WEZTERM_UNIX_SOCKET").map(PathBuf::from);
    named
        .into_iter()
        .chain(found.iter().map(|entry| entry.path()))
        .collect()
}

/// Those that listen, best first.
pub(super) fn instances(preferred: Option<PathBuf>, home: &Path) -> Vec<Instance> {
    let mut all: Vec<Instance> = Vec::new();
    for socket in preferred.into_iter().chain(sockets(home)) {
        if all.iter().all(|instance| instance.socket != socket) {
            all.extend(Instance::at(socket));
        }
    }
    all
}

/// Why the WezTerm that is installed cannot be used, if that is so.
pub(crate) async fn why_unusable(home: &Path) -> Option<&'static str> {
    let path = command_path().await;
    let stores = [home.join(".local/share/flatpak"), "/var/lib/flatpak".into()];
    let has_it = |store: &PathBuf| store.join("app/org.wezfurlong.wezterm").exists();
    let is_only_flatpak =
        move || Ok(find_program("wezterm", path).is_none() && stores.iter().any(has_it));
    (blocking(is_only_flatpak).await == Ok(true)).then_some(
        "WezTerm is installed as a Flatpak, which puts no `wezterm` program on PATH and runs in a sandbox of its own. Install the native package or the AppImage, or watch with `mcp-wezterm attach ID`",
    )
}

/// Starts the GUI where there is a display, else a mux server for `wezterm connect unix`.
pub(super) async fn start(home: PathBuf) -> Result<()> {
    let path = command_path().await;
    blocking(move || start_and_wait(&home, path)).await
}

fn start_and_wait(home: &Path, path: &str) -> Result<()> {
    // An AppImage is the one program `wezterm`, which finds the others inside itself.
    let ways: [(&str, &[&str], bool); 4] = [
        ("wezterm-gui", &["start"], has_display()),
        ("wezterm", &["start"], has_display()),
        ("wezterm-mux-server", &["--daemonize"], true),
        ("wezterm", &["cli", "--prefer-mux", "list"], true),
    ];
    let failed = |cause: String| {
        Code::WeztermUnavailable.because(format!(
            "BACKEND is wezterm, and {cause}. Start WezTerm, or set BACKEND: auto"
        ))
    };
    if let Some(file) = skipped_file() {
        let file = file.display();
        return Err(failed(format!(
            "the first shell of a new WezTerm would run {file}, which agents can write"
        )));
    }
    let (program, arguments) = ways
        .into_iter()
        .filter(|(.., is_possible)| *is_possible)
        .find_map(|(name, arguments, _)| Some((find_program(name, path)?, arguments)))
        .ok_or_else(|| failed("no WezTerm is running or can be started".into()))?;
    let mut wezterm = Command::new(&program);
    wezterm.env_clear().envs(for_keepers(path));
    kept_from_agents(wezterm.as_std_mut(), path);
    wezterm
        .args(arguments)
        .current_dir(home)
        .env_remove("WEZTERM_UNIX_SOCKET")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .map_err(|cause| failed(format!("{} did not start: {cause}", program.display())))?;
    let until = Instant::now() + START_PATIENCE;
    while instances(None, home).is_empty() {
        if Instant::now() > until {
            return Err(failed(format!(
                "{} did not come up within 10 s",
                program.display()
            )));
        }
        std::thread::sleep(RECHECK);
    }
    Ok(())
}
