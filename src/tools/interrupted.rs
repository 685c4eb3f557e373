//! Sessions and jobs that a reboot or a crash has ended, so that an agent can start again from there, and
//! those that the person has ended, so that it does not.

use std::cmp::Reverse;
use std::fmt::{self, Display};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use crate::clock::Moment;
use crate::store::{Interruption, SessionInfo, Status};
use crate::text::inert;

const MAX_SHOWN: usize = 20;
/// Of those that the person has ended, this many are named, for this long.
const MAX_BY_PERSON: usize = 3;
const BY_PERSON_TIME: Duration = Duration::from_secs(3600);
pub(super) const ADVICE: &str = "a reboot or crash interrupted these. start_session with the same cwd starts again from there; read_output has their output, and kill_session dismisses one";

#[derive(Serialize, JsonSchema)]
pub(super) struct Interrupted {
    session_id: String,
    kind: &'static str,
    name: Option<String>,
    agent: Option<String>,
    host: Option<String>,
    cwd: Option<String>,
    profile: String,
    /// The last one.
    command: Option<String>,
    was_running: bool,
}

pub(super) fn newest(all: &[(SessionInfo, Status)]) -> Vec<Interrupted> {
    let is_interrupted =
        |(_, status): &&(_, Status)| status.is_ended() && status.interrupted.is_some();
    let mut found: Vec<_> = all.iter().filter(is_interrupted).collect();
    found.sort_by_key(|(_, status)| Reverse(status.used_at));
    let describe = |(info, status): &(SessionInfo, Status)| Interrupted {
        session_id: info.id.to_string(),
        kind: info.kind.as_str(),
        name: info.name.clone(),
        agent: info.agent.clone(),
        host: info.host.clone(),
        cwd: status.cwd.as_deref().map(inert),
        profile: info.profile.clone(),
        command: (status.run.as_ref()).and_then(|run| run.command.as_deref().map(inert)),
        was_running: status.interrupted == Some(Interruption::Running),
    };
    found.into_iter().take(MAX_SHOWN).map(describe).collect()
}

/// A note on those that the person has ended lately, which would otherwise just be missing.
pub(super) fn by_person(all: &[(SessionInfo, Status)]) -> Option<String> {
    let ended = all
        .iter()
        .filter(|(_, status)| status.is_ended() && status.killed);
    let mut found: Vec<_> = ended
        .filter_map(|(info, status)| Some((info, status.intervention.as_ref()?)))
        .filter(|(_, act)| Moment::now().since(act.at) < BY_PERSON_TIME)
        .collect();
    found.sort_by_key(|(_, act)| Reverse(act.at));
    let notes = found.into_iter().take(MAX_BY_PERSON).map(|(info, act)| {
        let name = info.name.as_ref().map(|name| format!(" ({})", inert(name)));
        format!(
            "{} {}{} has ended: {act}",
            info.kind.as_str(),
            info.id,
            name.unwrap_or_default()
        )
    });
    notes.reduce(|one, other| format!("{one}; {other}"))
}

impl Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.session_id)?;
        let verb = if self.was_running {
            "running"
        } else {
            "idle after"
        };
        let parts = [
            ("named", &self.name),
            ("on", &self.host),
            ("in", &self.cwd),
            (verb, &self.command),
        ];
        for (label, value) in parts {
            value
                .iter()
                .try_for_each(|value| write!(f, ", {label} `{value}`"))?;
        }
        write!(f, ", profile `{}`", self.profile)
    }
}
