//! The connection to a session's keeper, and who waits for each of its replies.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use super::handle::{ScreenCapture, Ticket};
use super::link::Link;
use super::view::SessionView;
use crate::actors::address::Reply;
use crate::clock::patience;
use crate::error::{Code, Error, Result};
use crate::keeper::protocol::{Answer, FIRST_ID, NO_ID, Request};

/// A keeper answers in microseconds unless it is stopped, or waits for a busy disk.
const PATIENCE: Duration = Duration::from_secs(10);

/// Whom a reply is for.
pub(super) enum Asker {
    Input(Ticket),
    Wait(Ticket),
    WaitsScreen(Ticket),
    Describe(Reply<SessionView>),
    Screen(Reply<ScreenCapture>),
    /// A kill, which first has to learn whether this server drives the session.
    Kill(Reply<()>),
    Killed(Reply<()>),
}

enum State {
    /// Until the first reply, nothing is known about the session.
    Connecting(Link),
    Open(Link),
    /// The keeper is gone, has gone on to another job, or speaks another version of the protocol.
    Closed(Error),
    /// This server does not, or no longer, drive the session.
    Refused(Error),
}

pub(super) struct Connection {
    state: State,
    /// By the id of their request, with the time at which it was sent.
    askers: BTreeMap<u64, (Instant, Asker)>,
    last_id: u64,
    /// Replies and failures that the actor has not taken yet.
    answers: VecDeque<(Asker, Result<Answer>)>,
    is_watching: bool,
}

impl Connection {
    pub(super) fn over(link: Link) -> Self {
        Self::in_state(State::Connecting(link))
    }

    /// `ended` is the error for whatever needs the keeper.
    pub(super) fn closed(ended: Error) -> Self {
        Self::in_state(State::Closed(ended))
    }

    pub(super) fn refused(refusal: Error) -> Self {
        Self::in_state(State::Refused(refusal))
    }

    fn in_state(state: State) -> Self {
        Self {
            state,
            askers: BTreeMap::new(),
            last_id: FIRST_ID,
            answers: VecDeque::new(),
            is_watching: false,
        }
    }

    /// Whether the session's status is known, and this server drives it.
    pub(super) fn is_established(&self) -> bool {
        matches!(self.state, State::Open(_) | State::Closed(_))
    }

    pub(super) fn is_closed(&self) -> bool {
        matches!(self.state, State::Closed(_))
    }

    pub(super) fn refusal(&self) -> Option<&Error> {
        match &self.state {
            State::Refused(refusal) => Some(refusal),
            _ => None,
        }
    }

    /// Sends a request that the keeper answers. The outcome always comes through [`Self::next_answer`].
    pub(super) fn ask(&mut self, request: &Request, asker: Asker) {
        self.last_id += 1;
        let id = self.last_id;
        let outcome = match &self.state {
            State::Connecting(link) | State::Open(link) => match link.send(id, request) {
                Ok(()) => return drop(self.askers.insert(id, (Instant::now(), asker))),
                Err(error) => Err(error),
            },
            State::Closed(_) if matches!(request, Request::Sync) => Ok(Answer::Done),
            State::Closed(error) | State::Refused(error) => Err(error.clone()),
        };
        self.answers.push_back((asker, outcome));
    }

    /// Sends a request that has no answer. Returns whether it went out.
    pub(super) fn tell(&self, request: &Request) -> bool {
        matches!(&self.state, State::Connecting(link) | State::Open(link) if link.send(NO_ID, request).is_ok())
    }

    /// Has the keeper report as soon as there is more output than at `progress`.
    pub(super) fn watch(&mut self, progress: [u64; 2]) {
        self.is_watching = self.is_watching || self.tell(&Request::Watch(progress));
    }

    pub(super) fn on_status(&mut self) {
        self.is_watching = false;
    }

    /// A reply that comes after its asker has given up is dropped.
    pub(super) fn on_reply(&mut self, id: u64, answer: Result<Answer>) {
        if let Some((_, asker)) = self.askers.remove(&id) {
            self.answers.push_back((asker, answer));
        } else if id == FIRST_ID {
            match (
                std::mem::replace(&mut self.state, State::Closed(silence())),
                answer,
            ) {
                (State::Connecting(link), Ok(_)) => self.state = State::Open(link),
                (State::Connecting(_), Err(refusal)) => self.refuse(refusal),
                (state, _) => self.state = state,
            }
        }
    }

    /// Answers every open request with [`Answer::Missed`]. The status says why.
    pub(super) fn close(&mut self, ended: Error) {
        self.answer_all(|| Ok(Answer::Missed));
        self.state = State::Closed(ended);
    }

    pub(super) fn refuse(&mut self, refusal: Error) {
        self.answer_all(|| Err(refusal.clone()));
        self.state = State::Refused(refusal);
    }

    fn answer_all(&mut self, answer: impl Fn() -> Result<Answer>) {
        let askers = std::mem::take(&mut self.askers).into_values();
        self.answers
            .extend(askers.map(|(_, asker)| (asker, answer())));
    }

    /// When somebody will have waited too long for a reply.
    pub(super) fn alarm(&self) -> Option<Instant> {
        let (since, _) = self.askers.values().next()?;
        Some(*since + patience(PATIENCE))
    }

    /// Fails all open requests once the oldest has timed out, as on a stopped keeper.
    pub(super) fn check_patience(&mut self) {
        if self.alarm().is_some_and(|due| due <= Instant::now()) {
            self.answer_all(|| Err(silence()));
        }
    }

    pub(super) fn next_answer(&mut self) -> Option<(Asker, Result<Answer>)> {
        self.answers.pop_front()
    }

    pub(super) fn has_answers(&self) -> bool {
        !self.answers.is_empty()
    }
}

fn silence() -> Error {
    Code::Internal.because(
        "the session's keeper does not answer; it may be stopped. What was sent may still run if it wakes. kill_session ends it",
    )
}
