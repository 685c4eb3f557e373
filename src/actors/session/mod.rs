//! The session actor: one for each session or job. It owns the connection to the host, the cursors,
//! the callers that wait, the pane and the half-typed line.

mod collect;
mod handle;
mod host;
mod keys;
mod line;
mod observe;
mod pane;
mod typing;
mod wait;

use std::collections::VecDeque;
use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::time::Instant;
use tracing::Span;

pub(crate) use collect::{Output, Reading};
pub(super) use handle::{Context, Message, SessionHandle};
pub(crate) use keys::Keystrokes;
pub(super) use line::Line;
pub(super) use typing::{special_keys, type_into};
pub(super) use wait::{Goal, Wait};

use super::address::{Alarm, Letter};
use super::authorizer::Authorizer;
use super::delivery::Delivery;
use super::supervisor::SupervisorHandle;
use crate::error::{Error, Result};
use crate::keeper::protocol::{Request, Spec};
use crate::keeper::{Launcher, Link, News};
use crate::ssh::Channel;
use crate::state::{SessionFolder, SessionInfo, Status};
use crate::wezterm::{Feed, Wezterm};
use host::{Asker, HOST_PATIENCE};
use observe::Observer;
use pane::PaneState;
use wait::{Reported, Waiter};

const MAX_NOTES: usize = 8;

pub(super) struct SessionActor {
    pub(super) about: SessionInfo,
    pub(super) folder: SessionFolder,
    pub(super) handle: SessionHandle,
    pub(super) gate: Authorizer,
    pub(super) supervisor: SupervisorHandle,
    pub(super) delivery: Delivery,
    pub(super) launcher: Arc<Launcher>,
    pub(super) wezterm: Arc<Wezterm>,
}

pub(super) enum Origin {
    Session(Box<Spec>),
    Job {
        spec: Box<Spec>,
        span: Span,
        channel: Option<Channel>,
        feed: Option<Feed>,
    },
    /// A session that some server started earlier.
    PickUp {
        take_over: bool,
    },
}

#[derive(Default)]
pub(super) struct Session {
    origin: Option<Origin>,
    link: Option<Link>,
    /// A remote job's place on its connection.
    channel: Option<Channel>,
    /// In the order of the requests.
    askers: VecDeque<(Instant, Asker)>,
    replies: u64,
    /// False until the host, or its card, has been heard.
    is_known: bool,
    status: Status,
    /// Why this server does not, or no longer, drive the session.
    refusal: Option<Error>,
    cursors: [u64; 2],
    waiters: Vec<Waiter>,
    reported: Reported,
    last_sync: Option<Instant>,
    is_watching: bool,
    line: Line,
    /// How many pieces of unread input are being typed again at the prompt.
    retyping: usize,
    /// For the next result.
    notes: Vec<String>,
    pane: PaneState,
    observer: Observer,
    alarm: Alarm,
}

impl Actor for SessionActor {
    type Msg = Letter<Message>;
    type State = Session;
    type Arguments = Origin;

    async fn pre_start(
        &self,
        _: ActorRef<Self::Msg>,
        origin: Origin,
    ) -> Result<Session, ActorProcessingErr> {
        Ok(Session {
            origin: Some(origin),
            ..Session::default()
        })
    }

    async fn post_start(
        &self,
        _: ActorRef<Self::Msg>,
        session: &mut Session,
    ) -> Result<(), ActorProcessingErr> {
        let address = self.handle.address.clone();
        let tell = move |news| address.tell(Message::Host(news));
        let launcher = Arc::clone(&self.launcher);
        session.link = match session.origin.take() {
            Some(Origin::Session(spec)) => Some(Link::start(launcher, spec, tell)),
            Some(Origin::Job {
                spec,
                span,
                channel,
                feed,
            }) => {
                session.observer.begin_job(&spec, span, feed);
                session.channel = channel;
                Some(Link::start(launcher, spec, tell))
            }
            Some(Origin::PickUp { take_over }) => self
                .pick_up(session)
                .await
                .then(|| Link::connect(self.folder.clone(), take_over, tell)),
            None => None,
        };
        if session.link.is_some() {
            session.askers.push_back((Instant::now(), Asker::Link));
        }
        Ok(())
    }

    async fn handle(
        &self,
        me: ActorRef<Self::Msg>,
        letter: Self::Msg,
        session: &mut Session,
    ) -> Result<(), ActorProcessingErr> {
        match letter.open() {
            Message::Host(News::Event(event)) => self.on_event(event, session),
            Message::Host(News::Closed(error)) => self.on_closed(error, session),
            Message::Context { fresh, reply }
                if session.is_known && !fresh && session.refusal.is_none() =>
            {
                let _ = reply.send(Ok(self.context(session)));
            }
            Message::Context { reply, .. } => {
                self.request(&Request::Sync, Asker::Context(reply), session)
            }
            Message::Screen(reply) => self.request(&Request::Screen, Asker::Screen(reply), session),
            Message::Run {
                order,
                span,
                after,
                wait,
                reply,
            } => {
                self.request(
                    &Request::Run { order, after },
                    Asker::Run(span, wait, reply),
                    session,
                );
            }
            Message::Input { text, run, reply } => {
                self.request(&Request::Input { text, run }, Asker::Input(reply), session)
            }
            Message::Wait(wait, reply) => self.park(wait, reply, session),
            Message::Line(edit) => edit(&mut session.line),
            Message::Retyped(note) => {
                session.retyping = session.retyping.saturating_sub(1);
                session
                    .notes
                    .extend(note.filter(|_| session.notes.len() < MAX_NOTES));
            }
            Message::Show { activate, reply } => self.show(activate, reply, session),
            Message::PaneOpened(outcome) => session.pane.on_opened(outcome),
            Message::Kill(reply) => self.kill(reply, session),
            Message::Save(None) => session.observer.saved = None,
            Message::Save(Some(reply)) => {
                self.save(session.cursors, session);
                let _ = reply.send(Ok(()));
            }
            Message::Tick => {}
        }
        self.check_host(session);
        if self.serve_waiters(session) {
            // A search is behind: let the other actors have a turn first.
            tokio::task::yield_now().await;
            self.handle.address.tell(Message::Tick);
        }
        self.observe(session);
        self.serve_pane(session);
        if session.refusal.is_some() {
            self.save(session.cursors, session);
            self.supervisor.left(self.about.id.clone(), me.get_id());
            let _ = me.drain();
        }
        let host_due = session
            .askers
            .iter()
            .find(|(_, asker)| !matches!(asker, Asker::Nobody))
            .map(|(since, _)| *since + HOST_PATIENCE);
        let alarms = [
            host_due,
            session.next_wait_alarm(),
            session.pane.deadline(),
            session.observer.next_alarm(),
        ];
        session.alarm.set(
            alarms.into_iter().flatten().min(),
            &self.handle.address,
            Message::Tick,
        );
        Ok(())
    }
}

impl SessionActor {
    fn context(&self, session: &Session) -> Context {
        let mut status = session.status.clone();
        status.pane = status.pane.or_else(|| session.observer.jobs_pane());
        Context {
            about: self.about.clone(),
            status,
        }
    }
}

impl Session {
    fn update(&mut self, status: Status) {
        self.waiters
            .iter_mut()
            .for_each(|waiter| waiter.follow(&status, self.retyping > 0));
        (self.status, self.is_known) = (status, true);
    }

    fn refuse_all(&mut self, error: Error) {
        self.askers
            .drain(..)
            .for_each(|(_, asker)| asker.refuse(error.clone()));
        self.waiters
            .drain(..)
            .for_each(|waiter| waiter.refuse(error.clone()));
        self.refusal.get_or_insert(error);
    }
}
