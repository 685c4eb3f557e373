//! What a sandbox has to look up while its commands run.

use std::io;

use rustix::process::Pid;

use crate::permissions::{Allowed, Connection, Lending};

/// The command to which a login is lent, for the audit log.
#[derive(Clone, Default)]
pub(crate) struct Borrower {
    pub(crate) session: Option<String>,
    pub(crate) agent: Option<String>,
    pub(crate) traceparent: Option<String>,
}

/// The session or job that a process outside this sandbox belongs to.
pub(crate) struct Neighbour {
    pub(crate) session: String,
    /// It has the same profile and project as this sandbox, and the process is not its keeper.
    pub(crate) may_be_signalled: bool,
    /// The process is confined and works in the same project, so its ports are the project's own.
    pub(crate) may_be_reached: bool,
}

/// These are called on the guard's and the proxy's threads, and may read the disk.
pub(crate) trait Lookups: Send + Sync {
    /// Whether a stored grant allows it now.
    fn is_granted(&self, to: &Connection) -> bool;

    fn neighbour(&self, process: Pid) -> Option<Neighbour>;

    /// Whether a stored grant allows this use of a login now.
    fn is_lent(&self, _: &Lending) -> bool {
        false
    }

    /// Whether a grant that the person can revoke covers it. That may be the `always` of another server,
    /// so this alone allows nothing.
    fn is_listed(&self, _: &Allowed) -> bool {
        false
    }

    /// Writes a use of a login to the audit log.
    fn record_lending(&self, _: &Lending, _: &Borrower) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
