//! What the person's grants make of a proposal, and the question that is left to ask.
//! All of it reads the disk.

use std::path::Path;
use std::sync::Arc;

use super::judge::{Case, Judge, fixed};
use super::kinds::{ConnectionQuestion, ProjectQuestion, Subject};
use super::projects::Projects;
use super::prompt::Prompt;
use super::proposal::{Proposal, Setting};
use crate::config::{Config, Network};
use crate::error::Result;
use crate::permissions::{Allowed, Connection, Grants, Lifetime, Machine, Permissions, Project};
use crate::policy::{Always, Judgement, Verdict};
use crate::store::{StateFolder, grants};
use crate::text::inert;
use crate::{git, sandbox};

pub(crate) struct Assessment {
    pub(crate) judgement: Judgement,
    /// Set when the verdict is to confirm.
    pub(crate) question: Option<Arc<Prompt>>,
}

/// It does not change. Each call is given the grants that the server holds in memory.
pub(crate) struct Assessor {
    judge: Judge,
    state: StateFolder,
    /// For each workspace profile.
    projects: Vec<(String, Projects)>,
}

impl From<Judgement> for Assessment {
    fn from(judgement: Judgement) -> Self {
        Self {
            judgement,
            question: None,
        }
    }
}

/// What permissions depend on besides the configuration and the call.
pub(crate) fn this_machine(state: &StateFolder, home: &Path) -> Machine {
    let folder = std::env::current_dir().ok();
    Machine {
        home: home.into(),
        state: state.paths(),
        has_landlock: sandbox::kernel_abi() > 0,
        started_in: folder.and_then(|folder| git::project_around(&folder, home)),
    }
}

impl Assessor {
    pub(crate) fn new(config: Arc<Config>, state: StateFolder, home: &Path) -> Self {
        let workspaces = config.profiles.iter().filter(|p| p.is_workspace);
        let projects = workspaces.map(|p| (p.name.clone(), Projects::new(p, &state, home)));
        Self {
            projects: projects.collect(),
            judge: Judge::new(config, this_machine(&state, home)),
            state,
        }
    }

    /// Settles where `text` would run, and with which permissions.
    pub(crate) fn propose(
        &self,
        text: String,
        setting: Setting,
        kept: &Grants,
    ) -> Result<(Proposal, Permissions)> {
        let Judge {
            config, machine, ..
        } = &self.judge;
        let mut proposal = Proposal::new(text, setting, config, &machine.home)?;
        let (grants, _) = self.all_grants(kept);
        if let Some((project, is_granted)) =
            self.project_under(&proposal.profile, &proposal, &grants)?
        {
            (proposal.project, proposal.is_project_granted) = (Some(project), is_granted);
        }
        let profile = config.profile(Some(&proposal.profile))?;
        let permissions = self
            .judge
            .permissions(profile, &self.case(&proposal, &grants, ""));
        Ok((proposal, permissions))
    }

    /// A refusal comes first, then the project, then the command. `path` is the commands' `PATH`.
    pub(crate) fn assess(
        &self,
        proposal: &Proposal,
        path: &str,
        kept: &Grants,
    ) -> Result<Assessment> {
        let (grants, fault) = self.all_grants(kept);
        if let Some(to) = &proposal.connection {
            return self.assess_connection(proposal, to, &grants, &fault);
        }
        let case = self.case(proposal, &grants, path);
        let mut judgement = self.judge.decide(&case, |other| {
            match self.project_under(other, proposal, &grants) {
                Ok(None | Some((_, true))) => Verdict::Allow,
                Ok(Some((_, false))) => Verdict::Confirm,
                Err(_) => Verdict::Deny,
            }
        })?;
        let session = proposal.session.as_ref().filter(|_| proposal.in_session);
        if let Some(project) = &proposal.project
            && judgement.verdict != Verdict::Deny
            && !proposal.is_project_granted
            && !grants.allow(
                &Allowed::Project,
                &proposal.scope(),
                session.map(|id| id.as_str()),
            )
        {
            let folders: Vec<_> = project.folders().map(Path::to_string_lossy).collect();
            let reason = format!(
                "the person has not yet let agents work in the project {}{fault}",
                inert(&folders.join(" with "))
            );
            let shortcomings = sandbox::shortcomings();
            let subject = Subject::Project(ProjectQuestion { shortcomings });
            return Ok(question(proposal, subject, "project", reason));
        }
        if judgement.verdict != Verdict::Confirm {
            return Ok(judgement.into());
        }
        judgement.reason += &fault;
        let can_remember = match judgement.always {
            Always::NotOffered => false,
            Always::Prefixes(_) => true,
            // Variables and input may be secrets, which are not written down.
            Always::ExactCommand => proposal.env.is_empty() && proposal.stdin.is_none(),
        };
        let prompt = Prompt {
            can_remember: can_remember && case.has_place() && !proposal.is_secret,
            project: case.project,
            ..proposal.prompt(&judgement)
        };
        Ok(Assessment {
            judgement,
            question: Some(prompt.into()),
        })
    }

    fn assess_connection(
        &self,
        proposal: &Proposal,
        to: &Connection,
        grants: &Grants,
        fault: &str,
    ) -> Result<Assessment> {
        let name = inert(&to.to_string());
        if self.judge.config.profile(Some(&proposal.profile))?.network == Network::None {
            let reason = format!("NETWORK is none, so {name} cannot be reached");
            return Ok(fixed(Verdict::Deny, "NETWORK", reason).into());
        }
        if grants.allow(
            &Allowed::Connection { to: to.clone() },
            &proposal.scope(),
            None,
        ) {
            let reason = format!("the person has allowed {name}");
            return Ok(fixed(Verdict::Allow, "granted connection", reason).into());
        }
        let subject = Subject::Connection(ConnectionQuestion {
            to: to.clone(),
            command: proposal.text.clone(),
        });
        let reason = format!("NETWORK is ask, and {name} is not allowed yet{fault}");
        Ok(question(proposal, subject, "NETWORK", reason))
    }

    fn case<'a>(&self, proposal: &'a Proposal, grants: &'a Grants, path: &'a str) -> Case<'a> {
        let folder = proposal.cwd.as_ref().filter(|_| proposal.host.is_none());
        let around = || git::project_around(Path::new(folder?), &self.judge.machine.home);
        Case {
            proposal,
            project: proposal.project.clone().or_else(around),
            grants,
            path,
        }
    }

    /// The project and whether it is granted. None unless `profile` is a workspace on this machine.
    fn project_under(
        &self,
        profile: &str,
        proposal: &Proposal,
        grants: &Grants,
    ) -> Result<Option<(Project, bool)>> {
        let projects = self.projects.iter().find(|(name, _)| name == profile);
        let (Some((_, projects)), Some(cwd), None) = (projects, &proposal.cwd, &proposal.host)
        else {
            return Ok(None);
        };
        let granted = || {
            grants.of_projects().filter_map(|(grant, project)| {
                let is_for_one_session = matches!(grant.lifetime, Lifetime::Session(_));
                (grant.scope.profile == profile && !is_for_one_session).then_some(project)
            })
        };
        let project = projects.of(Path::new(cwd), granted())?;
        let is_granted = granted().any(|known| *known == project);
        Ok(Some((project, is_granted)))
    }

    /// The files are read for every call, so that a revocation holds at once. If they cannot be
    /// read, the second value says so, for the end of a reason.
    fn all_grants(&self, kept: &Grants) -> (Grants, String) {
        let (mut all, fault) = match grants::load(&self.state) {
            Ok(stored) => (stored, String::new()),
            Err(error) => (Grants::default(), format!("; {}", error.message)),
        };
        all.0.extend(grants::of_sessions(&self.state).0);
        all.0.extend_from_slice(&kept.0);
        (all, fault)
    }
}

/// It has nothing of the command or session that tells it apart, so parallel calls share it.
fn question(proposal: &Proposal, subject: Subject, rule: &str, reason: String) -> Assessment {
    let prompt = Prompt {
        subject,
        profile: proposal.profile.clone(),
        project: proposal.project.clone(),
        why: reason.clone(),
        can_remember: true,
        ..Prompt::default()
    };
    Assessment {
        judgement: fixed(Verdict::Confirm, rule, reason),
        question: Some(prompt.into()),
    }
}
