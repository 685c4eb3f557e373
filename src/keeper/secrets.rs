//! Tells the finder of secrets what this keeper runs, and where.

use std::path::Path;

use super::protocol::Spec;
use crate::sandbox::Sandbox;
use crate::secrets::{Reach, SharedFinder};

/// Starts afresh for a job or session.
pub(super) fn begin(finder: &SharedFinder, spec: &Spec, sandbox: Option<&Sandbox>) {
    if let Some(journal) = sandbox.and_then(Sandbox::journal) {
        let finder = finder.clone();
        journal.follow_env_files(move || finder.lock().env_files());
    }
    // A remote command can read nothing on this machine.
    let remote = spec.route.as_ref().map(|_| Reach::default());
    let mut finder = finder.lock();
    finder.restart(&spec.secrets, remote.or(sandbox.map(Sandbox::reach)));
    finder.add_variables(&spec.env);
}

/// Reads the secrets that `command` may print, before it can move or remove their files.
pub(super) fn expect(finder: &SharedFinder, spec: &Spec, cwd: Option<&str>, command: &str) {
    let mut finder = finder.lock();
    finder.add_command(command);
    if let Some(cwd) = cwd.filter(|_| spec.route.is_none()) {
        finder.visit(Path::new(cwd), command);
    }
    finder.known_secrets();
}
