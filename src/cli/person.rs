//! Whether the person runs this subcommand, or an agent's command does.

use crate::environment::{SESSION_VARIABLE, variable};
use crate::error::{Code, Result};
use crate::store::audit::{self, Decision};
use crate::store::{Intervention, SessionInfo, StateFolder, StatusFile};
use crate::sys::lineage;

/// Who decided, in the audit log.
pub(super) const BY_PERSON: &str = "command line";

/// The variable is for what a server starts without a keeper, such as the login shell.
pub(super) fn is_agents_command() -> bool {
    variable(SESSION_VARIABLE).is_some() || lineage::may_be_below_keeper()
}

/// Who runs this subcommand, for the audit log.
pub(super) fn caller() -> &'static str {
    if is_agents_command() {
        "an agent's command"
    } else {
        BY_PERSON
    }
}

/// For each subcommand that gives agents more than they had, or speaks to them for the person.
pub(super) fn require_person(subcommand: &str) -> Result<()> {
    if is_agents_command() {
        return Err(Code::Denied.because(format!(
            "`{subcommand}` does not run from an agent's command or session. The person has to run it in a terminal of their own"
        )));
    }
    Ok(())
}

/// A kill or takeover goes ahead even if it cannot be recorded: the disk may be why it is needed.
pub(super) fn record_act(state: &StateFolder, session: &SessionInfo, action: &str, by: &str) {
    let _ = audit::append_act(state, Decision::act_on(session, action, by), false);
}

/// The same for a kill or stop, which names the command that was running in `hit`.
pub(super) fn record_ending(
    state: &StateFolder,
    hit: &StatusFile,
    action: &str,
    notice: Option<&Intervention>,
) {
    let record = Decision {
        during: (hit.status.current()).and_then(|run| run.label.audit_id.clone()),
        reason: audit::reason_text(notice.and_then(|it| it.reason.as_ref())),
        ..Decision::act_on(&hit.about, action, caller())
    };
    let _ = audit::append_act(state, record, false);
}
