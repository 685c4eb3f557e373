//! Bringing the state file into line with the keepers that are really there.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use super::retention::Ended;
use crate::actors::agent::OwnAgent;
use crate::clock::Moment;
use crate::error::{Error, Result};
use crate::store::{Changes, Saved, SessionId, StateFolder, agents, load_saved};

/// A folder without a status file that is older than this is not a session that is just starting.
const STILLBORN_AGE: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Default)]
pub(in crate::actors) struct Survey {
    pub(super) live: Vec<(SessionId, Option<String>)>,
    pub(super) ended: Vec<(SessionId, Ended)>,
    /// How many have ended that are left to the running servers which started them.
    pub(super) others_ended: usize,
    pub(super) corrections: Changes,
}

/// Panes need no reconciling: a keeper counts one as its own only while its viewer is connected.
pub(super) fn survey(folder: &StateFolder, max_log_bytes: u64, own: &OwnAgent) -> Result<Survey> {
    let unreadable =
        |cause| Error::storage(format_args!("read {}", folder.data().display()), &cause);
    folder.create().map_err(|cause| {
        Error::storage(format_args!("create {}", folder.data().display()), &cause)
    })?;
    // The state file is read before the folders, so that a session which starts in between is not taken for a
    // removed one.
    let mut saved = load_saved(folder);
    let mut survey = Survey::default();
    let mut without_status = BTreeSet::from_iter(folder.ids().map_err(unreadable)?);
    let probes = folder.survey().map_err(unreadable)?;
    // Agents are listed after sessions, since an agent registers before it starts any.
    let mut others = agents::live(folder);
    others.retain(|agent| Some(&agent.label) != own.label().as_ref());
    for probe in probes {
        let (about, mut status) = (probe.file.about, probe.file.status);
        // When a keeper died is not known, and its last command may have begun long before.
        if probe.lost_keeper {
            status.used_at = Moment::now();
        }
        without_status.remove(&about.id);
        let record = saved.remove(&about.id);
        let is_read = status.interrupted.is_none()
            && record
                .as_ref()
                .is_some_and(|record| status.is_read(about.kind, record.cursors));
        if !status.is_ended() {
            // Another project's names do not count here.
            survey.live.push((
                about.id.clone(),
                about.name.clone().filter(|_| own.sees(&about)),
            ));
        } else if others
            .iter()
            .any(|agent| Some(&agent.label) == about.agent.as_ref())
        {
            survey.others_ended += 1;
        } else if !probe.has_keeper {
            survey.ended.push((
                about.id.clone(),
                Ended::new(status.used_at, status.ends, max_log_bytes, is_read),
            ));
        }
        if record.is_none() {
            survey.corrections.insert(
                about.id.clone(),
                Some(Saved {
                    about,
                    cursors: [0; 2],
                }),
            );
        }
    }
    for id in without_status {
        saved.remove(&id);
        remove_if_stillborn(folder, &id);
    }
    survey
        .corrections
        .extend(saved.into_keys().map(|id| (id, None)));
    folder.clear_dead_sockets();
    Ok(survey)
}

/// Only an empty folder is removed: one that this version cannot read may be a newer release's session.
fn remove_if_stillborn(folder: &StateFolder, id: &SessionId) {
    let session = folder.session(id);
    let modified = fs::metadata(session.path()).and_then(|metadata| metadata.modified());
    if modified.is_ok_and(|time| Moment::now().since(time.into()) > STILLBORN_AGE) {
        let _ = fs::remove_dir(session.path());
    }
}
