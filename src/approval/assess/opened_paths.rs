//! Which paths outside the walls a call opens.

use std::path::Path;

use super::Assessor;
use crate::approval::judge::Case;
use crate::approval::opening::{self, WantedPath};
use crate::approval::proposal::Proposal;
use crate::error::{Code, Result};
use crate::paths::real;
use crate::permissions::{Grants, OpenedPath, Project, Scope};

impl Assessor {
    /// The paths that the call names and the profile does not open, and those that are remembered.
    pub(super) fn paths_to_open(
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
}
