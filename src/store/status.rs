//! What is known about a session. These types are stored, and a later release reads them. So a
//! field may be added, with a default, but none may be renamed or change its meaning.

use std::fmt::{self, Display};
use std::ops::Range;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::echoes::Echoes;
use super::intervention::Intervention;
use crate::clock::Moment;
use crate::config::Shell;
use crate::environment::SESSION_VARIABLE;
use crate::error::{Code, Error};
use crate::permissions::{OpenedPath, Project};
use crate::random;
use crate::text::excerpt;
use crate::undo::Brief;

const ID_CHARS: usize = 10;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct SessionId(String);

#[derive(Debug, thiserror::Error)]
#[error("not a session id")]
pub(crate) struct NotAnId;

impl SessionId {
    /// Starts with a letter, so that no client takes it for a number.
    pub(crate) fn new(kind: Kind) -> Self {
        Self(format!(
            "{}{}",
            &kind.as_str()[..1],
            random::word(ID_CHARS - 1)
        ))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// The environment variable, as `NAME=value`, that marks this session's processes.
    pub(crate) fn marker(&self) -> String {
        format!("{SESSION_VARIABLE}={self}")
    }
}

/// An id is used as a folder name, so only lowercase letters and digits are accepted.
impl TryFrom<String> for SessionId {
    type Error = NotAnId;

    fn try_from(text: String) -> Result<Self, NotAnId> {
        let plain = text
            .bytes()
            .all(|b| b.is_ascii_lowercase() || b.is_ascii_digit());
        (plain && text.len() == ID_CHARS)
            .then_some(Self(text))
            .ok_or(NotAnId)
    }
}

impl Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Session,
    Job,
    /// A pane that a person opened and let the agent use. It has no keeper.
    Pane,
}

impl Kind {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Session => "session",
            Self::Job => "job",
            Self::Pane => "pane",
        }
    }
}

/// What is fixed when a session starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SessionInfo {
    pub(crate) id: SessionId,
    pub(crate) kind: Kind,
    pub(crate) name: Option<String>,
    pub(crate) host: Option<String>,
    pub(crate) profile: String,
    pub(crate) confined: bool,
    pub(crate) shell: Shell,
    pub(crate) created_at: Moment,
    /// The label of the agent that drives it, or last did. This alone can change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) agent: Option<String>,
    /// For a workspace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) project: Option<Project>,
    /// The project of the agent that started it, if that had one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) owner: Option<Project>,
    /// What the person has opened to it outside the walls.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) opened: Vec<OpenedPath>,
}

impl SessionInfo {
    /// The project whose agents can see it. Stored sessions may have only the one that they work in.
    pub(crate) fn belongs_to(&self) -> Option<&Project> {
        self.owner.as_ref().or(self.project.as_ref())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Phase {
    /// Before the first prompt: ssh is connecting, or rc files are running.
    #[default]
    Starting,
    Prompt,
    Running,
    Ended,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Status {
    pub(crate) phase: Phase,
    pub(crate) cwd: Option<String>,
    /// The current command, or else the last.
    pub(crate) run: Option<Run>,
    /// The ends of the logs, by [`super::Stream`].
    pub(crate) ends: [u64; 2],
    /// The end of the last text in the log that is neither prompt nor echo.
    pub(crate) output_end: u64,
    /// The last prompt after which something in the background printed.
    pub(crate) interrupted_prompt: Option<Range<u64>>,
    /// When a job last printed.
    pub(crate) output_at: Option<Moment>,
    /// Whether a program has the whole screen. What it draws there is not logged.
    pub(crate) full_screen: bool,
    /// Grows with each change to the screen. Always 0 for a job.
    pub(crate) frames: u64,
    /// Set while a program waits for input; each new wait has a higher number.
    pub(crate) waiting: Option<u64>,
    /// Whether that wait is for a password.
    pub(crate) secret: bool,
    /// Whether the sandbox holds a session's command until a question is decided.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) held: bool,
    pub(crate) foreground: Option<String>,
    /// Whether the program asked for the application form of the arrow keys.
    pub(crate) application_keys: bool,
    pub(crate) pane: Option<Pane>,
    /// The shell's exit code, once it has ended.
    pub(crate) exit_code: Option<i32>,
    /// Whether it was ended on request, or lost its keeper.
    pub(crate) killed: bool,
    /// Whether a job that has ended still has processes in the background.
    pub(crate) has_leftovers: bool,
    /// Set when a shutdown or a crash ended it, until somebody dismisses it by killing it.
    pub(crate) interrupted: Option<Interruption>,
    /// What the person has done to it, until the agent next runs or types something.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) intervention: Option<Box<Intervention>>,
    /// Why ssh or the far side gave up.
    pub(crate) failure: Option<Error>,
    /// Whether that was a link which broke after it had worked.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) link_dropped: bool,
    pub(crate) used_at: Moment,
}

/// What a session was doing when it was interrupted.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Interruption {
    Idle,
    Running,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Run {
    /// Counts the session's commands, from 1.
    pub(crate) number: u64,
    /// The start of its text. None for a person's command.
    pub(crate) command: Option<String>,
    pub(crate) label: TraceIds,
    pub(crate) started_at: Option<Moment>,
    pub(crate) deadline: Option<Moment>,
    /// Where its output starts and ends in the log, once known.
    pub(crate) start: Option<u64>,
    pub(crate) end: Option<u64>,
    /// [`Status::output_end`] as it was when this command started.
    pub(crate) earlier_output_end: u64,
    pub(crate) finished: bool,
    pub(crate) exit_code: Option<i32>,
    pub(crate) timed_out: bool,
    /// Anything unusual about how it ran.
    pub(crate) note: Option<String>,
    /// What it has done to the project.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) changes: Option<Brief>,
    /// What the sandbox has refused it, with secrets masked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) walls: Vec<String>,
    /// The last thing that the person did to it. Unlike [`Status::intervention`], this is kept for `show`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) persons_act: Option<Box<Intervention>>,
    #[serde(skip_serializing_if = "Echoes::is_empty")]
    pub(crate) echoes: Echoes,
    /// Whether its text may be a password. The shell's complaint in its output has that too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_withheld: bool,
}

/// Ties a command to its audit record and its span, also for a later server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct TraceIds {
    pub(crate) audit_id: Option<String>,
    pub(crate) traceparent: Option<String>,
}

/// Pane numbers start again with each WezTerm, so one means nothing without its instance.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Pane {
    pub(crate) id: u64,
    pub(crate) socket: PathBuf,
    /// Tells the WezTerm that made the pane from a later one on the same socket. Where a stored
    /// status lacks it, it is empty, and matches no WezTerm.
    #[serde(default)]
    pub(crate) instance: String,
}

/// The `status` field of tool results.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ReportedStatus {
    #[default]
    Idle,
    Running,
    WaitingInput,
    Finished,
    TimedOut,
    LinkDropped,
    Ended,
}

impl ReportedStatus {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Idle => "idle",
            Self::Running => "running",
            Self::WaitingInput => "waiting_input",
            Self::Finished => "finished",
            Self::TimedOut => "timed_out",
            Self::LinkDropped => "link_dropped",
            Self::Ended => "ended",
        }
    }
}

impl Run {
    /// What a finished command came to.
    pub(crate) fn outcome(&self) -> (ReportedStatus, Option<i32>) {
        /// As timeout(1) has it.
        const TIMED_OUT_CODE: i32 = 124;
        if self.timed_out {
            (ReportedStatus::TimedOut, Some(TIMED_OUT_CODE))
        } else {
            (ReportedStatus::Finished, self.exit_code)
        }
    }
}

impl Status {
    pub(crate) fn is_ended(&self) -> bool {
        self.phase == Phase::Ended
    }

    /// The command that has not finished yet.
    pub(crate) fn current(&self) -> Option<&Run> {
        self.run
            .as_ref()
            .filter(|run| !run.finished && !self.is_ended())
    }

    pub(crate) fn interrupt(&mut self) {
        if !self.is_ended() && !self.killed && self.interrupted.is_none() {
            self.interrupted = Some(
                self.current()
                    .map_or(Interruption::Idle, |_| Interruption::Running),
            );
        }
    }

    /// Notes the person's act, with the agent's command that it hits. What is already being killed was not their doing.
    pub(crate) fn intervene(&mut self, mut intervention: Intervention) {
        if self.killed {
            return;
        }
        if let Some(run) = self.current().filter(|run| run.command.is_some()) {
            let act = Box::new(intervention.clone());
            (intervention.command, intervention.run) = (run.command.clone(), Some(run.number));
            self.update_run(|run| run.persons_act = Some(act));
        }
        self.intervention = Some(Box::new(intervention));
    }

    /// Changes the record of the current or last command, if there is one.
    pub(crate) fn update_run(&mut self, change: impl FnOnce(&mut Run)) {
        if let Some(run) = &mut self.run {
            change(run);
        }
    }

    pub(crate) fn run_number(&self) -> u64 {
        self.run.as_ref().map_or(0, |run| run.number)
    }

    /// What changes with any output: the ends of a job's two logs, or of a session's log and frames.
    pub(crate) fn progress(&self) -> [u64; 2] {
        [self.ends[0], self.ends[1] + self.frames]
    }

    /// Whether no output lies past `cursors`, prompts and echo aside.
    pub(crate) fn is_read(&self, kind: Kind, cursors: [u64; 2]) -> bool {
        let stdout_end = if kind == Kind::Job {
            self.ends[0]
        } else {
            self.output_end
        };
        cursors[0] >= stdout_end && cursors[1] >= self.ends[1]
    }

    /// Why the session can take no command now.
    pub(crate) fn busy(&self) -> Error {
        let run = self.run.as_ref();
        let program = self
            .foreground
            .as_deref()
            .map_or("a command".into(), excerpt);
        Code::Busy.because(match run.and_then(|run| run.command.as_deref()) {
            _ if self.phase == Phase::Starting => format!(
                "the session is still starting, with {program} in the foreground. Only the person can answer a question there, in the pane (focus_ui); read_output with wait_s waits for that"
            ),
            Some(command) => format!(
                "{program} is in the foreground, from `{}`. Wait with read_output and wait_s, talk to it with send_input (C-c stops it), or use another session",
                excerpt(command)
            ),
            None => format!("the person is running {program} in this session. Wait with read_output and wait_s, or use another session"),
        })
    }

    /// The status and exit code that results show.
    pub(crate) fn reported(&self, kind: Kind) -> (ReportedStatus, Option<i32>) {
        match &self.run {
            _ if kind == Kind::Job && self.link_dropped => (ReportedStatus::LinkDropped, None),
            _ if self.is_ended() && self.failure.is_some() => (ReportedStatus::Ended, None),
            Some(run) if run.finished && kind == Kind::Job && !self.killed => run.outcome(),
            _ if self.is_ended() => (ReportedStatus::Ended, self.exit_code),
            _ if self.waiting.is_some() => (ReportedStatus::WaitingInput, None),
            Some(run) if run.finished => run.outcome(),
            Some(_) => (ReportedStatus::Running, None),
            None => (ReportedStatus::Idle, None),
        }
    }
}
