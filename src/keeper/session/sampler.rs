//! Noticing that a program waits for input.

use std::time::{Duration, Instant};

use rustix::process::Pid;

use super::Session;
use super::dialogue::Stage;
use crate::output;
use crate::state::Status;
use crate::sys::{processes, waiting};

/// After any activity the keeper looks at doubling intervals, and then rests until it is asked.
const FIRST_LOOK: Duration = Duration::from_millis(1);
const LAST_LOOK: Duration = Duration::from_secs(1);
/// On a remote host only the screen can be seen, so a prompt has to stand this long.
const REMOTE_QUIET: Duration = Duration::from_millis(250);

const STARTING_QUIET: Duration = Duration::from_millis(100);

pub(super) struct Sampler {
    last_activity: Instant,
    pub(super) next_look: Option<Instant>,
    /// Whether the next wait that is seen is a new one. A person's typing or a redrawn clock is not.
    moved_on: bool,
    awaits_output: bool,
    waits: u64,
}

impl Sampler {
    pub(super) fn new() -> Self {
        let now = Instant::now();
        Self {
            last_activity: now,
            next_look: Some(now + FIRST_LOOK),
            moved_on: true,
            awaits_output: false,
            waits: 0,
        }
    }

    pub(super) fn saw_output(&mut self, ends_line: bool) {
        self.last_activity = Instant::now();
        self.next_look = Some(self.last_activity + FIRST_LOOK);
        self.moved_on |= ends_line;
        self.awaits_output = false;
    }

    pub(super) fn is_about_to_look(&self) -> bool {
        self.next_look == Some(self.last_activity + FIRST_LOOK)
    }

    pub(super) fn saw_input(&mut self) {
        self.saw_output(true);
        self.awaits_output = true;
    }

    pub(super) fn rest(&mut self, status: &mut Status) {
        self.next_look = None;
        (status.waiting, status.secret, status.foreground) = (None, false, None);
    }

    /// A wait that was seen before the latest activity no longer holds.
    pub(super) fn expire(&self, status: &mut Status) {
        if self.moved_on {
            status.waiting = None;
        }
    }
}

impl Session {
    pub(super) fn sample(&mut self) {
        if !matches!(self.dialogue.stage, Stage::Starting | Stage::Running) {
            return self.sampler.rest(&mut self.status);
        }
        let quiet = self.sampler.last_activity.elapsed();
        self.sampler.next_look =
            (quiet < LAST_LOOK).then(|| Instant::now() + quiet.max(FIRST_LOOK));

        let input_taken = !self.has_held_input() && !self.terminal.has_unread_input();
        let (blocked, secret) = if self.shell.is_remote() {
            self.sample_remote(quiet)
        } else {
            self.sample_local()
        };
        // The prompt has to be in the log before anyone is told.
        let waiting =
            blocked && input_taken && !self.terminal.has_unread_output() && self.stopping.is_none();
        // A shell that is starting up touches the terminal in ways that look like a question.
        let waiting = waiting
            && !self.respawn
            && (self.dialogue.stage == Stage::Running || quiet >= STARTING_QUIET);
        self.status.secret = secret;
        if !waiting || self.recover() {
            self.status.waiting = None;
        } else if std::mem::take(&mut self.sampler.moved_on) || self.status.waiting.is_none() {
            self.sampler.waits += 1;
            self.status.waiting = Some(self.sampler.waits);
        }
    }

    fn sample_local(&mut self) -> (bool, bool) {
        let group = self.terminal.foreground_group();
        let in_front = |pid: Pid| {
            processes::stat(pid)
                .filter(|stat| stat.group == group)
                .map(|stat| (pid, stat.name))
        };
        let mut front: Vec<_> = processes::family(vec![self.shell.pid])
            .into_iter()
            .filter_map(in_front)
            .collect();
        let reader = front
            .iter()
            .position(|(pid, _)| waiting::reads_terminal(*pid, &self.terminal.path));
        // The shell itself is in front only for want of job control, or of any other program.
        let named = reader
            .or(front.iter().position(|(pid, _)| *pid != self.shell.pid))
            .unwrap_or(0);
        // sudo cannot be looked into, so a password prompt is known by the terminal's mode alone.
        let secret = self.terminal.hides_input();
        let hidden = secret
            && !self.terminal.capture.cleaner.line().is_empty()
            && !self.sampler.awaits_output;
        self.status.foreground = (!front.is_empty()).then(|| front.swap_remove(named).1);
        (reader.is_some() || hidden, secret)
    }

    fn sample_remote(&mut self, quiet: Duration) -> (bool, bool) {
        self.status.foreground = Some("ssh".into());
        let line = self.terminal.capture.cleaner.line();
        let (asks, secret) = (output::asks(line), output::asks_for_secret(line));
        let settled = quiet >= REMOTE_QUIET && !self.sampler.awaits_output;
        (
            settled && (asks || self.terminal.emulator.is_full_screen()),
            secret || self.terminal.hides_input(),
        )
    }
}
