//! Starting a job's process.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::process::Child;

use rustix::event::PollFlags;
use rustix::process::Pid;

use super::channel::{self, Spare};
use super::pipe::Pipe;
use crate::editors;
use crate::error::{Error, Result};
use crate::keeper::capture::Capture;
use crate::keeper::protocol::Spec;
use crate::keeper::spawn;
use crate::keeper::wire::Outbox;
use crate::random;
use crate::sandbox::Sandbox;
use crate::secrets::SharedFinder;
use crate::ssh::script;
use crate::store::Stream;
use crate::sys::{self, Streams};

pub(super) const NO_RC: &str = "--norc";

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
    sandbox: Option<&Sandbox>,
    finder: &SharedFinder,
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
            start_local(spec, text, stdin, sandbox)?
        };
    let pipes = Stream::BOTH.map(|stream| {
        let mut capture = Capture::new(spec, stream, finder.clone());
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

fn start_local(
    spec: &Spec,
    text: &str,
    stdin: Option<&str>,
    sandbox: Option<&Sandbox>,
) -> Result<Piped> {
    let cannot_pass = |cause| Error::system("pass on the input", &cause);
    let input = stdin
        .map_or_else(
            || File::open("/dev/null"),
            |text| sys::memory_file(text.as_bytes()),
        )
        .map_err(cannot_pass)?;
    // A command that is too long for an argument is read from the next descriptor.
    let is_long = text.len() > script::MAX_ARGUMENT_BYTES;
    let long_text = is_long
        .then(|| sys::memory_file(text.as_bytes()))
        .transpose()
        .map_err(cannot_pass)?;
    let mut bash = spawn::local_shell("bash", spec, sandbox)?;
    for name in editors::OVERRIDES {
        if !spec.env.contains_key(name) {
            bash.env_remove(name);
        }
    }
    bash.args([
        NO_RC,
        "-c",
        "--",
        if is_long {
            script::READ_LONG_COMMAND
        } else {
            text
        },
    ]);
    let pipe = || io::pipe().map_err(|cause| Error::system("open a pipe", &cause));
    let ((stdout, to_stdout), (stderr, to_stderr)) = (pipe()?, pipe()?);
    let mut files = vec![input.as_fd(), to_stdout.as_fd(), to_stderr.as_fd()];
    files.extend(long_text.as_ref().map(File::as_fd));
    let pid = spawn::start_shell(
        &bash,
        &Streams {
            files: &files,
            is_terminal: false,
        },
        sandbox,
    )?;
    Ok((pid, [Some(stdout.into()), Some(stderr.into())]))
}
