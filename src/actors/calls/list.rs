//! `list_sessions`.

use percent_encoding::percent_decode_str;
use serde::Serialize;

use super::Terminals;
use super::start::backend;
use crate::actors::supervisor::Target;
use crate::error::Result;
use crate::state::{Kind, Pane, ReportedStatus, SessionId, SessionInfo, Status};
use crate::text::{excerpt, inert};
use crate::wezterm::Listed;

/// A session as listings show it. Its text is inert.
#[derive(Serialize)]
pub(crate) struct Listing {
    pub(crate) session_id: SessionId,
    pub(crate) kind: Kind,
    pub(crate) name: Option<String>,
    pub(crate) wezterm_pane_id: Option<u64>,
    backend: &'static str,
    pub(crate) host: Option<String>,
    pub(crate) cwd: Option<String>,
    pub(crate) profile: String,
    confined: bool,
    pub(crate) status: ReportedStatus,
    pub(crate) command: Option<String>,
    pub(crate) exit_code: Option<i32>,
    created_at: String,
    last_used_at: String,
}

impl Listing {
    pub(crate) fn new(about: SessionInfo, status: &Status) -> Self {
        let (standing, exit_code) = status.reported(about.kind);
        Self {
            session_id: about.id,
            kind: about.kind,
            name: about.name,
            wezterm_pane_id: status.pane.as_ref().map(|pane| pane.id),
            backend: backend(status.pane.as_ref()),
            host: about.host,
            cwd: status.cwd.as_deref().map(inert),
            profile: about.profile,
            confined: about.confined,
            status: standing,
            command: status
                .run
                .as_ref()
                .and_then(|run| run.command.as_deref())
                .map(inert),
            exit_code,
            created_at: about.created_at.to_string(),
            last_used_at: status.used_at.to_string(),
        }
    }
}

#[derive(Serialize)]
struct ForeignPane {
    wezterm_pane_id: u64,
    title: String,
    cwd: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct Listings {
    sessions: Vec<Listing>,
    #[serde(skip_serializing_if = "Option::is_none")]
    panes: Option<Vec<ForeignPane>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

pub(super) fn folder_of(pane: &Listed) -> Option<String> {
    let host_and_path = pane.cwd.as_ref()?.strip_prefix("file://")?;
    Some(inert(
        &percent_decode_str(&host_and_path[host_and_path.find('/')?..]).decode_utf8_lossy(),
    ))
}

impl Terminals {
    pub(crate) async fn list_sessions(
        &self,
        include_ended: bool,
        include_panes: bool,
    ) -> Result<Listings> {
        let mut all: Vec<_> = self
            .survey()
            .await?
            .into_iter()
            .map(|probe| (probe.file.about, probe.file.status))
            .collect();
        for pane in self.supervisor.adopted().await? {
            let place = pane.wezterm.pane(pane.pane);
            all.push((
                pane.about.clone(),
                Status {
                    pane: Some(place),
                    used_at: pane.about.created_at,
                    ..Status::default()
                },
            ));
        }
        let (mut panes, mut note) = (None, None);
        if include_panes {
            let taken: Vec<_> = all
                .iter()
                .filter_map(|(_, status)| status.pane.as_ref())
                .collect();
            let found = self.foreign_panes(&taken).await;
            note = found
                .as_ref()
                .err()
                .map(|error| format!("no panes: {}", error.message));
            panes = Some(found.unwrap_or_default());
        }
        all.retain(|(about, status)| {
            (include_ended || !status.is_ended())
                && self.config().profile(Some(&about.profile)).is_ok()
        });
        for (about, status) in all
            .iter_mut()
            .filter(|(about, status)| about.kind == Kind::Job && !status.is_ended())
        {
            if let Some(Target::Hosted(_)) = self.supervisor.find(about.id.as_str()).await? {
                status.pane = self.jobs_pane.open_feed().map(|feed| feed.pane);
            }
        }
        Ok(Listings {
            sessions: all
                .into_iter()
                .map(|(about, status)| Listing::new(about, &status))
                .collect(),
            panes,
            note,
        })
    }

    async fn foreign_panes(&self, taken: &[&Pane]) -> Result<Vec<ForeignPane>> {
        let (wezterm, mut panes) = self.wezterm.find().await?;
        panes.retain(|pane| !pane.is_ours() && !taken.iter().any(|own| wezterm.is_pane(pane, own)));
        let describe = |pane: &Listed| ForeignPane {
            wezterm_pane_id: pane.pane_id,
            title: excerpt(if pane.tab_title.is_empty() {
                &pane.title
            } else {
                &pane.tab_title
            }),
            cwd: folder_of(pane),
        };
        Ok(panes.iter().map(describe).collect())
    }
}
