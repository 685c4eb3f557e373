//! Starting a job's process.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::process::{Child, Command, Stdio};

use rustix::event::PollFlags;
use rustix::process::Pid;

use super::channel::{self, Spare};
use super::pipe::Pipe;
use crate::error::{Error, Result};
use crate::keeper::capture::Capture;
use crate::keeper::protocol::Spec;
use crate::keeper::spawn;
use crate::keeper::wire::Outbox;
use crate::random;
use crate::ssh::script;
use crate::state::Stream;
use crate::sys;

pub(super) const NO_RC: &str = "--norc";
/// In the keeper this is the server's socket, which closes on exec anyway.
const LONG_COMMAND_FD: i32 = 3;

/// ssh's standard input: it carries the script, and closing it tells the far side to stop.
pub(super) struct Lifeline {
    pipe: OwnedFd,
    script: Outbox,
}

impl Lifeline {
    pub(super) fn interest(&self) -> Option<(BorrowedFd<'_>, PollFlags)> {
        (self.script.len() > 0).then(|| (self.pipe.as_fd(), PollFlags::OUT))
    }

    pub(super) fn flush(&mut self) {
        // If ssh is gone, its exit says so.
        let _ = self.script.flush(&self.pipe);
    }
}

/// A job's process, just started.
pub(super) struct Launched {
    pub(super) pid: Pid,
    pub(super) pipes: [Pipe; 2],
    pub(super) lifeline: Option<Lifeline>,
}

/// A process, and the reading ends of its stdout and stderr.
type Piped = (Pid, [Option<OwnedFd>; 2]);

pub(super) fn launch(
    spec: &Spec,
    text: &str,
    stdin: Option<&str>,
    spare: Option<Spare>,
) -> Result<Launched> {
    let secret = spec.route.is_some().then(random::secret);
    let mut lifeline = None;
    let (pid, mut outputs) =
        if let Some((route, secret)) = spec.route.as_ref().zip(secret.as_deref()) {
            let (pid, mut ssh) = channel::take(route, spare)?;
            let setting = script::Setting {
                cwd: spec.cwd.as_deref(),
                env: &spec.env,
                secret,
            };
            let mut script = Outbox::default();
            script.push(script::job(&setting, &spec.about.id.marker(), text, stdin).as_bytes());
            lifeline = ssh.stdin.take().map(OwnedFd::from).map(|pipe| {
                let _ = rustix::io::ioctl_fionbio(&pipe, true);
                Lifeline { pipe, script }
            });
            piped((pid, ssh))
        } else {
            // The spare ssh would count among this job's processes.
            drop(spare);
            start_local(spec, text, stdin)?
        };
    let pipes = Stream::BOTH.map(|stream| {
        let mut capture = Capture::new(spec.folder.log(stream), spec.log_bytes);
        if stream == Stream::Stdout {
            // While bash starts up, this costs the caller nothing. A failure is counted as loss.
            let _ = capture.create_now();
        }
        Pipe::new(outputs[stream as usize].take(), capture, secret.clone())
    });
    Ok(Launched {
        pid,
        pipes,
        lifeline,
    })
}

fn piped((pid, child): (Pid, Child)) -> Piped {
    (
        pid,
        [child.stdout.map(Into::into), child.stderr.map(Into::into)],
    )
}

fn start_local(spec: &Spec, text: &str, stdin: Option<&str>) -> Result<Piped> {
    let cannot_pass = |cause| Error::system("pass on the input", &cause);
    let input = stdin
        .map_or_else(
            || File::open("/dev/null"),
            |text| sys::memory_file(text.as_bytes()),
        )
        .map_err(cannot_pass)?;
    let mut bash = spawn::local_shell("bash", spec, None)?;
    bash.args([NO_RC, "-c", "--"]);
    if text.len() > script::MAX_ARGUMENT_BYTES {
        let file = sys::memory_file(text.as_bytes()).map_err(cannot_pass)?;
        sys::pass_file(bash.arg(script::READ_LONG_COMMAND), file, LONG_COMMAND_FD);
    } else {
        bash.arg(text);
        // Confinement is a step between fork and exec, which the quick way would skip.
        if spec.confinement.is_none() {
            return start_quickly(&bash, &input).map_err(|cause| spawn::cannot_start(&bash, cause));
        }
    }
    bash.stdin(input)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    spawn::start(bash, false).map(piped)
}

fn start_quickly(bash: &Command, input: &File) -> io::Result<Piped> {
    let ((stdout, to_stdout), (stderr, to_stderr)) = (io::pipe()?, io::pipe()?);
    let pid = sys::spawn_without_fork(bash, [input.as_fd(), to_stdout.as_fd(), to_stderr.as_fd()])?;
    Ok((pid, [Some(stdout.into()), Some(stderr.into())]))
}
