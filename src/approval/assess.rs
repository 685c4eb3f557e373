//! What the person's grants make of a verdict, and the question that is left to ask.

use std::path::Path;
use std::sync::Arc;

use super::judge::{Judge, fixed};
use super::projects::Projects;
use super::prompt::{FirstAsker, Prompt, Subject};
use super::proposal::{Proposal, Setting};
use crate::config::{Config, Network, Project};
use crate::error::Result;
use crate::policy::{Always, Judgement, Verdict};
use crate::sandbox;
use crate::store::StateFolder;
use crate::store::grants::{self, Connection, GrantList, Scope};
use crate::text::inert;

pub(crate) struct Assessment {
    pub(crate) judgement: Judgement,
    /// Set when the verdict is to confirm.
    pub(crate) question: Option<Arc<Prompt>>,
}

/// A copy is cheap, so slow work can take one to another thread.
#[derive(Clone)]
pub(crate) struct Assessor {
    judge: Judge,
    config: Arc<Config>,
    state: StateFolder,
    home: Arc<Path>,
    /// For each workspace profile.
    projects: Arc<Vec<(String, Projects)>>,
    /// The projects and connections that are allowed until the server exits.
    always: Arc<GrantList>,
}

impl From<Judgement> for Assessment {
    fn from(judgement: Judgement) -> Self {
        Self {
            judgement,
            question: None,
        }
    }
}

impl Assessor {
    /// This reads the disk.
    pub(crate) fn new(config: Arc<Config>, state: StateFolder, home: &Path) -> Self {
        let workspaces = config.profiles.iter().filter(|p| p.is_workspace);
        let projects = workspaces.map(|p| (p.name.clone(), Projects::new(p, &state, home)));
        Self {
            judge: Judge::new(&config, &state, home),
            projects: Arc::new(projects.collect()),
            always: Arc::default(),
            home: home.into(),
            config,
            state,
        }
    }

    /// Settles where `text` would run, and whether its project is granted. This reads the disk.
    pub(crate) fn propose(&self, text: String, setting: Setting) -> Result<Proposal> {
        let mut proposal = Proposal::new(text, setting, &self.config, &self.home)?;
        if let Some((project, is_granted)) = self.project_under(&proposal.profile, &proposal)? {
            (proposal.project, proposal.is_project_granted) = (Some(project), is_granted);
        }
        Ok(proposal)
    }

    /// The project and whether it is granted. None unless `profile` is a workspace on this machine.
    fn project_under(&self, profile: &str, proposal: &Proposal) -> Result<Option<(Project, bool)>> {
        let projects = self.projects.iter().find(|(name, _)| name == profile);
        let (Some((_, projects)), Some(cwd), None) = (projects, &proposal.cwd, &proposal.host)
        else {
            return Ok(None);
        };
        let stored = GrantList::load(&self.state).unwrap_or_default();
        let granted = || self.granted_projects(profile, &stored);
        let project = projects.of(Path::new(cwd), granted())?;
        let is_granted = granted().any(|known| *known == project);
        Ok(Some((project, is_granted)))
    }

    fn granted_projects<'a>(
        &'a self,
        profile: &'a str,
        stored: &'a GrantList,
    ) -> impl Iterator<Item = &'a Project> {
        let all = self.always.projects().chain(stored.projects());
        all.filter_map(move |(name, project)| (name == profile).then_some(project))
    }

    /// The project that the proposal needs and may not have, as far as can be told without the file.
    fn doubtful_project<'a>(&self, proposal: &'a Proposal) -> Option<&'a Project> {
        let project = proposal.project.as_ref();
        project.filter(|_| !proposal.is_project_granted)
    }

    fn has_project(&self, proposal: &Proposal, project: &Project, stored: &GrantList) -> bool {
        self.granted_projects(&proposal.profile, stored)
            .any(|known| known == project)
    }

    /// Grants what the prompt said that "always" would.
    pub(crate) fn approve(&mut self, prompt: &Prompt) {
        if prompt.subject == Subject::Text {
            return self.judge.approve(prompt);
        }
        for allowed in prompt.grants() {
            Arc::make_mut(&mut self.always).add(&prompt.scope(), allowed, "always");
        }
    }

    /// A yes, if it takes next to no time and no wait for the disk. `path` is the commands' `PATH`.
    pub(crate) fn allow_quickly(&self, proposal: &Proposal, path: &str) -> Option<Assessment> {
        let lacks = |project| {
            let stored = GrantList::load_cached(&self.state).unwrap_or_default();
            !self.has_project(proposal, project, &stored)
        };
        if proposal.connection.is_some() || self.doubtful_project(proposal).is_some_and(lacks) {
            return None;
        }
        self.judge.allow_quickly(proposal, path).map(Into::into)
    }

    /// A refusal comes first, then the project, then the command. This reads the disk.
    pub(crate) fn assess(&self, proposal: &Proposal, path: &str) -> Result<Assessment> {
        if let Some(to) = &proposal.connection {
            return self.assess_connection(proposal, to);
        }
        let judgement = self.judge.decide(proposal, path, |other| {
            match self.project_under(other, proposal) {
                Ok(None | Some((_, true))) => Verdict::Allow,
                Ok(Some((_, false))) => Verdict::Confirm,
                Err(_) => Verdict::Deny,
            }
        })?;
        let doubtful = self.doubtful_project(proposal);
        if let (Verdict::Deny, _) | (Verdict::Allow, None) = (judgement.verdict, doubtful) {
            return Ok(judgement.into());
        }
        let (stored, fault) = self.stored();
        let mut session = proposal.session.iter().filter(|_| proposal.in_session);
        if let Some(project) = doubtful
            && !self.has_project(proposal, project, &stored)
            && !session.any(|id| grants::allows_session(&self.state, id))
        {
            let folders: Vec<_> = project.folders().map(Path::to_string_lossy).collect();
            let reason = format!(
                "the person has not yet let agents work in the project {}{fault}",
                inert(&folders.join(" with "))
            );
            let shortcomings = sandbox::shortcomings();
            let subject = Subject::Project { shortcomings };
            return Ok(question(proposal, subject, "project", reason));
        }
        if judgement.verdict == Verdict::Allow {
            return Ok(judgement.into());
        }
        self.assess_remembered(proposal, path, judgement, (&stored, &fault))
    }

    fn assess_remembered(
        &self,
        proposal: &Proposal,
        path: &str,
        mut judgement: Judgement,
        (stored, fault): (&GrantList, &str),
    ) -> Result<Assessment> {
        let mut scope = scope_of(proposal);
        if let (None, None, Some(cwd)) = (&scope.project, &scope.host, &proposal.cwd) {
            scope.project = Project::around(Path::new(cwd), &self.home);
        }
        // A local session that has not told its folder may be in any project.
        let has_place = scope.host.is_some() || proposal.cwd.is_some();
        if has_place && stored.within(&scope).next().is_some() {
            let mut judge = self.judge.clone();
            judge.recall(proposal, stored.within(&scope));
            judgement = judge.decide(proposal, path, |_| Verdict::Deny)?;
        }
        if judgement.verdict != Verdict::Confirm {
            return Ok(judgement.into());
        }
        judgement.reason += fault;
        // Variables and input may be secrets, which are not written down.
        let is_plain = proposal.env.is_empty() && proposal.stdin.is_none();
        let can_remember = match judgement.always {
            Always::NotOffered => false,
            Always::Prefixes(_) => true,
            Always::ExactCommand => is_plain,
        };
        let prompt = Prompt {
            project: scope.project,
            can_remember: can_remember && has_place && !proposal.is_secret,
            ..proposal.prompt(&judgement)
        };
        Ok(Assessment {
            judgement,
            question: Some(prompt.into()),
        })
    }

    fn assess_connection(&self, proposal: &Proposal, to: &Connection) -> Result<Assessment> {
        let name = inert(&to.to_string());
        if self.config.profile(Some(&proposal.profile))?.network == Network::None {
            let reason = format!("NETWORK is none, so {name} cannot be reached");
            return Ok(fixed(Verdict::Deny, "NETWORK", reason).into());
        }
        let ((stored, fault), scope) = (self.stored(), scope_of(proposal));
        if self.always.allows_connection(&scope, to) || stored.allows_connection(&scope, to) {
            let reason = format!("the person has allowed {name}");
            return Ok(fixed(Verdict::Allow, "granted connection", reason).into());
        }
        let subject = Subject::Connection {
            to: to.clone(),
            command: FirstAsker(proposal.text.clone()),
        };
        let reason = format!("NETWORK is ask, and {name} is not allowed yet{fault}");
        Ok(question(proposal, subject, "NETWORK", reason))
    }

    /// The stored grants, and what to add to a reason if they cannot be read.
    fn stored(&self) -> (GrantList, String) {
        match GrantList::load(&self.state) {
            Ok(stored) => (stored, String::new()),
            Err(error) => (GrantList::default(), format!("; {}", error.message)),
        }
    }
}

fn scope_of(proposal: &Proposal) -> Scope {
    Scope {
        profile: proposal.profile.clone(),
        host: proposal.host.as_ref().map(ToString::to_string),
        project: proposal.project.clone(),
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
