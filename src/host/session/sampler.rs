//! Noticing that a program waits for input, and that the shell is no longer ours.

use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};

use super::Session;
use super::dialogue::Stage;
use crate::host::os::{processes, waiting};
use crate::policy;
use crate::state::Status;

/// After any activity the host looks at doubling intervals, and then rests until it is asked.
const FIRST_LOOK: Duration = Duration::from_micros(500);
const LAST_LOOK: Duration = Duration::from_secs(1);
/// On a remote host only the screen can be seen, so a prompt has to stand this long.
const REMOTE_QUIET: Duration = Duration::from_millis(250);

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
        let line = self
            .terminal
            .capture
            .cleaner
            .line()
            .trim_end()
            .to_lowercase();
        let asks = line.ends_with([':', '?', '>', '$', '#', ']', ')']);
        let secret = asks
            && ["password", "passphrase", "pin:", "pin ", "code", "token"]
                .iter()
                .any(|word| line.contains(word));
        let settled = quiet >= REMOTE_QUIET && !self.sampler.awaits_output;
        (
            settled && (asks || self.terminal.emulator.is_full_screen()),
            secret || self.terminal.hides_input(),
        )
    }

    /// Something waits for input. If that is a shell without our hooks, gives it hooks or replaces it.
    fn recover(&mut self) -> bool {
        if self.shell.is_remote() || self.dialogue.hush.is_some() || self.terminal.line_mode().0 {
            return false;
        }
        let ours_in_front = self.terminal.foreground_group() == Some(self.shell.pid);
        if ours_in_front && self.shell.adopt_replacement() {
            if self.dialogue.stage == Stage::Running {
                self.note("the shell replaced itself, so there is no exit code; the session goes on in the new shell");
                self.close_run(None, None);
                self.dialogue.enter(Stage::Closing, None);
            }
            self.type_hushed(&self.shell.load_hooks());
            return true;
        }
        let other_shell = self
            .status
            .foreground
            .as_deref()
            .filter(|name| policy::is_shell(name) || name.starts_with("tmux"));
        let diverted = self.dialogue.stage == Stage::Starting
            && (!ours_in_front || self.shell.replacement().is_some());
        let Some(other) = other_shell.filter(|_| diverted && self.shell.reads_rc) else {
            return false;
        };
        let notice = format!(
            "\nmcp-wezterm: an rc file started {}, so this session runs without rc files. Have it skip that when MCP_WEZTERM_SESSION is set.\n",
            crate::text::inert(other)
        );
        self.terminal.print(&notice);
        self.saw_output = true;
        (self.shell.reads_rc, self.respawn) = (false, true);
        processes::signal(&processes::family(vec![self.shell.pid]), Signal::HUP);
        true
    }
}
