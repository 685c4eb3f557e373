//! What starting a job and starting a session's shell have in common.

use std::cell::RefCell;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Instant;

use rustix::process::Pid;

use super::protocol::{ApprovedCommand, Spec};
use crate::clock::Moment;
use crate::environment::{find_program, own_path};
use crate::error::{Code, Error, Result};
use crate::state::{Run, Status, StatusWriter};
use crate::sys::{self, identity};
use crate::text::clip;
use crate::{sandbox, ssh};

/// How much of a command is kept for listings.
const LISTED_CHARS: usize = 200;

/// Makes the session's folder and status file.
pub(super) fn register(spec: &Spec, status: Status) -> Result<StatusWriter> {
    if !identity::proc_is_ours() {
        return Err(Code::Internal.because(
            "/proc belongs to another PID namespace than this server, so commands could not be told from other processes. Mount a /proc of its own (`unshare --mount-proc`)",
        ));
    }
    let status = Status {
        cwd: spec.cwd.clone(),
        used_at: Moment::now(),
        ..status
    };
    let status_file = spec
        .folder
        .create()
        .and_then(|()| StatusWriter::create(&spec.folder, spec.about.clone(), status));
    status_file.map_err(|cause| {
        Error::storage(
            format_args!("create {}", spec.folder.path().display()),
            &cause,
        )
    })
}

/// A command's record, and when it has to be stopped.
pub(super) fn new_run(approved: &ApprovedCommand, number: u64) -> (Run, Option<Instant>) {
    let run = Run {
        number,
        command: Some(clip(&approved.command, LISTED_CHARS)),
        label: approved.label.clone(),
        deadline: approved.timeout.map(|timeout| Moment::now() + timeout),
        ..Run::default()
    };
    (
        run,
        approved
            .timeout
            .and_then(|timeout| Instant::now().checked_add(timeout)),
    )
}

/// Searches `PATH` again only if the shell that was found last time is gone.
fn find_shell(shell: &str) -> Option<PathBuf> {
    thread_local!(static FOUND: RefCell<Option<PathBuf>> = const { RefCell::new(None) });
    let known = FOUND
        .take()
        .filter(|path| path.ends_with(shell) && path.exists());
    let found = known.or_else(|| find_program(shell, &own_path()));
    FOUND.set(found.clone());
    found
}

/// A local `shell` with the spec's folder, variables and confinement. It is found on the keeper's own
/// `PATH`, not on one that the caller gave.
pub(super) fn local_shell(shell: &str, spec: &Spec, terminal: Option<&Path>) -> Result<Command> {
    let mut command = Command::new(find_shell(shell).ok_or_else(|| {
        Code::Internal.because(format!(
            "{shell} is not on PATH. Install it, or change SHELL in the configuration"
        ))
    })?);
    command.arg0(shell);
    if let Some(cwd) = &spec.cwd {
        command.current_dir(cwd).env("PWD", cwd);
    }
    if let Some(confinement) = &spec.confinement {
        let (mut confinement, scratch) = (confinement.clone(), spec.folder.scratch());
        std::fs::create_dir_all(&scratch)
            .map_err(|cause| Error::storage("create TMPDIR", &cause))?;
        command
            .env("TMPDIR", &scratch)
            .env("TMPPREFIX", scratch.join("zsh"));
        confinement.write.push(scratch);
        confinement
            .read
            .extend(terminal.map(|_| spec.folder.shell()));
        let rules = confinement
            .ruleset(terminal)
            .map_err(|cause| Error::system("confine the command", &cause))?;
        // SAFETY: `enter` makes two system calls and allocates nothing.
        unsafe { command.pre_exec(move || sandbox::enter(rules.as_fd())) };
    }
    command.envs(&spec.env);
    Ok(command)
}

/// Starts `command` as the leader of a new session. With `on_terminal`, its standard input becomes
/// its controlling terminal. The keeper reaps it along with every other child.
pub(super) fn start(mut command: Command, on_terminal: bool) -> Result<(Pid, Child)> {
    sys::in_own_session(&mut command);
    if on_terminal {
        sys::control_terminal(&mut command);
    }
    let child = command
        .spawn()
        .map_err(|cause| cannot_start(&command, cause))?;
    Ok((Pid::from_child(&child), child))
}

pub(super) fn cannot_start(command: &Command, cause: io::Error) -> Error {
    match cause.raw_os_error() {
        Some(libc::E2BIG) => Code::TooLarge.because("`env` is more than the system passes to a program (128 KiB a variable). Put the data in a file or in `stdin`"),
        _ if command.get_program() == "ssh" => ssh::cannot_run(cause),
        _ => Error::system(format_args!("start {}", command.get_program().display()), &cause),
    }
}
