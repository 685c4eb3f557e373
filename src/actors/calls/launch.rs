//! `start_session`, `exec_once` and `check_command`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tokio::time::{Instant, timeout_at};
use tracing::Span;

use super::{Terminals, Waiting};
use crate::actors::call::Call;
use crate::actors::policy::{Proposal, ProposalKind};
use crate::actors::session::{Origin, Output, SessionHandle};
use crate::clock::Moment;
use crate::config::{Profile, Shell, expand_home};
use crate::environment::{SESSION_VARIABLE, command_path, without_pagers};
use crate::error::{Code, Result};
use crate::host::protocol::{Spec, Work};
use crate::sandbox::Confinement;
use crate::ssh::{Destination, Route};
use crate::state::{About, Kind, Pane, SessionId, Standing};
use crate::text::excerpt;
use crate::wezterm::Feed;

/// How long `start_session` waits to see whether ssh gets through.
const CONNECT_PATIENCE: Duration = Duration::from_secs(25);

/// Where and under which rules something is to run.
#[derive(Default)]
pub(crate) struct Launch {
    pub(crate) host: Option<String>,
    pub(crate) cwd: Option<String>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) profile: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct Opened {
    session_id: SessionId,
    wezterm_pane_id: Option<u64>,
    backend: &'static str,
    profile: String,
    confined: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Standing>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct JobResult {
    #[serde(flatten)]
    pub(crate) output: Output,
    pub(crate) session_id: SessionId,
    wezterm_pane_id: Option<u64>,
    confined: bool,
}

#[derive(Serialize)]
pub(crate) struct Check {
    pub(crate) verdict: &'static str,
    pub(crate) reason: String,
    pub(crate) rule: String,
}

pub(super) fn backend(pane: Option<&Pane>) -> &'static str {
    if pane.is_some() {
        "wezterm"
    } else {
        "embedded"
    }
}

impl Terminals {
    fn propose(&self, launch: Launch, text: String) -> Result<(&Profile, Proposal)> {
        let profile = self.config().profile(launch.profile.as_deref())?;
        let host = launch.host.as_deref().map(Destination::parse).transpose()?;
        let cwd = match host {
            Some(_) => launch.cwd,
            None => Some(self.local_folder(launch.cwd.as_deref(), profile)?),
        };
        Ok((
            profile,
            Proposal {
                text,
                cwd,
                host,
                env: launch.env,
                profile: profile.name.clone(),
                ..Proposal::default()
            },
        ))
    }

    /// With links resolved, so that the policy and the shell mean the same folder by `..`.
    fn local_folder(&self, cwd: Option<&str>, profile: &Profile) -> Result<String> {
        let real = |path: &Path| path.canonicalize().ok().filter(|path| path.is_dir());
        let usual = || {
            let allowed: Vec<PathBuf> = profile
                .allowed_paths
                .iter()
                .filter_map(|path| real(path))
                .collect();
            let preferred = std::env::current_dir().into_iter().chain(real(&self.home));
            let mut preferred =
                preferred.filter(|folder| allowed.iter().any(|path| folder.starts_with(path)));
            preferred.next().or_else(|| allowed.first().cloned())
        };
        let folder = match cwd.map(|cwd| expand_home(Path::new(cwd), &self.home)) {
            Some(path) if path.is_absolute() => real(&path),
            Some(path) => usual().and_then(|usual| real(&usual.join(path))),
            None => usual(),
        };
        folder
            .and_then(|folder| folder.into_os_string().into_string().ok())
            .ok_or_else(|| match cwd {
                Some(cwd) => Code::InvalidArgument.because(format!(
                    "`cwd` {} is not a folder that exists. Give another, or none",
                    excerpt(cwd)
                )),
                None => Code::Denied.because(format!(
                    "none of the ALLOWED_PATHS of profile `{}` exists. Use another profile",
                    profile.name
                )),
            })
    }

    pub(crate) async fn check(&self, launch: Launch, command: String) -> Result<Check> {
        let (_, proposal) = self.propose(launch, command)?;
        let judgement = self.gate.policy.judge(&Arc::new(proposal)).await?;
        Ok(Check {
            verdict: judgement.verdict.as_str(),
            reason: judgement.reason,
            rule: judgement.rule,
        })
    }

    /// All of a host's orders but the work itself. Nothing is started yet.
    async fn plan(
        &self,
        kind: Kind,
        name: Option<String>,
        profile: &Profile,
        proposal: &mut Proposal,
    ) -> Result<Box<Spec>> {
        self.prepare().await?;
        // What other servers have started or ended since the last look matters only in these cases.
        let folders = if kind == Kind::Session {
            self.state.ids().map_or(0, |ids| ids.len())
        } else {
            0
        };
        if name.is_some() || !self.supervisor.has_room(folders).await? {
            self.reconcile().await?;
        }
        let confinement = Confinement::of(profile, proposal.host.is_some(), command_path().await)?;
        let id = SessionId::new(kind);
        Span::current().record("terminal.session.id", id.as_str());
        let shell = if kind == Kind::Session && proposal.host.is_none() {
            self.config().shell
        } else {
            Shell::Bash
        };
        (proposal.session, proposal.shell) = (Some(id.clone()), shell);
        let mut env = without_pagers();
        env.extend(proposal.env.clone());
        env.insert(SESSION_VARIABLE.into(), id.to_string());
        let about = About {
            kind,
            name,
            host: proposal.host.as_ref().map(Destination::to_string),
            profile: profile.name.clone(),
            confined: confinement.is_some(),
            shell,
            created_at: Moment::now(),
            id,
        };
        Ok(Box::new(Spec {
            folder: self.state.session(&about.id),
            about,
            cwd: proposal.cwd.clone(),
            env,
            log_bytes: self.config().max_log_bytes,
            confinement,
            route: None,
            work: Work::Shell {
                idle_ttl: self.config().idle_ttl,
            },
        }))
    }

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
        if status == Some(Standing::WaitingInput) {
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

    async fn jobs_pane(&self, call: &Call) -> Result<Option<Feed>> {
        if let Some(feed) = self.board.open_feed() {
            return Ok(Some(feed));
        }
        if !self.wezterm.is_wanted() {
            return Ok(None);
        }
        match timeout_at(call.deadline, self.board.feed(&self.wezterm)).await {
            Ok(Err(error)) if self.wezterm.is_required() => Err(error),
            outcome => Ok(outcome.ok().and_then(Result::ok)),
        }
    }

    /// `timeout` is the caller's, where zero means never.
    pub(crate) async fn exec_once(
        &self,
        call: &Call,
        launch: Launch,
        (command, stdin): (String, Option<String>),
        timeout: Option<Duration>,
        waiting: Waiting,
    ) -> Result<JobResult> {
        let (profile, mut proposal) = self.propose(launch, command)?;
        let mut timeout = timeout
            .or(profile.default_timeout)
            .filter(|timeout| !timeout.is_zero());
        let mut spec = self.plan(Kind::Job, None, profile, &mut proposal).await?;
        let cleared = self
            .gate
            .clear(
                call,
                Proposal {
                    stdin: stdin.clone(),
                    ..proposal
                },
            )
            .await?;
        let feed = self.jobs_pane(call).await?;
        let mut channel = None;
        if let Some(host) = &cleared.proposal.host {
            // One deadline covers connecting and running.
            let began = Instant::now();
            let opened = channel.insert(
                self.ssh
                    .channel(host, call.within(timeout), &call.cancel)
                    .await?,
            );
            spec.route = Some(opened.route().clone());
            timeout = timeout.map(|timeout| timeout.saturating_sub(began.elapsed()));
        }
        call.check_cancelled()?;
        let (order, span) = cleared.order(timeout);
        spec.work = Work::Job { order, stdin };
        let (about, wezterm_pane_id) = (spec.about.clone(), feed.as_ref().map(|feed| feed.pane.id));
        let job = self
            .supervisor
            .open(
                about.clone(),
                Origin::Job {
                    spec,
                    span,
                    channel,
                    feed,
                },
            )
            .await?;
        let mut output = job.wait(waiting.for_command(call)).await?;
        if output.status == Standing::Running {
            output.add_note("still running: go on with read_output or wait_any. A job ends with this server, so use a session for long work");
        }
        Ok(JobResult {
            output,
            session_id: about.id,
            wezterm_pane_id,
            confined: about.confined,
        })
    }
}

/// Waits for the remote shell's first prompt, or for a question from ssh.
async fn connect(call: &Call, session: &SessionHandle) -> Result<Standing> {
    match session.settle(call.within(Some(CONNECT_PATIENCE))).await? {
        Standing::Ended => Err(session.context().await?.ended()),
        status => Ok(status),
    }
}
