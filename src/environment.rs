//! What the server takes from its own environment, and what it passes on.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};

use std::io::{Read, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::Command;
use tokio::sync::OnceCell;

use crate::background::blocking;
use crate::sys::{in_own_session, memory_file};

/// Set for every command, to its session's id. rc files can test it, and it marks processes as ours.
pub(crate) const SESSION_VARIABLE: &str = "MCP_WEZTERM_SESSION";
/// What dialogs, WezTerm and ssh need, and what may be different after each login.
pub(crate) const LOGIN_BOUND: [&str; 6] = [
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
    "SSH_AUTH_SOCK",
];
const FALLBACK_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
const SYSTEM_FOLDERS: &[&str] = &[
    "/usr/local/sbin",
    "/usr/local/bin",
    "/usr/sbin",
    "/usr/bin",
    "/sbin",
    "/bin",
];
/// A login profile or rc file that takes longer is done without.
const LOGIN_PATIENCE: Duration = Duration::from_secs(3);
/// The bash functions `__mw_before_rc` and `__mw_after_rc`, which go around the person's rc files.
pub(crate) const HISTORY_HOOK: &str = include_str!("keeper/hooks/history.bash");
/// What a login bash reads.
const READ_PROFILE: &str = r#"[[ ! -r /etc/profile ]] || . /etc/profile
for file in ~/.bash_profile ~/.bash_login ~/.profile; do [[ ! -r $file ]] || { . "$file"; break; }; done"#;
const READ_ZSHRC: &str = "for file in .zshenv .zshrc; do . ${ZDOTDIR:-$HOME}/$file; done";
const PATH_LABEL: &str = "mcp-wezterm-path=";

/// The server's own settings, and what would make a shell run other code than it was given.
const WITHHELD: &[&str] = &[
    "CONFIG",
    "LOG_FILE",
    "STATE_FILE",
    "WEZTERM_PANE",
    "BASH_ENV",
    "ENV",
    "CDPATH",
    "SHELLOPTS",
    "BASHOPTS",
    "PROMPT_COMMAND",
    "POSIXLY_CORRECT",
    "COLUMNS",
    "LINES",
    "OLDPWD",
];
const WITHHELD_PREFIXES: &[&str] = &["OTEL_", "BASH_FUNC_"];
/// Each is set to `cat`, since a pager would wait for ever.
pub(crate) const PAGERS: &[&str] = &[
    "PAGER",
    "GIT_PAGER",
    "MANPAGER",
    "SYSTEMD_PAGER",
    "GH_PAGER",
    "BAT_PAGER",
    "PSQL_PAGER",
    "AWS_PAGER",
];

type FolderSource = Box<dyn Fn() -> Vec<PathBuf> + Send + Sync>;

static COMMAND_PATH: OnceCell<String> = OnceCell::const_new();
/// Folders that agents can write, or could. They have no links in them.
static DISTRUSTED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
static DISTRUSTED_SOURCE: OnceLock<FolderSource> = OnceLock::new();

pub(crate) fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// A client that is to pass on a variable which it does not have passes nothing, or the reference itself.
///
/// # Safety
///
/// No other thread may be running.
pub(crate) unsafe fn drop_blank_variables() {
    for name in LOGIN_BOUND {
        if variable(name).is_none_or(|value| value.as_encoded_bytes().starts_with(b"$")) {
            // SAFETY: as the caller promises, nothing else reads the environment.
            unsafe { std::env::remove_var(name) };
        }
    }
}

pub(crate) fn has_display() -> bool {
    variable("DISPLAY")
        .or_else(|| variable("WAYLAND_DISPLAY"))
        .is_some()
}

pub(crate) fn own_path() -> String {
    variable("PATH").map_or(FALLBACK_PATH.into(), |path| {
        path.to_string_lossy().into_owned()
    })
}

/// From now on, [`find_program`] takes nothing from these folders.
pub(crate) fn distrust<'a>(folders: impl IntoIterator<Item = &'a Path>) {
    let mut known = DISTRUSTED.lock().unwrap_or_else(PoisonError::into_inner);
    known.extend(folders.into_iter().map(Into::into));
}

/// The same for the folders that `source` gives, which is asked at each search.
pub(crate) fn distrust_also(source: impl Fn() -> Vec<PathBuf> + Send + Sync + 'static) {
    DISTRUSTED_SOURCE.get_or_init(|| Box::new(source));
}

pub(crate) fn distrusted() -> Vec<PathBuf> {
    let known = DISTRUSTED.lock().unwrap_or_else(PoisonError::into_inner);
    known.iter().cloned().collect()
}

/// A test of whether a path neither lies in a distrusted folder nor leads there.
fn trust_test() -> impl Fn(&Path) -> bool {
    let granted = DISTRUSTED_SOURCE
        .get()
        .map_or(Vec::new(), |source| source());
    distrust(granted.iter().map(PathBuf::as_path));
    let folders = distrusted();
    move |path| {
        let mut real = path.ancestors().filter_map(|part| part.canonicalize().ok());
        let is_inside = |real: PathBuf| folders.iter().any(|folder| real.starts_with(folder));
        path.is_absolute() && (folders.is_empty() || !real.any(is_inside))
    }
}

/// A program that the server or a keeper runs for itself, and so none that an agent can have written.
pub(crate) fn find_program(name: &str, path: &str) -> Option<PathBuf> {
    let is_program = |file: &PathBuf| {
        file.metadata()
            .is_ok_and(|m| m.is_file() && m.permissions().mode() & 0o111 != 0)
    };
    let is_trusted = trust_test();
    std::env::split_paths(path)
        .map(|folder| folder.join(name))
        .find(|file| is_program(file) && is_trusted(file))
}

/// `path` without what agents can write, for such a program: it may run others in turn.
pub(crate) fn trusted_path(path: &str) -> String {
    let is_trusted = trust_test();
    let folders = path.split(':').filter(|folder| is_trusted(folder.as_ref()));
    match folders.collect::<Vec<_>>().join(":") {
        // An empty `PATH` means the working folder.
        none if none.is_empty() => FALLBACK_PATH.into(),
        trusted => trusted,
    }
}

/// The program that [`find_program`] finds, with a [`trusted_path`].
pub(crate) fn own_command(name: &str) -> Option<std::process::Command> {
    let path = trusted_path(&COMMAND_PATH.get().cloned().unwrap_or_else(own_path));
    let mut command = std::process::Command::new(find_program(name, &path)?);
    command.env("PATH", path);
    Some(command)
}

/// The `PATH` of commands: the server's, with whatever the person's shell adds, since clients often
/// start servers with a bare one. As on a desktop, the rc files go on from what the login profile left.
pub(crate) async fn command_path() -> &'static str {
    let find = async || {
        let mut path = merged(&own_path(), "");
        for files in [StartFiles::Login, StartFiles::Interactive] {
            let persons = path_after(files, &path).await;
            path = merged(&path, &persons.unwrap_or_default());
        }
        path
    };
    COMMAND_PATH.get_or_init(find).await
}

/// For a process that a server gave its PATH: [`command_path`] then runs none of the person's rc files.
pub(crate) fn keep_own_path() {
    let _ = COMMAND_PATH.set(merged(&own_path(), ""));
}

/// `own` with the other folders of `persons`, each on the same side of the system's folders as there.
/// Relative entries are left out, so that no file in the working folder can pass for an allowed program.
fn merged(own: &str, persons: &str) -> String {
    fn around_system(path: &str) -> (Vec<&str>, Vec<&str>) {
        let mut before: Vec<_> = path.split(':').collect();
        let first = before
            .iter()
            .position(|folder| SYSTEM_FOLDERS.contains(folder));
        let rest = before.split_off(first.unwrap_or(before.len()));
        (before, rest)
    }
    let ((own_first, own_rest), (mut first, rest)) = (around_system(own), around_system(persons));
    first.retain(|folder| !own_rest.contains(folder));
    let mut folders = Vec::new();
    for folder in [own_first, first, own_rest, rest].concat() {
        if folder.starts_with('/') && !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    folders.join(":")
}

#[derive(Clone, Copy, Debug)]
enum StartFiles {
    Login,
    Interactive,
}

/// The shell, its options and the script that read these files and run `print`. None if there are no such files.
fn reader_of(files: StartFiles, print: &str) -> Option<(&'static str, &'static str, String)> {
    let is_zsh = variable("SHELL").is_some_and(|shell| Path::new(&shell).ends_with("zsh"));
    let bash = |read: &str| {
        let after = r#"\builtin shopt -u expand_aliases; __mw_after_rc "$(trap -p EXIT)""#;
        format!("{HISTORY_HOOK}__mw_before_rc\n{read} </dev/null\n{after}\n{print}")
    };
    Some(match (files, is_zsh) {
        // A zsh that is not interactive writes no history.
        (StartFiles::Login, true) => ("zsh", "-l", print.into()),
        (StartFiles::Login, false) => ("bash", "--noprofile -l", bash(READ_PROFILE)),
        // Killed, it runs no exit hook, which might write its empty history over the person's.
        (StartFiles::Interactive, true) => (
            "zsh",
            "-f -i",
            format!("{READ_ZSHRC} </dev/null\n{print}\n\\builtin kill -9 $$"),
        ),
        (StartFiles::Interactive, false) => {
            Path::new(&variable("HOME")?)
                .join(".bashrc")
                .metadata()
                .ok()?;
            ("bash", "--norc -i", bash(". ~/.bashrc"))
        }
    })
}

/// What these files make of `path`.
async fn path_after(files: StartFiles, path: &str) -> Option<String> {
    // A file, not a pipe: a daemon that the profile starts would hold a pipe open.
    let mut answer = memory_file(b"").ok()?;
    let path = path.to_owned();
    let prepare = move || {
        let print = format!(r#"\builtin printf '\n{PATH_LABEL}%s\n' "$PATH" >&0"#);
        Ok(
            reader_of(files, &print).and_then(|(shell, options, script)| {
                let mut command = own_command(shell)?;
                command.args(options.split(' ')).arg("-c").arg(script);
                command.env("PATH", trusted_path(&path));
                // An interactive shell would take over the terminal that the client runs in.
                in_own_session(&mut command);
                Some(command)
            }),
        )
    };
    let mut shell = Command::from(blocking(prepare).await.ok()??)
        .env(SESSION_VARIABLE, "login")
        // The server's folder is often a project, whose files hooks such as direnv's would read.
        .current_dir("/")
        .stdin(answer.try_clone().ok()?)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .ok()?;
    if tokio::time::timeout(LOGIN_PATIENCE, shell.wait())
        .await
        .is_err()
    {
        tracing::warn!(
            ?files,
            "the shell's start files took over 3 s, so their PATH is not used"
        );
        let _ = kill_process_group(Pid::from_raw(shell.id()?.cast_signed())?, Signal::KILL);
    }
    let mut text = String::new();
    answer
        .rewind()
        .and_then(|()| answer.read_to_string(&mut text))
        .ok()?;
    text.lines()
        .find_map(|line| line.strip_prefix(PATH_LABEL))
        .map(String::from)
}

/// The variables that a command gets wherever it runs.
pub(crate) fn without_pagers() -> BTreeMap<String, String> {
    PAGERS
        .iter()
        .map(|&name| (name.into(), "cat".into()))
        .collect()
}

/// The environment of keepers, and so of local commands.
pub(crate) fn for_keepers(path: &str) -> BTreeMap<OsString, OsString> {
    let withheld = |name: &OsStr| {
        let name = name.to_string_lossy();
        WITHHELD.contains(&&*name)
            || WITHHELD_PREFIXES
                .iter()
                .any(|prefix| name.starts_with(prefix))
    };
    let mut all: BTreeMap<_, _> = std::env::vars_os()
        .filter(|(name, _)| !withheld(name))
        .collect();
    all.insert("PATH".into(), path.into());
    if ["LC_ALL", "LC_CTYPE", "LANG"]
        .iter()
        .all(|name| variable(name).is_none())
    {
        all.insert("LANG".into(), "C.UTF-8".into());
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_persons_folders_keep_their_side_of_the_systems() {
        for (own, persons, path) in [
            (
                "/usr/bin:/bin",
                "/nvm:/usr/bin:/games",
                "/nvm:/usr/bin:/bin:/games",
            ),
            (
                "/venv:/usr/bin",
                "/nvm:/venv:/usr/bin",
                "/venv:/nvm:/usr/bin",
            ),
            ("/usr/bin:/late", "/late:/usr/bin", "/usr/bin:/late"),
            (".:/usr/bin:", "bin:/usr/bin", "/usr/bin"),
        ] {
            assert_eq!(merged(own, persons), path);
        }
    }
}
