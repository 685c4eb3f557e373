//! How actors are reached and woken.

use ractor::{ActorId, ActorRef};
use tokio::sync::{oneshot, watch};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, Span, field};

use crate::error::{Code, Result};

pub(super) type Reply<T> = oneshot::Sender<Result<T>>;

/// Answers from a task, within the current span, so that the actor can go on.
pub(super) fn reply_later<T: Send + 'static>(
    reply: Reply<T>,
    work: impl Future<Output = Result<T>> + Send + 'static,
) {
    tokio::spawn(async move { drop(reply.send(work.await)) }.in_current_span());
}

pub(super) enum Letter<M> {
    /// With the time at which it was sent.
    Message(M, Instant),
    #[cfg(feature = "test-hooks")]
    Panic,
}

impl<M> Letter<M> {
    /// Notes the time spent in the mailbox on the sender's span, which ractor has made current.
    pub(super) fn open(self) -> M {
        match self {
            Self::Message(message, sent) => {
                Span::current().record("actor.mailbox_us", sent.elapsed().as_micros() as i64);
                message
            }
            #[cfg(feature = "test-hooks")]
            Self::Panic => panic!("a test made this actor fail"),
        }
    }
}

/// An actor's address, which stays valid when the actor is restarted.
pub(super) struct Address<M> {
    name: &'static str,
    actor: watch::Sender<Option<ActorRef<Letter<M>>>>,
}

impl<M> Clone for Address<M> {
    fn clone(&self) -> Self {
        Self {
            name: self.name,
            actor: self.actor.clone(),
        }
    }
}

impl<M: Send + 'static> Address<M> {
    pub(super) fn new(name: &'static str) -> Self {
        Self {
            name,
            actor: watch::Sender::default(),
        }
    }

    pub(super) fn bind(&self, actor: ActorRef<Letter<M>>) {
        self.actor.send_replace(Some(actor));
    }

    /// Stops the actor once it has handled its mailbox, and returns its id.
    pub(super) fn drain(&self) -> Option<ActorId> {
        let actor = self.actor.borrow().clone()?;
        let _ = actor.drain();
        Some(actor.get_id())
    }

    /// A letter to an actor that is down is dropped, and with it any reply port.
    pub(super) fn post(&self, letter: Letter<M>) {
        let actor = self.actor.borrow().clone();
        let _ = actor.map(|actor| actor.cast(letter));
    }

    pub(super) fn tell(&self, message: M) {
        self.post(Letter::Message(message, Instant::now()));
    }

    /// Runs `work` in a task, and sends its result as a message. Dropping the handle aborts the task.
    pub(super) fn tell_later(
        &self,
        work: impl Future<Output = M> + Send + 'static,
    ) -> AbortOnDropHandle<()> {
        let address = self.clone();
        AbortOnDropHandle::new(tokio::spawn(async move { address.tell(work.await) }))
    }

    /// Traced as `NAME doing`, from sending to the reply.
    pub(super) async fn ask<T>(
        &self,
        doing: &'static str,
        message: impl FnOnce(Reply<T>) -> M,
    ) -> Result<T> {
        let name = self.name;
        let span = tracing::info_span!("ask", otel.name = %format_args!("{name} {doing}"), actor.mailbox_us = field::Empty);
        self.ask_here(message).instrument(span).await
    }

    /// As [`Self::ask`], but without a span of its own.
    pub(super) async fn ask_here<T>(&self, message: impl FnOnce(Reply<T>) -> M) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.tell(message(reply));
        answer.await.unwrap_or_else(|_| {
            Err(Code::Internal.because(format!(
                "the {} actor stopped before it answered, and is being restarted. Sessions are unharmed; check with read_output before repeating a command",
                self.name
            )))
        })
    }
}

/// One timer for an actor. A message that was already queued still arrives, so the actor has to
/// look at the time itself.
#[derive(Default)]
pub(super) struct Alarm(Option<(Instant, AbortOnDropHandle<()>)>);

impl Alarm {
    /// An alarm that is set for sooner is left alone, which saves a task for most calls.
    pub(super) fn set<M: Send + 'static>(
        &mut self,
        at: Option<Instant>,
        address: &Address<M>,
        message: M,
    ) {
        let Some(at) = at else { return };
        if self
            .0
            .as_ref()
            .is_none_or(|(set, task)| *set > at || task.is_finished())
        {
            let ring = async move {
                tokio::time::sleep_until(at).await;
                message
            };
            self.0 = Some((at, address.tell_later(ring)));
        }
    }
}
