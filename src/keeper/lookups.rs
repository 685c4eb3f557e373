//! Answers a sandbox's questions from the state folder.

use std::io;

use rustix::process::Pid;

use crate::permissions::{Allowed, Connection, Lending, Project, Scope};
use crate::sandbox::{Borrower, Lookups, Neighbour};
use crate::store::audit::{self, Decision};
use crate::store::{StateFolder, StatusFile, grants};
use crate::sys::identity::Process;
use crate::sys::processes::ancestors;

pub(super) struct StoredState {
    pub(super) state: StateFolder,
    /// The sandbox's own profile and project.
    pub(super) scope: Scope,
    /// The project that it works in, or else that of its agent.
    pub(super) own_project: Option<Project>,
}

impl StoredState {
    fn allows(&self, wanted: &Allowed) -> bool {
        grants::load(&self.state).is_ok_and(|grants| grants.allow(wanted, &self.scope, None))
    }
}

impl Lookups for StoredState {
    fn is_granted(&self, to: &Connection) -> bool {
        self.allows(&Allowed::Connection { to: to.clone() })
    }

    fn is_lent(&self, lending: &Lending) -> bool {
        let login = lending.clone();
        self.allows(&Allowed::Lending { login })
    }

    fn is_listed(&self, wanted: &Allowed) -> bool {
        grants::listed(&self.state).is_ok_and(|grants| grants.allow(wanted, &self.scope, None))
    }

    fn record_lending(&self, lending: &Lending, borrower: &Borrower) -> io::Result<()> {
        let traceparent = borrower.traceparent.as_deref().unwrap_or_default();
        let project = self.scope.project.as_ref();
        let act = Decision {
            agent: borrower.agent.clone(),
            session: borrower.session.clone(),
            profile: self.scope.profile.clone(),
            cwd: project.map(|project| project.root.to_string_lossy().into_owned()),
            command: audit::command_text(&lending.to_string(), false),
            rule: lending.name().into(),
            trace_id: traceparent.split('-').nth(1).map(Into::into),
            ..Decision::act("lend", "keeper")
        };
        audit::append_act(&self.state, act, true)
    }

    /// That of the nearest keeper above `process`.
    fn neighbour(&self, process: Pid) -> Option<Neighbour> {
        let sessions = self.state.survey().ok()?;
        std::iter::once(process)
            .chain(ancestors(process))
            .find_map(|pid| {
                let claims = |file: &&StatusFile| file.pid.cast_signed() == pid.as_raw_pid();
                let mut files = sessions.iter().map(|probe| &probe.file).filter(claims);
                let StatusFile { about, .. } = files.find(|file| {
                    Process::holds_lock(pid, &self.state.session(&file.about.id).status_file())
                })?;
                Some(Neighbour {
                    session: about.id.to_string(),
                    may_be_reached: pid != process
                        && about.confined
                        && self.own_project.is_some()
                        && about.project.as_ref().or(about.owner.as_ref())
                            == self.own_project.as_ref(),
                    may_be_signalled: pid != process
                        && about.profile == self.scope.profile
                        && about.project == self.scope.project,
                })
            })
    }
}
