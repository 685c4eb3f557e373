//! Where things lie beside the state file.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::files::with_suffix;
use super::session_folder::SessionFolder;
use super::status::SessionId;
use super::status_file::{StatusFile, StatusProbe};
use crate::environment::variable;
use crate::permissions::StatePaths;
use crate::sys::{connect_socket, create_private_folder, fixed_draft};
use crate::text::expand_home;
use crate::undo;

const DEFAULT_STATE_FILE: &str = ".mcp-tools/mcp-wezterm/state/sessions.json";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StateFolder {
    file: PathBuf,
}

impl StateFolder {
    pub(crate) fn locate(home: &Path) -> io::Result<Self> {
        let file = match variable("STATE_FILE") {
            Some(name) => std::path::absolute(expand_home(Path::new(&name), home))?,
            None => home.join(DEFAULT_STATE_FILE),
        };
        Ok(Self { file })
    }

    /// The one whose [`Self::data`] this is.
    pub(crate) fn with_data(data: &Path) -> Self {
        Self {
            file: data.with_extension(""),
        }
    }

    pub(crate) fn file(&self) -> &Path {
        &self.file
    }

    /// Named after the state file, so that two of those in one folder share no sessions.
    pub(crate) fn data(&self) -> PathBuf {
        with_suffix(&self.file, ".d")
    }

    pub(crate) fn audit_file(&self) -> PathBuf {
        self.file.with_file_name("audit.jsonl")
    }

    /// For the sockets of the jobs pane and of shared ssh connections.
    pub(crate) fn sockets(&self) -> PathBuf {
        self.data().join("run")
    }

    /// What the person has allowed for good. No confined command can write here.
    pub(crate) fn grants(&self) -> PathBuf {
        self.data().join("grants")
    }

    pub(crate) fn pauses(&self) -> PathBuf {
        self.grants().join("paused")
    }

    pub(crate) fn agents(&self) -> PathBuf {
        self.data().join("agents")
    }

    /// A file appears here for each open question, and goes when it closes. A server that is killed
    /// leaves its files, but closes them.
    pub(crate) fn questions(&self) -> PathBuf {
        self.data().join("questions")
    }

    /// Locked by each `top`.
    pub(crate) fn watchers(&self) -> PathBuf {
        self.data().join("watchers")
    }

    pub(crate) fn undo_store(&self, max_bytes: u64) -> undo::Store {
        let folder = self.data().join("undo");
        undo::Store { folder, max_bytes }
    }

    pub(crate) fn paths(&self) -> StatePaths {
        let (audit, draft) = (self.audit_file(), fixed_draft(&self.file));
        let older_audit = older_file(&audit);
        StatePaths {
            file: self.file.clone(),
            grants: self.grants(),
            projects: self.data().join("projects"),
            undo: self.undo_store(0).folder,
            relay: self.data().join("relay"),
            origins: self.data().join("origins"),
            all: vec![self.file.clone(), draft, self.data(), older_audit, audit],
        }
    }

    pub(crate) fn create(&self) -> io::Result<()> {
        // A pause then needs no new block, even on a full disk.
        // The store for undo has to be there for a mount to hide it.
        let folders = [self.sockets(), self.pauses(), self.undo_store(0).folder];
        folders.iter().try_for_each(|it| create_private_folder(it))
    }

    /// Also the folders that are otherwise made when they are first needed.
    pub(crate) fn create_all(&self) -> io::Result<()> {
        let later = [self.agents(), self.questions()];
        self.create()?;
        later
            .iter()
            .try_for_each(|folder| create_private_folder(folder))
    }

    pub(crate) fn session(&self, id: &SessionId) -> SessionFolder {
        SessionFolder::at(self.data().join(id.as_str()))
    }

    pub(crate) fn ids(&self) -> io::Result<Vec<SessionId>> {
        let entries = match fs::read_dir(self.data()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let names = entries
            .flatten()
            .filter_map(|entry| entry.file_name().into_string().ok());
        Ok(names.filter_map(|name| name.try_into().ok()).collect())
    }

    /// Every session and job, oldest first. No keeper is spoken to, so none can hold this up.
    pub(crate) fn survey(&self) -> io::Result<Vec<StatusProbe>> {
        let ids = self.ids()?;
        let mut all: Vec<_> = ids
            .iter()
            .filter_map(|id| StatusFile::probe(&self.session(id)).ok())
            .collect();
        all.sort_by_key(|probe| probe.file.about.created_at);
        Ok(all)
    }

    /// The session with this id. Else all that have this name: the live ones first, then the newest.
    pub(crate) fn find(&self, id_or_name: &str) -> io::Result<Vec<StatusProbe>> {
        if let Ok(id) = SessionId::try_from(id_or_name.to_owned())
            && let Ok(probe) = StatusFile::probe(&self.session(&id))
        {
            return Ok(vec![probe]);
        }
        let mut named = self.survey()?;
        named.retain(|probe| probe.file.about.name.as_deref() == Some(id_or_name));
        named.reverse();
        named.sort_by_key(|probe| probe.file.status.is_ended());
        Ok(named)
    }

    /// Removes the sockets that killed servers left behind.
    pub(crate) fn clear_dead_sockets(&self) {
        for entry in fs::read_dir(self.sockets()).into_iter().flatten().flatten() {
            let refused = |error: io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
            if connect_socket(&entry.path()).is_err_and(refused) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}

/// Where a log is moved when it is full.
pub(super) fn older_file(log: &Path) -> PathBuf {
    super::files::with_suffix(log, ".1")
}
