//! A typed line that names no known command may be a password. Its record gets the text once it has run something.

use std::time::Duration;

use super::state::Session;
use crate::clock::Moment;
use crate::keeper::{records, spawn};
use crate::store::audit::{self, Record};

/// A shell's exit codes for a command that it cannot run, or cannot find.
const NOT_RUN: [i32; 2] = [126, 127];
/// No shell takes this long to find that out.
const LOOKUP_TIME: Duration = Duration::from_secs(15);

impl Session {
    /// For a command that has started, and is running or has just ended.
    pub(super) fn disclose_if_run(&mut self) {
        let Some(run) = self.status.run.as_mut().filter(|run| run.is_withheld) else {
            return;
        };
        let has_run = match run.end {
            Some(_) => {
                run.changes.is_some() || !run.exit_code.is_some_and(|it| NOT_RUN.contains(&it))
            }
            None => (run.started_at).is_some_and(|at| Moment::now().since(at) >= LOOKUP_TIME),
        };
        if has_run && let Some(id) = run.label.audit_id.clone() {
            let text = std::mem::take(&mut self.withheld_command);
            (run.command, run.is_withheld) = (Some(spawn::listed(&text)), false);
            let command = audit::command_text(&text, false);
            records::write(&self.shell.spec, Record::Shown { id, command });
        }
    }
}
