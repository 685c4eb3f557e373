//! One command, from its acceptance to its end: where its output lies, and what it came to.

use super::Session;
use super::dialogue::{DRAW_PATIENCE, HOOK_PATIENCE, Stage, TRIGGER_PATIENCE};
use super::trigger::{self, Jobs};
use crate::clock::Moment;
use crate::config::Shell;
use crate::error::{Code, Result};
use crate::keeper::protocol::ApprovedCommand;
use crate::keeper::spawn;
use crate::state::Run;
use crate::sys::processes::last_pid;
use crate::text::{clip, inert_lines};

const ECHOED_CHARS: usize = 4096;

impl Session {
    /// Takes the agent's command. It starts when the shell is next at its prompt.
    pub(super) fn accept(&mut self, order: ApprovedCommand, after: u64) -> Result<()> {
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
        self.shell.stage(&trigger::script(
            &order.command,
            self.shell.spec.about.shell,
        ))?;
        let (run, deadline) = spawn::run_of(&order, after + 1);
        self.status.run = Some(run);
        (self.dialogue.queued, self.dialogue.deadline) = (Some(order), deadline);
        match self.dialogue.stage {
            Stage::Starting => {}
            // The line looks empty, but the editor may be in any mode. An interrupt resets it.
            Stage::Prompt if self.keys.at_prompt() => {
                self.terminal.press(b"\x03");
                self.dialogue.enter(Stage::Drawing, Some(DRAW_PATIENCE));
                self.keys.leave_prompt();
            }
            Stage::Prompt => self.trigger(),
            _ => {}
        }
        Ok(())
    }

    pub(super) fn trigger(&mut self) {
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
        let shell = self.shell.spec.about.shell;
        self.dialogue.pid_before_jobs =
            (shell == Shell::Zsh && trigger::starts_job(text)).then(last_pid);
        self.type_hushed(&trigger::line(text, shell, jobs));
        self.dialogue.was_prodded = false;
        self.dialogue
            .enter(Stage::Triggered, Some(TRIGGER_PATIENCE));
    }

    /// This has to come before the command can start, or its own processes would be among them.
    pub(super) fn note_earlier(&mut self) {
        self.dialogue.earlier = if self.dialogue.has_background {
            self.shell.offspring()
        } else {
            Vec::new()
        };
    }

    pub(super) fn on_start(&mut self) {
        self.unhush();
        if let Some(order) = self.dialogue.queued.take() {
            self.terminal
                .print(&inert_lines(&clip(order.command.trim_end(), ECHOED_CHARS)));
        }
        self.terminal.print("\n");
        self.begin_run();
    }

    pub(super) fn on_person_start(&mut self) {
        self.status.run = Some(Run {
            number: self.status.run_number() + 1,
            ..Run::default()
        });
        self.status.used_at = Moment::now();
        self.terminal.capture.cleaner.seal();
        self.begin_run();
    }

    pub(super) fn begin_run(&mut self) {
        let start = self.mark_output();
        if let Some(run) = &mut self.status.run {
            (run.start, run.earlier_output_end) = (Some(start), self.status.output_end);
        }
        self.dialogue.enter(Stage::Running, None);
        self.keys.leave_prompt();
        self.sampler.saw_input();
    }

    /// Records where the command's output ends.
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
            (run.end, run.exit_code) = (Some(end), code);
        }
        self.dialogue.pid_before_jobs = None;
        if self.dialogue.stage == Stage::Running {
            self.dialogue.enter(Stage::Closing, Some(HOOK_PATIENCE));
        }
        // Otherwise the caller is to learn first whether the command read all that was typed.
        if !self.keys.by_agent {
            self.finish_run();
        }
    }

    /// One that is being stopped is finished only when its processes are gone too.
    pub(super) fn finish_run(&mut self) {
        if let Some(run) = self.status.run.as_mut().filter(|run| run.end.is_some()) {
            run.finished |= self.stopping.is_none();
        }
    }

    pub(super) fn note(&mut self, note: impl Into<String>) {
        if let Some(run) = &mut self.status.run {
            run.note = Some(note.into());
        }
    }
}
