//! `start_session`.

use std::time::Duration;

use serde::Serialize;
use tokio::time::timeout_at;

use super::{Launch, Terminals};
use crate::actors::call::Call;
use crate::actors::policy::{Proposal, ProposalKind};
use crate::actors::session::{Origin, SessionHandle};
use crate::error::{Code, Result};
use crate::ssh::Route;
use crate::state::{Kind, Pane, ReportedStatus, SessionId};

/// How long `start_session` waits to see whether ssh gets through.
const CONNECT_PATIENCE: Duration = Duration::from_secs(25);

#[derive(Serialize)]
pub(crate) struct Opened {
    session_id: SessionId,
    wezterm_pane_id: Option<u64>,
    backend: &'static str,
    profile: String,
    confined: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<ReportedStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

pub(super) fn backend(pane: Option<&Pane>) -> &'static str {
    if pane.is_some() {
        "wezterm"
    } else {
        "embedded"
    }
}

/// Waits for the remote shell's first prompt, or for a question from ssh.
async fn connect(call: &Call, session: &SessionHandle) -> Result<ReportedStatus> {
    match session.settle(call.within(Some(CONNECT_PATIENCE))).await? {
        ReportedStatus::Ended => Err(session.context().await?.ended()),
        status => Ok(status),
    }
}

impl Terminals {
    pub(crate) async fn start_session(
        &self,
        call: &Call,
        launch: Launch,
        name: Option<String>,
    ) -> Result<Opened> {
        let (profile, mut proposal) = self.propose(launch, String::new())?;
        let mut spec = self
            .plan(Kind::Session, name, profile, &mut proposal)
            .await?;
        let cleared = self
            .gate
            .clear(
                call,
                Proposal {
                    kind: ProposalKind::Session,
                    ..proposal
                },
            )
            .await?;
        // A connection of its own: it outlives this server, and ssh may have questions for the person.
        spec.route = cleared.proposal.host.clone().map(|destination| Route {
            destination,
            config: self.config().ssh_config.clone(),
            control: spec.folder.path().join("ssh"),
        });
        let about = spec.about.clone();
        let session = self
            .supervisor
            .open(about.clone(), Origin::Session(spec))
            .await?;
        session.context().await?;
        let (pane, mut note) = self.first_pane(call, &session).await?;
        let status = if about.host.is_some() {
            Some(connect(call, &session).await?)
        } else {
            None
        };
        if status == Some(ReportedStatus::WaitingInput) {
            note = Some("ssh is asking a question that only the person can answer, in the pane or with `mcp-wezterm attach`; read_output with wait_s waits for that".into());
        } else if !about.confined && profile.wants_confinement() {
            note.get_or_insert_with(|| {
                "the kernel does not confine this session; only the lists apply".into()
            });
        }
        Ok(Opened {
            session_id: about.id,
            wezterm_pane_id: pane.as_ref().map(|pane| pane.id),
            backend: backend(pane.as_ref()),
            profile: about.profile,
            confined: about.confined,
            status,
            note,
        })
    }

    /// The pane, or why there is none.
    async fn first_pane(
        &self,
        call: &Call,
        session: &SessionHandle,
    ) -> Result<(Option<Pane>, Option<String>)> {
        if !self.wezterm.is_wanted() {
            return Ok((None, None));
        }
        match timeout_at(call.deadline, session.show(false)).await {
            Ok(Ok(pane)) => Ok((Some(pane), None)),
            Ok(Err(error))
                if self.wezterm.is_required() && error.code == Code::WeztermUnavailable =>
            {
                session.kill().await.and(Err(error))
            }
            Ok(Err(error)) => Ok((
                None,
                Some(format!("the session has no pane: {}", error.message)),
            )),
            Err(_) => Ok((
                None,
                Some("WezTerm is slow, so the session has no pane yet".into()),
            )),
        }
    }
}
