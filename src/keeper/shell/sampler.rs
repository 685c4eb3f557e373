//! Noticing that a program waits for input.

use std::time::{Duration, Instant};

use rustix::process::Pid;

use super::front::Front;
use super::patience::{ESCAPE_TIME, SLACK, Signs};
use super::presses::Editor;
use super::process::Shell;
use super::terminal::Terminal;
use crate::output;
use crate::policy::is_shell;
use crate::store::Status;
use crate::sys::waiting::{self, Reading};

/// After output or input, the interval between looks doubles from this up to [`STEADY_INTERVAL`].
const FIRST_LOOK: Duration = Duration::from_millis(1);
const STEADY_INTERVAL: Duration = Duration::from_millis(50);
/// Later it is this share of the time since the last output, input or request.
const INTERVAL_SHARE: u32 = 16;
/// With no server to tell, looking stops after this much quiet.
const UNDRIVEN_LOOKING: Duration = Duration::from_secs(1);
/// A full-screen program that keeps drawing counts as settled this long after its input.
const RESTLESS: Duration = Duration::from_millis(500);

pub(super) struct Sampler {
    pub(super) last_activity: Instant,
    last_request: Instant,
    pub(super) next_look: Option<Instant>,
    /// Whether the next wait that is seen is a new one. A person's typing or a redrawn clock is not.
    is_new_wait: bool,
    /// Whether input was sent that nothing has answered yet.
    awaits_output: bool,
    /// When the command or its latest input came, and whether that was an escape.
    last_input: (Instant, bool),
    /// The last program that was seen reading, and whether it has waited.
    reader: Option<(Pid, Editor, bool)>,
    waits: u64,
}

impl Sampler {
    pub(super) fn new() -> Self {
        let now = Instant::now();
        Self {
            last_activity: now,
            last_request: now,
            next_look: Some(now + FIRST_LOOK),
            is_new_wait: true,
            awaits_output: false,
            last_input: (now, false),
            reader: None,
            waits: 0,
        }
    }

    pub(super) fn saw_output(&mut self, ends_line: bool) {
        self.last_activity = Instant::now();
        self.next_look = Some(self.last_activity + FIRST_LOOK);
        self.is_new_wait |= ends_line;
        self.awaits_output = false;
    }

    pub(super) fn is_about_to_look(&self) -> bool {
        self.next_look == Some(self.last_activity + FIRST_LOOK)
    }

    pub(super) fn saw_input(&mut self, is_escape: bool) {
        self.saw_output(true);
        (self.awaits_output, self.last_input) = (true, (self.last_activity, is_escape));
    }

    pub(super) fn begin_command(&mut self) {
        self.saw_input(false);
        self.reader = None;
    }

    pub(super) fn awaits_reaction(&self) -> bool {
        self.awaits_output
    }

    pub(super) fn editor(&self) -> Editor {
        self.reader.map_or(Editor::Other, |(_, editor, _)| editor)
    }

    pub(super) fn stop(&mut self, status: &mut Status) {
        self.next_look = None;
        (status.waiting, status.secret, status.foreground) = (None, false, None);
    }

    /// A wait that was seen before the latest activity no longer holds.
    pub(super) fn expire(&self, status: &mut Status) {
        if self.is_new_wait {
            status.waiting = None;
        }
    }

    /// A server has shown interest, so looks become frequent again.
    pub(super) fn saw_request(&mut self) {
        self.last_request = Instant::now();
        let soon = self.last_request + STEADY_INTERVAL;
        self.next_look = Some(self.next_look.map_or(soon, |planned| planned.min(soon)));
    }

    pub(super) fn quiet_time(&self) -> Duration {
        self.last_activity.elapsed()
    }

    pub(super) fn plan_next_look(&mut self, has_driver: bool, now: Instant) {
        let quiet = now - self.last_activity;
        let grown = quiet.min(now - self.last_request) / INTERVAL_SHARE;
        let interval = quiet.clamp(FIRST_LOOK, STEADY_INTERVAL).max(grown);
        self.next_look = (has_driver || quiet < UNDRIVEN_LOOKING).then(|| now + interval);
    }

    /// Records that a program waits. Returns whether that is a new wait, which gets a new number.
    pub(super) fn saw_wait(&mut self, status: &mut Status) -> bool {
        let is_new = std::mem::take(&mut self.is_new_wait) || status.waiting.is_none();
        if is_new {
            self.waits += 1;
            status.waiting = Some(self.waits);
        }
        if let Some((_, _, has_waited)) = &mut self.reader {
            *has_waited = true;
        }
        is_new
    }

    /// Finds the program in front. Notes its name in `status`, and whether it asks for a password.
    pub(super) fn look(
        &mut self,
        shell: &Shell,
        terminal: &Terminal,
        status: &mut Status,
    ) -> Front {
        let front = if shell.is_remote() {
            Front::remote()
        } else {
            let looks_outside = self.quiet_time() >= STEADY_INTERVAL || self.reader.is_some();
            Front::find(shell.pid, terminal, looks_outside)
        };
        let name = front.name.as_deref().unwrap_or_default();
        status.secret = terminal.hides_input()
            || name.starts_with("pinentry")
            || (front.is_relayed && output::asks_for_secret(terminal.capture.cleaner.line()));
        status.foreground.clone_from(&front.name);
        let reads = matches!(front.reading, Reading::Blocked | Reading::Listening(_));
        let is_new = |pid: &Pid| reads && self.reader.is_none_or(|(known, ..)| known != *pid);
        if let Some(pid) = front.pid.filter(is_new) {
            let editor = match is_shell(name) || waiting::has_readline(pid) {
                true if name.contains("python") => Editor::Python,
                true => Editor::Readline,
                false => Editor::Other,
            };
            self.reader = Some((pid, editor, false));
        }
        front
    }

    pub(super) fn is_waiting(&self, front: &Front, terminal: &Terminal, status: &Status) -> bool {
        let (line, (input_at, after_escape)) = (terminal.capture.cleaner.line(), self.last_input);
        // sudo cannot be looked into, so a password prompt is known by the terminal's mode alone.
        if terminal.hides_input() && !line.is_empty() && !self.awaits_output {
            return true;
        }
        let signs = Signs {
            reading: front.reading,
            is_relayed: front.is_relayed,
            has_readline: self
                .editor()
                .is_readline(terminal.emulator.brackets_pastes()),
            mode: terminal.mode(),
            is_full_screen: terminal.full_screen.is_some(),
            hides_cursor: terminal.emulator.hides_cursor(),
            line,
            is_interactive: self.reader.is_some_and(|(_, _, has_waited)| has_waited),
            awaits_reaction: self.awaits_output,
            after_escape,
        };
        let Some(needed) = signs.quiet_needed() else {
            return false;
        };
        let restless = RESTLESS
            + if after_escape {
                ESCAPE_TIME + SLACK
            } else {
                Duration::ZERO
            };
        (status.waiting.is_some() && !self.is_new_wait)
            || self.quiet_time() >= needed
            || (signs.is_full_screen && input_at.elapsed() >= restless)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn looks_grow_rarer_with_silence_and_stop_without_a_driver() {
        let ms = Duration::from_millis;
        for (quiet, asked_at, has_driver, interval) in [
            (4, 0, true, Some(4)),
            (500, 0, false, Some(50)),
            (1600, 0, true, Some(100)),
            (1600, 0, false, None),
            (16_000_000, 0, true, Some(1_000_000)),
            (16_000, 15_990, true, Some(50)),
        ] {
            let mut sampler = Sampler::new();
            sampler.last_request += ms(asked_at);
            let now = sampler.last_activity + ms(quiet);
            sampler.plan_next_look(has_driver, now);
            assert_eq!(sampler.next_look.map(|at| at - now), interval.map(ms));
        }
    }
}
