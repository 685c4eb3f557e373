//! The policy actor: it owns the profiles' rules, and what a person has approved for always.

use std::path::PathBuf;
use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::Semaphore;
use tracing::{Instrument, field};

use super::address::{Address, Letter, Reply, reply_later};
use crate::approval::Prompt;
use crate::approval::assess::{Assessment, Assessor};
use crate::approval::proposal::{Proposal, Setting};
use crate::background::{blocking, giving_way};
use crate::config::{Config, ConfirmMethod};
use crate::environment::command_path;
use crate::error::Result;
use crate::policy::Judgement;
use crate::store::{SessionId, StateFolder, grants};
use crate::sys::resources::release_memory;
use crate::telemetry::metrics;

/// The syntax tree of a hostile 1 MiB text takes about 100 MB, so one is built at a time.
const LARGE_TEXT_BYTES: usize = 64 * 1024;
const MAX_LARGE_TEXTS: usize = 1;
static LARGE_TEXTS: Semaphore = Semaphore::const_new(MAX_LARGE_TEXTS);

#[derive(Clone)]
pub(crate) struct PolicyHandle(pub(super) Address<Message>);

pub(super) enum Message {
    Propose(String, Setting, Reply<Proposal>),
    Judge {
        proposal: Arc<Proposal>,
        path: &'static str,
        reply: Reply<Assessment>,
    },
    Approve(Arc<Prompt>),
    Remember(Arc<Prompt>, ConfirmMethod, Reply<()>),
    AllowSession(SessionId, Reply<()>),
}

impl PolicyHandle {
    /// Settles where `text` would run.
    pub(crate) async fn propose(&self, text: String, setting: Setting) -> Result<Proposal> {
        self.0
            .ask_here(|reply| Message::Propose(text, setting, reply))
            .await
    }

    pub(crate) async fn judge(&self, proposal: &Arc<Proposal>) -> Result<Judgement> {
        Ok(self.assess(proposal).await?.judgement)
    }

    pub(super) async fn assess(&self, proposal: &Arc<Proposal>) -> Result<Assessment> {
        let path = command_path().await;
        let span = tracing::info_span!(
            "policy verdict",
            terminal.profile = proposal.profile,
            policy.verdict = field::Empty,
            policy.rule = field::Empty,
            actor.mailbox_us = field::Empty,
        );
        let message = |reply| Message::Judge {
            proposal: Arc::clone(proposal),
            path,
            reply,
        };
        let assessment = self.0.ask_here(message).instrument(span.clone()).await?;
        let judgement = &assessment.judgement;
        span.record("policy.verdict", judgement.verdict.as_str())
            .record("policy.rule", &judgement.rule);
        metrics::verdict(judgement.verdict.as_str(), &proposal.profile);
        Ok(assessment)
    }

    /// Grants what the prompt said that "always" would.
    pub(super) fn approve(&self, prompt: &Arc<Prompt>) {
        self.0.tell(Message::Approve(Arc::clone(prompt)));
    }

    /// Returns once what the prompt said that "remember" would grant is stored.
    pub(super) async fn remember(&self, prompt: Arc<Prompt>, by: ConfirmMethod) -> Result<()> {
        let message = |reply| Message::Remember(prompt, by, reply);
        self.0.ask_here(message).await
    }

    /// Lets this session work in its project for as long as it lives.
    pub(super) async fn allow_session(&self, id: SessionId) -> Result<()> {
        let message = |reply| Message::AllowSession(id, reply);
        self.0.ask_here(message).await
    }
}

#[derive(Clone)]
pub(super) struct PolicyActor {
    pub(super) config: Arc<Config>,
    pub(super) home: PathBuf,
    pub(super) state: StateFolder,
}

impl Actor for PolicyActor {
    type Msg = Letter<Message>;
    /// Set before the first message.
    type State = Option<Assessor>;
    type Arguments = ();

    async fn pre_start(
        &self,
        _: ActorRef<Self::Msg>,
        (): (),
    ) -> Result<Self::State, ActorProcessingErr> {
        Ok(None)
    }

    /// Unlike `pre_start`, this does not hold up the server's start.
    async fn post_start(
        &self,
        _: ActorRef<Self::Msg>,
        assessor: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        let Self {
            config,
            home,
            state,
        } = self.clone();
        *assessor = Some(blocking(move || Ok(Assessor::new(config, state, &home))).await?);
        Ok(())
    }

    async fn handle(
        &self,
        _: ActorRef<Self::Msg>,
        letter: Self::Msg,
        assessor: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        let assessor = assessor.as_mut().ok_or("the rules are not loaded")?;
        match letter.open() {
            Message::Propose(text, setting, reply) => {
                let assessor = assessor.clone();
                reply_later(reply, blocking(move || assessor.propose(text, setting)));
            }
            Message::Judge {
                proposal,
                path,
                reply,
            } => match assessor.allow_quickly(&proposal, path) {
                Some(allowed) => drop(reply.send(Ok(allowed))),
                None => reply_later(reply, assess_aside(assessor.clone(), proposal, path)),
            },
            Message::Approve(prompt) => assessor.approve(&prompt),
            Message::Remember(prompt, by, reply) => {
                let state = self.state.clone();
                let store =
                    move || grants::grant(&state, &prompt.scope(), prompt.grants(), by.as_str());
                reply_later(reply, blocking(store));
            }
            Message::AllowSession(id, reply) => {
                let state = self.state.clone();
                reply_later(reply, blocking(move || grants::allow_session(&state, &id)));
            }
        }
        Ok(())
    }
}

async fn assess_aside(
    assessor: Assessor,
    proposal: Arc<Proposal>,
    path: &'static str,
) -> Result<Assessment> {
    if proposal.text.len() <= LARGE_TEXT_BYTES {
        return blocking(move || assessor.assess(&proposal, path)).await;
    }
    let _turn = LARGE_TEXTS.acquire().await;
    giving_way(move || {
        let assessment = assessor.assess(&proposal, path);
        release_memory();
        assessment
    })
    .await
}
