//! Reading the terminal: text goes to the log and the screen, and marks drive the prompt protocol.

use std::time::Instant;

use super::echo::EchoFilter;
use super::process::RcFiles;
use super::prompt::{Action, Stage};
use super::state::{Scope, Session};
use super::{notices, trigger};
use crate::config::Shell;
use crate::keeper::marks::Mark;
use crate::keeper::protocol::Event;
use crate::keeper::records;
use crate::output::{Sequence, Token, page};
use crate::ssh::script;
use crate::store::Stream;
use crate::sys::processes::last_pid;

const READ_BYTES: usize = 16 * 1024;
/// After the shell's exit, a background process could keep the terminal busy for ever.
const MAX_DRAIN_READS: usize = 64;
/// ssh's own exit code for a failure, which a shell may use too.
const SSH_ERROR: i32 = 255;
const LINK_TROUBLE: [&str; 4] = [
    "closed by remote host",
    "Read from remote host",
    "Broken pipe",
    "not responding",
];
const LAST_WORDS_BYTES: u64 = 1024;

impl Session {
    /// False when there was nothing to read.
    pub(super) fn read_terminal(&mut self) -> bool {
        let (mut buffer, mut scanner) = (
            std::mem::take(&mut self.buffer),
            std::mem::take(&mut self.scanner),
        );
        buffer.clear();
        buffer.reserve(READ_BYTES);
        self.terminal.read(&mut buffer);
        scanner.feed(&buffer, &mut |token| self.on_token(token));
        (self.buffer, self.scanner) = (buffer, scanner);
        !self.buffer.is_empty()
    }

    fn drain_terminal(&mut self) {
        for _ in 0..MAX_DRAIN_READS {
            if !self.read_terminal() {
                break;
            }
        }
        std::mem::take(&mut self.scanner).finish(&mut |token| self.on_token(token));
    }

    pub(super) fn on_token(&mut self, token: Token<'_>) {
        if let Some(mark) = Mark::find(token, &self.shell.secret) {
            self.flush_log();
            let actions = self.protocol.on_mark(mark, Instant::now());
            return actions.into_iter().for_each(|action| self.perform(action));
        }
        if self
            .echo_filter
            .as_mut()
            .is_some_and(|filter| filter.holds_back(token))
        {
            if self.echo_filter.as_ref().is_some_and(EchoFilter::is_full) {
                self.end_echo_filter();
            }
            return;
        }
        if let (Token::Text(mut text), Some(before)) = (token, self.pid_before_jobs) {
            while let Some(notice) = notices::find_job_start(text, || before + 1..=last_pid()) {
                self.show(Token::Text(&text[..notice.start]));
                text = &text[notice.end..];
            }
            return self.show(Token::Text(text));
        }
        if let Token::Text(text) = token
            && self.shell.is_remote()
            && self.stopping.is_some()
            && let Some(notice) = notices::find_refused_channel(text)
        {
            self.show(Token::Text(&text[..notice.start]));
            return self.show(Token::Text(&text[notice.end..]));
        }
        self.show(token);
    }

    fn show(&mut self, token: Token<'_>) {
        if self.terminal.full_screen.is_some() {
            self.sampler.saw_output(false);
            self.show_and_watch(token);
            return self.saw_output |= self.terminal.full_screen.is_none();
        }
        if let Token::Text(text @ [_, ..]) = token {
            let ends_line = text.contains(&b'\n');
            self.sampler.saw_output(ends_line);
            let is_output = match self.protocol.stage() {
                Stage::Running => true,
                Stage::Starting => false,
                Stage::Prompt => {
                    self.has_background && (ends_line || !self.keys.person_typed_at_prompt())
                }
                _ => self.has_background && ends_line && !notices::are_job_notices(text),
            };
            if is_output && !self.saw_output && self.protocol.stage() == Stage::Prompt {
                self.note_interrupted_prompt();
            }
            self.saw_output |= is_output;
        }
        self.show_and_watch(token);
    }

    fn note_interrupted_prompt(&mut self) {
        let (end, last_run) = (self.flush_log(), self.status.run.as_ref());
        let start = last_run.and_then(|run| run.end).unwrap_or(0);
        if self.status.output_end <= start && !self.keys.person_typed_at_prompt() {
            self.status.interrupted_prompt = Some(start..end);
        }
    }

    pub(super) fn perform(&mut self, action: Action) {
        match action {
            Action::SendScript => self.terminal.write(&self.shell.remote_script()),
            Action::SendCommand(text) => {
                let script = trigger::script(&text, Shell::Bash);
                self.terminal.write(&self.shell.remote_command(&script));
            }
            Action::FailStart(cause) => {
                self.status.failure = Some(script::refusal(&cause, self.shell.spec.cwd.as_deref()));
            }
            Action::RecordPrompt => self.prompt_line = self.terminal.capture.cleaner.line().into(),
            Action::Trigger(text) => self.trigger(&text),
            Action::Interrupt => self.terminal.press(b"\x03"),
            Action::BeginCommand => self.on_start(),
            Action::BeginPersonCommand => self.on_person_start(),
            Action::EndCommand { code, cwd } => self.close_run(code, cwd),
            Action::NoteNotStarted => self.note("the shell did not start the command, and nothing of it ran; its line editor was interrupted or rebound"),
            Action::AnswerSweep { digits, pid, had_jobs } => self.answer_sweep(&digits, pid, had_jobs),
            Action::PreparePrompt { cwd } => self.prepare_prompt(cwd),
            Action::KeepLeftover(bytes) => self.keys.add_leftover(&bytes),
            Action::HandBackLeftover => self.hand_back_leftover(),
            Action::ReinstallHooks => self.type_hidden(" __mw_install"),
            Action::HooksLost(what_it_did) => self.on_hooks_lost(what_it_did),
        }
    }

    fn answer_sweep(&mut self, digits: &str, pid: Option<u32>, had_jobs: bool) {
        self.shell.remote_pid = pid;
        self.has_background |= had_jobs && self.shell.is_remote();
        let unwritten = self.terminal.input.take();
        self.terminal.write(format!("{digits}\x1e").as_bytes());
        self.keys.begin_sweep(unwritten);
        self.end_echo_filter();
    }

    fn prepare_prompt(&mut self, cwd: Option<String>) {
        self.status.cwd = cwd.or(self.status.cwd.take());
        self.sampler.stop(&mut self.status);
        if !self.shell.is_remote() {
            let started = self.shell.started_processes();
            self.has_background = !started.is_empty();
            if self.startup_processes.is_none() {
                self.note_jobs();
            }
            self.startup_processes.get_or_insert(started);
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
    }

    /// Unread input that may be the agent's goes to the server to be judged.
    fn hand_back_leftover(&mut self) {
        match self.keys.end_sweep() {
            Some(text) if self.clients.has_driver() => {
                self.clients.tell_driver(&Event::Unread(text))
            }
            Some(_) => {
                self.terminal.print("mcp-wezterm: input that was typed ahead did not run, since no server was there to judge it\n");
                self.saw_output = true;
            }
            None => {}
        }
        self.finish_run();
    }

    pub(super) fn on_shell_exit(&mut self, code: Option<i32>) {
        if self.protocol.stage() == Stage::Ended {
            return;
        }
        self.drain_terminal();
        if self.shell.rc_files == RcFiles::Restarting {
            self.shell.rc_files = RcFiles::Skipped;
            if self.stopping.is_none() && self.shell.spawn(&self.terminal).is_ok() {
                self.duties.is_childless = false;
                return;
            }
        }
        self.end_echo_filter();
        self.flush_log();
        self.status.failure = self
            .status
            .failure
            .take()
            .or_else(|| self.link_failure(code));
        if self.status.failure.is_some() && self.protocol.stage() != Stage::Starting {
            self.status.link_dropped = true;
            let about = &self.status_file.content.about;
            records::dropped_link(&self.shell.spec, about, self.status.current());
        }
        let code = code.filter(|_| self.status.failure.is_none());
        let started = self
            .status
            .run
            .as_ref()
            .is_some_and(|run| run.start.is_some());
        self.close_run(code.filter(|_| started), None);
        self.status.update_run(|run| run.finished = true);
        self.stopping
            .take_if(|stopping| stopping.scope != Scope::Everything);
        self.status.exit_code = code;
        self.protocol.on_shell_exit();
        self.terminal.hang_up();
    }

    /// ssh and the remote shell can both exit with 255. After a proper exit, ssh prints "Connection to HOST
    /// closed."
    fn link_failure(&self, code: Option<i32>) -> Option<crate::error::Error> {
        let route = self
            .shell
            .spec
            .route
            .as_ref()
            .filter(|_| !self.status.killed)?;
        let end = self.status.ends[0];
        let log = self.shell.spec.folder.reader(Stream::Stdout).ok()?;
        let said = page(
            &log,
            end.saturating_sub(LAST_WORDS_BYTES)..end,
            LAST_WORDS_BYTES as usize,
        )
        .ok()?
        .text;
        if self.protocol.stage() == Stage::Starting {
            return Some(route.failure("could not start the session", &said));
        }
        let mut last = said.lines().rev().filter(|line| !line.is_empty());
        let proper_exit = last
            .next()
            .is_some_and(|line| line.contains("Connection to ") && line.ends_with(" closed."))
            && last
                .next()
                .is_none_or(|line| !LINK_TROUBLE.iter().any(|sign| line.contains(sign)));
        (code == Some(SSH_ERROR) && !proper_exit)
            .then(|| route.failure("the link dropped, which ended the session", &said))
    }
}
