//! A yes to a command outside the walls ends when an agent changes the files that it may run.

use std::path::{Path, PathBuf};

use super::Assessor;
use crate::approval::changed_code::{ChangedCode, may_run_files};
use crate::approval::judge::{Case, Judged};
use crate::approval::proposal::ProposalKind;
use crate::clock::Moment;
use crate::config::Profile;
use crate::error::Result;
use crate::permissions::{Allowed, Grant, Grants};
use crate::policy::Verdict;
use crate::store::activity;

impl Assessor {
    /// What has changed among the files that a command outside the walls may run. A yes from before
    /// such a change no longer holds, so `judged` may become a question.
    pub(super) fn changed_code(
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
