//! How a session that is already there comes to this server: picked up, or adopted. Each is a task
//! of the supervisor's, which ends by having it open the session's actor.

use std::sync::Arc;

use crate::actors::services::Services;
use crate::actors::session::handle::{SessionHandle, StartMode};
use crate::approval::Call;
use crate::approval::proposal::{Proposal, ProposalKind};
use crate::background::blocking;
use crate::clock::Moment;
use crate::config::Shell;
use crate::error::{Code, Error, Result};
use crate::secrets::SharedFinder;
use crate::store::{Kind, SessionId, SessionInfo, StatusFile};
use crate::text::excerpt;
use crate::wezterm::AdoptedPane;

/// For a session that this server does not drive yet.
pub(super) async fn pick_up(
    services: Arc<Services>,
    call: Call,
    id_or_name: String,
    take_over: bool,
) -> Result<SessionHandle> {
    let unknown = Code::UnknownSession.because(format!(
        "there is no session `{}`; an ended one is cleared 24 h or 256 newer ones after it was read or its server exited, or by `mcp-wezterm prune`. list_sessions shows those that exist",
        excerpt(&id_or_name)
    ));
    let (state, wanted) = (services.state.clone(), id_or_name.clone());
    let found = blocking(move || {
        state
            .find(&wanted)
            .map_err(|cause| Error::storage("look for the session", &cause))
    })
    .await?;
    let is_meant = |file: &StatusFile| {
        file.about.id.as_str() == id_or_name || services.agent.sees(&file.about)
    };
    let mut files = found.into_iter().map(|probe| probe.file);
    let StatusFile {
        about: info,
        status,
        ..
    } = files.find(is_meant).ok_or(unknown)?;
    let profile = services.config.profile(Some(&info.profile))?;
    let is_anothers = profile.walls_allow_list()
        && !info.confined
        && !status.is_ended()
        && info.agent != services.agent.label();
    // An agent without a project gets the first that it uses.
    let is_foreign = info
        .belongs_to()
        .is_some_and(|project| !services.agent.project.claim(project))
        || !services.agent.sees(&info);
    if is_anothers || is_foreign {
        services
            .authorizer
            .authorize(&call, takeover(&info, status.cwd))
            .await?;
    }
    services
        .supervisor
        .open(info, StartMode::PickUp { take_over })
        .await
}

fn takeover(info: &SessionInfo, cwd: Option<String>) -> Proposal {
    let name = info.name.as_ref().map(|name| format!(" ({name})"));
    let project = info
        .belongs_to()
        .map(|project| format!(", of the project {}", project.root.display()));
    let host = info.host.as_ref().map(|host| format!(", on {host}"));
    let text = format!(
        "{} {}{}{}{}\nlast used by {}; it runs {} the walls",
        info.kind.as_str(),
        info.id,
        name.unwrap_or_default(),
        project.unwrap_or_default(),
        host.unwrap_or_default(),
        info.agent.as_deref().unwrap_or("an agent without a label"),
        if info.confined { "inside" } else { "OUTSIDE" },
    );
    Proposal {
        kind: ProposalKind::Takeover,
        text,
        cwd,
        profile: info.profile.clone(),
        session: Some(info.id.clone()),
        ..Proposal::default()
    }
}

pub(super) async fn adopt(
    services: Arc<Services>,
    call: Call,
    pane: u64,
    profile: Option<String>,
) -> Result<SessionHandle> {
    let profile = services.config.profile(profile.as_deref())?.name.clone();
    let (wezterm, panes) = services.wezterm.find().await?;
    let listed = panes.iter().find(|listed| listed.pane_id == pane);
    for (info, status) in services.supervisor.list().await? {
        if info.kind == Kind::Session
            && listed
                .zip(status.pane)
                .is_some_and(|(listed, own)| wezterm.is_pane(listed, &own))
        {
            return services
                .supervisor
                .find_or_take(&call, info.id.as_str(), true)
                .await;
        }
    }
    let listed = listed.filter(|listed| !listed.is_ours()).ok_or_else(|| {
        Code::UnknownSession.because(format!("WezTerm has no pane {pane} to adopt. list_sessions with include_panes shows those it has"))
    })?;
    let id = SessionId::new(Kind::Pane);
    // Its title is left out: a shell changes that all the time, and the question must stay the same.
    let proposal = Proposal {
        kind: ProposalKind::Adoption,
        text: format!("WezTerm pane {pane}"),
        cwd: listed.folder(),
        profile: profile.clone(),
        session: Some(id.clone()),
        ..Proposal::default()
    };
    services.authorizer.authorize(&call, proposal).await?;
    let info = SessionInfo {
        id,
        kind: Kind::Pane,
        name: None,
        host: None,
        profile,
        confined: false,
        shell: Shell::Bash,
        agent: services.agent.label(),
        project: None,
        owner: services.agent.project.get().cloned(),
        opened: Vec::new(),
        created_at: Moment::now(),
    };
    let adopted = AdoptedPane::new(wezterm, listed, SharedFinder::at(&services.home));
    services
        .supervisor
        .open(info, StartMode::Adopt(adopted))
        .await
}
