//! One command, from its trigger to its end: where its output lies, and what it came to.

use std::time::Instant;

use super::echo::EchoFilter;
use super::state::Session;
use super::transcript::Progress;
use super::trigger::{self, Jobs};
use crate::clock::Moment;
use crate::config::Shell;
use crate::keeper::spawn;
use crate::keeper::{changes, secrets};
use crate::sandbox::Questions;
use crate::secrets::Release;
use crate::store::{Run, runs};
use crate::sys::processes::last_pid;
use crate::text::{clip, inert_lines};

const ECHOED_CHARS: usize = 4096;

impl Session {
    pub(super) fn trigger(&mut self, text: &str) {
        self.remember_earlier_processes();

        let jobs = match self.earlier_processes.is_empty() {
            _ if self.shell.is_remote() => Jobs::Remote,
            true => Jobs::None,
            false => Jobs::Some,
        };
        let shell = self.shell.spec.about.shell;
        self.pid_before_jobs = (shell == Shell::Zsh && trigger::starts_job(text)).then(last_pid);
        self.type_hidden(&trigger::line(text, shell, jobs));
    }

    /// This has to come before the command can start, or its own processes would be among them.
    pub(super) fn remember_earlier_processes(&mut self) {
        self.earlier_processes = if self.has_background {
            self.shell.started_processes()
        } else {
            Vec::new()
        };
    }

    /// Reads the secrets that `command` may print.
    pub(super) fn expect_secrets(&mut self, command: &str) {
        let (finder, cwd) = (&self.terminal.capture.finder, self.status.cwd.as_deref());
        secrets::expect(finder, &self.shell.spec, cwd, command);
    }

    /// `command` is None for one that the person has typed.
    pub(super) fn begin_change(&self, command: Option<&str>) {
        if let Some(run) = &self.status.run {
            changes::begin(
                self.shell.sandbox.as_ref(),
                &self.status_file.content.about,
                run,
                command,
            );
        }
    }

    pub(super) fn note_jobs(&self) {
        let shell = &self.shell;
        changes::note_jobs(shell.sandbox.as_ref(), shell.pid, || {
            shell.started_processes()
        });
    }

    pub(super) fn on_start(&mut self) {
        self.end_echo_filter();
        let command = std::mem::take(&mut self.shown_command);
        self.terminal
            .print(&inert_lines(&clip(command.trim_end(), ECHOED_CHARS)));
        self.terminal.print("\n");
        self.begin_run();
    }

    pub(super) fn on_person_start(&mut self) {
        self.expect_secrets("");
        self.status.run = Some(Run {
            number: self.status.run_number() + 1,
            started_at: Some(Moment::now()),
            ..Run::default()
        });
        self.begin_change(None);
        self.with_questions(Questions::begin_command);
        self.status.used_at = Moment::now();
        self.begin_run();
    }

    pub(super) fn begin_run(&mut self) {
        self.terminal.capture.cleaner.seal();
        let start = self.flush_log();
        if let Some(run) = &mut self.status.run {
            (run.start, run.earlier_output_end) = (Some(start), self.status.output_end);
        }

        self.keys.leave_prompt();
        self.sampler.begin_command();
    }

    /// Records where the command's output ends.
    pub(super) fn close_run(&mut self, code: Option<i32>, cwd: Option<String>) {
        self.saw_output |= self.terminal.end_full_screen();
        self.terminal.capture.cleaner.finish();
        self.terminal.capture.cleaner.reset_charsets();
        self.terminal.capture.release(Release::All);
        let end = self.flush_log();
        self.terminal.capture.cleaner.seal();
        self.status.cwd = cwd.or(self.status.cwd.take());
        self.status.used_at = Moment::now();
        self.deadline = None;
        self.follow_input(Progress::Ended);
        self.sampler.stop(&mut self.status);
        if let Some(run) = self.status.run.as_mut().filter(|run| run.end.is_none()) {
            let has_started = run.start.is_some();
            if !has_started {
                (run.start, run.earlier_output_end) = (Some(end), self.status.output_end);
            }
            (run.end, run.exit_code) = (Some(end), code);
            spawn::conclude(
                self.shell.sandbox.as_ref(),
                &mut self.status,
                &self.shell.spec,
                &self.terminal.capture.finder,
            );
            if has_started {
                self.disclose_if_run();
            }
            if let Some(run) = &self.status.run {
                // If this fails, `show` says that it cannot place the command's output.
                let _ = runs::append(&self.shell.spec.folder, run);
            }
        }
        // The next command may be sent before the prompt.
        self.note_jobs();
        self.pid_before_jobs = None;
        self.protocol.end_command(Instant::now());
        if std::mem::take(&mut self.command_has_secret) {
            self.shell.erase_command();
        }
        // If the agent typed, the sweep first has to show whether the command read it all.
        if !self.keys.agent_typed() {
            self.finish_run();
        }
    }

    /// A command that is being stopped is finished only when its processes are gone too.
    pub(super) fn finish_run(&mut self) {
        if let Some(run) = self.status.run.as_mut().filter(|run| run.end.is_some()) {
            run.finished |= self.stopping.is_none();
        }
    }

    pub(super) fn note(&mut self, note: impl Into<String>) {
        self.status.update_run(|run| run.note = Some(note.into()));
    }

    /// Types a line of the keeper's own, and keeps its echo off the screen.
    pub(super) fn type_hidden(&mut self, line: &str) {
        self.echo_filter = Some(EchoFilter::new(line));
        self.terminal.write(format!("\x15{line}\r").as_bytes());
    }

    /// Shows what the filter held back, less the echo.
    pub(super) fn end_echo_filter(&mut self) {
        let Some(filter) = self.echo_filter.take() else {
            return;
        };
        if self.has_background || self.shell.is_remote() || filter.is_full() {
            let others = filter.into_other_output(&self.prompt_line);
            self.saw_output |= !others.is_empty();
            self.terminal.print(&others);
            self.flush_log();
        }
    }
}
