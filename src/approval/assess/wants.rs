//! The verdict on what a running command asks for through its keeper.

use super::{Assessment, Assessor, question};
use crate::approval::judge::{Judged, fixed};
use crate::approval::proposal::Proposal;
use crate::approval::subject::{ConnectionQuestion, Subject};
use crate::config::Network;
use crate::error::Result;
use crate::permissions::{Allowed, Connection, Grants};
use crate::policy::Verdict;
use crate::sandbox::{Loan, Want};
use crate::text::inert;

impl Assessor {
    /// `fault` says why the stored grants could not be read, if so.
    pub(super) fn assess_want(
        &self,
        proposal: &Proposal,
        want: &Want,
        grants: &Grants,
        fault: &str,
    ) -> Result<Assessment> {
        let (rule, prompt) = match want {
            Want::Connection(to) => return self.assess_connection(proposal, to, grants, fault),
            Want::Lending(loan) => return Ok(assess_lending(proposal, loan, grants, fault)),
            Want::Edit(edits) => ("PROTECTED_PATHS", proposal.edit_question(edits)),
            Want::GitConfig(change) => ("PROTECTED_PATHS", proposal.git_config_question(change)),
            Want::Unsaved(file) => ("MAX_UNDO_MIB", proposal.unsaved_question(file)),
        };
        // No grant covers these.
        Ok(question(rule, prompt, ""))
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
}

fn assess_lending(proposal: &Proposal, loan: &Loan, grants: &Grants, fault: &str) -> Assessment {
    let login = loan.lending.clone();
    if grants.allow(&Allowed::Lending { login }, &proposal.scope(), None) {
        let reason = "the person has allowed this use of their login".to_owned();
        return Judged::from(fixed(Verdict::Allow, "granted login", reason)).into();
    }
    question("login", proposal.lending_question(loan), fault)
}
