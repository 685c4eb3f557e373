//! Stopping a command, and ending the session.

use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, getpid};

use super::Session;
use super::dialogue::Stage;
use crate::output::page;
use crate::state::Stream;
use crate::sys::processes::{self, Escalation};

/// For the second channel to open, and the far side to go from TERM to KILL.
const REMOTE_STOP_TIME: Duration = Duration::from_secs(2);
const INTERRUPTED: i32 = 128 + libc::SIGINT;
/// ssh's own exit code for a failure, which a shell may use too.
const SSH_ERROR: i32 = 255;
const LINK_TROUBLE: [&str; 4] = [
    "closed by remote host",
    "Read from remote host",
    "Broken pipe",
    "not responding",
];
const LAST_WORDS_BYTES: u64 = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    Command,
    /// The shell, which has been hung up. What ignores that may stay, as in any terminal.
    Shell,
    Everything,
}

pub(super) struct Stopping {
    pub(super) scope: Scope,
    pub(super) escalation: Escalation,
    is_repeated: bool,
}

impl Stopping {
    fn new(scope: Scope, escalation: Escalation) -> Self {
        Self {
            scope,
            escalation,
            is_repeated: false,
        }
    }
}

impl Session {
    pub(super) fn stop_command(&mut self, timed_out: bool) {
        self.dialogue.deadline = None;
        if self.stopping.is_some() || self.status.current().is_none() {
            return;
        }
        if self.dialogue.stage == Stage::Triggered && self.dialogue.patience.is_some() {
            // It is about to start, and can be stopped properly then.
            self.stop_at_start = Some(timed_out);
            return;
        }
        self.status
            .run
            .iter_mut()
            .for_each(|run| run.timed_out = timed_out);
        if !matches!(self.dialogue.stage, Stage::Running | Stage::Triggered) {
            self.note(
                "the command was stopped before the shell was ready for it, and nothing of it ran",
            );
            return self.close_run(Some(INTERRUPTED), None);
        }
        let escalation = if self.shell.is_remote() {
            self.shell.stop_remote(false);
            Escalation::after(REMOTE_STOP_TIME)
        } else {
            let victims = self.victims(Scope::Command);
            self.interrupt_shell();
            Escalation::begin(&victims)
        };
        self.stopping = Some(Stopping::new(Scope::Command, escalation));
    }

    /// INT makes the shell drop the rest of the command. If that traps INT, URG has the hooks do it.
    fn interrupt_shell(&self) {
        for signal in [Signal::INT, Signal::URG] {
            processes::signal(&[self.shell.pid], signal);
        }
    }

    pub(super) fn hang_up(&mut self) {
        if self.dialogue.stage != Stage::Ended
            && self
                .stopping
                .as_ref()
                .is_none_or(|s| s.scope == Scope::Command)
        {
            self.status.killed = true;
            self.terminal.hang_up();
            self.stopping = Some(Stopping::new(
                Scope::Shell,
                Escalation::after(Duration::ZERO),
            ));
        }
    }

    pub(super) fn kill(&mut self) {
        if self
            .stopping
            .as_ref()
            .is_some_and(|stopping| stopping.scope == Scope::Everything)
        {
            return;
        }
        let live = self.dialogue.stage != Stage::Ended;
        self.status.killed |= live;
        let escalation = if live && self.shell.is_remote() && self.shell.remote_pid.is_some() {
            self.shell.stop_remote(true);
            Escalation::after(REMOTE_STOP_TIME)
        } else {
            // An interactive shell ignores TERM.
            let victims = self.victims(Scope::Everything);
            processes::signal(&victims, Signal::HUP);
            Escalation::begin(&victims)
        };
        self.stopping = Some(Stopping::new(Scope::Everything, escalation));
    }

    fn victims(&self, scope: Scope) -> Vec<Pid> {
        match scope {
            Scope::Everything => processes::descendants(),
            Scope::Shell => processes::children(getpid())
                .into_iter()
                .filter(|&pid| pid == self.shell.pid)
                .collect(),
            Scope::Command => {
                // An earlier job's child may have been orphaned since, but it keeps the job's group.
                let earlier = &self.dialogue.earlier;
                let in_front = self
                    .terminal
                    .foreground_group()
                    .filter(|&group| group != self.shell.pid);
                let is_earlier = |pid: &Pid| match processes::stat(*pid).and_then(|stat| stat.group)
                {
                    // `fg` has made it this command's.
                    group if group == in_front => false,
                    group => {
                        earlier.contains(pid) || group.is_some_and(|group| earlier.contains(&group))
                    }
                };
                processes::family(
                    self.shell
                        .offspring()
                        .into_iter()
                        .filter(|pid| !is_earlier(pid))
                        .collect(),
                )
            }
        }
    }

    pub(super) fn press_stop(&mut self) {
        let Some(mut stopping) = self.stopping.take() else {
            return;
        };
        let survivors = self.victims(stopping.scope);
        stopping.escalation.press(&survivors);
        let (scope, hopeless) = (stopping.scope, stopping.escalation.is_hopeless());
        let closed = self
            .status
            .run
            .as_ref()
            .is_some_and(|run| run.end.is_some());
        // A shell can miss a signal that comes just before it blocks, as in `read`.
        let is_stuck = scope == Scope::Command && !closed && stopping.escalation.is_overdue();
        if is_stuck
            && !self.shell.is_remote()
            && !std::mem::replace(&mut stopping.is_repeated, true)
        {
            self.interrupt_shell();
        }
        match scope {
            Scope::Command if closed && (survivors.is_empty() || hopeless) => {
                if !survivors.is_empty() {
                    self.note(processes::HOPELESS_NOTE);
                }
                self.status
                    .run
                    .iter_mut()
                    .for_each(|run| run.finished = true);
            }
            Scope::Command if hopeless => {
                self.note("the shell did not come back to its prompt when the command was stopped, so the session was hung up");
                self.hang_up();
            }
            Scope::Shell if self.dialogue.stage == Stage::Ended => {}
            Scope::Shell | Scope::Everything if hopeless => {
                self.on_shell_exit(None);
                self.has_children = false;
            }
            _ => self.stopping = Some(stopping),
        }
    }

    /// When the session has sat unused for too long, if it can be unused at all.
    pub(super) fn idle_deadline(&self) -> Option<Instant> {
        let unattended = self
            .clients
            .unattended_since()
            .filter(|_| self.dialogue.stage == Stage::Prompt)?;
        unattended
            .max(self.last_change)
            .checked_add(self.idle_ttl?)
            .filter(|_| self.stopping.is_none())
    }

    pub(super) fn on_idle(&mut self) {
        let has_jobs = if self.shell.is_remote() {
            self.dialogue.has_background
        } else {
            !self.shell.offspring().is_empty()
        };
        if has_jobs {
            self.last_change = Instant::now();
        } else {
            self.hang_up();
        }
    }

    pub(super) fn on_shell_exit(&mut self, code: Option<i32>) {
        if self.dialogue.stage == Stage::Ended {
            return;
        }
        self.drain_terminal();
        if std::mem::take(&mut self.respawn)
            && self.stopping.is_none()
            && self.shell.spawn(&self.terminal).is_ok()
        {
            self.has_children = true;
            return;
        }
        self.unhush();
        self.mark_output();
        self.status.failure = self
            .status
            .failure
            .take()
            .or_else(|| self.link_failure(code));
        let code = code.filter(|_| self.status.failure.is_none());
        let started = self
            .status
            .run
            .as_ref()
            .is_some_and(|run| run.start.is_some());
        self.close_run(code.filter(|_| started), None);
        self.status
            .run
            .iter_mut()
            .for_each(|run| run.finished = true);
        self.stopping
            .take_if(|stopping| stopping.scope != Scope::Everything);
        self.status.exit_code = code;
        self.dialogue.enter(Stage::Ended, None);
        self.terminal.hang_up();
    }

    /// ssh's last words tell its 255 from a shell's: "Connection to HOST closed." follows a proper exit.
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
        if self.dialogue.stage == Stage::Starting {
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
