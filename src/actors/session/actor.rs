//! The actor of a session or job. It hands each message to the part that it is for, and then lets
//! every part go as far as it can.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tracing::Instrument;

use super::connection::{Asker, Connection};
use super::handle::{Message, Request, ScreenCapture, StartMode};
use super::inputs::Inputs;
use super::keeper_questions::KeeperQuestions;
use super::link::{Link, LinkEvent};
use super::pane::SessionPane;
use super::parked::ParkedCalls;
use super::reporter::Reporter;
use super::result::Output;
use super::shared::Shared;
use super::view::SessionView;
use super::wait::Goal;
use crate::actors::address::{Address, Alarm, Reply};
use crate::actors::runner::SimpleActor;
use crate::actors::services::Services;
use crate::background::blocking;
use crate::clock::Moment;
use crate::error::{Code, Error, Result};
use crate::keeper::Ending;
use crate::keeper::protocol::{self, Answer, Event, Role};
use crate::store::{Kind, SessionFolder, SessionInfo, Status, StatusFile, StatusProbe};
use crate::wezterm::Instance;

/// A job's keeper goes on to other jobs, so it is signalled only if it ignores the request.
const JOB_SIGNAL_DELAY: Duration = Duration::from_secs(3);
/// How often the status file of a keeper of another version is read.
const STATUS_FILE_INTERVAL: Duration = Duration::from_millis(250);

pub(in crate::actors) struct SessionActor {
    shared: Shared,
    inputs: Inputs,
    parked: ParkedCalls,
    questions: KeeperQuestions,
    pane: SessionPane,
    reporter: Reporter,
    alarm: Alarm,
    /// The callers of `kill` that wait for the keeper to exit.
    killers: Vec<Reply<()>>,
    /// Taken when the actor starts.
    start: Option<StartMode>,
}

impl SimpleActor for SessionActor {
    type Message = Message;

    async fn start(&mut self) {
        self.shared.keeper = self.connect().await.unwrap_or_else(Connection::refused);
    }

    async fn handle(&mut self, message: Message) {
        self.take(message).await;
        self.advance().await;
        let shared = &self.shared;
        if shared.keeper.refusal().is_some() {
            // A session that could not be started has no folder, and does not count towards MAX_SESSIONS.
            let folder = shared.folder.clone();
            let exists = blocking(move || Ok(folder.path().exists())).await != Ok(false);
            let supervisor = &shared.services.supervisor;
            supervisor.leave(&shared.view.info.id, &shared.address, exists);
        }
    }
}

impl SessionActor {
    pub(in crate::actors) fn new(
        info: SessionInfo,
        start: StartMode,
        address: Address<Message>,
        services: Arc<Services>,
    ) -> Self {
        let view = SessionView::new(info);
        Self {
            shared: Shared {
                keeper: Connection::closed(view.ended()),
                folder: services.state.session(&view.info.id),
                address,
                services,
                last_ticket: 0,
                view,
            },
            inputs: Inputs::default(),
            parked: ParkedCalls::default(),
            questions: KeeperQuestions::default(),
            pane: SessionPane::default(),
            reporter: Reporter::default(),
            alarm: Alarm::default(),
            killers: Vec::new(),
            start: Some(start),
        }
    }

    async fn connect(&mut self) -> Result<Connection> {
        let address = self.shared.address.clone();
        let tell = move |event| address.tell(Message::Keeper(event));
        let keepers = self.shared.services.keepers.clone();
        let link = match self.start.take() {
            Some(StartMode::Session(spec)) => Link::start(spec, keepers.take(Kind::Session), tell),
            Some(StartMode::Job {
                spec,
                span,
                channel,
                feed,
            }) => {
                self.reporter = Reporter::for_job(&spec, span, channel, feed);
                Link::start(spec, keepers.take(Kind::Job), tell)
            }
            mode => {
                let status = self.probe().await?.file.status;
                let Shared { view, services, .. } = &mut self.shared;
                let cursors = services.persistence.cursors(view.info.id.clone()).await;
                view.cursors = cursors.unwrap_or_default();
                if status.is_ended() {
                    view.status = status;
                    return Ok(Connection::closed(view.ended()));
                }
                if view.info.kind == Kind::Job {
                    return Err(Code::Busy.because("the job is being run or ended by another server. Read it when it has ended"));
                }
                let take_over = matches!(mode, Some(StartMode::PickUp { take_over: true }));
                let agent = services.agent.label();
                view.info.agent.clone_from(&agent);
                let role = Role::Driver { take_over, agent };
                Link::connect(self.shared.folder.clone(), role, tell)
            }
        };
        Ok(Connection::over(link))
    }

    async fn probe(&self) -> Result<StatusProbe> {
        let folder = self.shared.folder.clone();
        blocking(move || probe(&folder)).await
    }

    /// A keeper of another version reports nothing, so its status is read from its files.
    async fn follow_status_file(&mut self) {
        let folder = self.shared.folder.clone();
        let read = blocking(move || {
            let mut status = probe(&folder)?.file.status;
            status.measure_logs(&folder);
            if status.current().is_some() {
                status.output_end = status.ends[0];
            }
            // Only the keeper has the screen, so reads must not ask for it.
            status.full_screen = false;
            Ok(status)
        });
        match read.await {
            Ok(status) => self.update(status),
            Err(error) => self.shared.keeper.refuse(error),
        }
    }

    fn follows_status_file(&self) -> bool {
        self.shared.view.is_other_version && !self.shared.view.status.is_ended()
    }

    async fn take(&mut self, message: Message) {
        if self.follows_status_file() {
            self.follow_status_file().await;
        }
        let shared = &mut self.shared;
        match message {
            Message::Request(request) => self.on_request(request).await,
            Message::Keeper(LinkEvent::Event(event)) => self.on_event(event),
            Message::Keeper(LinkEvent::Free(keeper)) => {
                shared.services.keepers.give_back(keeper);
                self.on_closed(None).await;
            }
            Message::Keeper(LinkEvent::OtherVersion) => {
                shared.view.is_other_version = true;
                shared.keeper.close(shared.view.ended());
                self.follow_status_file().await;
            }
            Message::Keeper(LinkEvent::Closed(error)) => self.on_closed(error).await,
            Message::Confirming(ticket) => self.inputs.on_confirming(ticket),
            Message::Authorized(ticket, outcome) => {
                self.inputs.on_authorized(ticket, outcome, shared)
            }
            Message::Ruled(id, ruling) => {
                if let Some(note) = self.questions.on_ruled(id, ruling, shared) {
                    self.parked.add_note(note);
                }
            }
            Message::Searched(ticket, outcome) => self.parked.on_searched(ticket, outcome),
            Message::PaneOpened(outcome) => self.pane.on_opened(outcome),
            Message::Killed(reply) => shared
                .keeper
                .ask(&protocol::Request::Sync, Asker::Killed(reply)),
            Message::KillByRequest(reply) => {
                shared.keeper.tell(&protocol::Request::Kill);
                self.killers.push(reply);
            }
            Message::SaveAgain => self.reporter.forget_saved(),
            // Checked only here, since any reply that came in time is ahead of this message in the mailbox.
            Message::Wake => shared.keeper.check_patience(),
            Message::Typed(_) => {}
        }
    }

    async fn on_request(&mut self, request: Request) {
        if let Some(call) = request.call() {
            self.questions.saw(call, &self.shared);
        }
        let is_known = self.shared.keeper.is_established();
        let shared = &mut self.shared;
        match request {
            Request::Run {
                command,
                timeout,
                caller,
            } => self.inputs.add_command(command, timeout, caller, shared),
            Request::Type(keys, caller) => self.inputs.add_keys(keys, caller, shared),
            Request::Wait(Goal::Screen, caller) if shared.view.info.kind == Kind::Job => {
                drop(
                    caller
                        .reply
                        .send(shared.view.check_terminal().map(|()| Output::default())),
                );
            }
            Request::Wait(goal, caller) => {
                // A job's background processes may have printed since it ended. Only its status file shows
                // that.
                let may_have_grown = shared.keeper.is_closed()
                    && shared.view.info.kind == Kind::Job
                    && !matches!(goal, Goal::Command);
                if may_have_grown && let Ok(probe) = self.probe().await {
                    let ends = &mut self.shared.view.status.ends;
                    *ends = probe.file.status.ends.max(*ends);
                }
                self.parked.park(goal, caller, &mut self.shared);
            }
            Request::Screen(reply) => match shared.view.check_terminal() {
                Ok(()) => shared
                    .keeper
                    .ask(&protocol::Request::Screen, Asker::Screen(reply)),
                Err(error) => drop(reply.send(Err(error))),
            },
            Request::Describe(reply) if is_known => drop(reply.send(Ok(self.describe()))),
            Request::Describe(reply) => shared
                .keeper
                .ask(&protocol::Request::Sync, Asker::Describe(reply)),
            Request::Show(reply) => self.pane.show(reply),
            Request::Kill(reply) if is_known => self.kill(reply),
            Request::Kill(reply) => shared
                .keeper
                .ask(&protocol::Request::Sync, Asker::Kill(reply)),
            Request::Save(reply) => {
                self.reporter.save(shared.view.cursors, shared);
                let _ = reply.send(Ok(()));
            }
        }
    }

    fn on_event(&mut self, event: Event) {
        match event {
            Event::Status(status) => {
                self.shared.keeper.on_status();
                self.update(*status);
            }
            Event::Reply { id, status, answer } => {
                self.shared.keeper.on_reply(id, answer);
                self.update(*status);
            }
            Event::Unread(text) => self.inputs.add_unread(text, &mut self.shared),
            Event::Question(notice) => self.questions.on_notice(notice, &self.shared),
            Event::Displaced => {
                self.reporter.save(self.shared.view.cursors, &self.shared);
                let refusal =
                    "another server has taken this session over. attach_session takes it back";
                self.shared.keeper.refuse(Code::Busy.because(refusal));
            }
            Event::Greeting { .. } | Event::Free | Event::Output(_) => {}
        }
    }

    fn update(&mut self, status: Status) {
        self.shared.view.update(status);
        self.parked.follow(&self.shared.view);
    }

    /// `error` is for a keeper that was never reached.
    async fn on_closed(&mut self, error: Option<Error>) {
        if self.shared.keeper.refusal().is_some() {
            return;
        }
        if !self.shared.view.status.is_ended() {
            // A dying keeper's socket closes before its lock is released. So a held lock proves that the keeper
            // is alive only if it was never connected.
            let was_reached = self.shared.keeper.is_established();
            let found = self.probe().await.ok().map(|probe| probe.file.status);
            let Some(mut status) = found.filter(|status| was_reached || status.is_ended()) else {
                let closed = || {
                    Code::Internal.because("the session's keeper closed the connection. Try again")
                };
                return self.shared.keeper.refuse(error.unwrap_or_else(closed));
            };
            let (folder, kind) = (self.shared.folder.clone(), self.shared.view.info.kind);
            let settle = move || {
                status.lose_keeper(&folder);
                // A job's processes have no terminal to hang up when their keeper dies.
                if kind == Kind::Job {
                    tokio::task::spawn_blocking(move || {
                        Ending::new(folder, JOB_SIGNAL_DELAY).finish()
                    });
                }
                Ok(Status {
                    used_at: Moment::now(),
                    ..status
                })
            };
            match blocking(settle).await {
                Ok(status) => self.update(status),
                Err(error) => return self.shared.keeper.refuse(error),
            }
        }
        self.shared.view.status.pane = None;
        self.shared.keeper.close(self.shared.view.ended());
    }

    async fn advance(&mut self) {
        if self.shared.keeper.is_closed() || self.shared.keeper.refusal().is_some() {
            self.questions.withdraw_all();
            (self.killers.drain(..)).for_each(|reply| drop(reply.send(Ok(()))));
        }
        self.parked.standing_note = self.questions.note();
        loop {
            while let Some((asker, answer)) = self.shared.keeper.next_answer() {
                self.on_answer(asker, answer);
            }
            if let Some(refusal) = self.shared.keeper.refusal() {
                self.inputs.refuse_all(refusal);
                self.parked.refuse_all(refusal);
            }
            self.inputs
                .advance(&mut self.parked, &mut self.shared)
                .await;
            self.parked.serve(&mut self.shared).await;
            // With no keeper, the requests made above are answered at once, so go round again.
            if !self.shared.keeper.has_answers() {
                break;
            }
        }
        self.pane.advance(&self.shared);
        self.reporter.report(&mut self.shared).await;
        let alarms = [
            self.shared.keeper.alarm(),
            self.inputs.alarm(),
            self.parked.alarm(),
            self.pane.alarm(),
            self.reporter.alarm(),
            self.follows_status_file()
                .then(|| Instant::now() + STATUS_FILE_INTERVAL),
        ];
        self.alarm.set(
            alarms.into_iter().flatten().min(),
            &self.shared.address,
            Message::Wake,
        );
    }

    fn on_answer(&mut self, asker: Asker, answer: Result<Answer>) {
        let view = &self.shared.view;
        match asker {
            Asker::Input(ticket) => {
                if let Some(span) = self.inputs.on_answer(ticket, answer, &self.shared) {
                    self.reporter.begin_command(span, view.status.run_number());
                }
            }
            Asker::Wait(ticket) => self.parked.on_refreshed(ticket, answer.map(drop)),
            Asker::WaitsScreen(ticket) => self.parked.on_screen(ticket, answer, &view.status),
            Asker::Describe(reply) => drop(reply.send(answer.map(|_| self.describe()))),
            Asker::Screen(reply) => drop(reply.send(answer.and_then(|answer| match answer {
                Answer::Screen(screen) => Ok(ScreenCapture {
                    screen,
                    status: view.status.reported(view.info.kind).0,
                    note: view.persons_act(),
                }),
                _ => Err(view.ended()),
            }))),
            Asker::Kill(reply) => match answer {
                // A keeper that does not answer is killed all the same.
                Err(error) if error.code != Code::Internal => drop(reply.send(Err(error))),
                _ => self.kill(reply),
            },
            Asker::Killed(reply) => drop(reply.send(Ok(()))),
        }
    }

    fn describe(&self) -> SessionView {
        let mut view = self.shared.view.clone();
        view.status.pane = view
            .status
            .pane
            .or_else(|| Some(self.reporter.feed()?.pane.clone()));
        view
    }

    fn kill(&mut self, reply: Reply<()>) {
        self.shared.view.is_given_up = true;
        let Shared {
            view,
            keeper,
            folder,
            address,
            ..
        } = &self.shared;
        let is_asked = view.info.kind == Kind::Job && keeper.tell(&protocol::Request::Kill);
        let delay = if is_asked {
            JOB_SIGNAL_DELAY
        } else {
            Duration::ZERO
        };
        let (pane, folder, address) = (view.status.pane.clone(), folder.clone(), address.clone());
        let is_leaving = keeper.refusal().is_some();
        let work = async move {
            let ended = blocking(move || match Ending::new(folder.clone(), delay).finish() {
                Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(false),
                Err(cause) => Err(Error::system("end the session", &cause)),
                Ok(()) => {
                    StatusFile::dismiss(&folder);
                    Ok(true)
                }
            })
            .await;
            if matches!(ended, Ok(false)) {
                return address.tell(Message::KillByRequest(reply));
            }
            if ended.is_err() || is_leaving {
                return drop(reply.send(ended.map(drop)));
            }
            // The viewer exits by itself and takes its pane along, unless it is stopped.
            if let Some(pane) = pane
                && let Ok(wezterm) = Instance::of(&pane).await
            {
                let _ = wezterm.kill(pane.id).await;
            }
            address.tell(Message::Killed(reply));
        };
        tokio::spawn(work.in_current_span());
    }
}

fn probe(folder: &SessionFolder) -> Result<StatusProbe> {
    StatusFile::probe(folder).map_err(|cause| Error::storage("read the session's status", &cause))
}
