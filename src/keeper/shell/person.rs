//! What the person does to a session: keys that interrupt, closing its tab, `kill` and `stop`.

use super::prompt::Stage;
use super::state::{Scope, Session, StopCause, Stopping};
use crate::store::{Act, Intervention};
use crate::sys::processes::Escalation;

impl Session {
    pub(super) fn note_persons_keys(&mut self, keys: &[u8]) {
        let Some(act) = keys.iter().copied().find_map(Act::of_key) else {
            return;
        };
        let is_connecting = self.shell.is_remote() && self.protocol.stage() == Stage::Starting;
        let is_agents = (self.status.current()).is_some_and(|run| run.command.is_some());
        if (is_agents || is_connecting) && self.stopping.is_none() {
            self.status.intervene(Intervention::new(act, None));
        }
    }

    /// Acts on a notice of the command line's, if there is one.
    pub(super) fn read_notice(&mut self) {
        let Some(notice) = Intervention::posted(&self.shell.spec.folder) else {
            return;
        };
        if notice.act == Act::Stop {
            // The session lives on, so a later TERM may be a shutdown again.
            self.duties.is_killed_on_request = false;
            self.is_stop_awaited = true;
            return self.stop_agents_work(notice);
        }
        self.status.intervene(notice);
        self.kill();
    }

    /// Ends the agent's command and all that is in the background. A command of the person's own is left alone.
    fn stop_agents_work(&mut self, notice: Intervention) {
        if self.shell.is_remote() && self.protocol.stage() == Stage::Starting {
            // It has no shell to go back to, and its login prompt would go on asking for the person.
            self.status.intervene(Intervention {
                act: Act::Kill,
                ..notice
            });
            return self.kill();
        }
        let is_persons = (self.status.current()).is_some_and(|run| run.command.is_none());
        if is_persons || self.status.run.is_none() {
            return;
        }
        let is_remote = self.shell.is_remote();
        if is_remote && self.has_background {
            // On the far side, those can be found only as a part of the whole session.
            self.status.intervene(notice);
            return self.kill();
        }
        self.earlier_processes = self.startup_processes.clone().unwrap_or_default();
        let victims = match is_remote {
            true => Vec::new(),
            false => self.processes_to_stop(Scope::Command),
        };
        if self.status.current().is_none() && victims.is_empty() {
            return;
        }
        self.status.intervene(notice);
        self.stop_command(StopCause::Request);
        if !self.is_stopping() && !victims.is_empty() {
            self.stopping = Some(Stopping::new(Scope::Command, Escalation::begin(&victims)));
        }
    }

    fn is_stopping(&self) -> bool {
        self.stopping.is_some() || self.stop_at_start.is_some()
    }

    /// The command line waits for its notice to go.
    pub(super) fn confirm_stop(&mut self) {
        if !self.is_stopping() && std::mem::take(&mut self.is_stop_awaited) {
            Intervention::take_down(&self.shell.spec.folder);
        }
    }
}
