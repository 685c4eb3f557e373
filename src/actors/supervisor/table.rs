//! What the supervisor knows of sessions.

use std::collections::HashMap;

use ractor::ActorCell;

use super::retention::{MAX_AWAITED, Retention};
use crate::actors::session::handle::SessionHandle;
use crate::error::{Code, Result};
use crate::store::{SessionId, SessionInfo};
use crate::telemetry::metrics;
use crate::wezterm::AdoptedPane;

/// A session that this server drives.
pub(super) struct Entry {
    pub(super) info: SessionInfo,
    pub(super) handle: SessionHandle,
    pub(super) actor: ActorCell,
    pub(super) adopted: Option<AdoptedPane>,
}

#[derive(Default)]
pub(super) struct Table {
    pub(super) driven: HashMap<SessionId, Entry>,
    /// With their names. Other servers' sessions are as the last survey found them.
    pub(super) live: HashMap<SessionId, Option<String>>,
    pub(super) ended: Retention,
    /// How many ended sessions the last survey left to other servers.
    pub(super) others_ended: usize,
    /// Whether the state folder exists, and has been surveyed once.
    pub(super) is_surveyed: bool,
}

impl Table {
    pub(super) fn find(&self, id_or_name: &str) -> Option<&Entry> {
        let by_id = SessionId::try_from(id_or_name.to_owned()).ok();
        let by_name = || self.driven.get(self.live_named(id_or_name)?);
        by_id.and_then(|id| self.driven.get(&id)).or_else(by_name)
    }

    fn live_named(&self, wanted: &str) -> Option<&SessionId> {
        let mut all = self.live.iter();
        all.find_map(|(id, name)| (name.as_deref() == Some(wanted)).then_some(id))
    }

    /// Registers a new session or job, unless a limit is reached or its name is taken.
    pub(super) fn admit(&mut self, info: &SessionInfo, limit: usize) -> Result<()> {
        if self.live.len() >= limit {
            return Err(Code::LimitReached.because(format!(
                "MAX_SESSIONS is {limit}, and that many are live. End some with kill_session"
            )));
        }
        if self.ended.awaited() >= MAX_AWAITED {
            return Err(Code::LimitReached.because(format!(
                "{MAX_AWAITED} results have not been read. Collect them with wait_any and max_bytes, or give them up with kill_session; list_sessions with include_ended shows them"
            )));
        }
        if let Some(name) = &info.name
            && let Some(id) = self.live_named(name)
        {
            return Err(Code::InvalidArgument.because(format!(
                "the live session {id} has the `name` {name}. Use that session, or another name"
            )));
        }
        self.live.insert(info.id.clone(), info.name.clone());
        metrics::live_sessions(self.live.len());
        Ok(())
    }

    pub(super) fn release(&mut self, id: &SessionId) {
        self.live.remove(id);
        metrics::live_sessions(self.live.len());
    }
}
