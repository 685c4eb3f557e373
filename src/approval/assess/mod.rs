//! What the person's grants make of a proposal, and the question that is left to ask.
//! All of it reads the disk.

mod opened_paths;
mod stale_grants;
mod wants;

use std::path::Path;
use std::sync::Arc;

use crate::approval::judge::{Case, Judge, Judged, fixed};
use crate::approval::needs::Needs;
use crate::approval::opening;
use crate::approval::own_project::{OwnProject, is_own_repository};
use crate::approval::projects::Projects;
use crate::approval::prompt::Prompt;
use crate::approval::proposal::{Proposal, Setting};
use crate::config::Config;
use crate::error::Result;
use crate::permissions::{Allowed, Grant, Grants, Lifetime, Machine, Permissions, Project};
use crate::policy::{Always, Judgement, Verdict};
use crate::secrets::{SharedFinder, first_mask, may_read_password};
use crate::store::{StateFolder, grants};
use crate::{git, sandbox};

pub(crate) struct Assessment {
    pub(crate) judgement: Judgement,
    /// The command has to run inside the walls of [`Permissions::walled`].
    pub(crate) is_walled: bool,
    /// Set when the verdict is to confirm.
    pub(crate) question: Option<Arc<Prompt>>,
    /// The start of the text, with masks for its secrets. Only this may be written down.
    pub(crate) masked_text: String,
    /// The same for its standard input.
    pub(crate) masked_stdin: Option<String>,
}

/// It does not change. Each call is given the grants that the server holds in memory.
pub(crate) struct Assessor {
    judge: Judge,
    state: StateFolder,
    own: Arc<OwnProject>,
    secrets: SharedFinder,
    /// For each workspace profile.
    projects: Vec<(String, Projects)>,
}

impl From<Judged> for Assessment {
    fn from(
        Judged {
            judgement,
            is_walled,
        }: Judged,
    ) -> Self {
        Self {
            judgement,
            is_walled,
            question: None,
            masked_text: String::new(),
            masked_stdin: None,
        }
    }
}

/// What permissions depend on besides the configuration and the call.
pub(crate) fn this_machine(state: &StateFolder, home: &Path) -> Machine {
    Machine {
        home: home.into(),
        state: state.paths(),
        has_landlock: sandbox::kernel_abi() > 0,
    }
}

impl Assessor {
    pub(crate) fn new(
        config: Arc<Config>,
        state: StateFolder,
        own: Arc<OwnProject>,
        home: &Path,
        secrets: SharedFinder,
    ) -> Self {
        let workspaces = config.profiles.iter().filter(|p| p.is_workspace);
        let projects = workspaces.map(|p| (p.name.clone(), Projects::new(p, &state, home)));
        Self {
            projects: projects.collect(),
            judge: Judge::new(config, this_machine(&state, home)),
            state,
            own,
            secrets,
        }
    }

    /// Settles where `text` would run, and with which permissions.
    pub(crate) fn propose(
        &self,
        text: String,
        mut setting: Setting,
        kept: &Grants,
    ) -> Result<(Proposal, Permissions)> {
        let Judge {
            config, machine, ..
        } = &self.judge;
        let wanted = std::mem::take(&mut setting.paths);
        let mut proposal = Proposal::new(text, setting, config, self.own.get(), &machine.home)?;
        let profile = config.profile(Some(&proposal.profile))?;
        let (grants, _) = self.all_grants(kept);
        proposal.project = self
            .project_under(&profile.name, &proposal, &grants)?
            .map(|(project, _)| project);
        let around = self.case(&proposal, &grants, "").project;
        if proposal.own.is_none() {
            let is_project = |around: &Project| {
                profile.is_workspace
                    || is_own_repository(around)
                    || grants.projects().any(|known| known == around)
            };
            proposal.own = around.clone().filter(is_project);
        }
        proposal.opened = self.paths_to_open(&proposal, &wanted, around.as_ref(), &grants)?;
        let cwd = Path::new(proposal.cwd.as_deref().unwrap_or_default());
        proposal.opened_files = opening::meant_as_files(&wanted, cwd, &self.judge.machine.home);
        let case = Case::around(&proposal, around, &grants);
        let permissions = self.judge.resolve(profile, &case).permissions.clone();
        for opened in &proposal.opened {
            opening::check(opened, &permissions)?;
        }
        Ok((proposal, permissions))
    }

    /// `path` is the commands' `PATH`.
    pub(crate) fn assess(
        &self,
        proposal: &Proposal,
        path: &str,
        kept: &Grants,
    ) -> Result<Assessment> {
        let cwd = proposal.cwd.as_deref().filter(|_| proposal.host.is_none());
        let masked_text =
            (self.secrets).mask_command(&proposal.text, cwd.map(Path::new), &proposal.env);
        let has_secret = first_mask(&masked_text).is_some();
        let mut assessment = self.assess_text(proposal, path, kept, has_secret)?;
        if let Some(question) = &mut assessment.question {
            Arc::make_mut(question)
                .masked_text
                .0
                .clone_from(&masked_text);
        }
        let mask_stdin = |stdin| match may_read_password(&proposal.text) {
            true => "(may be a password)".into(),
            false => self.secrets.mask_known(stdin),
        };
        Ok(Assessment {
            masked_stdin: proposal.stdin.as_deref().map(mask_stdin),
            masked_text,
            ..assessment
        })
    }

    /// `grant` as it may be written down. It then allows nothing, but can be listed and revoked.
    pub(crate) fn masked(&self, mut grant: Grant) -> Grant {
        if let Allowed::Command { command, .. } = &mut grant.allowed {
            *command = (self.secrets).mask_command(command, None, &Default::default());
        }
        grant
    }

    /// A refusal comes first, then what the command needs, then the command.
    fn assess_text(
        &self,
        proposal: &Proposal,
        path: &str,
        kept: &Grants,
        has_secret: bool,
    ) -> Result<Assessment> {
        let (grants, fault) = self.all_grants(kept);
        if let Some(want) = &proposal.want {
            return self.assess_want(proposal, want, &grants, &fault);
        }
        let profile = self.judge.config.profile(Some(&proposal.profile))?;
        let case = self.case(proposal, &grants, path);
        let mut judged = self.decide(&case)?;
        if judged.judgement.verdict == Verdict::Deny {
            return Ok(judged.into());
        }
        let needs = Needs {
            proposal,
            profile,
            judgement: &judged.judgement,
            around: case.project.as_ref(),
            grants: &grants,
            state: &self.state,
            home: &self.judge.machine.home,
            search_path: path,
        };
        if let Some((rule, prompt)) = needs.first() {
            return Ok(question(rule, prompt, &fault));
        }
        let changed = self.changed_code(profile, &case, &mut judged)?;
        if judged.judgement.verdict != Verdict::Confirm {
            return Ok(judged.into());
        }
        judged.judgement.reason += &fault;
        let can_remember = match judged.judgement.always {
            Always::NotOffered => false,
            Always::Prefixes(_) => true,
            // Variables and input may be secrets, which are not written down.
            Always::ExactCommand => {
                proposal.env.is_empty() && proposal.stdin.is_none() && !has_secret
            }
        };
        let prompt = Prompt {
            can_remember: can_remember && case.has_place() && !proposal.is_secret,
            project: case.project,
            changed,
            ..proposal.prompt(&judged.judgement)
        };
        Ok(Assessment {
            question: Some(prompt.into()),
            ..judged.into()
        })
    }

    fn decide(&self, case: &Case<'_>) -> Result<Judged> {
        self.judge.decide(case, |other| {
            match self.project_under(other, case.proposal, case.grants) {
                Ok(None | Some((_, true))) => Verdict::Allow,
                Ok(Some((_, false))) => Verdict::Confirm,
                Err(_) => Verdict::Deny,
            }
        })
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
        if !kept.0.is_empty() {
            let Grants(listed) = grants::always(&self.state);
            let holds = |grant: &&Grant| {
                grant.agent.is_none() || listed.iter().any(|one| one.id == grant.id)
            };
            all.0.extend(kept.0.iter().filter(holds).cloned());
        }
        (grants::with_worktrees(all), fault)
    }
}

/// `fault` says why the stored grants could not be read, if so.
fn question(rule: &str, mut prompt: Prompt, fault: &str) -> Assessment {
    prompt.why += fault;
    Assessment {
        judgement: fixed(Verdict::Confirm, rule, prompt.why.clone()),
        is_walled: false,
        question: Some(prompt.into()),
        masked_text: String::new(),
        masked_stdin: None,
    }
}
