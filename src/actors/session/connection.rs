//! The connection to a session's keeper, and who waits for each of its replies.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use super::handle::{ScreenCapture, Ticket};
use super::view::SessionView;
use crate::actors::address::Reply;
use crate::error::{Code, Error, Result};
use crate::keeper::Link;
use crate::keeper::protocol::{Answer, Request};

/// A keeper answers in microseconds unless it is stopped.
const PATIENCE: Duration = Duration::from_secs(4);

/// Whom a reply is for.
pub(super) enum Asker {
    Nobody,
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
    /// The keeper is gone, or has gone on to another job. The status is final.
    Closed(Error),
    /// This server does not, or no longer, drive the session.
    Refused(Error),
}

pub(super) struct Connection {
    state: State,
    /// In the order of the requests, with the time of each.
    askers: VecDeque<(Instant, Asker)>,
    /// Replies and failures that the actor has not taken yet.
    answers: VecDeque<(Asker, Result<Answer>)>,
    is_watching: bool,
}

impl Connection {
    /// The link sends the first request by itself.
    pub(super) fn over(link: Link) -> Self {
        let mut this = Self::in_state(State::Connecting(link));
        this.askers.push_back((Instant::now(), Asker::Nobody));
        this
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
            askers: VecDeque::new(),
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
        let outcome = match &self.state {
            State::Connecting(link) | State::Open(link) => match link.send(request) {
                Ok(()) => return self.askers.push_back((Instant::now(), asker)),
                Err(error) => Err(error),
            },
            State::Closed(_) if matches!(request, Request::Sync) => Ok(Answer::Done),
            State::Closed(error) | State::Refused(error) => Err(error.clone()),
        };
        self.answers.push_back((asker, outcome));
    }

    /// Sends a request that has no answer. Returns whether it went out.
    pub(super) fn tell(&self, request: &Request) -> bool {
        matches!(&self.state, State::Connecting(link) | State::Open(link) if link.send(request).is_ok())
    }

    /// Has the keeper report as soon as there is more output than at `progress`.
    pub(super) fn watch(&mut self, progress: [u64; 2]) {
        self.is_watching = self.is_watching || self.tell(&Request::Watch(progress));
    }

    pub(super) fn on_status(&mut self) {
        self.is_watching = false;
    }

    pub(super) fn on_reply(&mut self, answer: Result<Answer>) {
        let asker = self
            .askers
            .pop_front()
            .map_or(Asker::Nobody, |(_, asker)| asker);
        self.state = match (
            std::mem::replace(&mut self.state, State::Closed(silence())),
            &answer,
        ) {
            (State::Connecting(link), Ok(_)) => State::Open(link),
            (State::Connecting(_), Err(refusal)) => return self.refuse(refusal.clone()),
            (state, _) => state,
        };
        self.answers.push_back((asker, answer));
    }

    /// Who still waits is told that they missed the keeper, and finds the end in the status.
    pub(super) fn close(&mut self, ended: Error) {
        self.state = State::Closed(ended);
        let askers = self.askers.drain(..);
        self.answers
            .extend(askers.map(|(_, asker)| (asker, Ok(Answer::Missed))));
    }

    pub(super) fn refuse(&mut self, refusal: Error) {
        self.fail_askers(&refusal);
        self.state = State::Refused(refusal);
    }

    /// Their places in the queue stay, so that later replies still reach the right asker.
    fn fail_askers(&mut self, error: &Error) {
        for (_, asker) in &mut self.askers {
            self.answers
                .push_back((std::mem::replace(asker, Asker::Nobody), Err(error.clone())));
        }
    }

    /// When somebody will have waited too long for a reply.
    pub(super) fn alarm(&self) -> Option<Instant> {
        let awaited = self
            .askers
            .iter()
            .find(|(_, asker)| !matches!(asker, Asker::Nobody));
        awaited.map(|(since, _)| *since + PATIENCE)
    }

    /// Nobody waits for ever on a keeper that is stopped.
    pub(super) fn check_patience(&mut self) {
        if self.alarm().is_some_and(|due| due <= Instant::now()) {
            self.fail_askers(&silence());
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
