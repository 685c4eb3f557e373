//! The `PATH` and the other variables that the person's shell would have.

use std::io::{self, Read, Seek};

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::OnceLock;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::Command;

use super::screening::start_screened;
use crate::background::blocking;
use crate::environment::{
    COMMAND_PATH, HISTORY_HOOK, SESSION_VARIABLE, Secrets, Variables, exported, exported_secrets,
    is_agents_file, is_inheritable, keep_exported, keep_exported_secrets, own_command, own_path,
    trusted_path, variable,
};
use crate::secrets::harmless_part;
use crate::sys::{in_own_session, memory_file};

const SYSTEM_FOLDERS: &[&str] = &[
    "/usr/local/sbin",
    "/usr/local/bin",
    "/usr/sbin",
    "/usr/bin",
    "/sbin",
    "/bin",
];
/// A login profile or rc file that takes longer is done without.
const LOGIN_PATIENCE: Duration = Duration::from_secs(8);
/// What a login bash reads.
const READ_PROFILE: &str = r#"[[ ! -r /etc/profile ]] || . /etc/profile
for file in ~/.bash_profile ~/.bash_login ~/.profile; do [[ ! -r $file ]] || { . "$file"; break; }; done"#;
const READ_ZSHRC: &str = "for file in .zshenv .zshrc; do . ${ZDOTDIR:-$HOME}/$file; done";
const PATH_LABEL: &str = "mcp-wezterm-path=";

/// For all the variables together. Those beyond it are left out.
const MAX_ANSWER_BYTES: u64 = 1024 * 1024;

static SKIPPED: OnceLock<PathBuf> = OnceLock::new();

/// The first file that the start files wanted, and were kept from because agents can write it.
pub(crate) fn skipped_file() -> Option<&'static Path> {
    SKIPPED.get().map(PathBuf::as_path)
}

/// The `PATH` of commands: the server's, with whatever the person's shell adds, since clients often
/// start servers with a bare one. As on a desktop, the rc files go on from what the login profile left.
pub(crate) async fn command_path() -> &'static str {
    let find = async || {
        let mut path = merged(&own_path(), "");
        for files in [StartFiles::Login, StartFiles::Interactive] {
            let Some((persons, all)) = read_start_files(files, &path).await else {
                continue;
            };
            let (variables, secrets) = apart(all);
            path = merged(&path, &persons);
            keep_exported(variables);
            keep_exported_secrets(secrets);
        }
        path
    };
    COMMAND_PATH.get_or_init(find).await
}

/// What commands get of these variables, and those that they do not get whole.
fn apart(all: Vec<(String, String)>) -> (Variables, Secrets) {
    let (mut variables, mut secrets) = (Variables::new(), Secrets::new());
    for (name, value) in all {
        let harmless = harmless_part(&name, &value);
        if harmless.as_ref() != Some(&value) {
            secrets.insert(name.clone(), value);
        }
        variables.extend(harmless.map(|part| (name.into(), part.into())));
    }
    (variables, secrets)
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

/// What these files make of `path`, and the variables that they export.
async fn read_start_files(
    files: StartFiles,
    path: &str,
) -> Option<(String, Vec<(String, String)>)> {
    // A file, not a pipe: a daemon that the profile starts would hold a pipe open.
    let mut answer = memory_file(b"").ok()?;
    let (path, output) = (path.to_owned(), answer.try_clone().ok()?);
    let start = move || {
        let print =
            format!(r#"\builtin printf '\n{PATH_LABEL}%s\0' "$PATH" >&0; /usr/bin/env -0 >&0"#);
        let (shell, options, script) = reader_of(files, &print)?;
        let make = || {
            let mut command = own_command(shell).ok_or(io::ErrorKind::NotFound)?;
            command.args(options.split(' ')).arg("-c").arg(&script);
            command
                .envs(exported())
                .envs(
                    exported_secrets()
                        .into_iter()
                        .filter(|(_, value)| !value.split(':').any(is_agents_file)),
                )
                .env("PATH", trusted_path(&path))
                .env(SESSION_VARIABLE, "login");
            command
                .stdin(output.try_clone()?)
                .stdout(Stdio::null())
                .stderr(Stdio::null());
            // An interactive shell would take over the terminal that the client runs in.
            in_own_session(&mut command);
            let mut command = Command::from(command);
            command.kill_on_drop(true);
            Ok(command)
        };
        let warn =
            |cause: &io::Error| tracing::warn!("{shell} could not be asked for its PATH: {cause}");
        start_screened(make).inspect_err(warn).ok()
    };
    let mut shell = blocking(move || Ok(start())).await.ok()??;
    if tokio::time::timeout(LOGIN_PATIENCE, shell.child.wait())
        .await
        .is_err()
    {
        tracing::warn!(
            ?files,
            "the shell's start files took over 8 s, so their PATH is not used"
        );
        let _ = kill_process_group(
            Pid::from_raw(shell.child.id()?.cast_signed())?,
            Signal::KILL,
        );
    }
    if let Some(file) = shell.refused()
        && SKIPPED.set(file.into()).is_ok()
    {
        tracing::warn!(
            ?file,
            "agents can write this file, so the shell's start files were read for PATH without it"
        );
    }
    let mut bytes = Vec::new();
    answer.rewind().ok()?;
    answer.take(MAX_ANSWER_BYTES).read_to_end(&mut bytes).ok()?;
    // An entry that lacks its end has been cut off.
    let mut entries = bytes
        .split_inclusive(|&byte| byte == 0)
        .filter_map(|entry| entry.strip_suffix(b"\0"));
    let first = String::from_utf8_lossy(entries.next()?);
    let path = first
        .lines()
        .find_map(|line| line.strip_prefix(PATH_LABEL))?;
    let variables = entries.filter_map(|entry| {
        let (name, value) = str::from_utf8(entry).ok()?.split_once('=')?;
        is_inheritable(name.as_ref()).then(|| (name.into(), value.into()))
    });
    Some((path.into(), variables.collect()))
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
