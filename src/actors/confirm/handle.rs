//! How the confirm actor is spoken to.

use std::sync::Arc;

use tokio::time::Instant;

use super::listing::News;
use super::pending::Pending;
use super::question::Ruling;
use crate::actors::address::{Address, Reply};
use crate::approval::Elicitation;
use crate::approval::{Answer, Prompt};
use crate::config::ConfirmMethod;
use crate::error::Result;

#[derive(Clone)]
pub(in crate::actors) struct ConfirmHandle(pub(in crate::actors) Address<Message>);

pub(in crate::actors) enum Message {
    Ask {
        prompt: Arc<Prompt>,
        methods: Vec<ConfirmMethod>,
        elicitation: Elicitation,
        judged_at: Instant,
        reply: Reply<Ruling>,
    },
    KeepOnce(Arc<Prompt>, ConfirmMethod),
    Withdraw(Arc<Prompt>),
    /// A call has returned without the answer.
    Pending(Arc<Prompt>, Pending),
    /// How the question is being asked, if it is.
    Method(Arc<Prompt>, Reply<Option<ConfirmMethod>>),
    Answered(Arc<Prompt>, Answer),
    /// The answer was "remember", and storing it came to this.
    Stored(Arc<Prompt>, Result<()>),
    /// About the question that is listed under this id.
    Listed(String, News),
    /// The question's dialog has got its turn among all servers.
    Shown(Arc<Prompt>),
    /// A grant that was stored elsewhere answers the question.
    Covered(Arc<Prompt>),
    /// A question may have expired.
    Wake,
}

impl ConfirmHandle {
    pub(in crate::actors) async fn ask(
        &self,
        prompt: &Arc<Prompt>,
        methods: &[ConfirmMethod],
        elicitation: &Elicitation,
        judged_at: Instant,
    ) -> Result<Ruling> {
        let (prompt, methods, elicitation) =
            (Arc::clone(prompt), methods.to_vec(), elicitation.clone());
        self.0
            .ask_here(|reply| Message::Ask {
                prompt,
                methods,
                elicitation,
                judged_at,
                reply,
            })
            .await
    }

    /// Gives back a yes that its call could not use, for the call that repeats it.
    pub(in crate::actors) fn keep_once(&self, prompt: Arc<Prompt>, method: ConfirmMethod) {
        self.0.tell(Message::KeepOnce(prompt, method));
    }

    pub(in crate::actors) fn leave_pending(&self, prompt: &Arc<Prompt>, pending: Pending) {
        self.0.tell(Message::Pending(Arc::clone(prompt), pending));
    }

    /// Closes the question, unless another call still waits for it.
    pub(in crate::actors) fn withdraw(&self, prompt: &Arc<Prompt>) {
        self.0.tell(Message::Withdraw(Arc::clone(prompt)));
    }

    pub(in crate::actors) async fn method(
        &self,
        prompt: &Arc<Prompt>,
    ) -> Result<Option<ConfirmMethod>> {
        self.0
            .ask_here(|reply| Message::Method(Arc::clone(prompt), reply))
            .await
    }
}
