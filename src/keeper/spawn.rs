//! What starting a job and starting a session's shell have in common.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::Arc;
use std::time::Instant;

use rustix::process::Pid;

use super::changes;
use super::lookups::StoredState;
use super::protocol::{ApprovedCommand, Spec, Work};
use crate::clock::Moment;
use crate::environment::{find_program, own_path};
use crate::error::{Code, Error, Result};
use crate::output::page;
use crate::paths::real;
use crate::permissions::Scope;
use crate::sandbox::{Ending, OwnPaths, Sandbox, Setback, without_advice};
use crate::secrets::SharedFinder;
use crate::ssh;
use crate::store::Stream;
use crate::store::audit::HIDDEN_INPUT;
use crate::store::{Run, Status, StatusWriter, activity};
use crate::sys::{self, Streams, identity};
use crate::text::clip;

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
    let create = || {
        spec.folder.create()?;
        StatusWriter::create(&spec.folder, spec.about.clone(), status.clone())
    };
    let status_file = create().or_else(|_| {
        let _ = std::fs::remove_dir_all(spec.folder.path());
        spec.disk.make_room();
        crate::store::reserve::with_room(&spec.disk.state, create)
    });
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
        command: Some(match approved.is_withheld {
            true => HIDDEN_INPUT.into(),
            false => listed(&approved.shown),
        }),
        is_withheld: approved.is_withheld,
        label: approved.label.clone(),
        started_at: Some(Moment::now()),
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

pub(super) fn listed(command: &str) -> String {
    clip(command, LISTED_CHARS)
}

/// The sandbox for `spec`, if it is confined. `last` is that of this keeper's last job.
pub(super) fn sandbox(
    spec: &Spec,
    terminal: Option<&Path>,
    last: Option<Sandbox>,
) -> Result<Option<Sandbox>> {
    let Some(permissions) = &spec.confinement else {
        return Ok(None);
    };
    crate::store::written::note(&spec.disk.state, permissions)
        .map_err(|cause| Error::storage("note which folders the command can write", &cause))?;
    let own = OwnPaths {
        shell: terminal.map(|_| real(&spec.folder.shell())),
        terminal: terminal.map(PathBuf::from),
        scratch: permissions
            .project
            .is_none()
            .then(|| real(&spec.folder.scratch())),
    };
    let lookups = Arc::new(StoredState {
        state: spec.disk.state.clone(),
        scope: Scope {
            profile: permissions.profile.clone(),
            host: None,
            project: permissions.project.clone(),
        },
        own_project: permissions
            .project
            .clone()
            .or(permissions.own_project.clone()),
    });
    let prepared = Sandbox::prepare(permissions, own, lookups, last);
    let recorded = |sandbox: Sandbox| Ok(sandbox.with_journal(changes::open(spec, permissions)?));
    prepared
        .and_then(recorded)
        .map(Some)
        .map_err(|cause| Error::system("confine the command", &cause))
}

/// A local `shell` with the spec's folder and variables. It is found on the keeper's own `PATH`, not
/// on one that the caller gave.
pub(super) fn local_shell(shell: &str, spec: &Spec, sandbox: Option<&Sandbox>) -> Result<Command> {
    let mut command = Command::new(find_program(shell, &own_path()).ok_or_else(|| {
        Code::Internal.because(format!(
            "{shell} is not on PATH. Install it, or change SHELL in the configuration"
        ))
    })?);
    if let Some(cwd) = &spec.cwd {
        command.current_dir(cwd).env("PWD", cwd);
    }
    sandbox.inspect(|sandbox| sandbox.set_variables(&mut command));
    command.envs(&spec.env);
    sandbox.inspect(|sandbox| sandbox.add_git_settings(&mut command));
    Ok(command)
}

pub(super) fn start_shell(
    shell: &Command,
    streams: &Streams<'_>,
    sandbox: Option<&Sandbox>,
) -> Result<Pid> {
    let started = match sandbox {
        Some(sandbox) => sandbox.spawn(shell, streams),
        None => sys::spawn(shell, streams, None),
    };
    started.map_err(|cause| cannot_start(shell, cause))
}

/// Adds to the record of the command that has just ended: what it has changed, and any wall that it met.
pub(super) fn conclude(
    sandbox: Option<&Sandbox>,
    status: &mut Status,
    spec: &Spec,
    finder: &SharedFinder,
) {
    for folder in activity::writable(spec.about.project.as_ref(), &spec.about.opened) {
        activity::note(&spec.disk.state, folder);
    }
    sandbox.inspect(|sandbox| sandbox.land_git_drafts());
    // A question that is still open counts as a wall.
    sandbox.inspect(|sandbox| sandbox.questions().end_command());
    let setback = sandbox.and_then(|sandbox| sandbox.end_edits(false));
    let mut unsaved = status
        .run
        .as_mut()
        .and_then(|run| changes::end(sandbox, run));
    if let Some((setback, run)) = setback.zip(status.run.as_mut()) {
        // The program that was refused may not have heard of it.
        for code in [&mut run.exit_code, &mut status.exit_code] {
            *code = code.map(|code| if code == 0 { 1 } else { code });
        }
        if setback == Setback::GitStopped {
            unsaved = Some(changes::take_back(sandbox, &spec.about, run));
        }
    }
    let mut walls = Vec::new();
    let wall = sandbox.zip(status.run.as_ref()).and_then(|(sandbox, run)| {
        let ending = ending(run, status, spec);
        let remark = sandbox.remark(run.command.as_deref().unwrap_or_default(), &ending);
        let note;
        (note, walls) = sandbox.note(&ending);
        // Those say how to try again, which the person does not want of a command that they have ended.
        let is_ended_by_person =
            (status.intervention.as_ref()).is_some_and(|it| it.run == Some(run.number));
        let (note, remark) = match is_ended_by_person {
            true => (note.map(|it| without_advice(&it).into()), None),
            false => (note, remark),
        };
        (note.into_iter().chain(remark).chain(unsaved))
            .reduce(|wall, remark| format!("{wall}; {remark}"))
    });
    let masked = |wall: &String| finder.mask_known(wall);
    status.update_run(|run| run.walls = walls.iter().map(masked).collect());
    if let Some((run, wall)) = status.run.as_mut().zip(wall) {
        run.note = Some(
            run.note
                .take()
                .map_or(wall.clone(), |earlier| format!("{earlier}; {wall}")),
        );
    }
}

fn ending<'a>(run: &Run, status: &'a Status, spec: &Spec) -> Ending<'a> {
    /// How much of the end of each stream is searched for a wall's trace.
    const SEARCHED_BYTES: u64 = 16 * 1024;
    /// Less than this cannot hold both a complaint and a path.
    const LEAST_BYTES: u64 = 8;
    let has_failed = run.exit_code != Some(0);
    let last_text = |stream: Stream| {
        let end = status.ends[stream as usize];
        let start = if stream == Stream::Stdout {
            run.start?
        } else {
            0
        };
        let start = start.max(end.saturating_sub(SEARCHED_BYTES));
        let log = (start + LEAST_BYTES <= end).then(|| spec.folder.reader(stream).ok())??;
        Some(page(&log, start..end, SEARCHED_BYTES as usize).ok()?.text)
    };
    let is_mixed = match &spec.work {
        Work::Shell { .. } => true,
        Work::Job { order, .. } => ["2>&1", "|&"].iter().any(|it| order.command.contains(it)),
    };
    let mixed = (is_mixed && !has_failed).then(|| last_text(Stream::Stdout));
    let texts: Vec<_> = Stream::BOTH
        .into_iter()
        .rev()
        // What a command prints as its result may quote any error.
        .filter(|stream| has_failed || *stream == Stream::Stderr)
        .filter_map(last_text)
        .collect();
    Ending {
        has_failed,
        output: texts.join("\n"),
        mixed_output: mixed.flatten().unwrap_or_default(),
        cwd: Path::new(status.cwd.as_deref().unwrap_or("/")),
    }
}

/// Starts ssh as the leader of a new session. With `on_terminal`, its standard input becomes
/// its controlling terminal. The keeper reaps it along with every other child.
pub(super) fn start_ssh(mut command: Command, on_terminal: bool) -> Result<(Pid, Child)> {
    sys::in_own_session(&mut command);
    if on_terminal {
        sys::control_terminal(&mut command);
    }
    let child = command
        .spawn()
        .map_err(|cause| cannot_start(&command, cause))?;
    Ok((Pid::from_child(&child), child))
}

fn cannot_start(command: &Command, cause: io::Error) -> Error {
    match cause.raw_os_error() {
        Some(libc::E2BIG) => Code::TooLarge.because("`env` is more than the system passes to a program (128 KiB a variable). Put the data in a file or in `stdin`"),
        _ if command.get_program() == "ssh" => ssh::cannot_run(cause),
        _ => Error::system(format_args!("start {}", command.get_program().display()), &cause),
    }
}
