//! `focus_ui`, `attach_session` and `resume_last`.

use std::cmp::Reverse;

use serde::Serialize;

use super::Terminals;
use super::list::folder_of;
use crate::actors::adopted::Adopted;
use crate::actors::call::Call;
use crate::actors::policy::{Proposal, ProposalKind};
use crate::actors::supervisor::Target;
use crate::clock::Moment;
use crate::config::Shell;
use crate::error::{Code, Result};
use crate::state::{Kind, Pane, SessionId, SessionInfo};
use crate::wezterm::Instance;

#[derive(Serialize)]
pub(crate) struct Shown {
    ok: bool,
    session_id: SessionId,
    wezterm_pane_id: Option<u64>,
}

impl Shown {
    fn new(session_id: SessionId, wezterm_pane_id: Option<u64>) -> Self {
        Self {
            ok: true,
            session_id,
            wezterm_pane_id,
        }
    }
}

impl Terminals {
    pub(crate) async fn focus(&self, id: &str) -> Result<Shown> {
        let session = match self.locate(id, false).await? {
            Target::Hosted(session) => session,
            Target::Adopted(pane) => {
                return pane
                    .focus()
                    .await
                    .map(|()| Shown::new(pane.about.id.clone(), Some(pane.pane)));
            }
        };
        let context = session.context().await?;
        let pane = if context.about.kind == Kind::Job {
            let pane = self.jobs_pane.feed(&self.wezterm).await?.pane;
            Instance::of(&pane).await?.activate(pane.id).await?;
            pane
        } else {
            context.with_terminal()?;
            session.show(true).await?
        };
        Ok(Shown::new(session.id, Some(pane.id)))
    }

    pub(crate) async fn attach(&self, id: &str) -> Result<Shown> {
        self.drive(id, true).await
    }

    async fn drive(&self, id: &str, take_over: bool) -> Result<Shown> {
        match self.locate(id, take_over).await? {
            Target::Hosted(session) => match session.context().await? {
                context if context.status.is_ended() => Err(context.ended()),
                context => Ok(Shown::new(
                    context.about.id,
                    context.status.pane.map(|pane| pane.id),
                )),
            },
            Target::Adopted(pane) => Ok(Shown::new(pane.about.id.clone(), Some(pane.pane))),
        }
    }

    pub(crate) async fn resume_last(&self) -> Result<Shown> {
        let mut files: Vec<_> = self
            .survey()
            .await?
            .into_iter()
            .map(|probe| probe.file)
            .collect();
        files.retain(|file| file.about.kind == Kind::Session && !file.status.is_ended());
        files.sort_by_key(|file| Reverse((file.status.used_at, file.about.created_at)));
        for file in files {
            // One that is driven elsewhere, is outside --profiles or does not answer is passed over.
            if let Ok(shown) = self.drive(file.about.id.as_str(), false).await {
                return Ok(shown);
            }
        }
        Err(Code::UnknownSession.because("there is no live session that another server does not drive. Start one with start_session"))
    }

    /// A session's own pane stands for the session. Any other needs the person's yes.
    pub(crate) async fn attach_pane(
        &self,
        call: &Call,
        pane: u64,
        profile: Option<&str>,
    ) -> Result<Shown> {
        let profile = self.config().profile(profile)?;
        let (wezterm, panes) = self.wezterm.find().await?;
        let listed = panes.iter().find(|listed| listed.pane_id == pane);
        let is_it = |own: &Pane| listed.is_some_and(|listed| wezterm.is_pane(listed, own));
        if let Some(own) = self
            .survey()
            .await?
            .into_iter()
            .find(|probe| probe.file.status.pane.as_ref().is_some_and(is_it))
        {
            return self.attach(own.file.about.id.as_str()).await;
        }
        let listed = listed.filter(|listed| !listed.is_ours()).ok_or_else(|| {
            Code::UnknownSession.because(format!("WezTerm has no pane {pane} to adopt. list_sessions with include_panes shows those it has"))
        })?;
        let id = SessionId::new(Kind::Pane);
        // Its title is left out: a shell changes that all the time, and the question must stay the same.
        let proposal = Proposal {
            kind: ProposalKind::Adoption,
            text: format!("WezTerm pane {pane}"),
            cwd: folder_of(listed),
            profile: profile.name.clone(),
            session: Some(id.clone()),
            ..Proposal::default()
        };
        self.gate.clear(call, proposal).await?;
        let about = SessionInfo {
            id,
            kind: Kind::Pane,
            name: None,
            host: None,
            profile: profile.name.clone(),
            confined: false,
            shell: Shell::Bash,
            created_at: Moment::now(),
        };
        let adopted = self
            .supervisor
            .adopt(Adopted {
                about,
                wezterm,
                pane,
                terminal: listed.tty_name.clone(),
                line: Default::default(),
            })
            .await?;
        Ok(Shown::new(adopted.about.id.clone(), Some(pane)))
    }
}
