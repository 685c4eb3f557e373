//! Starting a job's process.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::event::PollFlags;

use super::Job;
use super::channel::{self, Spare};
use super::pipe::Pipe;
use crate::environment::memory_file;
use crate::error::{Code, Error, Result};
use crate::keeper::capture::Capture;
use crate::keeper::protocol::{Spec, Work};
use crate::keeper::spawn;
use crate::keeper::wire::Outbox;
use crate::random;
use crate::ssh::script;
use crate::state::{Phase, Status, Stream};

pub(super) const NO_RC: &str = "--norc";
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

impl Job {
    pub(super) fn launch(spec: Spec, spare: Option<Spare>) -> Result<Self> {
        let Work::Job { order, stdin } = &spec.work else {
            return Err(Code::Internal.because("a session was sent to a job's host. Try again"));
        };
        let (mut run, deadline) = spawn::run_of(order, 1);
        run.start = Some(0);
        let status_file = spawn::register(
            &spec,
            Status {
                phase: Phase::Running,
                run: Some(run),
                ..Status::default()
            },
        )?;

        let (pid, mut child) = match &spec.route {
            Some(route) => channel::take(route, spare)?,
            None => {
                // It would count among this job's processes.
                drop(spare);
                spawn::start(local(&spec, &order.command, stdin.as_deref())?, false)?
            }
        };

        let secret = spec.route.is_some().then(random::secret);
        let lifeline = child
            .stdin
            .take()
            .zip(secret.as_deref())
            .map(|(pipe, secret)| {
                let setting = script::Setting {
                    cwd: spec.cwd.as_deref(),
                    env: &spec.env,
                    secret,
                };
                let marker = spec.about.id.marker();
                let mut lifeline = Lifeline {
                    pipe: pipe.into(),
                    script: Outbox::default(),
                };
                let _ = rustix::io::ioctl_fionbio(&lifeline.pipe, true);
                lifeline.script.push(
                    script::job(&setting, &marker, &order.command, stdin.as_deref()).as_bytes(),
                );
                lifeline
            });
        let mut ends = [
            child.stdout.take().map(OwnedFd::from),
            child.stderr.take().map(OwnedFd::from),
        ];
        let pipes = Stream::BOTH.map(|stream| {
            let mut capture = Capture::new(spec.folder.log(stream), spec.log_bytes);
            if stream == Stream::Stdout {
                // While bash starts up, this costs the caller nothing. A failure is counted as loss.
                let _ = capture.create_now();
            }
            Pipe::new(ends[stream as usize].take(), capture, secret.clone())
        });
        Ok(Self {
            spec,
            status_file,
            pid,
            pipes,
            lifeline,
            deadline,
            exited: None,
            has_children: true,
            stopping: None,
            watched: None,
        })
    }
}

fn local(spec: &Spec, text: &str, stdin: Option<&str>) -> Result<Command> {
    let in_memory = |text: &str| {
        memory_file(text.as_bytes()).map_err(|cause| Error::system("pass on the input", &cause))
    };
    let mut bash = spawn::local_shell("bash", spec, None)?;
    bash.stdin(
        stdin
            .map(in_memory)
            .transpose()?
            .map_or_else(Stdio::null, Stdio::from),
    );
    bash.stdout(Stdio::piped()).stderr(Stdio::piped());
    bash.args([NO_RC, "-c", "--"]);
    if text.len() <= script::MAX_ARGUMENT_BYTES {
        bash.arg(text);
        return Ok(bash);
    }
    let file = in_memory(text)?;
    // SAFETY: dup2 is a bare system call. It replaces the child's copy of the server's socket, which
    // is the first descriptor that a keeper opens, and closes on exec anyway.
    let pass_on = move || match unsafe { libc::dup2(file.as_raw_fd(), LONG_COMMAND_FD) } {
        -1 => Err(std::io::Error::last_os_error()),
        _ => Ok(()),
    };
    // SAFETY: `pass_on` allocates nothing.
    unsafe { bash.arg(script::READ_LONG_COMMAND).pre_exec(pass_on) };
    Ok(bash)
}
