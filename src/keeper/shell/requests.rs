//! What servers and viewers ask of a session.

use std::time::{Duration, Instant};

use super::clients::ClientId;
use super::presses::{self, Receiver};
use super::process::RcFiles;
use super::prompt::{Action, Stage};
use super::state::{Session, StopCause};
use super::terminal::Mode;
use super::transcript::Progress;
use super::trigger;
use crate::clock::Moment;
use crate::error::{Code, Result};
use crate::keeper::protocol::{
    Answer, ApprovedCommand, Event, InputOptions, Numbered, Request, Role, Screen, Typist,
    unknown_request,
};
use crate::keeper::spawn;
use crate::sandbox::Questions;
use crate::secrets::Release;
use crate::store::{Act, Intervention, pauses};
use crate::sys::waiting::Reading;

/// A shell that is starting up touches the terminal in ways that look like a question, so a wait
/// counts only after this much quiet.
const STARTING_QUIET: Duration = Duration::from_millis(100);

impl Session {
    /// Returns whether a person typed.
    pub(super) fn take_requests(&mut self) -> bool {
        let mut person_typed = false;
        while let Some((client, next)) = self.clients.next() {
            person_typed |= matches!(next.request, Request::Keys(_));
            self.on_request(client, next);
        }
        person_typed
    }

    fn on_request(&mut self, client: ClientId, Numbered { id, request }: Numbered) {
        if self.is_program_running() {
            self.sampler.saw_request();
        }
        let answer = match request {
            Request::Hello { role, .. } => self.admit(client, role).map(|()| Answer::Done),
            Request::Keys(keys) => {
                self.record_takeover(client);
                self.terminal.yield_size();
                if self.clients.is_persons(client) {
                    self.note_persons_keys(&keys);
                }
                return self.person_input(&keys);
            }
            Request::Sync => {
                self.sample();
                Ok(Answer::Done)
            }
            Request::Screen => Ok(Answer::Screen(self.screen())),
            Request::Run { order, after } => self.accept(order, after).map(|()| Answer::Done),
            Request::Input {
                text,
                run,
                options,
                typist,
            } => self.agent_input(&text, run, &options, typist),
            Request::Watch(progress) => return self.duties.watched = Some(progress),
            Request::Stop { run } if run == self.status.run_number() => {
                return self.stop_command(StopCause::Request);
            }
            Request::Kill => return self.kill(),
            Request::HangUp => {
                if self.clients.is_persons(client) && !self.status.is_ended() {
                    self.status
                        .intervene(Intervention::new(Act::CloseTab, None));
                }
                self.record_closed_tab();
                return self.hang_up();
            }
            Request::Resize(size) => return self.terminal.fit_viewer(Some(size)),
            Request::Ruled { id, ruling } => {
                return self.with_questions(|questions| questions.answer(id, ruling));
            }
            Request::Stop { .. } => return,
            Request::Start(_) | Request::Unknown => Err(unknown_request()),
        };
        self.reply(client, id, answer);
    }

    fn admit(&mut self, client: ClientId, role: Role) -> Result<()> {
        self.clients.admit(client, &role)?;
        match role {
            Role::Viewer { size: None, .. } => {}
            Role::Viewer { size, .. } => self.terminal.fit_viewer(size),
            Role::Driver { agent, .. } => {
                self.status_file.content.about.agent = agent;
                let _ = self.status_file.store();
                self.with_questions(|questions| questions.set_server(true));
            }
        }
        Ok(())
    }

    fn screen(&mut self) -> Screen {
        self.sample();
        if let Some(full_screen) = &mut self.terminal.full_screen {
            full_screen.was_read = true;
        }
        let awaits_reaction = self.keys.has_held_input() || self.sampler.awaits_reaction();
        Screen {
            is_stale: awaits_reaction && self.is_program_running() && self.status.waiting.is_none(),
            ..self.terminal.snapshot()
        }
    }

    pub(super) fn reply(&mut self, client: ClientId, id: u64, answer: Result<Answer>) {
        if answer.is_ok() {
            self.status.used_at = Moment::now();
        }
        let changed = self.publish();
        let status = Box::new(self.status.clone());
        if changed && !self.clients.is_driver(client) {
            self.clients.tell_driver(&Event::Status(status.clone()));
        }
        self.clients
            .tell(client, &Event::Reply { id, status, answer });
    }

    /// Takes the agent's command. It starts when the shell is next at its prompt.
    pub(super) fn accept(&mut self, approved: ApprovedCommand, after: u64) -> Result<()> {
        // The server has looked too, but a `stop` since then found no command here.
        pauses::check_free(
            &self.shell.spec.disk.state,
            self.status_file.content.about.agent.as_deref(),
        )?;
        if let Some(act) = self
            .status
            .intervention
            .as_ref()
            .filter(|_| self.status.killed)
        {
            return Err(Code::SessionEnded.because(format!("the session has ended: {act}")));
        }
        if self.protocol.stage() == Stage::Ended {
            return Err(
                Code::SessionEnded.because("the session's shell has ended. Start a new session")
            );
        }
        self.require_files()?;
        if self.status.current().is_some() {
            self.sample();
            return Err(self.status.busy());
        }
        if after != self.status.run_number() {
            return Err(Code::Busy.because("another command ran in the session while this one was being judged. Repeat the call"));
        }
        if self
            .keys
            .is_half_typed(self.terminal.capture.cleaner.line(), &self.prompt_line)
        {
            let shell = self.shell.spec.about.shell.program();
            return Err(Code::Busy.because(format!("a person has half typed a line at the {shell} prompt. Try again when they are done, or use another session")));
        }
        if let Some(sandbox) = &mut self.shell.sandbox {
            let cwd = self.status.cwd.as_deref().unwrap_or("/");
            sandbox
                .refresh(cwd.as_ref(), &approved.command)
                .map_err(|cause| Code::Denied.because(cause.to_string()))?;
        }
        self.shell.store_command(&trigger::script(
            &approved.command,
            self.shell.spec.about.shell,
        ))?;
        let (run, deadline) = spawn::new_run(&approved, after + 1);
        self.expect_secrets(&approved.command);
        self.command_has_secret = approved.is_withheld || approved.shown != approved.command;
        if approved.is_withheld {
            self.withheld_command.clone_from(&approved.shown);
        }
        self.shown_command = approved.shown;
        (self.status.run, self.status.intervention) = (Some(run), None);
        self.transcript.saw_agent();
        self.begin_change(Some(&self.shown_command));
        self.with_questions(Questions::begin_command);
        self.deadline = deadline;
        let person_typed = self.keys.person_typed_at_prompt();
        if let Some(action) = self
            .protocol
            .submit(approved.command, person_typed, Instant::now())
        {
            if action == Action::Interrupt {
                self.keys.leave_prompt();
            }
            self.perform(action);
        }
        // While the shell reads the command, this costs the caller little.
        self.terminal.capture.finder.lock().search();
        Ok(())
    }

    pub(super) fn agent_input(
        &mut self,
        text: &str,
        run: u64,
        options: &InputOptions,
        typist: Typist,
    ) -> Result<Answer> {
        let is_current = self
            .status
            .current()
            .is_some_and(|current| current.number == run && current.end.is_none());
        if !is_current || self.stopping.is_some() {
            return Ok(Answer::Missed);
        }
        if self.protocol.stage() == Stage::Starting {
            return Err(self.status.busy());
        }
        self.terminal.capture.finder.lock().add_input(text);
        let receiver = Receiver {
            mode: self.terminal.mode(),
            takes_pastes: self.terminal.emulator.brackets_pastes(),
            is_full_screen: self.terminal.full_screen.is_some(),
            editor: self.sampler.editor(),
            waits_with_echo: self.status.waiting.is_some() && self.terminal.line_mode().1,
        };
        let presses = presses::plan(text, options, receiver);
        let all_presses = presses.concat();
        self.keys.add_agent_keys(
            presses,
            &self.terminal,
            self.shell.is_remote(),
            self.status.secret,
        )?;
        self.status.intervention = None;
        self.record_input(&all_presses, typist);
        let (by_line, echo) = self.terminal.line_mode();
        let answer = Answer::Written {
            at: self.flush_log(),
            echoed: (echo || !by_line) && !self.status.secret,
        };
        self.sampler.saw_input(false);
        self.release_keys();
        Ok(answer)
    }

    fn person_input(&mut self, bytes: &[u8]) {
        let (stage, is_stopping) = (self.protocol.stage(), self.stopping.is_some());
        self.follow_persons_keys(bytes);
        if self.keys.add_person_keys(
            bytes,
            &mut self.terminal,
            stage,
            is_stopping,
            self.status.secret,
        ) {
            self.sampler.saw_input(false);
        }
    }

    /// Writes whatever input has waited and may go now.
    pub(super) fn release_keys(&mut self) {
        // What a key means is judged by the screen, which therefore has to be up to date.
        if self.keys.has_held_input() {
            self.read_terminal();
        }
        let (stage, answers) = (self.protocol.stage(), self.terminal.emulator.take_answers());
        if !answers.is_empty() && stage != Stage::Sweeping {
            self.terminal.write(answers.as_bytes());
        }
        if stage == Stage::Prompt && self.stopping.is_none() {
            let keys = self.keys.take_postponed();
            if !keys.is_empty() {
                self.person_input(&keys);
            }
        }
        if let Some(press) = self.keys.next_agent_press(&self.terminal, stage) {
            self.follow_agents_press(&press);
            self.terminal.press(&press);
            self.sampler.saw_input(self.keys.pressed_escape());
        }
    }

    /// A command, or the shell's start-up: either may ask a question.
    fn is_program_running(&self) -> bool {
        matches!(self.protocol.stage(), Stage::Starting | Stage::Running)
    }

    /// Updates the status with whether a program waits for input.
    pub(super) fn sample(&mut self) {
        if !self.is_program_running() {
            return self.sampler.stop(&mut self.status);
        }
        self.sampler
            .plan_next_look(self.clients.has_driver(), Instant::now());
        self.duties.lower_priority(self.shell.pid);
        self.disclose_if_run();
        let is_starting = self.protocol.stage() == Stage::Starting;
        let is_settled = !is_starting || self.sampler.quiet_time() >= STARTING_QUIET;
        // Checked before the program is sampled: if it is asleep after this, it has handled the input.
        let input_taken = !self.terminal.has_unread_input();
        let front = self
            .sampler
            .look(&self.shell, &self.terminal, &mut self.status);
        if input_taken && !front.is_relayed {
            self.keys.saw_reader(front.reading);
        }
        let gives_up = matches!(front.reading, Reading::Listening(Some(_)));
        let waiting = self.sampler.is_waiting(&front, &self.terminal, &self.status)
            && input_taken
            && !self.keys.has_held_input()
            && is_settled
            // An rc file's question that answers itself is only a delay.
            && !(is_starting && gives_up && !self.shell.is_remote())
            // The question has to be in the log before anyone is told.
            && !self.terminal.has_unread_output()
            && self.stopping.is_none()
            && self.shell.rc_files != RcFiles::Restarting;
        let may_relay = front.is_relayed || self.terminal.mode() == Mode::Raw;
        self.follow_input(match (waiting, may_relay) {
            (false, _) => Progress::Working,
            (true, true) => Progress::Waiting,
            (true, false) => Progress::Done,
        });
        if waiting && !self.recover() {
            self.terminal.capture.release(Release::Prompt);
            // Whoever waits for the screen to settle is to look again.
            self.terminal.frames += u64::from(self.sampler.saw_wait(&mut self.status));
        } else {
            self.status.waiting = None;
        }
    }
}
