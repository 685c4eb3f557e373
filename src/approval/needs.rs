//! What has to be granted before a command's own verdict counts: its project, its paths, its host.

use std::path::Path;

use super::opening;
use super::prompt::Prompt;
use super::proposal::Proposal;
use super::subject::{PathsQuestion, ProjectQuestion, ShownPath, SshQuestion, Subject};
use crate::config::Profile;
use crate::permissions::{Allowed, Grants, Network, Project, Scope, is_pattern};
use crate::policy::{Judgement, Verdict};
use crate::sandbox;
use crate::store::{StateFolder, agents};
use crate::text::inert;

pub(super) struct Needs<'a> {
    pub(super) proposal: &'a Proposal,
    pub(super) profile: &'a Profile,
    /// The verdict on the proposal's text, which is no refusal.
    pub(super) judgement: &'a Judgement,
    /// The project around the proposal's folder.
    pub(super) around: Option<&'a Project>,
    pub(super) grants: &'a Grants,
    pub(super) state: &'a StateFolder,
    pub(super) home: &'a Path,
    pub(super) search_path: &'a str,
}

impl Needs<'_> {
    /// The first question that is left, and the rule behind it.
    pub(super) fn first(&self) -> Option<(&'static str, Prompt)> {
        let project = || Some(("project", self.project()?));
        let paths = || Some(("paths", self.paths()?));
        project()
            .or_else(paths)
            .or_else(|| Some(("NETWORK", self.host()?)))
    }

    fn lacks(&self, wanted: &Allowed, project: Option<&Project>) -> bool {
        let proposal = self.proposal;
        let session = proposal.session.as_ref().filter(|_| proposal.in_session);
        let scope = Scope {
            project: project.cloned(),
            ..proposal.scope()
        };
        !proposal.answered.contains(wanted)
            && !self
                .grants
                .allow(wanted, &scope, session.map(|id| id.as_str()))
    }

    fn project(&self) -> Option<Prompt> {
        let proposal = self.proposal;
        // A command that is remembered for a project is that project's agents' to run.
        let is_agents = |around: &&Project| self.grants.projects().any(|known| known == *around);
        let remembered_in = self
            .around
            .filter(|_| self.judgement.rests_on_grant())
            .filter(is_agents);
        let project = proposal.project.as_ref().or(remembered_in)?;
        let is_new = self.profile.is_workspace && self.lacks(&Allowed::Project, Some(project));
        let from = (proposal.own.as_ref())
            .filter(|own| !proposal.in_session && self.is_crossing(own, project))
            .map(|own| own.root.clone())
            .filter(|from| self.lacks(&Allowed::Crossing { from: from.clone() }, Some(project)));
        let folders: Vec<_> = project.folders().map(Path::to_string_lossy).collect();
        let folders = inert(&folders.join(" with "));
        let why = match &from {
            _ if is_new => {
                format!("the person has not yet let agents work in the project {folders}")
            }
            Some(from) => format!(
                "this agent belongs to {}, and {folders} is another project",
                inert(&from.to_string_lossy())
            ),
            None => return None,
        };
        let shortcomings = if is_new {
            sandbox::shortcomings()
        } else {
            Vec::new()
        };
        let subject = Subject::Project(ProjectQuestion {
            is_new,
            from,
            shortcomings,
        });
        Some(proposal.question(subject, Some(project), why))
    }

    /// Another worktree of the agent's repository is its own too, unless another agent works there.
    fn is_crossing(&self, own: &Project, project: &Project) -> bool {
        let is_taken = || {
            let mut roots = agents::live(self.state)
                .into_iter()
                .filter_map(|agent| agent.project);
            roots.any(|root| Path::new(&root) == project.root)
        };
        !project.root.starts_with(&own.root)
            && !own.root.starts_with(&project.root)
            && (!own.shares_repository_with(project) || is_taken())
    }

    fn paths(&self) -> Option<Prompt> {
        let (proposal, project) = (self.proposal, self.proposal.project_for_paths());
        let lacking = proposal
            .opened
            .iter()
            .filter(|opened| self.lacks(&Allowed::Path((*opened).clone()), project));
        let shown = lacking.map(|opened| ShownPath {
            noun: opening::noun(&opened.path, &proposal.opened_files),
            warning: opening::warning(opened, self.home, self.search_path),
            opened: opened.clone(),
        });
        let paths: Vec<_> = shown.collect();
        let first = inert(&paths.first()?.opened.path.to_string_lossy());
        let why = format!("{first} is outside the walls");
        let command = proposal.text.clone();
        Some(proposal.question(
            Subject::Paths(PathsQuestion { paths, command }),
            project,
            why,
        ))
    }

    /// A command that the person is asked about, or has allowed, names its host already.
    fn host(&self) -> Option<Prompt> {
        let (proposal, profile) = (self.proposal, self.profile);
        let host = proposal.host.as_ref().filter(|_| !proposal.in_session)?;
        let mut listed = profile.allowed_hosts.iter().flatten();
        let is_listed = listed.any(|entry| !is_pattern(entry) && host.matches(entry))
            || host.is_among(&profile.allowed_domains);
        let is_unasked =
            self.judgement.verdict == Verdict::Allow && !self.judgement.rests_on_grant();
        if profile.network == Network::Any
            || is_listed
            || !is_unasked
            || !self.lacks(&Allowed::Ssh, None)
        {
            return None;
        }
        let why = format!("NETWORK is ask, and {host} is not allowed yet");
        let command = proposal.text.clone();
        Some(proposal.question(Subject::Ssh(SshQuestion { command }), None, why))
    }
}
