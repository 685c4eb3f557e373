//! The persistence actor: it writes this server's part of the state file, and its audit records.

use std::time::Duration;

use tokio::time::Instant;
use tracing::Instrument;

use super::address::{Address, Alarm, Reply, reply_later};
use super::runner::SimpleActor;
use crate::actors::agent::OwnAgent;
use crate::background::blocking;
use crate::error::{Code, Error, Result};
use crate::secrets::SharedFinder;
use crate::store::audit::{self, Record};
use crate::store::{Changes, Saved, SessionId, StateFolder, load_saved, store_saved};
use crate::telemetry;

/// Changes are gathered for this long, off the path of any call.
const GATHER_TIME: Duration = Duration::from_millis(100);
/// The whole file is rewritten, so changes are gathered for this many times the last write's duration.
const GATHER_FACTOR: u32 = 30;
const RETRY_TIME: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct PersistenceHandle(pub(super) Address<Message>);

pub(super) enum Message {
    Change(SessionId, Option<Box<Saved>>, Option<String>),
    Cursors(SessionId, Reply<[u64; 2]>),
    Audit(Record, Option<Reply<()>>),
    Flush(Option<Reply<()>>),
    Stored(Result<()>),
}

impl PersistenceHandle {
    /// `cause` is the traceparent under which the snapshot is traced.
    pub(super) fn save(&self, saved: Saved, cause: Option<String>) {
        self.0.tell(Message::Change(
            saved.about.id.clone(),
            Some(Box::new(saved)),
            cause,
        ));
    }

    pub(super) fn forget(&self, id: SessionId) {
        self.0.tell(Message::Change(id, None, None));
    }

    pub(super) async fn cursors(&self, id: SessionId) -> Result<[u64; 2]> {
        self.0.ask_here(|reply| Message::Cursors(id, reply)).await
    }

    /// Returns once the record is written.
    pub(super) async fn audit(&self, record: Record) -> Result<()> {
        self.0
            .ask("audit", |reply| Message::Audit(record, Some(reply)))
            .await
    }

    pub(super) fn audit_later(&self, record: Record) {
        self.0.tell(Message::Audit(record, None));
    }

    /// Returns once all that was saved before is in the file.
    pub(super) async fn flush(&self) -> Result<()> {
        self.0.ask_here(|reply| Message::Flush(Some(reply))).await
    }
}

pub(super) struct PersistenceActor {
    pub(super) folder: StateFolder,
    pub(super) agent: OwnAgent,
    pub(super) secrets: SharedFinder,
    pub(super) address: Address<Message>,
    pub(super) pending: Pending,
}

#[derive(Default)]
pub(super) struct Pending {
    changes: Changes,
    /// The trace of the command that made the first of them.
    cause: Option<String>,
    flushes: Vec<Reply<()>>,
    /// What is being written now, and who waits for it.
    writing: Option<(Changes, Vec<Reply<()>>)>,
    write_began: Option<Instant>,
    gather_time: Duration,
    alarm: Alarm,
    /// Whether the last write failed, so that a lasting failure is logged only once.
    state_fails: bool,
    audit_fails: bool,
}

impl SimpleActor for PersistenceActor {
    type Message = Message;

    async fn handle(&mut self, message: Message) {
        match message {
            Message::Change(id, saved, cause) => {
                self.pending.changes.insert(id, saved.map(|saved| *saved));
                self.pending.cause = self.pending.cause.take().or(cause);
                self.flush_in(self.pending.gather_time.max(GATHER_TIME));
            }
            Message::Cursors(id, reply) => self.look_up(id, reply),
            Message::Audit(mut record, reply) => {
                if let Record::Decision(decision) = &mut record {
                    decision.agent = self.agent.label();
                    decision.client = decision.client.take().or(self.agent.client());
                    if decision.is_pending() {
                        decision.server_lock = self.agent.lock_file();
                    }
                }
                let written = self.append(record).await;
                warn_once(&written, &mut self.pending.audit_fails);
                let _ = reply.map(|reply| reply.send(written));
            }
            Message::Flush(reply) => {
                self.pending.flushes.extend(reply);
                self.write();
            }
            Message::Stored(outcome) => self.on_stored(&outcome),
        }
    }
}

impl PersistenceActor {
    fn flush_in(&mut self, time: Duration) {
        self.pending.alarm.set(
            Some(Instant::now() + time),
            &self.address,
            Message::Flush(None),
        );
    }

    /// The actor waits for this, which keeps the records in order.
    async fn append(&self, mut record: Record) -> Result<()> {
        let (folder, secrets) = (self.folder.clone(), self.secrets.clone());
        blocking(move || {
            // The person's terminal does not know the variables of this server and its calls.
            if let Record::Decision(decision) = &mut record {
                decision.reason = decision
                    .reason
                    .take()
                    .map(|it| secrets.lock().known_secrets().mask(&it));
            }
            let path = folder.audit_file();
            let append =
                || crate::store::reserve::with_room(&folder, || audit::append(&path, &record));
            let written = append().or_else(|_| folder.create().and_then(|()| append()));
            let doing = format_args!("write the audit log {}", path.display());
            written.map_err(|cause| Error::storage(doing, &cause))
        })
        .await
    }

    fn look_up(&self, id: SessionId, reply: Reply<[u64; 2]>) {
        let unsaved = self
            .pending
            .changes
            .get(&id)
            .or_else(|| self.pending.writing.as_ref()?.0.get(&id));
        let unsaved = unsaved
            .and_then(Option::as_ref)
            .map_or([0; 2], |saved| saved.cursors);
        let folder = self.folder.clone();
        reply_later(
            reply,
            blocking(move || {
                let stored = load_saved(&folder)
                    .get(&id)
                    .map_or([0; 2], |saved| saved.cursors);
                Ok(stored.max(unsaved))
            }),
        );
    }

    fn write(&mut self) {
        if self.pending.writing.is_some() {
            return;
        }
        if self.pending.changes.is_empty() {
            return self
                .pending
                .flushes
                .drain(..)
                .for_each(|reply| drop(reply.send(Ok(()))));
        }
        let changes = std::mem::take(&mut self.pending.changes);
        self.pending.write_began = Some(Instant::now());
        self.pending.writing = Some((changes.clone(), std::mem::take(&mut self.pending.flushes)));
        let span = tracing::info_span!(parent: None, "persistence snapshot", state.changes = changes.len() as i64);
        telemetry::continue_trace(&span, self.pending.cause.take().as_deref(), None);
        let (folder, address) = (self.folder.clone(), self.address.clone());
        let store = move || {
            let doing = format!("write the state file {}", folder.file().display());
            store_saved(&folder, &changes).map_err(|cause| Error::storage(doing, &cause))
        };
        tokio::spawn(async move {
            address.tell(Message::Stored(blocking(store).instrument(span).await))
        });
    }

    fn on_stored(&mut self, outcome: &Result<()>) {
        // A lock held by another server only delays the write, so it is not logged.
        if !outcome
            .as_ref()
            .is_err_and(|error| error.code == Code::Busy)
        {
            warn_once(outcome, &mut self.pending.state_fails);
        }
        let taken = self
            .pending
            .write_began
            .map_or(RETRY_TIME, |began| began.elapsed());
        self.pending.gather_time = (taken * GATHER_FACTOR).clamp(GATHER_TIME, RETRY_TIME);
        let (written, flushes) = self.pending.writing.take().unwrap_or_default();
        flushes
            .into_iter()
            .for_each(|reply| drop(reply.send(outcome.clone())));
        if outcome.is_err() {
            for (id, saved) in written {
                self.pending.changes.entry(id).or_insert(saved);
            }
        }
        if !self.pending.flushes.is_empty() {
            self.write();
        } else if !self.pending.changes.is_empty() {
            let delay = if outcome.is_ok() {
                self.pending.gather_time
            } else {
                RETRY_TIME
            };
            self.flush_in(delay);
        }
    }
}

fn warn_once(outcome: &Result<()>, was_failing: &mut bool) {
    if let (Err(error), false) = (outcome, std::mem::replace(was_failing, outcome.is_err())) {
        tracing::warn!("{error}");
    }
}
