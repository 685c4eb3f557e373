//! Stopping a command, and ending the session.

use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, getpid};

use super::prompt::Stage;
use super::state::{Scope, Session, StopCause, Stopping};
use crate::sys::processes::{self, Escalation};

/// The time for a second ssh channel to open, and for the remote host to go from TERM to KILL.
const REMOTE_STOP_TIME: Duration = Duration::from_secs(2);
const INTERRUPTED: i32 = 128 + libc::SIGINT;

impl Session {
    pub(super) fn stop_command(&mut self, cause: StopCause) {
        self.deadline = None;
        if self.stopping.is_some() || self.status.current().is_none() {
            return;
        }
        if self.protocol.stage() == Stage::Triggered && self.protocol.deadline().is_some() {
            // It is about to start, and can be stopped properly then.
            self.stop_at_start = Some(cause);
            return;
        }
        self.status
            .update_run(|run| run.timed_out = cause == StopCause::Timeout);
        if !matches!(self.protocol.stage(), Stage::Running | Stage::Triggered) {
            self.note(
                "the command was stopped before the shell was ready for it, and nothing of it ran",
            );
            return self.close_run(Some(INTERRUPTED), None);
        }
        let escalation = if self.shell.is_remote() {
            self.shell.stop_remote(false);
            Escalation::after(REMOTE_STOP_TIME)
        } else {
            let victims = self.processes_to_stop(Scope::Command);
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
        if self.protocol.stage() != Stage::Ended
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
        let live = self.protocol.stage() != Stage::Ended;
        self.status.killed |= live;
        let escalation = if live && self.shell.is_remote() && self.shell.remote_pid.is_some() {
            self.shell.stop_remote(true);
            Escalation::after(REMOTE_STOP_TIME)
        } else {
            // An interactive shell ignores TERM.
            let victims = self.processes_to_stop(Scope::Everything);
            processes::signal(&victims, Signal::HUP);
            Escalation::begin(&victims)
        };
        self.stopping = Some(Stopping::new(Scope::Everything, escalation));
    }

    pub(super) fn processes_to_stop(&self, scope: Scope) -> Vec<Pid> {
        match scope {
            Scope::Everything => processes::descendants(),
            Scope::Shell => processes::children(getpid())
                .into_iter()
                .filter(|&pid| pid == self.shell.pid)
                .collect(),
            Scope::Command => {
                // An earlier job's child may have been orphaned since, but it keeps the job's group.
                let earlier = &self.earlier_processes;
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
                        .started_processes()
                        .into_iter()
                        .filter(|pid| !is_earlier(pid))
                        .collect(),
                )
            }
        }
    }

    /// Takes a stop further. Returns whether it gave up on a shell that will not die.
    pub(super) fn continue_stop(&mut self) -> bool {
        let Some(mut stopping) = self.stopping.take() else {
            return false;
        };
        let survivors = self.processes_to_stop(stopping.scope);
        stopping.escalation.kill_if_overdue(&survivors);
        let (scope, gave_up) = (stopping.scope, stopping.escalation.has_given_up());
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
            Scope::Command if closed && (survivors.is_empty() || gave_up) => {
                if !survivors.is_empty() {
                    self.note(processes::GAVE_UP_NOTE);
                }
                self.status.update_run(|run| run.finished = true);
            }
            Scope::Command if gave_up => {
                self.note("the shell did not come back to its prompt when the command was stopped, so the session was hung up");
                self.hang_up();
            }
            Scope::Shell if self.protocol.stage() == Stage::Ended => {}
            Scope::Shell | Scope::Everything if gave_up => return true,
            _ => self.stopping = Some(stopping),
        }
        false
    }

    /// When the session has sat unused for too long, if it can be unused at all.
    pub(super) fn idle_deadline(&self) -> Option<Instant> {
        let unattended = self
            .clients
            .unattended_since()
            .filter(|_| self.protocol.stage() == Stage::Prompt)?;
        unattended
            .max(self.last_change)
            .checked_add(self.idle_ttl?)
            .filter(|_| self.stopping.is_none())
    }

    pub(super) fn on_idle(&mut self) {
        let has_jobs = if self.shell.is_remote() {
            self.has_background
        } else {
            !self.shell.started_processes().is_empty()
        };
        if has_jobs {
            self.last_change = Instant::now();
        } else {
            self.hang_up();
        }
    }
}
