//! The protocol between the keeper and the shell's hooks, as a state machine without I/O: marks and
//! the time go in, and actions come out. The letters are those of [`Mark`].
//!
//! ```text
//! Starting ─G→ Sweeping ─A→ Drawing ─B→ Prompt ─trigger→ Triggered ─S→ Running ─D→ Closing ─G→ …
//!                                          └───── a person's Enter, C ────→ Running ─G→ …
//! ```

use std::time::{Duration, Instant};

use crate::keeper::marks::Mark;

/// A prompt whose end is not marked (`exec 2>/dev/null` hides it) counts as drawn after this long,
/// and after the shorter time once that has happened.
const DRAW_PATIENCE: Duration = Duration::from_secs(1);
const SHORT_DRAW_PATIENCE: Duration = Duration::from_millis(20);
/// How long the shell has to take up the trigger.
const TRIGGER_PATIENCE: Duration = Duration::from_secs(5);
/// How long the person's prompt commands, or the sweep, may take.
const HOOK_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// ssh is connecting, or rc files are running.
    Starting,
    /// The sweep is reading leftover input.
    Sweeping,
    /// The shell is drawing its prompt.
    Drawing,
    Prompt,
    /// The trigger is typed, and the command has not started yet.
    Triggered,
    Running,
    /// Between a command's end and the sweep.
    Closing,
    Ended,
}

/// What the session has to do, in the order given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Action {
    /// Send the remote side the script that makes it this session's shell.
    SendScript,
    SendCommand(String),
    /// The remote side cannot start, for this cause.
    FailStart(String),
    /// Remember how the empty prompt looks.
    RecordPrompt,
    Trigger(String),
    /// Press C-c.
    Interrupt,
    BeginCommand,
    BeginPersonCommand,
    EndCommand {
        code: Option<i32>,
        cwd: Option<String>,
    },
    /// The shell is back at its prompt without having started the command.
    NoteNotStarted,
    /// Repeat the sweep's digits, which ends its reading.
    AnswerSweep {
        digits: String,
        pid: Option<u32>,
        had_jobs: bool,
    },
    /// A prompt comes next, in this folder.
    PreparePrompt {
        cwd: Option<String>,
    },
    KeepLeftover(Vec<u8>),
    HandBackLeftover,
    ReinstallHooks,
    /// The hooks cannot be mended. The text says what was done to them.
    HooksLost(&'static str),
}

pub(super) struct PromptProtocol {
    stage: Stage,
    /// When the stage has lasted too long.
    deadline: Option<Instant>,
    draw_patience: Duration,
    /// The agent's command, until it starts.
    queued: Option<String>,
    /// Whether the shell has been interrupted for ignoring the current trigger.
    was_interrupted: bool,
    is_remote: bool,
}

impl PromptProtocol {
    pub(super) fn new(is_remote: bool) -> Self {
        Self {
            stage: Stage::Starting,
            deadline: None,
            draw_patience: DRAW_PATIENCE,
            queued: None,
            was_interrupted: false,
            is_remote,
        }
    }

    pub(super) fn stage(&self) -> Stage {
        self.stage
    }

    /// When [`Self::on_time`] next has something to do.
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    fn enter(&mut self, stage: Stage, now: Instant) {
        let patience = match stage {
            Stage::Drawing => Some(self.draw_patience),
            Stage::Triggered => Some(TRIGGER_PATIENCE),
            Stage::Sweeping | Stage::Closing => Some(HOOK_PATIENCE),
            Stage::Starting | Stage::Prompt | Stage::Running | Stage::Ended => None,
        };
        (self.stage, self.deadline) = (stage, patience.map(|patience| now + patience));
    }

    /// Queues the agent's command for the next prompt. If a person has typed at this one, its line
    /// editor may be in any mode, so an interrupt gets a fresh prompt first.
    pub(super) fn submit(
        &mut self,
        command: String,
        person_typed: bool,
        now: Instant,
    ) -> Option<Action> {
        self.queued = Some(command);
        match self.stage {
            Stage::Prompt if person_typed => {
                (self.stage, self.deadline) = (Stage::Drawing, Some(now + DRAW_PATIENCE));
                Some(Action::Interrupt)
            }
            Stage::Prompt => self.trigger(now),
            _ => None,
        }
    }

    /// The command is over, or will never start.
    pub(super) fn end_command(&mut self, now: Instant) {
        self.queued = None;
        if self.stage == Stage::Running {
            self.enter(Stage::Closing, now);
        }
    }

    pub(super) fn on_shell_exit(&mut self) {
        (self.stage, self.deadline) = (Stage::Ended, None);
    }

    pub(super) fn on_mark(&mut self, mark: Mark, now: Instant) -> Vec<Action> {
        match (mark, self.stage) {
            (Mark::WantsText, Stage::Starting) => vec![Action::SendScript],
            (Mark::WantsText, Stage::Triggered) => {
                vec![Action::SendCommand(self.queued.clone().unwrap_or_default())]
            }
            (Mark::CannotStart(cause), _) if cause == "hooks" => {
                vec![Action::HooksLost("made PROMPT_COMMAND read-only")]
            }
            (Mark::CannotStart(cause), Stage::Starting) => vec![Action::FailStart(cause)],
            (Mark::Start, Stage::Triggered) => {
                self.enter(Stage::Running, now);
                self.queued = None;
                vec![Action::BeginCommand]
            }
            (Mark::PersonStart, Stage::Prompt) => {
                self.enter(Stage::Running, now);
                vec![Action::BeginPersonCommand]
            }
            (Mark::Done { code, cwd }, Stage::Running) => vec![self.ended(code, cwd, now)],
            (
                Mark::Sweep {
                    code,
                    digits,
                    pid,
                    had_jobs,
                    cwd,
                },
                stage,
            ) => {
                let mut actions = vec![Action::AnswerSweep {
                    digits,
                    pid,
                    had_jobs,
                }];
                match stage {
                    Stage::Running => actions.push(self.ended(code, cwd.clone(), now)),
                    Stage::Triggered => {
                        actions.extend([Action::NoteNotStarted, self.ended(None, cwd.clone(), now)])
                    }
                    _ => {}
                }
                actions.push(Action::PreparePrompt { cwd });
                self.enter(Stage::Sweeping, now);
                actions
            }
            (Mark::Leftover(bytes), Stage::Sweeping) => vec![Action::KeepLeftover(bytes)],
            (Mark::SweepDone, Stage::Sweeping) => {
                self.enter(Stage::Drawing, now);
                vec![Action::HandBackLeftover]
            }
            (Mark::PromptDrawn { .. }, Stage::Drawing) => {
                self.draw_patience = DRAW_PATIENCE;
                self.reach_prompt(now)
            }
            (Mark::PromptDrawn { .. }, Stage::Prompt) => {
                self.draw_patience = DRAW_PATIENCE;
                Vec::new()
            }
            // A prompt with no sweep before it: the command removed the hook, and was interrupted
            // before that could be mended.
            (Mark::PromptDrawn { code }, Stage::Running) => {
                vec![self.ended(code, None, now), Action::ReinstallHooks]
            }
            _ => Vec::new(),
        }
    }

    pub(super) fn on_time(&mut self, now: Instant) -> Vec<Action> {
        if self.deadline.take_if(|deadline| *deadline <= now).is_none() {
            return Vec::new();
        }
        match self.stage {
            Stage::Drawing => {
                self.draw_patience = SHORT_DRAW_PATIENCE;
                self.reach_prompt(now)
            }
            // Over a slow link the command may be running already, and ssh notices a dead one.
            _ if self.is_remote => Vec::new(),
            Stage::Triggered if !self.was_interrupted => {
                self.was_interrupted = true;
                self.enter(Stage::Triggered, now);
                vec![Action::Interrupt]
            }
            _ => vec![Action::HooksLost("keeps the shell from taking commands")],
        }
    }

    fn ended(&mut self, code: Option<i32>, cwd: Option<String>, now: Instant) -> Action {
        self.end_command(now);
        Action::EndCommand { code, cwd }
    }

    fn reach_prompt(&mut self, now: Instant) -> Vec<Action> {
        self.enter(Stage::Prompt, now);
        [Action::RecordPrompt]
            .into_iter()
            .chain(self.trigger(now))
            .collect()
    }

    fn trigger(&mut self, now: Instant) -> Option<Action> {
        let command = self.queued.clone()?;
        self.was_interrupted = false;
        self.enter(Stage::Triggered, now);
        Some(Action::Trigger(command))
    }
}

#[cfg(test)]
mod tests;
