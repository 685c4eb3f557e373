//! Input on its way to the terminal. The agent's reaches running programs only, never the line editor.

use std::time::{Duration, Instant};

use super::Session;
use super::dialogue::Stage;
use super::terminal::MAX_INPUT_BYTES;
use crate::error::{Code, Result};
use crate::keeper::protocol::{Answer, Event};

/// In line mode the kernel silently drops the rest of a longer line.
const MAX_LINE_BYTES: usize = 4095;
/// C-c, C-z and C-\. One may interrupt the guard, so what follows it waits to see what happens.
const INTERRUPTS: [u8; 3] = [0x03, 0x1a, 0x1c];
const AFTER_INTERRUPT: Duration = Duration::from_millis(200);
/// A key this recent may not have been echoed yet.
const ECHO_TIME: Duration = Duration::from_millis(300);

#[derive(Default)]
pub(super) struct Keys {
    /// The agent's input that has to wait: for its command to start, or after an interrupt.
    held: Vec<u8>,
    pub(super) held_until: Option<Instant>,
    /// The length of the line that the agent has not ended yet.
    line_bytes: usize,
    /// A person's keys that wait for the next prompt.
    postponed: Vec<u8>,
    /// When a person last typed at this prompt.
    typed_at_prompt: Option<Instant>,
    /// Who has typed since the last guard, and whether at a password prompt.
    pub(super) by_agent: bool,
    by_person: bool,
    secret: bool,
    leftover: Vec<u8>,
    unwritten: Vec<u8>,
}

impl Keys {
    pub(super) fn at_prompt(&self) -> bool {
        self.typed_at_prompt.is_some()
    }

    pub(super) fn leave_prompt(&mut self) {
        self.by_person = self.typed_at_prompt.take().is_some();
    }

    /// What never reached the terminal is left over too.
    pub(super) fn begin_guard(&mut self, unwritten: Vec<u8>) {
        self.unwritten.extend(unwritten);
        self.unwritten.append(&mut self.held);
        self.by_person |= self.typed_at_prompt.take().is_some();
        (self.held_until, self.line_bytes) = (None, 0);
    }

    pub(super) fn add_leftover(&mut self, bytes: &[u8]) {
        if self.leftover.len() < MAX_INPUT_BYTES {
            self.leftover.extend_from_slice(bytes);
        }
    }
}

impl Session {
    pub(super) fn agent_input(&mut self, text: &str, run: u64) -> Result<Answer> {
        let is_current = self
            .status
            .current()
            .is_some_and(|current| current.number == run && current.end.is_none());
        if !is_current || self.stopping.is_some() {
            return Ok(Answer::Missed);
        }
        if self.dialogue.stage == Stage::Starting {
            return Err(self.status.busy());
        }
        if self.keys.held.len() + self.terminal.input.len() + text.len() > MAX_INPUT_BYTES {
            return Err(Code::LimitReached.because("5 MiB of earlier input is still unread by the program. Wait for it, or kill the session"));
        }
        let (by_line, echo) = self.terminal.line_mode();
        // The far side's mode cannot be seen from here.
        self.keys.line_bytes = if by_line || self.shell.is_remote() {
            line_length(self.keys.line_bytes, text)?
        } else {
            0
        };
        self.keys.by_agent = true;
        self.keys.secret |= self.status.secret || self.terminal.hides_input();
        self.keys.held.extend_from_slice(text.as_bytes());
        let answer = Answer::Written {
            at: self.mark_output(),
            echoed: (echo || !by_line) && !self.status.secret,
        };
        self.sampler.saw_input();
        self.release_keys();
        Ok(answer)
    }

    pub(super) fn person_input(&mut self, bytes: &[u8]) {
        let direct = matches!(
            self.dialogue.stage,
            Stage::Starting | Stage::Running | Stage::Prompt
        );
        let interrupts = bytes.contains(&INTERRUPTS[0]);
        // An interrupt would discard the answer on its way to the guard.
        let is_urgent = interrupts && self.dialogue.stage != Stage::Guarding;
        if !is_urgent && (!direct || self.stopping.is_some()) {
            if self.keys.postponed.len() < MAX_INPUT_BYTES {
                self.keys.postponed.extend_from_slice(bytes);
            }
            return;
        }
        if self.dialogue.stage == Stage::Prompt {
            self.keys.typed_at_prompt = Some(Instant::now());
        } else {
            self.keys.by_person = true;
            self.keys.secret |= self.status.secret || self.terminal.hides_input();
        }
        if interrupts || bytes.contains(&b'\r') || bytes.contains(&b'\n') {
            self.sampler.saw_input();
        }
        self.terminal.press(bytes);
    }

    /// Writes whatever has waited and may go now.
    pub(super) fn release_keys(&mut self) {
        let answers = self.terminal.emulator.take_answers();
        if !answers.is_empty() && self.dialogue.stage != Stage::Guarding {
            self.terminal.write(answers.as_bytes());
        }
        if self.dialogue.stage == Stage::Prompt
            && self.stopping.is_none()
            && !self.keys.postponed.is_empty()
        {
            let keys = std::mem::take(&mut self.keys.postponed);
            self.person_input(&keys);
        }
        self.keys
            .held_until
            .take_if(|until| *until <= Instant::now());
        if self.dialogue.stage == Stage::Running
            && self.keys.held_until.is_none()
            && !self.keys.held.is_empty()
        {
            let interrupt = self
                .keys
                .held
                .iter()
                .position(|byte| INTERRUPTS.contains(byte));
            let later = self
                .keys
                .held
                .split_off(interrupt.map_or(self.keys.held.len(), |at| at + 1));
            self.keys.held_until = interrupt.map(|_| Instant::now() + AFTER_INTERRUPT);
            self.terminal
                .press(&std::mem::replace(&mut self.keys.held, later));
            self.sampler.saw_input();
        }
    }

    pub(super) fn has_held_input(&self) -> bool {
        !self.keys.held.is_empty()
    }

    /// Unread input that may be the agent's goes to the server to be judged. A person's goes on to
    /// the prompt, as in any terminal. A password is dropped, and so are answers to queries.
    pub(super) fn hand_back_leftover(&mut self) {
        let postponed = std::mem::take(&mut self.keys.postponed);
        let Keys {
            mut leftover,
            unwritten,
            by_agent,
            by_person,
            secret,
            ..
        } = std::mem::take(&mut self.keys);
        leftover.extend(unwritten);
        // What the terminal makes of a spare C-d.
        leftover.retain(|&byte| byte != 0);
        if secret || leftover.is_empty() {
        } else if by_agent && !self.clients.has_driver() {
            self.terminal.print("mcp-wezterm: input that was typed ahead did not run, since no server was there to judge it\n");
            self.saw_output = true;
        } else if by_agent {
            self.clients.tell_driver(&Event::Unread(
                String::from_utf8_lossy(&leftover).into_owned(),
            ));
        } else if by_person {
            self.keys.postponed = leftover;
        }
        self.keys.postponed.extend(postponed);
    }

    pub(super) fn is_half_typed(&self) -> bool {
        let line_changed =
            || self.terminal.capture.cleaner.line().trim_end() != self.dialogue.prompt.trim_end();
        let typed = self
            .keys
            .typed_at_prompt
            .is_some_and(|at| at.elapsed() < ECHO_TIME || line_changed());
        typed || !self.keys.postponed.is_empty()
    }
}

/// The length of the last, unfinished line once `text` is added to one of `length`.
fn line_length(mut length: usize, text: &str) -> Result<usize> {
    for byte in text.bytes() {
        // Enter, C-c, C-d and C-u each end or clear the line.
        length = if matches!(byte, b'\r' | b'\n' | 0x03 | 0x04 | 0x15) {
            0
        } else {
            length + 1
        };
        if length > MAX_LINE_BYTES {
            return Err(Code::TooLarge.because(
                "the terminal would cut a line of over 4,095 bytes, so nothing was sent. Send shorter lines, or use a here-document or exec_once's `stdin`",
            ));
        }
    }
    Ok(length)
}
