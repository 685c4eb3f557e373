//! Input on its way to the terminal. The agent's reaches running programs only, never the line editor.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::patience::{ESCAPE_TIME, SLACK};
use super::prompt::Stage;
use super::terminal::{MAX_INPUT_BYTES, Mode, Terminal};
use crate::error::{Code, Result};
use crate::sys::waiting::Reading;

/// In line mode the kernel silently drops the rest of a longer line.
const MAX_LINE_BYTES: usize = 4095;
/// C-c, C-z and C-\. One may interrupt the sweep, so what follows it waits to see what happens.
const INTERRUPTS: [u8; 3] = [0x03, 0x1a, 0x1c];
const AFTER_INTERRUPT: Duration = Duration::from_millis(200);
/// A key this recent may not have been echoed yet.
const ECHO_TIME: Duration = Duration::from_millis(300);

/// Between two presses, unless the program is seen to be ready sooner.
const PRESS_GAP: Duration = Duration::from_millis(50);
const AFTER_ESCAPE: Duration = Duration::from_millis(150);
/// A program that leaves a press unread for this long gets the others all at once.
const UNREAD_PATIENCE: Duration = Duration::from_secs(1);
const ESCAPE: u8 = 0x1b;

/// The time after a press, in which no other follows.
#[derive(Clone, Copy)]
struct Pause {
    began: Instant,
    until: Instant,
    /// Whether it ends as soon as the program reads again.
    ends_early: bool,
}

#[derive(Default)]
pub(super) struct Keys {
    /// The agent's presses that have to wait: for their command to start, or for a pause to end.
    held: VecDeque<Vec<u8>>,
    pause: Option<Pause>,
    pressed_escape: bool,
    /// The length of the line that the agent has not ended yet.
    line_bytes: usize,
    /// A person's keys that wait for the next prompt.
    postponed: Vec<u8>,
    /// When a person last typed at this prompt.
    typed_at_prompt: Option<Instant>,
    /// Who has typed since the last sweep, and whether at a password prompt.
    by_agent: bool,
    by_person: bool,
    secret: bool,
    /// What the sweep found unread, and what never reached the terminal.
    leftover: Vec<u8>,
    unwritten: Vec<u8>,
}

impl Keys {
    pub(super) fn person_typed_at_prompt(&self) -> bool {
        self.typed_at_prompt.is_some()
    }

    pub(super) fn leave_prompt(&mut self) {
        self.by_person = self.typed_at_prompt.take().is_some();
    }

    /// What never reached the terminal is left over too.
    pub(super) fn begin_sweep(&mut self, unwritten: Vec<u8>) {
        self.unwritten.extend(unwritten);
        self.unwritten.extend(self.held.drain(..).flatten());
        self.by_person |= self.typed_at_prompt.take().is_some();
        (self.pause, self.line_bytes) = (None, 0);
    }

    pub(super) fn add_leftover(&mut self, bytes: &[u8]) {
        if self.leftover.len() < MAX_INPUT_BYTES {
            self.leftover.extend_from_slice(bytes);
        }
    }

    pub(super) fn agent_typed(&self) -> bool {
        self.by_agent
    }

    /// Queues the agent's `presses` for [`Self::next_agent_press`]. `secret`: a password is asked for.
    pub(super) fn add_agent_keys(
        &mut self,
        presses: Vec<String>,
        terminal: &Terminal,
        is_remote: bool,
        secret: bool,
    ) -> Result<()> {
        let (text, held_bytes) = (presses.concat(), self.held.iter().map(Vec::len));
        if held_bytes.sum::<usize>() + terminal.input.len() + text.len() > MAX_INPUT_BYTES {
            return Err(Code::LimitReached.because("5 MiB of earlier input is still unread by the program. Wait for it, or kill the session"));
        }

        // The far side's mode cannot be seen from here.
        self.line_bytes = if terminal.line_mode().0 || is_remote {
            line_length(self.line_bytes, &text)?
        } else {
            0
        };
        self.by_agent = true;
        self.secret |= secret || terminal.hides_input();
        self.held
            .extend(presses.into_iter().map(String::into_bytes));
        Ok(())
    }

    /// Writes a person's keys, or keeps them for the next prompt. Returns whether a line end or an
    /// interrupt was written.
    pub(super) fn add_person_keys(
        &mut self,
        bytes: &[u8],
        terminal: &mut Terminal,
        stage: Stage,
        is_stopping: bool,
        secret: bool,
    ) -> bool {
        let direct = matches!(stage, Stage::Starting | Stage::Running | Stage::Prompt);
        let interrupts = bytes.contains(&INTERRUPTS[0]);
        // An interrupt would discard the answer on its way to the sweep.
        let is_urgent = interrupts && stage != Stage::Sweeping;
        if !is_urgent && (!direct || is_stopping) {
            if self.postponed.len() < MAX_INPUT_BYTES {
                self.postponed.extend_from_slice(bytes);
            }
            return false;
        }
        if stage == Stage::Prompt {
            self.typed_at_prompt = Some(Instant::now());
        } else {
            self.by_person = true;
            self.secret |= secret || terminal.hides_input();
        }
        terminal.press(bytes);
        interrupts || bytes.contains(&b'\r') || bytes.contains(&b'\n')
    }

    pub(super) fn take_postponed(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.postponed)
    }

    /// The agent's next press, up to an interrupt, if it is to be written now.
    pub(super) fn next_agent_press(
        &mut self,
        terminal: &Terminal,
        stage: Stage,
    ) -> Option<Vec<u8>> {
        let now = Instant::now();
        let ended = self.pause.take_if(|pause| pause.until <= now);
        if stage != Stage::Running || self.pause.is_some() || self.held.is_empty() {
            return None;
        }
        if let Some(pause) = ended.filter(|pause| pause.ends_early && terminal.has_unread_input()) {
            if now - pause.began < UNREAD_PATIENCE {
                let until = now + PRESS_GAP;
                self.pause = Some(Pause { until, ..pause });
                return None;
            }
            self.held = [self.held.drain(..).flatten().collect()].into();
        }
        let mut press = self.held.pop_front().unwrap_or_default();
        let interrupt = press.iter().position(|byte| INTERRUPTS.contains(byte));
        if let Some(at) = interrupt.filter(|at| at + 1 < press.len()) {
            self.held.push_front(press.split_off(at + 1));
        }
        self.pressed_escape = press.ends_with(&[ESCAPE]);
        let length = match terminal.mode() {
            _ if interrupt.is_some() => AFTER_INTERRUPT,
            Mode::Lines if self.held.is_empty() => Duration::ZERO,
            _ if self.pressed_escape => AFTER_ESCAPE,
            _ => PRESS_GAP,
        };
        self.pause = Some(Pause {
            began: now,
            until: now + length,
            ends_early: length == PRESS_GAP || length == AFTER_ESCAPE,
        });
        Some(press)
    }

    /// The program has taken all input, and is now in this state.
    pub(super) fn saw_reader(&mut self, reading: Reading) {
        let Some(pause) = self.pause.as_mut().filter(|pause| pause.ends_early) else {
            return;
        };
        match reading {
            Reading::No | Reading::Unknown => {}
            // It waits to see whether the escape begins a longer key.
            Reading::Listening(Some(time)) if self.pressed_escape && time <= ESCAPE_TIME => {
                (pause.until, pause.ends_early) = (Instant::now() + time + SLACK, false);
            }
            Reading::Blocked | Reading::Listening(_) => self.pause = None,
        }
    }

    pub(super) fn pause_end(&self) -> Option<Instant> {
        self.pause
            .filter(|_| self.has_held_input())
            .map(|pause| pause.until)
    }

    pub(super) fn pressed_escape(&self) -> bool {
        self.pressed_escape
    }

    pub(super) fn has_held_input(&self) -> bool {
        !self.held.is_empty()
    }

    /// Returns the unread input if it may be the agent's. A person's goes on to the prompt, as in any
    /// terminal. A password is dropped, and so are the emulator's answers to queries.
    pub(super) fn end_sweep(&mut self) -> Option<String> {
        let before = std::mem::take(self);
        let mut leftover = [before.leftover, before.unwritten].concat();
        // The terminal turns a spare C-d into a NUL.
        leftover.retain(|&byte| byte != 0 && !before.secret);
        if before.by_person && !before.by_agent {
            self.postponed.append(&mut leftover);
        }
        self.postponed.extend(before.postponed);
        (before.by_agent && !leftover.is_empty())
            .then(|| String::from_utf8_lossy(&leftover).into_owned())
    }

    /// Whether a person has begun a line. `line` is the screen's last, and `prompt` the empty prompt.
    pub(super) fn is_half_typed(&self, line: &str, prompt: &str) -> bool {
        let shows = |at: Instant| at.elapsed() < ECHO_TIME || line.trim_end() != prompt.trim_end();
        self.typed_at_prompt.is_some_and(shows) || !self.postponed.is_empty()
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
