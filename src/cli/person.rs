//! Whether the person runs this subcommand, or an agent's command does.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::environment::{SESSION_VARIABLE, variable};
use crate::error::{Code, Result};
use crate::reason::PersonsReason;
use crate::secrets::SharedFinder;
use crate::store::audit::{self, Decision};
use crate::store::{Intervention, SessionInfo, StateFolder, StatusFile, agents};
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

/// A reason goes to the agent and to the disk, so it loses the secrets of this process's variables, and those
/// that lie where the person or an agent works.
pub(super) fn without_secrets(state: &StateFolder, reason: PersonsReason) -> PersonsReason {
    let projects = agents::present(state)
        .into_iter()
        .filter_map(|it| it.project);
    let sessions = state.survey().unwrap_or_default().into_iter();
    let local = sessions.filter(|it| it.has_keeper && it.file.about.host.is_none());
    let folders = projects.chain(local.filter_map(|it| it.file.status.cwd));
    let folders: BTreeSet<_> = folders
        .map(PathBuf::from)
        .chain(std::env::current_dir())
        .collect();
    let home = std::env::home_dir().unwrap_or_default();
    let mut text = reason.as_str().to_owned();
    // One finder keeps only so many places, and searches all of them again for each new one.
    for folder in folders {
        let finder = SharedFinder::at(&home);
        let mut finder = finder.lock();
        finder.visit(&folder, "");
        text = finder.secrets().mask(&text);
    }
    text.into()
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
