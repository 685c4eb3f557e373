//! Noticing that a program waits for input.

use std::time::{Duration, Instant};

use rustix::process::Pid;

use super::shell::Shell;
use super::terminal::Terminal;
use crate::output;
use crate::state::Status;
use crate::sys::{processes, waiting};

/// After output or input, the interval between looks doubles from this up to [`STEADY_INTERVAL`].
const FIRST_LOOK: Duration = Duration::from_millis(1);
const STEADY_INTERVAL: Duration = Duration::from_millis(50);
/// Later it is this share of the time since the last output, input or request.
const INTERVAL_SHARE: u32 = 16;
/// With no server to tell, looking stops after this much quiet.
const UNDRIVEN_LOOKING: Duration = Duration::from_secs(1);
/// On a remote host only the screen can be seen, so a prompt has to stand this long.
const REMOTE_QUIET: Duration = Duration::from_millis(250);

pub(super) struct Sampler {
    last_activity: Instant,
    last_request: Instant,
    pub(super) next_look: Option<Instant>,
    /// Whether the next wait that is seen is a new one. A person's typing or a redrawn clock is not.
    is_new_wait: bool,
    /// Whether input was sent that nothing has answered yet.
    awaits_output: bool,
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

    pub(super) fn saw_input(&mut self) {
        self.saw_output(true);
        self.awaits_output = true;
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

    /// Records that a program waits. A new wait gets a new number.
    pub(super) fn saw_wait(&mut self, status: &mut Status) {
        if std::mem::take(&mut self.is_new_wait) || status.waiting.is_none() {
            self.waits += 1;
            status.waiting = Some(self.waits);
        }
    }

    /// Returns whether the program in front seems to wait for input. Notes its name in `status`,
    /// and whether it asks for a password.
    pub(super) fn look(&self, shell: &Shell, terminal: &Terminal, status: &mut Status) -> bool {
        if shell.is_remote() {
            self.look_at_screen(terminal, status)
        } else {
            self.look_at_processes(shell, terminal, status)
        }
    }

    fn look_at_processes(&self, shell: &Shell, terminal: &Terminal, status: &mut Status) -> bool {
        let group = terminal.foreground_group();
        let in_front = |pid: Pid| {
            processes::stat(pid)
                .filter(|stat| stat.group == group)
                .map(|stat| (pid, stat.name))
        };
        let mut front: Vec<_> = processes::family(vec![shell.pid])
            .into_iter()
            .filter_map(in_front)
            .collect();
        let reader = front
            .iter()
            .position(|(pid, _)| waiting::reads_terminal(*pid, &terminal.path));
        // The shell itself is in front only for want of job control, or of any other program.
        let named = reader
            .or(front.iter().position(|(pid, _)| *pid != shell.pid))
            .unwrap_or(0);
        // sudo cannot be looked into, so a password prompt is known by the terminal's mode alone.
        status.secret = terminal.hides_input();
        let hidden =
            status.secret && !terminal.capture.cleaner.line().is_empty() && !self.awaits_output;
        status.foreground = (!front.is_empty()).then(|| front.swap_remove(named).1);
        reader.is_some() || hidden
    }

    fn look_at_screen(&self, terminal: &Terminal, status: &mut Status) -> bool {
        status.foreground = Some("ssh".into());
        let line = terminal.capture.cleaner.line();
        status.secret = output::asks_for_secret(line) || terminal.hides_input();
        let settled = self.quiet_time() >= REMOTE_QUIET && !self.awaits_output;
        settled && (output::asks(line) || terminal.emulator.is_full_screen())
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
