//! How actors are reached and woken.

use std::sync::{Arc, PoisonError, RwLock};

use ractor::ActorRef;
use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, Span, field};

use crate::error::{Code, Result};

pub(super) type Reply<T> = oneshot::Sender<Result<T>>;

/// A message, with the time at which it was sent.
pub(super) struct Letter<M> {
    sent: Instant,
    /// None makes the actor fail, which is how tests reach the supervisor's part.
    message: Option<M>,
}

impl<M> Letter<M> {
    /// Notes the time spent in the mailbox on the sender's span, which ractor has made current.
    pub(super) fn open(self) -> M {
        Span::current().record("actor.mailbox_us", self.sent.elapsed().as_micros() as i64);
        self.message.expect("a test made this actor fail")
    }
}

/// Stays good when its actor is restarted.
pub(super) struct Address<M> {
    name: &'static str,
    actor: Arc<RwLock<Option<ActorRef<Letter<M>>>>>,
}

impl<M> Clone for Address<M> {
    fn clone(&self) -> Self {
        Self {
            name: self.name,
            actor: Arc::clone(&self.actor),
        }
    }
}

impl<M: Send + 'static> Address<M> {
    pub(super) fn new(name: &'static str) -> Self {
        Self {
            name,
            actor: Arc::default(),
        }
    }

    pub(super) fn bind(&self, actor: ActorRef<Letter<M>>) {
        *self.actor.write().unwrap_or_else(PoisonError::into_inner) = Some(actor);
    }

    fn post(&self, message: Option<M>) {
        if let Some(actor) = &*self.actor.read().unwrap_or_else(PoisonError::into_inner) {
            let _ = actor.cast(Letter {
                sent: Instant::now(),
                message,
            });
        }
    }

    /// A message to an actor that is down is dropped, and with it any reply port.
    pub(super) fn tell(&self, message: M) {
        self.post(Some(message));
    }

    pub(super) fn fail(&self) {
        self.post(None);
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

    /// Within the caller's own span.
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
            .is_some_and(|(set, _)| *set <= at && *set > Instant::now())
        {
            return;
        }
        let address = address.clone();
        let task = tokio::spawn(async move {
            tokio::time::sleep_until(at).await;
            address.tell(message);
        });
        self.0 = Some((at, AbortOnDropHandle::new(task)));
    }
}

/// Runs `work` off the runtime's one thread, within the current span.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let span = Span::current();
    let done = tokio::task::spawn_blocking(move || span.in_scope(work)).await;
    done.unwrap_or_else(|cause| Err(Code::Internal.because(format!("{cause}. Try again"))))
}
