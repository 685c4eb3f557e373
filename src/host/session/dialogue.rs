//! The conversation with the shell's hooks: which command runs, and where its output lies.
//!
//! ```text
//! Starting ─G→ Guarding ─A→ Drawing ─B→ Prompt ─trigger→ Triggered ─S→ Running ─D→ Closing ─G→ …
//!                                          └───── a person's Enter, C ────→ Running ─G→ …
//! ```

use std::time::{Duration, Instant};

use rustix::process::Pid;

use super::Session;
use super::hush::Hush;
use super::trigger::{self, Jobs};
use crate::clock::Moment;
use crate::error::{Code, Result};
use crate::host::marks::Mark;
use crate::host::protocol::Order;
use crate::host::spawn;
use crate::output::Token;
use crate::ssh::script;
use crate::state::{Phase, Run};
use crate::text::{clip, inert_lines};

/// A prompt whose end is not marked (`exec 2>/dev/null` hides it) counts as drawn after this long,
/// and after the shorter time once that has happened.
const DRAW_PATIENCE: Duration = Duration::from_secs(1);
const SHORT_DRAW_PATIENCE: Duration = Duration::from_millis(20);
/// How long the shell has to take up the trigger.
const TRIGGER_PATIENCE: Duration = Duration::from_secs(5);
const ECHOED_CHARS: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Starting,
    Guarding,
    Drawing,
    Prompt,
    Triggered,
    Running,
    /// Between a command's end and the guard.
    Closing,
    Ended,
}

pub(super) struct Dialogue {
    pub(super) stage: Stage,
    /// When the stage has lasted too long.
    pub(super) patience: Option<Instant>,
    prompt_is_marked: bool,
    /// The prompt's last line, as drawn.
    pub(super) prompt: String,
    /// The agent's command, until it starts.
    pub(super) queued: Option<Order>,
    /// When the current command has to be stopped.
    pub(super) deadline: Option<Instant>,
    /// The processes that were there before it.
    pub(super) earlier: Vec<Pid>,
    /// Whether anything but the shell might print between commands.
    pub(super) has_background: bool,
    pub(super) hush: Option<Hush>,
}

impl Dialogue {
    pub(super) fn new() -> Self {
        Self {
            stage: Stage::Starting,
            patience: None,
            prompt_is_marked: true,
            prompt: String::new(),
            queued: None,
            deadline: None,
            earlier: Vec::new(),
            has_background: false,
            hush: None,
        }
    }

    pub(super) fn enter(&mut self, stage: Stage, patience: Option<Duration>) {
        (self.stage, self.patience) = (stage, patience.map(|patience| Instant::now() + patience));
    }
}

/// The shell's own `[1]+  Done  …`, which goes with the prompt.
fn is_job_notice(text: &[u8]) -> bool {
    let mut lines = text
        .split_inclusive(|&byte| byte == b'\n')
        .filter(|line| line.ends_with(b"\n"));
    lines.all(|line| matches!(line.trim_ascii(), [] | [b'[', b'0'..=b'9', b']', ..]))
}

impl Session {
    pub(super) fn on_token(&mut self, token: Token<'_>) {
        if let Some(mark) = Mark::find(token, &self.shell.secret) {
            self.mark_output();
            return self.on_mark(mark);
        }
        if self
            .dialogue
            .hush
            .as_mut()
            .is_some_and(|hush| hush.takes(token))
        {
            if self.dialogue.hush.as_ref().is_some_and(Hush::is_full) {
                self.unhush();
            }
            return;
        }
        if let Token::Text(text) = token {
            let ends_line = text.contains(&b'\n');
            self.sampler.saw_output(ends_line);
            self.saw_output |= match self.dialogue.stage {
                Stage::Running => true,
                Stage::Starting => false,
                Stage::Prompt => {
                    self.dialogue.has_background && (ends_line || !self.keys.at_prompt())
                }
                _ => self.dialogue.has_background && ends_line && !is_job_notice(text),
            };
        }
        self.terminal.show(token);
    }

    /// Brings the log and the status's offsets up to date, and returns the log's end.
    pub(super) fn mark_output(&mut self) -> u64 {
        let end = self.terminal.capture.flush();
        self.status.ends[0] = end;
        if std::mem::take(&mut self.saw_output) {
            self.status.output_end = end;
        }
        end
    }

    fn on_mark(&mut self, mark: Mark) {
        match (mark, self.dialogue.stage) {
            (Mark::Wants, Stage::Starting) => self.terminal.write(&self.shell.remote_script()),
            (Mark::Wants, Stage::Triggered) => {
                let text = self
                    .dialogue
                    .queued
                    .as_ref()
                    .map_or("", |order| &order.command);
                self.terminal.write(&self.shell.remote_command(text));
            }
            (Mark::Refuses(cause), Stage::Starting) => {
                self.status.failure = Some(script::refusal(&cause, self.shell.spec.cwd.as_deref()));
            }
            (Mark::Start, Stage::Triggered) => self.on_start(),
            (Mark::PersonStart, Stage::Prompt) => self.on_person_start(),
            (Mark::Done { code, cwd }, Stage::Running) => {
                self.close_run(code, cwd);
                self.dialogue.enter(Stage::Closing, None);
            }
            (
                Mark::Guard {
                    code,
                    pid,
                    had_jobs,
                    cwd,
                },
                _,
            ) => {
                self.shell.remote_pid = pid;
                self.dialogue.has_background |= had_jobs && self.shell.is_remote();
                self.on_guard(code, cwd);
            }
            (Mark::Leftover(bytes), Stage::Guarding) => self.keys.add_leftover(&bytes),
            (Mark::Guarded, Stage::Guarding) => {
                self.hand_back_leftover();
                let marked = self.dialogue.prompt_is_marked;
                self.dialogue.enter(
                    Stage::Drawing,
                    Some(if marked {
                        DRAW_PATIENCE
                    } else {
                        SHORT_DRAW_PATIENCE
                    }),
                );
            }
            (Mark::Ready { .. }, Stage::Drawing) => {
                self.dialogue.prompt_is_marked = true;
                self.on_prompt();
            }
            (Mark::Ready { .. }, Stage::Prompt) => self.dialogue.prompt_is_marked = true,
            // A prompt with no guard before it: the command removed the hook, and was interrupted
            // before that could be mended.
            (Mark::Ready { code }, Stage::Running) if self.dialogue.hush.is_none() => {
                self.close_run(code, None);
                self.dialogue.enter(Stage::Closing, None);
                self.type_hushed(" __mw_install");
            }
            _ => {}
        }
    }

    /// Takes the agent's command. It starts when the shell is next at its prompt.
    pub(super) fn accept(&mut self, order: Order, after: u64) -> Result<()> {
        if self.dialogue.stage == Stage::Ended {
            return Err(
                Code::SessionEnded.because("the session's shell has ended. Start a new session")
            );
        }
        if self.status.current().is_some() {
            self.sample();
            return Err(self.status.busy());
        }
        if after != self.status.run_number() {
            return Err(Code::Busy.because("another command ran in the session while this one was being judged. Repeat the call"));
        }
        if self.is_half_typed() {
            let shell = self.shell.spec.about.shell.program();
            return Err(Code::Busy.because(format!("a person has half typed a line at the {shell} prompt. Try again when they are done, or use another session")));
        }
        self.shell.stage(&order.command)?;
        let (run, deadline) = spawn::run_of(&order, after + 1);
        self.status.run = Some(run);
        (self.dialogue.queued, self.dialogue.deadline) = (Some(order), deadline);
        match self.dialogue.stage {
            Stage::Starting => {}
            // The line looks empty, but the editor may be in any mode. An interrupt resets it.
            Stage::Prompt if self.keys.at_prompt() => {
                self.terminal.write(b"\x03");
                self.dialogue.enter(Stage::Closing, Some(DRAW_PATIENCE));
            }
            Stage::Prompt => self.trigger(),
            _ => {}
        }
        Ok(())
    }

    fn trigger(&mut self) {
        self.note_earlier();
        let text = self
            .dialogue
            .queued
            .as_ref()
            .map_or("", |order| &order.command);
        let jobs = match self.dialogue.earlier.is_empty() {
            _ if self.shell.is_remote() => Jobs::Remote,
            true => Jobs::None,
            false => Jobs::Some,
        };
        self.type_hushed(&trigger::line(text, self.shell.spec.about.shell, jobs));
        self.dialogue
            .enter(Stage::Triggered, Some(TRIGGER_PATIENCE));
    }

    /// This has to come before the command can start, or its own processes would be among them.
    fn note_earlier(&mut self) {
        self.dialogue.earlier = if self.dialogue.has_background {
            self.shell.offspring()
        } else {
            Vec::new()
        };
    }

    /// Types a line of the host's own, and keeps its echo off the screen.
    pub(super) fn type_hushed(&mut self, line: &str) {
        self.dialogue.hush = Some(Hush::new(line));
        self.terminal.write(format!("\x15{line}\r").as_bytes());
    }

    pub(super) fn unhush(&mut self) {
        let Some(hush) = self.dialogue.hush.take() else {
            return;
        };
        if self.dialogue.has_background || self.shell.is_remote() || hush.is_full() {
            let others = hush.into_other_output(&self.dialogue.prompt);
            self.saw_output |= !others.is_empty();
            self.terminal.print(&others);
            self.mark_output();
        }
    }

    fn on_start(&mut self) {
        self.unhush();
        if let Some(order) = self.dialogue.queued.take() {
            self.terminal
                .print(&inert_lines(&clip(order.command.trim_end(), ECHOED_CHARS)));
        }
        self.terminal.print("\n");
        self.begin_run();
    }

    fn on_person_start(&mut self) {
        self.status.run = Some(Run {
            number: self.status.run_number() + 1,
            ..Run::default()
        });
        self.status.used_at = Moment::now();
        self.terminal.capture.cleaner.seal();
        self.begin_run();
    }

    fn begin_run(&mut self) {
        let start = self.mark_output();
        if let Some(run) = &mut self.status.run {
            (run.start, run.earlier_output_end) = (Some(start), self.status.output_end);
        }
        self.dialogue.enter(Stage::Running, None);
        self.keys.leave_prompt();
        self.sampler.saw_input();
    }

    /// Records where the command's output ends. One that is being stopped is finished only when its
    /// processes are gone too.
    pub(super) fn close_run(&mut self, code: Option<i32>, cwd: Option<String>) {
        self.terminal.capture.cleaner.finish();
        let end = self.mark_output();
        self.terminal.capture.cleaner.seal();
        self.status.cwd = cwd.or(self.status.cwd.take());
        self.status.used_at = Moment::now();
        (self.dialogue.deadline, self.dialogue.queued) = (None, None);
        self.sampler.rest(&mut self.status);
        if let Some(run) = self.status.run.as_mut().filter(|run| run.end.is_none()) {
            if run.start.is_none() {
                (run.start, run.earlier_output_end) = (Some(end), self.status.output_end);
            }
            (run.end, run.exit_code, run.finished) = (Some(end), code, self.stopping.is_none());
        }
    }

    pub(super) fn note(&mut self, note: impl Into<String>) {
        if let Some(run) = &mut self.status.run {
            run.note = Some(note.into());
        }
    }

    fn on_guard(&mut self, code: Option<i32>, cwd: Option<String>) {
        let unwritten = self.terminal.input.take();
        self.terminal
            .write(format!("{}\x1e", self.shell.secret).as_bytes());
        self.keys.begin_guard(unwritten);
        self.unhush();
        match self.dialogue.stage {
            Stage::Running => self.close_run(code, cwd),
            Stage::Triggered => {
                self.note("the shell did not start the command, and nothing of it ran; its line editor was interrupted or rebound");
                self.close_run(None, cwd);
            }
            _ => self.status.cwd = cwd.or(self.status.cwd.take()),
        }
        self.sampler.rest(&mut self.status);
        if !self.shell.is_remote() {
            self.dialogue.has_background = !self.shell.offspring().is_empty();
        }
        self.dialogue.enter(Stage::Guarding, None);
    }

    fn on_prompt(&mut self) {
        self.terminal
            .capture
            .cleaner
            .line()
            .clone_into(&mut self.dialogue.prompt);
        self.dialogue.enter(Stage::Prompt, None);
        if self.dialogue.queued.is_some() {
            self.trigger();
        }
    }

    pub(super) fn on_patience_lost(&mut self) {
        self.dialogue.patience = None;
        match self.dialogue.stage {
            Stage::Drawing => {
                self.dialogue.prompt_is_marked = false;
                self.on_prompt();
            }
            // The interrupt brought no new prompt, as when the shell traps it.
            Stage::Closing => self.on_prompt(),
            // Over a slow link the command may be running already.
            Stage::Triggered if !self.shell.is_remote() => self.terminal.write(b"\x03"),
            _ => {}
        }
    }

    pub(super) fn phase(&self) -> Phase {
        match self.dialogue.stage {
            Stage::Ended => Phase::Ended,
            Stage::Starting => Phase::Starting,
            _ if self.status.run.as_ref().is_some_and(|run| !run.finished) => Phase::Running,
            _ => Phase::Prompt,
        }
    }
}
