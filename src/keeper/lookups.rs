//! Answers a sandbox's questions from the state folder.

use rustix::process::Pid;

use crate::permissions::{Allowed, Connection, Project, Scope};
use crate::sandbox::{Lookups, Neighbour};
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

impl Lookups for StoredState {
    fn is_granted(&self, to: &Connection) -> bool {
        let wanted = Allowed::Connection { to: to.clone() };
        grants::load(&self.state).is_ok_and(|grants| grants.allow(&wanted, &self.scope, None))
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
