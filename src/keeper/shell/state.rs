//! A session's state, and the status that is published from it.

use std::fs::File;
use std::time::{Duration, Instant};

use rustix::process::Pid;

use super::clients::Clients;
use super::echo::EchoFilter;
use super::keys::Keys;
use super::process::Shell;
use super::prompt::{PromptProtocol, Stage};
use super::sampler::Sampler;
use super::terminal::Terminal;
use super::transcript::Transcript;
use crate::error::{Error, Result};
use crate::keeper::capture::Capture;
use crate::keeper::duties::Duties;
use crate::keeper::protocol::{Spec, Work};
use crate::keeper::records;
use crate::keeper::secrets;
use crate::keeper::spawn;
use crate::output::Scanner;
use crate::secrets::SharedFinder;
use crate::store::{Phase, Status, StatusWriter, Stream};
use crate::sys::{self, processes::Escalation};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum StopCause {
    Timeout,
    Request,
}

/// What a stop is to end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    Command,
    /// The shell, which has been hung up. What ignores that may stay, as in any terminal.
    Shell,
    Everything,
}

pub(super) struct Stopping {
    pub(super) scope: Scope,
    pub(super) escalation: Escalation,
    /// Whether the shell has been interrupted a second time.
    pub(super) is_repeated: bool,
}

impl Stopping {
    pub(super) fn new(scope: Scope, escalation: Escalation) -> Self {
        Self {
            scope,
            escalation,
            is_repeated: false,
        }
    }
}

pub(super) struct Session {
    pub(super) shell: Shell,
    pub(super) terminal: Terminal,
    pub(super) scanner: Scanner,
    pub(super) buffer: Vec<u8>,
    pub(super) clients: Clients,
    pub(super) protocol: PromptProtocol,
    /// Set while the echo of a line that the keeper typed is expected.
    pub(super) echo_filter: Option<EchoFilter>,
    /// The prompt's last line, as drawn.
    pub(super) prompt_line: String,
    /// What is echoed for the current command.
    pub(super) shown_command: String,
    /// The same, while the record of the command does not have it.
    pub(super) withheld_command: String,
    /// Whether its real text differs from that, and so is not to stay on the disk.
    pub(super) command_has_secret: bool,
    /// When the current command has to be stopped.
    pub(super) deadline: Option<Instant>,
    /// The processes that were there before the current command, which stopping it spares.
    pub(super) earlier_processes: Vec<Pid>,
    /// Those that were there at the first prompt, which even the person's `stop` spares.
    pub(super) startup_processes: Option<Vec<Pid>>,
    /// Whether anything but the shell might print between commands.
    pub(super) has_background: bool,
    /// The newest PID before a command for which zsh will announce a job.
    pub(super) pid_before_jobs: Option<u32>,
    pub(super) keys: Keys,
    pub(super) transcript: Transcript,
    pub(super) sampler: Sampler,
    pub(super) stopping: Option<Stopping>,
    /// A stop that waits for its command to start.
    pub(super) stop_at_start: Option<StopCause>,
    /// Whether the person's `stop` waits to hear that it is done.
    pub(super) is_stop_awaited: bool,

    /// While this is open, removing anything from the session's folder raises SIGIO.
    _removals: Option<File>,
    pub(super) files_check: Option<Instant>,
    /// Whether the status file or the socket is gone, so that no new client can connect.
    pub(super) is_unreachable: bool,
    pub(super) duties: Duties,
    pub(super) idle_ttl: Option<Duration>,
    pub(super) status: Status,
    /// Holds the status as it was last published.
    pub(super) status_file: StatusWriter,
    pub(super) last_change: Instant,
    /// Whether text that is neither prompt nor echo came since the log was last flushed.
    pub(super) saw_output: bool,
}

impl Session {
    pub(super) fn start(spec: Spec) -> Result<Self> {
        let status_file = spawn::register(&spec, Status::default())?;
        let mut capture = Capture::new(&spec, Stream::Stdout, SharedFinder::default());
        capture
            .create_now()
            .map_err(|cause| Error::storage("create the session's log", &cause))?;
        let clients = Clients::listen(&spec.folder.socket())
            .map_err(|cause| Error::storage("create the session's socket", &cause))?;
        let (idle_ttl, size) = match spec.work {
            Work::Shell { idle_ttl, size } => (idle_ttl, size),
            Work::Job { .. } => (None, None),
        };
        let terminal = Terminal::open(capture, size, spec.folder.screen())
            .map_err(|cause| Error::system("open a terminal", &cause))?;
        let removals = sys::signal_removals(spec.folder.path()).ok();
        let shell = Shell::start(spec, &terminal)?;
        secrets::begin(
            &terminal.capture.finder,
            &shell.spec,
            shell.sandbox.as_ref(),
        );
        Ok(Self {
            _removals: removals,
            files_check: None,
            is_unreachable: false,
            protocol: PromptProtocol::new(shell.is_remote()),
            shell,
            terminal,
            scanner: Scanner::default(),
            buffer: Vec::new(),
            clients,
            echo_filter: None,
            prompt_line: String::new(),
            shown_command: String::new(),
            withheld_command: String::new(),
            command_has_secret: false,
            deadline: None,
            earlier_processes: Vec::new(),
            startup_processes: None,
            has_background: false,
            pid_before_jobs: None,
            keys: Keys::default(),
            transcript: Transcript::default(),
            sampler: Sampler::new(),
            stopping: None,
            stop_at_start: None,
            is_stop_awaited: false,
            duties: Duties::default(),
            idle_ttl,
            status: status_file.content.status.clone(),
            status_file,
            last_change: Instant::now(),
            saw_output: false,
        })
    }

    /// Brings the log and the status's offsets up to date, and returns the log's end.
    pub(super) fn flush_log(&mut self) -> u64 {
        let end = self.terminal.capture.flush();
        self.status.ends[0] = end;
        if std::mem::take(&mut self.saw_output) {
            self.status.output_end = end;
        }
        end
    }

    pub(super) fn phase(&self) -> Phase {
        match self.protocol.stage() {
            Stage::Ended => Phase::Ended,
            Stage::Starting => Phase::Starting,
            _ if self.status.run.as_ref().is_some_and(|run| !run.finished) => Phase::Running,
            _ => Phase::Prompt,
        }
    }

    /// Updates the status. Stores it, and returns true, if more than the output has changed.
    pub(super) fn publish(&mut self) -> bool {
        self.flush_log();
        self.sampler.expire(&mut self.status);
        self.status.phase = self.phase();
        self.status.pane = self.clients.pane();
        let sandbox = self.shell.sandbox.as_ref();
        self.status.held = sandbox.is_some_and(|sandbox| sandbox.questions().has_open());
        self.status.application_keys = self.terminal.emulator.application_keys();
        self.status.full_screen = self.terminal.full_screen.is_some();
        self.status.frames = self.terminal.frames;
        let stored = &mut self.status_file.content.status;
        stored.frames = self.status.frames;
        (stored.ends, stored.output_end) = (self.status.ends, self.status.output_end);
        let changed = *stored != self.status;
        let finished =
            |status: &Status| Some(status.run.as_ref().filter(|run| run.finished)?.number);
        if finished(&self.status) > finished(stored) && !self.clients.has_driver() {
            records::exit(&self.shell.spec, &self.status);
        }
        if changed {
            stored.clone_from(&self.status);
            self.last_change = Instant::now();
            // The driver is told directly; only listings would lag.
            let _ = self.status_file.store();
        }
        changed
    }
}
