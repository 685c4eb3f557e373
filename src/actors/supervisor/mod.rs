//! The supervisor: the table of sessions, and the starting and restarting of every other actor.

mod children;
mod handle;
mod reconcile;
mod restart;
mod retention;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use ractor::{Actor, ActorCell, ActorId, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::time::Instant;
use tracing::{Instrument, field};

pub(super) use handle::{SupervisorHandle, Target};

use super::address::{Alarm, Letter, blocking};
use super::adopted::Adopted;
use super::authorizer::Authorizer;
use super::delivery::Delivery;
use super::session::{Origin, SessionHandle};
use crate::clock::Moment;
use crate::error::{Code, Result};
use crate::keeper::Launcher;
use crate::state::{SessionId, SessionInfo, StateFolder};
use crate::telemetry::metrics;
use crate::wezterm::Wezterm;
use children::Child;
use handle::Message;
use reconcile::Survey;
use restart::Failures;
use retention::Retention;

pub(super) struct Supervisor {
    pub(super) handle: SupervisorHandle,
    pub(super) gate: Authorizer,
    pub(super) state: StateFolder,
    pub(super) home: PathBuf,
    pub(super) delivery: Delivery,
    pub(super) launcher: Arc<Launcher>,
    pub(super) wezterm: Arc<Wezterm>,
}

struct Entry {
    about: SessionInfo,
    handle: SessionHandle,
    actor: ActorCell,
}

#[derive(Default)]
pub(super) struct Table {
    sessions: HashMap<SessionId, Entry>,
    adopted: Vec<Arc<Adopted>>,
    /// With their names. Other servers' sessions are as the last survey found them.
    live: HashMap<SessionId, Option<String>>,
    retention: Retention,
    children: HashMap<ActorId, Child>,
    failures: HashMap<Child, Failures>,
    alarm: Alarm,
}

impl SupervisorHandle {
    /// Reads the state folder anew: at start-up, and when other servers' sessions matter.
    pub(super) async fn reconcile(&self, state: &StateFolder, max_log_bytes: u64) -> Result<()> {
        let span = tracing::info_span!(
            "reconcile",
            terminal.sessions.live = field::Empty,
            terminal.sessions.ended = field::Empty
        );
        let state = state.clone();
        let survey = blocking(move || reconcile::survey(&state, max_log_bytes))
            .instrument(span.clone())
            .await?;
        span.record("terminal.sessions.live", survey.live.len() as i64)
            .record("terminal.sessions.ended", survey.ended.len() as i64);
        self.0.tell(Message::Surveyed(survey));
        Ok(())
    }
}

impl Actor for Supervisor {
    type Msg = Letter<Message>;
    type State = Table;
    type Arguments = ();

    async fn pre_start(
        &self,
        me: ActorRef<Self::Msg>,
        (): (),
    ) -> Result<Table, ActorProcessingErr> {
        self.handle.0.bind(me.clone());
        let mut table = Table::default();
        for child in [Child::Policy, Child::Confirm, Child::Persistence] {
            self.start(child, me.get_cell(), &mut table).await?;
        }
        Ok(table)
    }

    async fn handle(
        &self,
        me: ActorRef<Self::Msg>,
        letter: Self::Msg,
        table: &mut Table,
    ) -> Result<(), ActorProcessingErr> {
        match letter.open() {
            Message::Open(what, reply) => {
                drop(reply.send(self.open(what.0, what.1, me.get_cell(), table).await))
            }
            Message::Adopt(pane, reply) => {
                let known = table
                    .adopted
                    .iter()
                    .find(|known| known.is_same_pane(&pane))
                    .cloned();
                table
                    .adopted
                    .extend(known.is_none().then(|| Arc::clone(&pane)));
                let _ = reply.send(Ok(known.unwrap_or(pane)));
            }
            Message::Release(id) => table.adopted.retain(|pane| pane.about.id != id),
            Message::Find(id_or_name, reply) => drop(reply.send(Ok(table.find(id_or_name)))),
            Message::Hosted(reply) => drop(
                reply.send(Ok(table
                    .sessions
                    .values()
                    .map(|entry| entry.handle.clone())
                    .collect())),
            ),
            Message::Adopted(reply) => drop(reply.send(Ok(table.adopted.clone()))),
            Message::HasRoom(folders, reply) => {
                let live = table
                    .live
                    .len()
                    .max(folders.saturating_sub(table.retention.len()));
                let _ = reply.send(Ok(live < self.gate.config.max_sessions));
            }
            Message::Surveyed(survey) => self.take_in(survey, table),
            Message::Ended {
                id,
                status,
                is_over,
                is_read,
            } => {
                table.live.remove(&id);
                metrics::live_sessions(table.live.len());
                if is_over {
                    table.retention.put(
                        id,
                        reconcile::ended(&status, self.gate.config.max_log_bytes, is_read),
                    );
                    self.evict(table);
                }
            }
            Message::Left(id, actor)
                if table
                    .sessions
                    .get(&id)
                    .is_some_and(|entry| entry.actor.get_id() == actor) =>
            {
                table.sessions.remove(&id);
                if !self.state.session(&id).path().exists() {
                    table.live.remove(&id);
                }
            }
            Message::Left(..) => {}
            Message::Restart(child) => self.start(child, me.get_cell(), table).await?,
            Message::Tick => self.evict(table),
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<Self::Msg>,
        event: SupervisionEvent,
        table: &mut Table,
    ) -> Result<(), ActorProcessingErr> {
        match event {
            SupervisionEvent::ActorFailed(actor, cause) => {
                match table.children.remove(&actor.get_id()) {
                    Some(child) => self.on_failure(child, &cause, table),
                    None => Ok(()),
                }
            }
            SupervisionEvent::ActorTerminated(actor, ..) => {
                table
                    .children
                    .remove(&actor.get_id())
                    .and_then(|child| table.failures.remove(&child));
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

impl Supervisor {
    async fn open(
        &self,
        about: SessionInfo,
        origin: Origin,
        me: ActorCell,
        table: &mut Table,
    ) -> Result<SessionHandle> {
        if let Some(entry) = table.sessions.get(&about.id) {
            return Ok(entry.handle.clone());
        }
        if !matches!(origin, Origin::PickUp { .. }) {
            let limit = self.gate.config.max_sessions;
            if table.live.len() >= limit {
                return Err(Code::LimitReached.because(format!(
                    "MAX_SESSIONS is {limit}, and that many are live. End some with kill_session"
                )));
            }
            if let Some((id, Some(name))) = table
                .live
                .iter()
                .find(|(_, name)| about.name.is_some() && **name == about.name)
            {
                return Err(Code::InvalidArgument.because(format!(
                    "the live session {id} has the `name` {name}. Use that session, or another name"
                )));
            }
            table.live.insert(about.id.clone(), about.name.clone());
            metrics::live_sessions(table.live.len());
        }
        let handle = SessionHandle::new(about.id.clone());
        self.start_session(about, handle.clone(), origin, me, table)
            .await
            .map(|()| handle)
    }

    fn take_in(&self, survey: Survey, table: &mut Table) {
        // This server's own sessions are known better than the survey knows them.
        let is_own = |id: &SessionId| table.sessions.contains_key(id);
        table.live.retain(|id, _| is_own(id));
        table
            .live
            .extend(survey.live.into_iter().filter(|(id, _)| !is_own(id)));
        metrics::live_sessions(table.live.len());
        for (id, ended) in survey.ended {
            if !is_own(&id) && !table.retention.has(&id) {
                table.retention.put(id, ended);
            }
        }
        for (id, correction) in survey.corrections.into_iter().filter(|(id, _)| !is_own(id)) {
            match correction {
                Some(saved) => self.gate.persistence.save(saved, None),
                None => self.gate.persistence.forget(id),
            }
        }
        self.evict(table);
    }

    fn evict(&self, table: &mut Table) {
        let now = Moment::now();
        for id in table.retention.evict(now) {
            table
                .sessions
                .remove(&id)
                .inspect(|entry| entry.actor.stop(None));
            let folder = self.state.session(&id);
            tokio::task::spawn_blocking(move || std::fs::remove_dir_all(folder.path()));
            self.gate.persistence.forget(id);
        }
        let next = table
            .retention
            .time_to_next_expiry(now)
            .map(|time| Instant::now() + time);
        table.alarm.set(next, &self.handle.0, Message::Tick);
    }
}

impl Table {
    fn find(&self, id_or_name: String) -> Option<Target> {
        if let Some(pane) = self
            .adopted
            .iter()
            .find(|pane| pane.about.id.as_str() == id_or_name)
        {
            return Some(Target::Adopted(Arc::clone(pane)));
        }
        let by_id = SessionId::try_from(id_or_name.clone())
            .ok()
            .and_then(|id| self.sessions.get(&id));
        let by_name = || {
            self.live
                .iter()
                .find(|(_, name)| name.as_ref() == Some(&id_or_name))
                .and_then(|(id, _)| self.sessions.get(id))
        };
        by_id
            .or_else(by_name)
            .map(|entry| Target::Hosted(entry.handle.clone()))
    }
}
