//! `list_sessions`: the sessions and jobs of the agent's project, and the panes that could be adopted.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::interrupted::{self, Interrupted};
use super::results::backend;
use super::tool::{Effect, Tool};
use crate::actors::Services;
use crate::approval::Call;
use crate::error::Result;
use crate::store::{SessionInfo, Status};
use crate::text::{excerpt, inert};
use crate::wezterm::Listed;

pub(crate) struct ListSessions;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Arguments {
    /// Also ended ones, whose output is still readable
    include_ended: Option<bool>,
    /// Also the person's own WezTerm panes, for attach_session
    include_panes: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Listings {
    sessions: Vec<Listing>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(default)]
    interrupted: Vec<Interrupted>,
    #[serde(skip_serializing_if = "Option::is_none")]
    panes: Option<Vec<ForeignPane>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct ForeignPane {
    wezterm_pane_id: u64,
    title: String,
    cwd: Option<String>,
}

impl Tool for ListSessions {
    const NAME: &str = "list_sessions";
    const DESCRIPTION: &str = "List this project's sessions and running jobs, with status, folder and command, and those that a reboot interrupted.";
    const EFFECT: Effect = Effect::Reads;
    type Arguments = Arguments;
    type Result = Listings;

    async fn call(services: &Services, _: &Call, given: Arguments) -> Result<Listings> {
        let mut all = services.supervisor.list().await?;
        let (mut panes, mut note) = (None, None);
        if given.include_panes == Some(true) {
            let found = foreign_panes(services, &all).await;
            note = found
                .as_ref()
                .err()
                .map(|error| format!("no panes: {}", error.message));
            panes = Some(found.unwrap_or_default());
        }
        all.retain(|(info, _)| services.config.profile(Some(&info.profile)).is_ok());
        let interrupted = interrupted::newest(&all);
        if !interrupted.is_empty() {
            note.get_or_insert(interrupted::ADVICE.into());
        }
        if given.include_ended != Some(true) {
            let notes = note.into_iter().chain(interrupted::by_person(&all));
            note = notes.reduce(|one, other| format!("{one}; {other}"));
        }
        all.retain(|(_, status)| given.include_ended == Some(true) || !status.is_ended());
        let sessions = all
            .into_iter()
            .map(|(info, status)| Listing::new(info, &status))
            .collect();
        Ok(Listings {
            sessions,
            interrupted,
            panes,
            note,
        })
    }
}

async fn foreign_panes(
    services: &Services,
    sessions: &[(SessionInfo, Status)],
) -> Result<Vec<ForeignPane>> {
    let (wezterm, mut panes) = services.wezterm.find().await?;
    let taken: Vec<_> = sessions
        .iter()
        .filter_map(|(_, status)| status.pane.as_ref())
        .collect();
    panes.retain(|pane| !pane.is_ours() && !taken.iter().any(|own| wezterm.is_pane(pane, own)));
    let describe = |pane: &Listed| ForeignPane {
        wezterm_pane_id: pane.pane_id,
        title: excerpt(if pane.tab_title.is_empty() {
            &pane.title
        } else {
            &pane.tab_title
        }),
        cwd: pane.folder(),
    };
    Ok(panes.iter().map(describe).collect())
}

/// A session as listings show it. Its text is inert.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Listing {
    pub(crate) session_id: String,
    pub(crate) kind: &'static str,
    pub(crate) name: Option<String>,
    pub(crate) agent: Option<String>,
    pub(crate) wezterm_pane_id: Option<u64>,
    backend: &'static str,
    pub(crate) host: Option<String>,
    pub(crate) cwd: Option<String>,
    pub(crate) profile: String,
    confined: bool,
    pub(crate) status: &'static str,
    pub(crate) command: Option<String>,
    pub(crate) exit_code: Option<i32>,
    created_at: String,
    last_used_at: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

impl Listing {
    pub(crate) fn new(info: SessionInfo, status: &Status) -> Self {
        let (reported, exit_code) = status.reported(info.kind);
        Self {
            session_id: info.id.to_string(),
            kind: info.kind.as_str(),
            name: info.name,
            agent: info.agent,
            wezterm_pane_id: status.pane.as_ref().map(|pane| pane.id),
            backend: backend(status.pane.as_ref()),
            host: info.host,
            cwd: status.cwd.as_deref().map(inert),
            profile: info.profile,
            confined: info.confined,
            status: reported.as_str(),
            command: status
                .run
                .as_ref()
                .and_then(|run| run.command.as_deref())
                .map(inert),
            exit_code,
            created_at: info.created_at.to_string(),
            last_used_at: status.used_at.to_string(),
            note: status.intervention.as_ref().map(ToString::to_string),
        }
    }
}
