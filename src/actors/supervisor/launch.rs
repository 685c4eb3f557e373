//! Launching a session or job. That is a task of the supervisor's, which ends by having it open the
//! session's actor.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};
use tracing::{Instrument, field};

use super::handle::{Launch, Launched, Message, Workload};
use super::reconcile;
use crate::actors::authorizer::Authorized;
use crate::actors::services::Services;
use crate::actors::session::handle::{SessionHandle, StartMode};
use crate::actors::session::wait::{Goal, WaitOptions};
use crate::approval::Call;
use crate::approval::proposal::{Proposal, ProposalKind, create_opened};
use crate::background::blocking;
use crate::clock::Moment;
use crate::config::{Confine, Profile, Shell};
use crate::editors;
use crate::environment::{SESSION_VARIABLE, without_pagers};
use crate::error::{Code, Result};
use crate::keeper::protocol::{Spec, Work};
use crate::permissions::Permissions;
use crate::ssh::{Destination, Route};
use crate::store::disk::DiskLimit;
use crate::store::{AgentWritableDirs, Kind, Pane, ReportedStatus, SessionId, SessionInfo};
use crate::wezterm::Feed;

/// How long `start_session` waits to see whether ssh gets through.
const CONNECT_PATIENCE: Duration = Duration::from_secs(25);

/// How many sessions the supervisor knows of.
pub(super) struct Occupancy {
    pub(super) live: usize,
    pub(super) ended: usize,
}

/// Reads the state folder anew: at start-up, and when other servers' sessions matter.
pub(super) async fn reconcile(services: Arc<Services>) -> Result<()> {
    let span = tracing::info_span!(
        "reconcile",
        terminal.sessions.live = field::Empty,
        terminal.sessions.ended = field::Empty
    );
    let (state, max_log_bytes) = (services.state.clone(), services.config.max_log_bytes);
    let agent = services.agent.clone();
    let survey = blocking(move || reconcile::survey(&state, max_log_bytes, &agent))
        .instrument(span.clone())
        .await?;
    span.record("terminal.sessions.live", survey.live.len() as i64)
        .record("terminal.sessions.ended", survey.ended.len() as i64);
    services.supervisor.0.tell(Message::Surveyed(survey));
    Ok(())
}

/// Whether a new session or job is known to fit, without a survey. A job may be quick, so for one
/// the folders are not counted.
async fn is_room_known(services: &Services, kind: Kind, known: Option<&Occupancy>) -> Result<bool> {
    let Some(&Occupancy { mut live, ended }) = known else {
        return Ok(false);
    };
    if kind == Kind::Session {
        let state = services.state.clone();
        let folders = blocking(move || Ok(state.ids().map_or(0, |ids| ids.len()))).await?;
        live = live.max(folders.saturating_sub(ended));
    }
    Ok(live < services.config.max_sessions)
}

pub(super) async fn launch(
    services: Arc<Services>,
    call: Call,
    launch: Launch,
    known: Option<Occupancy>,
) -> Result<Launched> {
    let (mut spec, authorized) = loop {
        let (spec, authorized) = authorize(&services, &call, &launch, known.as_ref()).await?;
        // A call that ran beside this one may have given the agent another project.
        let own = authorized.proposal.own.as_ref();
        if own.is_none_or(|own| services.agent.project.claim(own)) {
            break (spec, authorized);
        }
    };
    let opened = authorized.proposal.opened.clone();
    if !opened.is_empty() {
        let files = authorized.proposal.opened_files.clone();
        blocking(move || opened.iter().try_for_each(|one| create_opened(one, &files))).await?;
    }
    match launch.workload {
        Workload::Session { size, .. } => {
            let idle_ttl = services.config.idle_ttl;
            spec.work = Work::Shell { idle_ttl, size };
            start_session(&services, &call, spec, &authorized).await
        }
        Workload::Job { timeout, .. } => {
            start_job(&services, &call, spec, &authorized, timeout).await
        }
    }
}

/// The settings for the keeper, and the permission to use them.
async fn authorize(
    services: &Arc<Services>,
    call: &Call,
    launch: &Launch,
    known: Option<&Occupancy>,
) -> Result<(Box<Spec>, Authorized)> {
    let (kind, name, text, stdin) = match &launch.workload {
        Workload::Session { name, .. } => (Kind::Session, name.clone(), String::new(), None),
        Workload::Job { command, stdin, .. } => (Kind::Job, None, command.clone(), stdin.clone()),
    };
    let (mut proposal, permissions) = services
        .policy
        .propose(text, launch.setting.clone())
        .await?;
    if name.is_some() || !is_room_known(services, kind, known).await? {
        reconcile(Arc::clone(services)).await?;
    }
    let walls = permissions
        .walls_allow_list
        .then(|| permissions.clone().walled());
    let mut spec = plan(services, kind, name, &proposal, permissions)?;
    call.span
        .record("terminal.session.id", spec.about.id.as_str());
    (proposal.session, proposal.shell, proposal.stdin) =
        (Some(spec.about.id.clone()), spec.about.shell, stdin);
    if kind == Kind::Session {
        proposal.kind = ProposalKind::Session;
    }
    let authorized = services.authorizer.authorize(call, proposal).await?;
    if authorized.is_walled {
        (spec.about.confined, spec.confinement) = (true, walls);
    }
    Ok((spec, authorized))
}

/// Whether the kernel confines the command. An error if it has to and cannot.
fn is_confined(profile: &Profile, permissions: &Permissions, is_remote: bool) -> Result<bool> {
    let obstacle = match (is_remote, permissions.confined) {
        (true, _) => "a remote host cannot be confined",
        (false, false) if profile.wants_confinement() => {
            "this kernel has no Landlock (Linux 5.13 or later)"
        }
        (false, confined) => return Ok(confined),
    };
    if profile.confine != Confine::Required {
        return Ok(false);
    }
    let advice = if profile.is_workspace {
        ""
    } else {
        ", or have the person set CONFINE: auto"
    };
    Err(Code::Denied.because(format!(
        "profile `{}` has CONFINE: required, and {obstacle}. Use another profile{advice}",
        profile.name
    )))
}

/// The start-up settings that jobs and sessions share. Nothing is started yet.
fn plan(
    services: &Services,
    kind: Kind,
    name: Option<String>,
    proposal: &Proposal,
    permissions: Permissions,
) -> Result<Box<Spec>> {
    let (config, is_remote) = (&services.config, proposal.host.is_some());
    let profile = config.profile(Some(&proposal.profile))?;
    let secrets = crate::secrets::Sources::of(&permissions);
    let confinement = is_confined(profile, &permissions, is_remote)?.then_some(permissions);
    let about = SessionInfo {
        id: SessionId::new(kind),
        kind,
        name,
        host: proposal.host.as_ref().map(Destination::to_string),
        profile: profile.name.clone(),
        confined: confinement.is_some(),
        shell: if kind == Kind::Session && !is_remote {
            config.shell
        } else {
            Shell::Bash
        },
        created_at: Moment::now(),
        agent: services.agent.label(),
        project: proposal.project.clone(),
        owner: proposal.own.clone(),
        opened: proposal.opened.clone(),
    };
    let mut env = without_pagers();
    env.extend(proposal.env.clone());
    if kind == Kind::Job {
        editors::refuse(&mut env);
    }
    env.insert(SESSION_VARIABLE.into(), about.id.to_string());
    Ok(Box::new(Spec {
        folder: services.state.session(&about.id),
        about,
        cwd: proposal.cwd.clone(),
        env,
        log_bytes: config.max_log_bytes,
        disk: DiskLimit {
            state: services.state.clone(),
            max_bytes: config.max_disk_bytes,
        },
        confinement,
        secrets,
        route: None,
        agent_writable: AgentWritableDirs::for_keeper(&services.state, proposal.project.as_ref()),
        work: Work::Shell {
            idle_ttl: None,
            size: None,
        },
    }))
}

async fn start_job(
    services: &Services,
    call: &Call,
    mut spec: Box<Spec>,
    authorized: &Authorized,
    timeout: Option<Duration>,
) -> Result<Launched> {
    let profile = services.config.profile(Some(&spec.about.profile))?;
    let mut timeout = timeout
        .or(profile.default_timeout)
        .filter(|timeout| !timeout.is_zero());
    let feed = jobs_pane(services, call).await?;
    let mut channel = None;
    if let Some(host) = &authorized.proposal.host {
        // One deadline covers connecting and running.
        let began = Instant::now();
        let opened = channel.insert(
            services
                .ssh
                .channel(call, host, call.within(timeout))
                .await?,
        );
        spec.route = Some(opened.route().clone());
        timeout = timeout.map(|timeout| timeout.saturating_sub(began.elapsed()));
    }
    call.check_cancelled()?;
    let (order, span) = authorized.command(call, timeout);
    spec.work = Work::Job {
        order,
        stdin: authorized.proposal.stdin.clone(),
    };
    let (info, pane) = (
        spec.about.clone(),
        feed.as_ref().map(|feed| feed.pane.clone()),
    );
    let mode = StartMode::Job {
        spec,
        span,
        channel,
        feed,
    };
    let session = services.supervisor.open(info.clone(), mode).await?;
    Ok(Launched {
        session,
        info,
        pane,
        status: None,
        note: None,
    })
}

async fn jobs_pane(Services { wezterm, .. }: &Services, call: &Call) -> Result<Option<Feed>> {
    let open = async {
        match wezterm.jobs_pane() {
            None if wezterm.is_wanted().await => wezterm.open_jobs_pane().await.map(Some),
            known => Ok(known),
        }
    };
    match timeout_at(call.deadline, open).await {
        Ok(Err(error)) if wezterm.is_required() => Err(error),
        outcome => Ok(outcome.ok().and_then(Result::ok).flatten()),
    }
}

async fn start_session(
    services: &Services,
    call: &Call,
    mut spec: Box<Spec>,
    authorized: &Authorized,
) -> Result<Launched> {
    if let Some(host) = authorized.proposal.host.clone() {
        // Not the jobs' connection: it outlives this server, and ssh may have questions for the person.
        let control = spec.folder.path().join("ssh");
        let route = Route::new(host, services.config.ssh_config.clone(), control);
        spec.route = Some(route.fit_to_settings().await?);
    }
    let info = spec.about.clone();
    let session = services
        .supervisor
        .open(info.clone(), StartMode::Session(spec))
        .await?;
    session.describe().await?;
    let (pane, mut note) = first_pane(services, call, &session).await?;
    let mut status = None;
    if info.host.is_some() {
        let options = WaitOptions {
            time: Some(CONNECT_PATIENCE),
            ..WaitOptions::default()
        };
        status = Some(session.wait(call, Goal::FirstPrompt, options).await?.status);
    }
    match status {
        Some(ReportedStatus::Ended) => return Err(session.describe().await?.ended()),
        Some(ReportedStatus::WaitingInput) => note = Some("ssh is asking a question that only the person can answer, in the pane or with `mcp-wezterm attach`; read_output with wait_s waits for that".into()),
        _ if !info.confined && services.config.profile(Some(&info.profile))?.wants_confinement() => {
            note.get_or_insert_with(|| "the kernel does not confine this session; only the lists apply".into());
        }
        _ => {}
    }
    Ok(Launched {
        session,
        info,
        pane,
        status,
        note,
    })
}

/// The pane, or why there is none.
async fn first_pane(
    Services { wezterm, .. }: &Services,
    call: &Call,
    session: &SessionHandle,
) -> Result<(Option<Pane>, Option<String>)> {
    let open = async {
        if wezterm.is_wanted().await {
            session.show().await.map(Some)
        } else {
            Ok(None)
        }
    };
    match timeout_at(call.deadline, open).await {
        Ok(Ok(pane)) => Ok((pane, None)),
        Ok(Err(error)) if wezterm.is_required() && error.code == Code::WeztermUnavailable => {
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
