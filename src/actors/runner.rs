//! The ractor boilerplate that the supervisor's children share.

use std::marker::PhantomData;

use ractor::{Actor, ActorProcessingErr, ActorRef};

use super::address::Letter;

/// An actor that is one value, built by the supervisor. It fails only by panicking.
pub(super) trait SimpleActor: Send + 'static {
    type Message: Send + 'static;

    /// Runs before the first message, and does not hold up the supervisor.
    fn start(&mut self) -> impl Future<Output = ()> + Send {
        async {}
    }

    fn handle(&mut self, message: Self::Message) -> impl Future<Output = ()> + Send;
}

/// Runs a [`SimpleActor`] as the state of a ractor actor.
pub(super) struct Runner<A>(pub(super) PhantomData<fn() -> A>);

type Outcome<T = ()> = Result<T, ActorProcessingErr>;

impl<A: SimpleActor> Actor for Runner<A> {
    type Msg = Letter<A::Message>;
    type State = A;
    type Arguments = A;

    async fn pre_start(&self, _: ActorRef<Self::Msg>, actor: A) -> Outcome<A> {
        Ok(actor)
    }

    async fn post_start(&self, _: ActorRef<Self::Msg>, actor: &mut A) -> Outcome {
        actor.start().await;
        Ok(())
    }

    async fn handle(&self, _: ActorRef<Self::Msg>, letter: Self::Msg, actor: &mut A) -> Outcome {
        actor.handle(letter.open()).await;
        Ok(())
    }
}
