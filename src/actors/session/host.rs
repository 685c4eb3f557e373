//! The session actor's side of the conversation with its host.

use std::time::Duration;

use tokio::time::Instant;
use tracing::Span;

use super::{Context, Output, Session, SessionActor, Wait, typing};
use crate::actors::address::Reply;
use crate::clock::Moment;
use crate::error::{Code, Error};
use crate::keeper::protocol::{Answer, Event, Request, Screen};
use crate::state::{Kind, Status, StatusFile};

/// A host answers in microseconds unless it is stopped.
pub(super) const HOST_PATIENCE: Duration = Duration::from_secs(4);

/// Who waits for the host's next reply.
pub(super) enum Asker {
    /// The reply to `Start` or `Hello`.
    Link,
    Nobody,
    Context(Reply<Context>),
    Screen(Reply<(Screen, Context)>),
    Run(Span, Option<Wait>, Reply<Output>),
    Input(Reply<(Answer, Status)>),
}

impl Asker {
    pub(super) fn refuse(self, error: Error) {
        match self {
            Self::Link | Self::Nobody => {}
            Self::Context(reply) => drop(reply.send(Err(error))),
            Self::Screen(reply) => drop(reply.send(Err(error))),
            Self::Run(_, _, reply) => drop(reply.send(Err(error))),
            Self::Input(reply) => drop(reply.send(Err(error))),
        }
    }
}

impl SessionActor {
    /// Returns whether there is a host to connect to.
    pub(super) async fn pick_up(&self, session: &mut Session) -> bool {
        session.cursors = self
            .gate
            .persistence
            .cursors(self.about.id.clone())
            .await
            .unwrap_or_default();
        match StatusFile::probe(&self.folder) {
            Ok(probe) if probe.file.status.is_ended() => {
                (session.status, session.is_known) = (probe.file.status, true)
            }
            Ok(_) if self.about.kind == Kind::Session => return true,
            Ok(_) => {
                session.refusal = Some(Code::Busy.because(
                    "the job is being run or ended by another server. Read it when it has ended",
                ))
            }
            Err(cause) => session.refusal = Some(Error::storage("read the session's file", &cause)),
        }
        false
    }

    /// Sends a request that the host answers.
    pub(super) fn request(&self, request: &Request, asker: Asker, session: &mut Session) {
        match (&session.refusal, &session.link) {
            (Some(refusal), _) => asker.refuse(refusal.clone()),
            (None, Some(link)) => match link.send(request) {
                Ok(()) => session.askers.push_back((Instant::now(), asker)),
                Err(error) => asker.refuse(error),
            },
            (None, None) => self.answer_without_host(asker, session),
        }
    }

    pub(super) fn answer_without_host(&self, asker: Asker, session: &Session) {
        match asker {
            Asker::Context(reply) => drop(reply.send(Ok(self.context(session)))),
            asker => asker.refuse(self.context(session).ended()),
        }
    }

    pub(super) fn on_event(&self, event: Event, session: &mut Session) {
        match event {
            Event::Status(status) => {
                session.is_watching = false;
                session.update(*status);
            }
            Event::Reply { status, answer } => {
                session.replies += 1;
                let asker = session
                    .askers
                    .pop_front()
                    .map_or(Asker::Nobody, |(_, asker)| asker);
                if let (Err(error), false) = (&answer, session.is_known) {
                    return session.refuse_all(error.clone());
                }
                session.update(*status);
                match answer {
                    Ok(answer) => self.on_answer(asker, answer, session),
                    Err(error) => asker.refuse(error),
                }
            }
            Event::Unread(text) => {
                session.retyping += 1;
                tokio::spawn(typing::type_unread(
                    self.gate.clone(),
                    self.handle.clone(),
                    text,
                ));
            }
            Event::Displaced => session.refuse_all(Code::Busy.because(
                "another server has taken this session over. attach_session takes it back",
            )),
            Event::Greeting { .. } | Event::Free => {}
        }
    }

    pub(super) fn on_answer(&self, asker: Asker, answer: Answer, session: &mut Session) {
        match (asker, answer) {
            (Asker::Context(reply), _) => drop(reply.send(Ok(self.context(session)))),
            (Asker::Screen(reply), Answer::Screen(screen)) => {
                drop(reply.send(Ok((screen, self.context(session)))))
            }
            (Asker::Input(reply), answer) => drop(reply.send(Ok((answer, session.status.clone())))),
            (Asker::Run(span, wait, reply), _) => {
                session
                    .observer
                    .begin_command(span, session.status.run_number());
                match wait {
                    Some(wait) => self.park(wait, reply, session),
                    None => drop(reply.send(Ok(Output::default()))),
                }
            }
            _ => {}
        }
    }

    pub(super) fn on_closed(&self, error: Option<Error>, session: &mut Session) {
        (session.link, session.channel) = (None, None);
        if !session.status.is_ended() && session.refusal.is_none() {
            match StatusFile::probe(&self.folder) {
                // A dying host's socket closes before its lock is released, so only one that was
                // never reached can be trusted to be alive.
                Ok(probe) if session.is_known || probe.file.status.is_ended() => {
                    let mut status = probe.file.status;
                    status.lose_keeper(&self.folder);
                    status.used_at = Moment::now();
                    session.update(status);
                    self.clear_orphans();
                }
                _ => session.refuse_all(error.unwrap_or_else(|| {
                    Code::Internal.because("the session's host closed the connection. Try again")
                })),
            }
        }
        session.status.pane = None;
        for (_, asker) in std::mem::take(&mut session.askers) {
            self.answer_without_host(asker, session);
        }
    }

    /// Nobody waits for ever on a host that is stopped. Its replies still count if it wakes.
    pub(super) fn check_host(&self, session: &mut Session) {
        if session
            .askers
            .front()
            .is_none_or(|(since, _)| since.elapsed() < HOST_PATIENCE)
        {
            return;
        }
        let error = Code::Internal.because(
            "the session's host does not answer; it may be stopped. What was sent may still run if it wakes. kill_session ends it",
        );
        for (_, asker) in &mut session.askers {
            std::mem::replace(asker, Asker::Nobody).refuse(error.clone());
        }
        session
            .waiters
            .drain(..)
            .for_each(|waiter| waiter.refuse(error.clone()));
    }
}
