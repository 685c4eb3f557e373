//! The supervisor's actor. It answers from its table, and leaves whatever takes long to a task.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tracing::Instrument;

use super::changes;
use super::children::Children;
use super::handle::{Ending, Message};
use super::launch::{self, Occupancy};
use super::pick_up;
use super::reconcile::Survey;
use super::restart::Child;
use super::retention::Ended;
use super::several;
use super::table::Table;
use crate::actors::address::{Address, Alarm, Letter, Reply, reply_later};
use crate::actors::services::Services;
use crate::actors::session::handle::{SessionHandle, StartMode};
use crate::actors::session::view::SessionView;
use crate::background::blocking;
use crate::clock::Moment;
use crate::config::Config;
use crate::error::{Code, Error, Result};
use crate::store::disk::DiskLimit;
use crate::store::{Kind, SessionId, SessionInfo, StateFolder, Status};
use crate::telemetry::metrics;

/// About the memory that a listing of some thousand sessions takes.
const LISTING_BYTES: usize = 8 << 20;

/// Starts every actor. The task that is returned ends only if the supervisor fails.
pub(crate) async fn start(
    config: Config,
    state: StateFolder,
    home: PathBuf,
) -> Result<(Arc<Services>, JoinHandle<()>)> {
    let services = Arc::new(Services::new(config, state, home));
    let started = Actor::spawn(None, SupervisorActor(Arc::clone(&services)), ()).await;
    let (_, task) = started
        .map_err(|cause| Code::Internal.because(format!("could not start the actors: {cause}")))?;
    Ok((services, task))
}

struct SupervisorActor(Arc<Services>);

struct Supervisor {
    services: Arc<Services>,
    table: Table,
    children: Children,
    alarm: Alarm,
}

impl Actor for SupervisorActor {
    type Msg = Letter<Message>;
    type State = Supervisor;
    type Arguments = ();

    async fn pre_start(
        &self,
        me: ActorRef<Self::Msg>,
        (): (),
    ) -> Result<Supervisor, ActorProcessingErr> {
        let services = Arc::clone(&self.0);
        services.supervisor.0.bind(me.clone());
        let (mut table, mut children) = (
            Table::default(),
            Children::new(Arc::clone(&services), me.get_cell()),
        );
        for child in Child::LASTING {
            children.start(child, &mut table).await?;
        }
        Ok(Supervisor {
            services,
            table,
            children,
            alarm: Alarm::default(),
        })
    }

    async fn handle(
        &self,
        _: ActorRef<Self::Msg>,
        letter: Self::Msg,
        supervisor: &mut Supervisor,
    ) -> Result<(), ActorProcessingErr> {
        Ok(supervisor.take(letter.open()).await?)
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<Self::Msg>,
        event: SupervisionEvent,
        supervisor: &mut Supervisor,
    ) -> Result<(), ActorProcessingErr> {
        let Supervisor {
            children, table, ..
        } = supervisor;
        match event {
            SupervisionEvent::ActorFailed(actor, cause) => {
                children.on_failure(actor.get_id(), &cause, table)?
            }
            SupervisionEvent::ActorTerminated(actor, ..) => children.on_stopped(actor.get_id()),
            _ => {}
        }
        Ok(())
    }
}

impl Supervisor {
    async fn take(&mut self, message: Message) -> Result<()> {
        let (services, table) = (Arc::clone(&self.services), &mut self.table);
        match message {
            Message::Admit {
                client,
                only_reads,
                reply,
            } => reply_later(reply, async move {
                services.agent.register(client.as_deref()).await?;
                if only_reads {
                    return Ok(());
                }
                services.agent.check_not_paused().await
            }),
            Message::Find {
                call,
                id_or_name,
                take_over,
                reply,
            } => match table.find(&id_or_name) {
                Some(entry) => drop(reply.send(Ok(entry.handle.clone()))),
                None => reply_later(
                    reply,
                    pick_up::pick_up(services, *call, id_or_name, take_over),
                ),
            },
            Message::Launch(what, reply) => {
                let known = table.is_surveyed.then(|| Occupancy {
                    live: table.live.len(),
                    ended: table.ended.len() + table.others_ended,
                });
                reply_later(reply, launch::launch(services, what.0, what.1, known));
            }
            Message::ListChanges(reply) => reply_later(reply, changes::list(services)),
            Message::Diff(selection, reply) => {
                reply_later(reply, changes::diff(services, selection))
            }
            Message::Undo(what, reply) => {
                reply_later(reply, changes::undo(services, what.0, what.1))
            }
            Message::Adopt {
                call,
                pane,
                profile,
                reply,
            } => reply_later(reply, pick_up::adopt(services, call, pane, profile)),
            Message::WaitForSeveral(what, mut reply) => {
                // The wait ends with its caller, so that no cursor moves for a result that nobody gets.
                let wait = async move {
                    tokio::select! {
                        biased;
                        () = reply.closed() => {}
                        ready = several::wait(&services.supervisor, &what.0, what.1) => drop(reply.send(ready)),
                    }
                };
                tokio::spawn(wait.in_current_span());
            }
            Message::Reconcile(reply) => reply_later(reply, launch::reconcile(services)),
            Message::List(reply) => self.list(reply),
            Message::Save(reply) => self.save(reply),
            Message::Open(what, reply) => drop(reply.send(self.open(what.0, what.1).await)),
            Message::Surveyed(survey) => self.take_in(survey),
            Message::Ended(id, ending) => self.on_ended(id, ending),
            Message::Left { id, actor, exists } => {
                if table
                    .driven
                    .get(&id)
                    .is_some_and(|entry| entry.actor.get_id() == actor)
                {
                    table.driven.remove(&id);
                    if !exists {
                        table.release(&id);
                    }
                }
            }
            Message::Restart(child) => self.children.start(child, table).await?,
            Message::Wake => self.evict(),
        }
        Ok(())
    }

    async fn open(&mut self, info: SessionInfo, mode: StartMode) -> Result<SessionHandle> {
        let table = &mut self.table;
        let known = match &mode {
            StartMode::Adopt(pane) => table.driven.values().find(|entry| {
                entry.adopted.as_ref() == Some(pane) && entry.info.profile == info.profile
            }),
            _ => table.driven.get(&info.id),
        };
        if let Some(entry) = known {
            return Ok(entry.handle.clone());
        }
        if matches!(mode, StartMode::Session(_) | StartMode::Job { .. }) {
            table.admit(&info, self.services.config.max_sessions)?;
        }
        let handle = SessionHandle {
            id: info.id.clone(),
            address: Address::new("session"),
        };
        self.children
            .start_session(info, handle.clone(), mode, table)
            .await?;
        Ok(handle)
    }

    /// The status files are read, so that no keeper is disturbed, and none can hold this up.
    fn list(&self, reply: Reply<Vec<(SessionInfo, Status)>>) {
        let (state, driven) = (self.services.state.clone(), &self.table.driven);
        let adopted = driven.values().filter_map(|entry| {
            Some(SessionView::of_pane(
                entry.info.clone(),
                entry.adopted.as_ref()?.as_pane(),
            ))
        });
        let mut adopted: Vec<_> = adopted.map(|view| (view.info, view.status)).collect();
        adopted.sort_by_key(|(info, _)| info.created_at);
        let jobs_pane = self.services.wezterm.jobs_pane().map(|feed| feed.pane);
        let driven_ids: HashSet<_> = driven.keys().cloned().collect();
        let live = self.table.live.keys().filter_map(|id| driven.get(id));
        let own: Vec<_> = live
            .map(|entry| (entry.handle.clone(), entry.info.kind))
            .collect();
        let (delivery, agent) = (self.services.delivery.clone(), self.services.agent.clone());
        reply_later(reply, async move {
            delivery.room().await;
            let _share = delivery.hold(LISTING_BYTES);
            let survey = move || {
                let found = state.survey();
                found.map_err(|cause| Error::storage("list the sessions", &cause))
            };
            let found = blocking(survey).await?.into_iter();
            let mut all: Vec<_> = found
                .map(|probe| (probe.file.about, probe.file.status))
                .filter(|(info, _)| agent.sees(info) || driven_ids.contains(&info.id))
                .collect();
            let places: HashMap<_, _> =
                (all.iter().map(|(info, _)| info.id.clone()).zip(0..)).collect();
            for (session, kind) in own {
                match places.get(&session.id) {
                    Some(&place) if kind == Kind::Job => all[place].1.pane.clone_from(&jobs_pane),
                    Some(_) => {}
                    // Its folder has been removed.
                    None => all.extend(
                        session
                            .describe()
                            .await
                            .map(|view| (view.info, view.status)),
                    ),
                }
            }
            Ok([all, adopted].concat())
        });
    }

    fn save(&self, reply: Reply<()>) {
        let is_delivered = !self.services.delivery.is_stuck_for(Duration::ZERO);
        let driven = self.table.driven.values().filter(|_| is_delivered);
        let sessions: Vec<_> = driven.map(|entry| entry.handle.clone()).collect();
        let persistence = self.services.persistence.clone();
        reply_later(reply, async move {
            for session in sessions {
                // A session actor that is down has no newer cursors than those it last saved.
                let _ = session.save().await;
            }
            persistence.flush().await
        });
    }

    fn on_ended(&mut self, id: SessionId, ending: Ending) {
        self.table.release(&id);
        if ending.is_awaited {
            self.table.ended.hold(id);
        } else if !ending.has_keeper {
            let max_bytes = self.services.config.max_log_bytes;
            let ended = Ended::new(ending.at, ending.ends, max_bytes, ending.is_read);
            self.table.ended.put(id, ended);
            self.evict();
        }
    }

    fn take_in(&mut self, survey: Survey) {
        let (table, persistence) = (&mut self.table, &self.services.persistence);
        // This server's own sessions are known better than the survey knows them.
        let is_own = |id: &SessionId| table.driven.contains_key(id);
        table.live.retain(|id, _| is_own(id));
        table
            .live
            .extend(survey.live.into_iter().filter(|(id, _)| !is_own(id)));
        metrics::live_sessions(table.live.len());
        for (id, ended) in survey.ended {
            if !is_own(&id) && !table.ended.has(&id) {
                table.ended.put(id, ended);
            }
        }
        for (id, correction) in survey.corrections.into_iter().filter(|(id, _)| !is_own(id)) {
            match correction {
                Some(saved) => persistence.save(saved, None),
                None => persistence.forget(id),
            }
        }
        (table.is_surveyed, table.others_ended) = (true, survey.others_ended);
        self.evict();
        // What is archived may have expired while no server ran.
        self.archive(Vec::new());
    }

    fn archive(&self, ids: Vec<SessionId>) {
        let disk = DiskLimit {
            state: self.services.state.clone(),
            max_bytes: self.services.config.max_disk_bytes,
        };
        tokio::task::spawn_blocking(move || disk.archive(&ids));
    }

    fn evict(&mut self) {
        let now = Moment::now();
        let evicted = self.table.ended.evict(now);
        for id in &evicted {
            self.table
                .driven
                .remove(id)
                .inspect(|entry| entry.actor.stop(None));
            self.services.persistence.forget(id.clone());
        }
        if !evicted.is_empty() {
            self.archive(evicted);
        }
        let next = self
            .table
            .ended
            .time_to_next_expiry(now)
            .map(|time| Instant::now() + time);
        self.alarm
            .set(next, &self.services.supervisor.0, Message::Wake);
    }
}
