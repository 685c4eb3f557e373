//! The conversation with the shell's hooks: what each mark means at each stage.
//!
//! ```text
//! Starting ─G→ Guarding ─A→ Drawing ─B→ Prompt ─trigger→ Triggered ─S→ Running ─D→ Closing ─G→ …
//!                                          └───── a person's Enter, C ────→ Running ─G→ …
//! ```

use std::time::{Duration, Instant};

use rustix::process::Pid;

use super::Session;
use super::hush::Hush;
use super::notices;
use super::trigger;
use crate::config::Shell;
use crate::keeper::marks::Mark;
use crate::keeper::protocol::ApprovedCommand;
use crate::output::{Sequence, Token};
use crate::ssh::script;
use crate::state::Phase;
use crate::sys::processes::last_pid;

/// A prompt whose end is not marked (`exec 2>/dev/null` hides it) counts as drawn after this long,
/// and after the shorter time once that has happened.
pub(super) const DRAW_PATIENCE: Duration = Duration::from_secs(1);
const SHORT_DRAW_PATIENCE: Duration = Duration::from_millis(20);
/// How long the shell has to take up the trigger.
pub(super) const TRIGGER_PATIENCE: Duration = Duration::from_secs(5);
/// How long the person's prompt commands, or the guard, may take.
pub(super) const HOOK_PATIENCE: Duration = Duration::from_secs(30);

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
    pub(super) queued: Option<ApprovedCommand>,
    /// When the current command has to be stopped.
    pub(super) deadline: Option<Instant>,
    /// The processes that were there before it.
    pub(super) earlier: Vec<Pid>,
    /// Whether anything but the shell might print between commands.
    pub(super) has_background: bool,
    pub(super) hush: Option<Hush>,
    /// The newest process id before a command of which zsh will announce a job.
    pub(super) pid_before_jobs: Option<u32>,
    /// Whether the shell has been interrupted for not taking up the trigger.
    pub(super) was_prodded: bool,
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
            pid_before_jobs: None,
            was_prodded: false,
        }
    }

    pub(super) fn enter(&mut self, stage: Stage, patience: Option<Duration>) {
        (self.stage, self.patience) = (stage, patience.map(|patience| Instant::now() + patience));
    }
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
        if let (Token::Text(mut text), Some(before)) = (token, self.dialogue.pid_before_jobs) {
            while let Some(notice) = notices::find_job_start(text, || before + 1..=last_pid()) {
                self.take_in(Token::Text(&text[..notice.start]));
                text = &text[notice.end..];
            }
            return self.take_in(Token::Text(text));
        }
        self.take_in(token);
    }

    fn take_in(&mut self, token: Token<'_>) {
        if let Token::Text(text @ [_, ..]) = token {
            let ends_line = text.contains(&b'\n');
            self.sampler.saw_output(ends_line);
            self.saw_output |= match self.dialogue.stage {
                Stage::Running => true,
                Stage::Starting => false,
                Stage::Prompt => {
                    self.dialogue.has_background && (ends_line || !self.keys.at_prompt())
                }
                _ => self.dialogue.has_background && ends_line && !notices::are_job_notices(text),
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
                self.terminal.write(
                    &self
                        .shell
                        .remote_command(&trigger::script(text, Shell::Bash)),
                );
            }
            (Mark::Refuses(cause), _) if cause == "hooks" => {
                self.on_hooks_lost("made PROMPT_COMMAND read-only")
            }
            (Mark::Refuses(cause), Stage::Starting) => {
                self.status.failure = Some(script::refusal(&cause, self.shell.spec.cwd.as_deref()));
            }
            (Mark::Start, Stage::Triggered) => self.on_start(),
            (Mark::PersonStart, Stage::Prompt) => self.on_person_start(),
            (Mark::Done { code, cwd }, Stage::Running) => self.close_run(code, cwd),
            (
                Mark::Guard {
                    code,
                    digits,
                    pid,
                    had_jobs,
                    cwd,
                },
                _,
            ) => {
                self.shell.remote_pid = pid;
                self.dialogue.has_background |= had_jobs && self.shell.is_remote();
                self.on_guard(code, &digits, cwd);
            }
            (Mark::Leftover(bytes), Stage::Guarding) => self.keys.add_leftover(&bytes),
            (Mark::Guarded, Stage::Guarding) => {
                self.hand_back_leftover();
                self.finish_run();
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
                self.type_hushed(" __mw_install");
            }
            _ => {}
        }
    }

    /// Types a line of the keeper's own, and keeps its echo off the screen.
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

    fn on_guard(&mut self, code: Option<i32>, digits: &str, cwd: Option<String>) {
        let unwritten = self.terminal.input.take();
        self.terminal.write(format!("{digits}\x1e").as_bytes());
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
        // zsh pads the line before a prompt, to mark output that has no newline.
        if matches!(self.terminal.capture.cleaner.line().trim(), "" | "%" | "#") {
            let erase = Sequence::Csi {
                action: 'K',
                first: 2,
                flavour: None,
            };
            self.terminal
                .capture
                .cleaner
                .feed(Token::Sequence(erase, b""));
        }
        self.dialogue.enter(Stage::Guarding, Some(HOOK_PATIENCE));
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
            // Over a slow link the command may be running already, and ssh notices a dead one.
            _ if self.shell.is_remote() => {}
            Stage::Triggered if !std::mem::replace(&mut self.dialogue.was_prodded, true) => {
                self.terminal.press(b"\x03");
                self.dialogue
                    .enter(Stage::Triggered, Some(TRIGGER_PATIENCE));
            }
            Stage::Triggered | Stage::Closing | Stage::Guarding => {
                self.on_hooks_lost("keeps the shell from taking commands");
            }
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
