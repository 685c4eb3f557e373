//! What the state folder holds, kept up to date by reading only what has changed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use crate::clock::Moment;
use crate::error::Code;
use crate::store::agents::{self, Agent};
use crate::store::audit::{self, Decision};
use crate::store::pauses::{self, Pause};
use crate::store::questions::{self, OpenQuestion};
use crate::store::{SessionId, StateFolder, StatusFile};
use crate::sys::watch::{Change, WatchId, Watches};
use crate::undo::{Listed, Recent};

/// An expired question or a dropped link stays in sight for this long, for someone who was away.
pub(super) const MISSED_TIME: Duration = Duration::from_secs(3600);
const MAX_EXPIRED: usize = 99;

/// Tells a record from all others. Not every record has an id.
pub(super) fn key_of(record: &Decision) -> String {
    format!("{} {}", record.time, record.id)
}

pub(super) fn is_expiry(record: &Decision) -> bool {
    record.outcome == Code::ConfirmTimeout.as_str()
}

#[derive(Default)]
pub(super) struct Facts {
    pub(super) sessions: BTreeMap<SessionId, StatusFile>,
    pub(super) questions: Vec<OpenQuestion>,
    /// The records of questions that have expired lately, by [`key_of`], and so oldest first.
    pub(super) expired: BTreeMap<String, Decision>,
    /// Those whose server is running.
    pub(super) agents: Vec<Agent>,
    pub(super) paused: BTreeMap<String, Pause>,
    pub(super) are_all_paused: bool,
    /// Those of the last day, newest first.
    pub(super) changes: Vec<Listed>,
}

impl Facts {
    pub(super) fn question(&self, id: &str) -> Option<&OpenQuestion> {
        self.questions.iter().find(|open| open.id == id)
    }
}

pub(super) struct Survey {
    state: StateFolder,
    watches: Watches,
    recent: Recent,
    /// The size of the audit log when it was last read.
    audit_bytes: u64,
    data_folder: Option<WatchId>,
    session_folders: HashMap<WatchId, SessionId>,
    /// Why some changes go unnoticed.
    pub(super) blind_spot: Option<io::Error>,
    pub(super) facts: Facts,
}

impl Survey {
    pub(super) fn new(state: &StateFolder) -> io::Result<Self> {
        let mut this = Self {
            state: state.clone(),
            watches: Watches::new()?,
            recent: Recent::default(),
            audit_bytes: 0,
            data_folder: None,
            session_folders: HashMap::new(),
            blind_spot: None,
            facts: Facts::default(),
        };
        this.read_everything();
        Ok(this)
    }

    pub(super) fn read_everything(&mut self) {
        self.blind_spot = self.watch_folders().err();
        self.facts.sessions.clear();
        self.session_folders.clear();
        for id in self.state.ids().unwrap_or_default() {
            self.read_session(id);
        }
        self.read_agents();
    }

    fn watch_folders(&mut self) -> io::Result<()> {
        self.state.create_all()?;
        self.data_folder = Some(self.watches.add(&self.state.data())?);
        let state = &self.state;
        let beside_audit = state.data().with_file_name("");
        let others = [
            state.agents(),
            state.questions(),
            state.grants(),
            state.pauses(),
            state.undo_store(0).folder,
            beside_audit,
        ];
        others
            .iter()
            .try_for_each(|folder| self.watches.add(folder).map(drop))
    }

    pub(super) fn read_changes(&mut self) {
        let mut changed = BTreeSet::new();
        let data_name = self.state.data();
        for change in self.watches.take() {
            match change {
                Change::Unknown => return self.read_everything(),
                // The whole state was removed, or made anew.
                Change::At(_, Some(name)) if data_name.ends_with(&name) => {
                    return self.read_everything();
                }
                Change::At(watch, name) if Some(watch) == self.data_folder => {
                    changed.extend(name.and_then(|name| SessionId::try_from(name).ok()));
                }
                Change::At(watch, _) => changed.extend(self.session_folders.get(&watch).cloned()),
            }
        }
        changed.into_iter().for_each(|id| self.read_session(id));
        self.read_agents();
    }

    fn read_session(&mut self, id: SessionId) {
        let folder = self.state.session(&id);
        // Watched first, so that no change falls between the two.
        match self.watches.add(folder.path()) {
            Ok(watch) => drop(self.session_folders.insert(watch, id.clone())),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                self.session_folders.retain(|_, other| *other != id);
            }
            Err(cause) => self.blind_spot = Some(cause),
        }
        match StatusFile::probe(&folder) {
            Ok(probe) => self.facts.sessions.insert(id, probe.file),
            Err(_) => self.facts.sessions.remove(&id),
        };
    }

    /// Those that were seen stay, also when many newer records have come.
    fn read_expired(&mut self) {
        let (log, expired) = (self.state.audit_file(), &mut self.facts.expired);
        let bytes = log.metadata().map_or(0, |found| found.len());
        if std::mem::replace(&mut self.audit_bytes, bytes) != bytes {
            let newest = audit::read_newest(&log).unwrap_or_default().into_iter();
            expired.extend(newest.filter(is_expiry).map(|it| (key_of(&it), it)));
        }
        expired.retain(|_, it| {
            Moment::parse(&it.time).is_some_and(|at| Moment::now().since(at) < MISSED_TIME)
        });
        while expired.len() > MAX_EXPIRED {
            expired.pop_first();
        }
    }

    fn read_agents(&mut self) {
        self.read_expired();
        let (state, facts) = (&self.state, &mut self.facts);
        facts.questions = questions::open(state);
        facts.agents = agents::present(state);
        if let Some(changes) = self.recent.read(&state.undo_store(0)) {
            facts.changes = changes;
        }
        let of_sessions = facts
            .sessions
            .values()
            .filter_map(|file| file.about.agent.as_ref());
        let labels: BTreeSet<_> = facts
            .agents
            .iter()
            .map(|agent| &agent.label)
            .chain(of_sessions)
            .collect();
        let labels = labels.into_iter().filter(|label| agents::is_label(label));
        facts.paused = labels
            .filter_map(|label| Some((label.clone(), pauses::find(state, Some(label))?)))
            .collect();
        facts.are_all_paused = pauses::find(state, None).is_some();
    }
}

impl AsFd for Survey {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.watches.as_fd()
    }
}
