//! What the server takes from its own environment, and what it passes on.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, OnceLock, PoisonError};

use tokio::sync::OnceCell;

use crate::text::expand_home;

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
/// What names the person's own proxy. Some clients pass these on only if their entry says so.
pub(crate) const OWN_PROXY: [&str; 8] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "no_proxy",
];
const FALLBACK_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// The bash functions `__mw_before_rc` and `__mw_after_rc`, which go around the person's rc files.
pub(crate) const HISTORY_HOOK: &str = include_str!("keeper/hooks/history.bash");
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

/// These may lie in a folder that agents can write, and name nothing that a program would run.
const ONLY_DATA: &[&str] = &[
    "HOME",
    "TMPDIR",
    "KRB5CCNAME",
    "STATE_FILE",
    "WEZTERM_UNIX_SOCKET",
];

/// What start files export about the shell that read them, or about this server's own folders.
const OF_ONE_SHELL: &str = "_ PATH PWD SHLVL SHELL HOME TERM TMPDIR ZDOTDIR PS0 PS1 PS2 PS4 PROMPT RPROMPT \
    SAVEHIST GPG_TTY SSH_AGENT_PID GCONV_PATH LOCPATH";
const OF_ONE_SHELL_PREFIXES: [&str; 4] = ["HIST", "MCP_WEZTERM_", "__mw", "LD_"];
const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

pub(crate) type Variables = BTreeMap<OsString, OsString>;
pub(crate) type Secrets = BTreeMap<String, String>;
type FolderSource = Box<dyn Fn() -> Vec<PathBuf> + Send + Sync>;

/// `login` finds it.
pub(crate) static COMMAND_PATH: OnceCell<String> = OnceCell::const_new();
/// What the person's start files export, and the server's own environment lacks.
static EXPORTED: Mutex<Variables> = Mutex::new(BTreeMap::new());
/// Those of them that may hold a secret, whole. They are in no command's environment, nor in a keeper's.
static EXPORTED_SECRETS: Mutex<Secrets> = Mutex::new(BTreeMap::new());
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
    for name in LOGIN_BOUND.into_iter().chain(OWN_PROXY) {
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

/// The same, with those that the source gives now.
pub(crate) fn distrusted_now() -> Vec<PathBuf> {
    let granted = DISTRUSTED_SOURCE
        .get()
        .map_or(Vec::new(), |source| source());
    distrust(granted.iter().map(PathBuf::as_path));
    distrusted()
}

/// A test of whether a path neither lies in a distrusted folder nor leads there.
fn trust_test() -> impl Fn(&Path) -> bool {
    let folders = distrusted_now();
    move |path| {
        let mut real = path.ancestors().filter_map(|part| part.canonicalize().ok());
        let is_inside = |real: PathBuf| folders.iter().any(|folder| real.starts_with(folder));
        path.is_absolute() && (folders.is_empty() || !real.any(is_inside))
    }
}

/// Whether this word of a command is the path of a file that agents can write.
pub(crate) fn is_agents_file(word: &str) -> bool {
    let home = std::env::home_dir().unwrap_or_default();
    let path = expand_home(Path::new(&word.replacen("$HOME", "~", 1)), &home);
    path.is_absolute() && !trust_test()(&path)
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

/// The program that [`find_program`] finds, [`kept_from_agents`].
pub(crate) fn own_command(name: &str) -> Option<Command> {
    let path = COMMAND_PATH.get().cloned().unwrap_or_else(own_path);
    let mut command = Command::new(find_program(name, &trusted_path(&path))?);
    kept_from_agents(&mut command, &path);
    Some(command)
}

/// Takes the folders that agents can write out of `path`, and out of variables such as
/// `LD_LIBRARY_PATH` and `SSH_ASKPASS`. The server's working folder is often one of them too.
pub(crate) fn kept_from_agents(command: &mut Command, path: &str) {
    let is_trusted = trust_test();
    let is_kept = |part: &PathBuf| part.is_relative() || is_trusted(part);
    for (name, value) in std::env::vars_os() {
        let is_data = LOGIN_BOUND.iter().chain(ONLY_DATA).any(|own| name == *own);
        if is_data || std::env::split_paths(&value).all(|part| is_kept(&part)) {
            continue;
        }
        match std::env::join_paths(std::env::split_paths(&value).filter(is_kept)) {
            Ok(rest) if !rest.is_empty() => command.env(name, rest),
            _ => command.env_remove(name),
        };
    }
    command.env("PATH", trusted_path(path)).current_dir("/");
}

/// The variables that a command gets wherever it runs.
pub(crate) fn without_pagers() -> BTreeMap<String, String> {
    PAGERS
        .iter()
        .map(|&name| (name.into(), "cat".into()))
        .collect()
}

/// Whether commands get this variable from the person's start files. The server's own value comes first.
pub(crate) fn is_inheritable(name: &OsStr) -> bool {
    let text = name.to_string_lossy();
    let is_of_one_shell = OF_ONE_SHELL
        .split_whitespace()
        .chain(LOGIN_BOUND)
        .any(|own| own == text)
        || (OF_ONE_SHELL_PREFIXES
            .iter()
            .any(|prefix| text.starts_with(prefix))
            && text != LIBRARY_PATH);
    !text.is_empty() && !is_of_one_shell && !is_withheld(name) && std::env::var_os(name).is_none()
}

pub(crate) fn keep_exported(variables: Variables) {
    EXPORTED
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .extend(variables);
}

pub(crate) fn keep_exported_secrets(secrets: Secrets) {
    *EXPORTED_SECRETS
        .lock()
        .unwrap_or_else(PoisonError::into_inner) = secrets;
}

/// For a keeper, to find the logins that it lends.
pub(crate) fn exported_secrets() -> Secrets {
    EXPORTED_SECRETS
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .clone()
}

/// The variables from the person's start files. Keepers and WezTerm run outside any sandbox with
/// these, so the folders that agents can write are taken out.
pub(crate) fn exported() -> Variables {
    let all = EXPORTED
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .clone();
    if all.is_empty() {
        return all;
    }
    let is_trusted = trust_test();
    let cleaned = all.into_iter().filter_map(|(name, value)| {
        // The loader looks for a relative entry in the working folder, which may be a project.
        let is_kept =
            |part: &PathBuf| (part.is_relative() && name != LIBRARY_PATH) || is_trusted(part);
        let rest = std::env::join_paths(std::env::split_paths(&value).filter(is_kept)).ok()?;
        (!rest.is_empty()).then_some((name, rest))
    });
    cleaned.collect()
}

fn is_withheld(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    WITHHELD.contains(&&*name)
        || WITHHELD_PREFIXES
            .iter()
            .any(|prefix| name.starts_with(prefix))
}

/// The environment of keepers, and so of local commands.
pub(crate) fn for_keepers(path: &str) -> Variables {
    let mut all = exported();
    all.extend(std::env::vars_os().filter(|(name, _)| !is_withheld(name)));
    all.insert("PATH".into(), path.into());
    if ["LC_ALL", "LC_CTYPE", "LANG"].iter().all(|name| {
        all.get(OsStr::new(name))
            .is_none_or(|value| value.is_empty())
    }) {
        all.insert("LANG".into(), "C.UTF-8".into());
    }
    all
}
