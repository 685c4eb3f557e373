//! What the person's grants make of a proposal, and the question that is left to ask.
//! All of it reads the disk.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::changed_code::{ChangedCode, may_run_files};
use super::judge::{Case, Judge, Judged, fixed};
use super::needs::Needs;
use super::opening::{self, WantedPath};
use super::own_project::{OwnProject, is_own_repository};
use super::projects::Projects;
use super::prompt::Prompt;
use super::proposal::{Proposal, ProposalKind, Setting};
use super::subject::{ConnectionQuestion, Subject};
use crate::clock::Moment;
use crate::config::{Config, Network, Profile};
use crate::error::{Code, Result};
use crate::paths::real;
use crate::permissions::{
    Allowed, Connection, Grant, Grants, Lifetime, Machine, OpenedPath, Permissions, Project, Scope,
};
use crate::policy::{Always, Judgement, Verdict};
use crate::sandbox::{Loan, Want};
use crate::secrets::{SharedFinder, first_mask};
use crate::store::{StateFolder, activity, grants};
use crate::text::inert;
use crate::{git, sandbox};

pub(crate) struct Assessment {
    pub(crate) judgement: Judgement,
    /// The command has to run inside the walls of [`Permissions::walled`].
    pub(crate) is_walled: bool,
    /// Set when the verdict is to confirm.
    pub(crate) question: Option<Arc<Prompt>>,
    /// The start of the text, with masks for its secrets. Only this may be written down.
    pub(crate) masked_text: String,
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
    ) -> Self {
        let workspaces = config.profiles.iter().filter(|p| p.is_workspace);
        let projects = workspaces.map(|p| (p.name.clone(), Projects::new(p, &state, home)));
        Self {
            projects: projects.collect(),
            judge: Judge::new(config, this_machine(&state, home)),
            state,
            own,
            secrets: SharedFinder::at(home),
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

    /// The paths that the call names and the profile does not open, and those that are remembered.
    fn paths_to_open(
        &self,
        proposal: &Proposal,
        wanted: &[WantedPath],
        around: Option<&Project>,
        grants: &Grants,
    ) -> Result<Vec<OpenedPath>> {
        let (profile, home) = (
            self.judge.config.profile(Some(&proposal.profile))?,
            &self.judge.machine.home,
        );
        let has_walls = proposal.unconfined_from.is_none()
            && (profile.wants_confinement() || profile.walls_allow_list());
        let Some(cwd) = proposal
            .cwd
            .as_ref()
            .map(Path::new)
            .filter(|_| has_walls && proposal.host.is_none())
        else {
            let advice = "`read_paths` and `write_paths` open a wall, and this call has none. Leave them out";
            return wanted.first().map_or(Ok(Vec::new()), |_| {
                Err(Code::InvalidArgument.because(advice))
            });
        };
        let mut all = opening::resolve(wanted, cwd, home)?;
        let scope = Scope {
            project: proposal.project_for_paths().cloned(),
            ..proposal.scope()
        };
        let remembered = grants
            .paths(&scope)
            .filter(|one| real(&one.path) == one.path && one.path.exists());
        let mut remembered: Vec<_> = remembered.cloned().collect();
        // A profile that reads the agent's project is sent into another folder.
        let visited = around.filter(|around| {
            profile.follows_project() && !profile.writes && Some(*around) != proposal.own.as_ref()
        });
        if all.is_empty() && remembered.is_empty() && visited.is_none() {
            return Ok(all);
        }
        let resolved = self
            .judge
            .resolve(profile, &Case::around(proposal, around.cloned(), grants));
        let permissions = &resolved.permissions;
        let read = |path: &Path| OpenedPath {
            path: path.into(),
            writes: false,
        };
        if !opening::is_open(&read(cwd), permissions)
            && !remembered
                .iter()
                .chain(&all)
                .any(|one| cwd.starts_with(&one.path))
        {
            all.extend(visited.into_iter().flat_map(Project::folders).map(read));
        }
        all.iter()
            .try_for_each(|one| opening::check(one, permissions))?;
        remembered.retain(|one| opening::check(one, permissions).is_ok());
        all.extend(remembered);
        all.retain(|one| !opening::is_open(one, permissions));
        all.sort();
        all.dedup();
        Ok(all)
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
        Ok(Assessment {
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
        match &proposal.want {
            Some(Want::Connection(to)) => {
                return self.assess_connection(proposal, to, &grants, &fault);
            }
            Some(Want::Lending(loan)) => {
                return Ok(assess_lending(proposal, loan, &grants, &fault));
            }
            Some(Want::Edit(edits)) => {
                return Ok(question(
                    "PROTECTED_PATHS",
                    proposal.edit_question(edits),
                    "",
                ));
            }
            Some(Want::GitConfig(change)) => {
                return Ok(question(
                    "PROTECTED_PATHS",
                    proposal.git_config_question(change),
                    "",
                ));
            }
            Some(Want::Unsaved(file)) => {
                return Ok(question(
                    "MAX_UNDO_MIB",
                    proposal.unsaved_question(file),
                    "",
                ));
            }
            None => {}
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

    /// What has changed among the files that a command outside the walls may run. A yes from before
    /// such a change no longer holds, so `judged` may become a question.
    fn changed_code(
        &self,
        profile: &Profile,
        case: &Case<'_>,
        judged: &mut Judged,
    ) -> Result<Option<ChangedCode>> {
        let (proposal, home) = (case.proposal, &self.judge.machine.home);
        let is_unconfined = proposal.host.is_none() && !profile.wants_confinement();
        let is_persons =
            judged.judgement.verdict == Verdict::Confirm || judged.judgement.rests_on_grant();
        if !is_unconfined
            || !is_persons
            || !matches!(proposal.kind, ProposalKind::Command | ProposalKind::Session)
        {
            return Ok(None);
        }
        let (mut changed, mut stale_before, mut is_exposed) = (ChangedCode::default(), None, false);
        for (folder, since) in written_by_agents(case.grants) {
            let is_named = folder
                .file_name()
                .is_some_and(|name| proposal.text.contains(&*name.to_string_lossy()));
            let is_around = proposal
                .cwd
                .as_ref()
                .is_none_or(|cwd| Path::new(cwd).starts_with(&folder));
            if !(is_named || is_around)
                || !may_run_files(&judged.judgement, &proposal.text, &folder, home)
            {
                continue;
            }
            is_exposed = true;
            if let Some(last) = activity::last(&self.state, &folder) {
                changed.scan(&folder, since, &proposal.text);
                stale_before = stale_before.max(changed.latest().min(Some(last)));
            }
        }
        let is_stale =
            |grant: &Grant| grant.allowed.is_command() && Some(grant.made_at()) < stale_before;
        if judged.judgement.rests_on_grant() && case.grants.0.iter().any(is_stale) {
            let (stale, fresh): (Vec<_>, _) = case.grants.0.iter().cloned().partition(is_stale);
            *judged = self.decide(&Case {
                grants: &Grants(fresh),
                ..case.clone()
            })?;
            let is_for_this = |grant: &&Grant| match &grant.allowed {
                Allowed::Prefix { prefix: text } | Allowed::Command { command: text, .. } => {
                    proposal.text.contains(text)
                }
                _ => false,
            };
            changed.keep_after(
                stale
                    .iter()
                    .filter(is_for_this)
                    .map(Grant::made_at)
                    .min()
                    .unwrap_or_default(),
            );
            if judged.judgement.verdict == Verdict::Confirm {
                judged.judgement.reason =
                    "you allowed this earlier, but files that it may run have changed since".into();
            }
        }
        Ok(is_exposed.then_some(changed))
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
            return Ok(Judged::from(fixed(Verdict::Deny, "NETWORK", reason)).into());
        }
        if grants.allow(
            &Allowed::Connection { to: to.clone() },
            &proposal.scope(),
            None,
        ) {
            let reason = format!("the person has allowed {name}");
            return Ok(Judged::from(fixed(Verdict::Allow, "granted connection", reason)).into());
        }
        let subject = Subject::Connection(ConnectionQuestion {
            to: to.clone(),
            command: proposal.text.clone(),
        });
        let why = format!("NETWORK is ask, and {name} is not allowed yet");
        Ok(question(
            "NETWORK",
            proposal.question(subject, proposal.project.as_ref(), why),
            fault,
        ))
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

fn assess_lending(proposal: &Proposal, loan: &Loan, grants: &Grants, fault: &str) -> Assessment {
    let login = loan.lending.clone();
    if grants.allow(&Allowed::Lending { login }, &proposal.scope(), None) {
        let reason = "the person has allowed this use of their login".to_owned();
        return Judged::from(fixed(Verdict::Allow, "granted login", reason)).into();
    }
    question("login", proposal.lending_question(loan), fault)
}

/// The folders that agents can write, each with the time since when.
fn written_by_agents(grants: &Grants) -> Vec<(PathBuf, Moment)> {
    let projects = grants
        .of_projects()
        .map(|(grant, project)| (project.root.clone(), grant.made_at()));
    let opened = grants.0.iter().filter_map(|grant| {
        Some((
            grant.path().filter(|one| one.writes)?.path.clone(),
            grant.made_at(),
        ))
    });
    let mut all: Vec<_> = projects.chain(opened).collect();
    all.sort();
    all.dedup_by(|next, first| next.0 == first.0);
    all
}

/// `fault` says why the stored grants could not be read, if so.
fn question(rule: &str, mut prompt: Prompt, fault: &str) -> Assessment {
    prompt.why += fault;
    Assessment {
        judgement: fixed(Verdict::Confirm, rule, prompt.why.clone()),
        is_walled: false,
        question: Some(prompt.into()),
        masked_text: String::new(),
    }
}
