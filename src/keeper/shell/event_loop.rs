//! A session's event loop: terminal, signals, clients and timers.

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::event::PollFlags;

use super::prompt::Stage;
use super::state::{Session, StopCause};
use crate::keeper::changes;
use crate::keeper::duties::refuse_start;
use crate::keeper::end::ON_REQUEST;
use crate::keeper::protocol::{Answer, FIRST_ID, Spec};
use crate::keeper::wire::Connection;
use crate::sys;
use crate::sys::resources::release_memory;
use crate::sys::signals::Signals;

/// How much of a flood of output may wait to be written to the log.
const MAX_DELAYED_BYTES: usize = 8 * 1024;
const SLEEP_AFTER: Duration = Duration::from_millis(250);

/// Returns when the shell and everything that it started have ended.
pub(in crate::keeper) fn serve(
    spec: Spec,
    mut server: Connection,
    signals: &Signals,
) -> io::Result<()> {
    let folder = spec.folder.clone();
    let mut session = match Session::start(spec) {
        Ok(session) => session,
        Err(error) => {
            refuse_start(&folder, &mut server, error);
            return Ok(());
        }
    };
    let server = session.clients.add_driver(server);
    session.reply(server, FIRST_ID, Ok(Answer::Done));
    // What was read together with the `Start` request would not wake the loop.
    session.take_requests();
    while session.protocol.stage() != Stage::Ended || !session.duties.is_childless {
        session.turn(signals)?;
    }
    changes::close(session.shell.sandbox.as_ref());
    let _ = std::fs::remove_dir_all(folder.scratch());
    let _ = std::fs::remove_dir_all(folder.shell());
    let removed = std::fs::remove_file(folder.socket());
    // Release the lock before the sockets close, so that a client which sees them close finds no keeper.
    drop(session.status_file);
    removed
}

impl Session {
    fn turn(&mut self, signals: &Signals) -> io::Result<()> {
        let mut interests = vec![(signals.as_fd(), PollFlags::IN)];
        interests.extend(self.terminal.interest());
        let clients_from = interests.len();
        interests.extend(self.clients.interests());
        let clients_end = interests.len();
        interests.extend(self.questions().map(|asked| (asked.as_fd(), PollFlags::IN)));
        let ready = sys::wait(&interests, self.next_alarm())?;

        if ready[1..clients_from].iter().any(|ready| !ready.is_empty()) {
            self.read_terminal();
            self.terminal.flush_input();
        }
        if !ready[0].is_empty() {
            self.on_signals(&signals.take());
        }
        self.clients.pump(&ready[clients_from..clients_end]);
        let person_typed = self.take_requests();
        self.on_time();
        self.release_keys();
        self.pass_on_questions();
        // In a flood the log is written in large pieces. The sampler's next look ends the delay.
        let only_output = ready
            .iter()
            .enumerate()
            .all(|(index, ready)| ready.is_empty() != (index == 1));
        let may_delay = only_output && self.may_delay_log();
        let ended = self.protocol.stage() == Stage::Ended;
        self.clients
            .update_viewers(&mut self.terminal, ended || person_typed);
        if ended {
            self.clients.dismiss_viewers();
        }
        self.clients.remove_closed();
        self.end_if_unreachable();
        if may_delay {
            return Ok(());
        }
        let changed = self.publish();
        if let Some(event) = self.duties.report(&self.status, changed) {
            self.clients.tell_driver(&event);
        }
        self.confirm_stop();
        Ok(())
    }

    fn may_delay_log(&self) -> bool {
        let is_awaited = self.duties.watched.is_some() || self.status.waiting.is_some();
        self.protocol.stage() == Stage::Running
            && !is_awaited
            && self.sampler.is_about_to_look()
            && self.terminal.capture.cleaner.undrained_bytes() < MAX_DELAYED_BYTES
    }

    fn on_signals(&mut self, signals: &[i32]) {
        let exit_code = self.duties.on_signals(signals, self.shell.pid);
        // At a shutdown the shell's signal may come before the keeper's own.
        let is_shut_down = signals.contains(&libc::SIGTERM)
            || (exit_code == Some(128 + libc::SIGHUP) && !self.status.killed);
        if is_shut_down && !self.duties.is_killed_on_request {
            self.status.interrupt();
        }
        if exit_code.is_some() {
            self.on_shell_exit(exit_code);
        }
        if signals.contains(&ON_REQUEST.as_raw()) {
            self.read_notice();
        }
        if signals.contains(&libc::SIGTERM) {
            self.kill();
        }
        if signals.contains(&libc::SIGIO) {
            self.on_removal();
        }
    }

    /// When a session at its prompt is to give back the memory that it can do without.
    fn sleep_time(&self) -> Option<Instant> {
        let may_sleep = self.protocol.stage() == Stage::Prompt
            && self.terminal.feed.is_none()
            && self.terminal.emulator.can_sleep();
        may_sleep.then(|| self.last_change.max(self.sampler.last_activity) + SLEEP_AFTER)
    }

    fn next_stop_check(&self) -> Option<Instant> {
        Some(self.stopping.as_ref()?.escalation.next_check())
    }

    fn next_alarm(&self) -> Option<Instant> {
        let alarms = [
            self.deadline,
            self.protocol.deadline(),
            self.keys.pause_end(),
            (self.terminal.full_screen.as_ref()).and_then(|full| full.copy_due),
            self.sampler.next_look,
            self.next_stop_check(),
            self.clients.next_frame_due(&self.terminal),
            self.idle_deadline(),
            self.files_check,
            self.terminal.capture.release_at,
            self.sleep_time(),
        ];
        alarms.into_iter().flatten().min()
    }

    fn on_time(&mut self) {
        let now = Instant::now();
        let is_due = |alarm: Option<Instant>| alarm.is_some_and(|alarm| alarm <= now);
        for action in self.protocol.on_time(now) {
            self.perform(action);
        }
        if let Some(cause) = self
            .stop_at_start
            .take()
            .or(is_due(self.deadline).then_some(StopCause::Timeout))
        {
            self.stop_command(cause);
        }
        if is_due(self.next_stop_check()) && self.continue_stop() {
            self.on_shell_exit(None);
            self.duties.is_childless = true;
        }
        if is_due(self.sampler.next_look) {
            self.sample();
        }
        self.terminal.copy_screen_if_due(now);
        if self.files_check.take_if(|at| *at <= now).is_some() {
            self.check_files();
        }
        if is_due(self.sleep_time()) {
            self.terminal.emulator.sleep();
            self.buffer = Vec::new();
            release_memory();
        }
        if is_due(self.idle_deadline()) {
            self.on_idle();
        }
    }
}
