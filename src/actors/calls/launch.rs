//! Where and under which rules something would run: `check_command`, and the plan for a new host.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use tracing::Span;

use super::Terminals;
use crate::actors::policy::Proposal;
use crate::clock::Moment;
use crate::config::{Profile, Shell, expand_home};
use crate::environment::{SESSION_VARIABLE, command_path, without_pagers};
use crate::error::{Code, Result};
use crate::keeper::protocol::{Spec, Work};
use crate::sandbox::Confinement;
use crate::ssh::Destination;
use crate::state::{Kind, SessionId, SessionInfo};
use crate::text::excerpt;

/// Where and under which rules something is to run.
#[derive(Default)]
pub(crate) struct Launch {
    pub(crate) host: Option<String>,
    pub(crate) cwd: Option<String>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) profile: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct Check {
    pub(crate) verdict: &'static str,
    pub(crate) reason: String,
    pub(crate) rule: String,
}

impl Terminals {
    pub(super) fn propose(&self, launch: Launch, text: String) -> Result<(&Profile, Proposal)> {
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
    pub(super) async fn plan(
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
        let about = SessionInfo {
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
}
