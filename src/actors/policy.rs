//! The policy actor: it owns the profiles' rules, and what a person has approved for always.

use std::path::PathBuf;
use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::Semaphore;
use tracing::{Instrument, field};

use super::address::{Address, Letter, Reply, reply_later};
use crate::background::blocking;
use crate::call::judge::Judge;
use crate::call::proposal::{Proposal, Setting};
use crate::config::Config;
use crate::dialog::Prompt;
use crate::environment::command_path;
use crate::error::Result;
use crate::policy::Judgement;
use crate::state::StateFolder;
use crate::telemetry::metrics;

/// The syntax tree of a hostile 1 MiB text takes hundreds of megabytes, so few are built at a time.
const LARGE_TEXT_BYTES: usize = 64 * 1024;
const MAX_LARGE_TEXTS: usize = 2;
static LARGE_TEXTS: Semaphore = Semaphore::const_new(MAX_LARGE_TEXTS);

#[derive(Clone)]
pub(crate) struct PolicyHandle(pub(super) Address<Message>);

pub(super) enum Message {
    Propose(String, Setting, Reply<Proposal>),
    Judge {
        proposal: Arc<Proposal>,
        path: &'static str,
        reply: Reply<Judgement>,
    },
    Approve(Arc<Prompt>),
}

impl PolicyHandle {
    /// Settles where `text` would run.
    pub(crate) async fn propose(&self, text: String, setting: Setting) -> Result<Proposal> {
        self.0
            .ask_here(|reply| Message::Propose(text, setting, reply))
            .await
    }

    pub(crate) async fn judge(&self, proposal: &Arc<Proposal>) -> Result<Judgement> {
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
        let judgement = self.0.ask_here(message).instrument(span.clone()).await?;
        span.record("policy.verdict", judgement.verdict.as_str())
            .record("policy.rule", &judgement.rule);
        metrics::verdict(judgement.verdict.as_str(), &proposal.profile);
        Ok(judgement)
    }

    /// Grants what the prompt said that "always" would.
    pub(super) fn approve(&self, prompt: &Arc<Prompt>) {
        self.0.tell(Message::Approve(Arc::clone(prompt)));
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
    type State = Judge;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Self::Msg>, (): ()) -> Result<Judge, ActorProcessingErr> {
        Ok(Judge::default())
    }

    /// Unlike `pre_start`, this does not hold up the server's start.
    async fn post_start(
        &self,
        _: ActorRef<Self::Msg>,
        judge: &mut Judge,
    ) -> Result<(), ActorProcessingErr> {
        let Self {
            config,
            home,
            state,
        } = self.clone();
        *judge = blocking(move || Ok(Judge::new(&config, &state, &home))).await?;
        Ok(())
    }

    async fn handle(
        &self,
        _: ActorRef<Self::Msg>,
        letter: Self::Msg,
        judge: &mut Judge,
    ) -> Result<(), ActorProcessingErr> {
        match letter.open() {
            Message::Propose(text, setting, reply) => {
                let Self { config, home, .. } = self.clone();
                reply_later(
                    reply,
                    blocking(move || Proposal::new(text, setting, &config, &home)),
                );
            }
            Message::Judge {
                proposal,
                path,
                reply,
            } => match judge.decide_quickly(&proposal, path) {
                Some(outcome) => drop(reply.send(outcome)),
                None => reply_later(reply, decide_aside(judge.clone(), proposal, path)),
            },
            Message::Approve(prompt) => judge.approve(&prompt),
        }
        Ok(())
    }
}

async fn decide_aside(
    judge: Judge,
    proposal: Arc<Proposal>,
    path: &'static str,
) -> Result<Judgement> {
    let is_large = proposal.text.len() > LARGE_TEXT_BYTES;
    let _turn = LARGE_TEXTS.acquire_many(is_large.into()).await;
    blocking(move || judge.decide(&proposal, path)).await
}
