//! The policy actor: it owns the profiles' rules, and every grant.

use std::path::PathBuf;
use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::Semaphore;
use tracing::{Instrument, field};

use super::address::{Address, Letter, Reply, reply_later};
use super::agent::OwnAgent;
use crate::approval::assess::{Assessment, Assessor};
use crate::approval::proposal::{Proposal, Setting};
use crate::background::{blocking, giving_way};
use crate::clock::Moment;
use crate::config::Config;
use crate::error::Result;
use crate::login::command_path;
use crate::permissions::{Grant, Grants, Permissions};
use crate::policy::Judgement;
use crate::secrets::SharedFinder;
use crate::store::{StateFolder, grants};
use crate::sys::resources::release_memory;
use crate::telemetry::metrics;

/// The syntax tree of a hostile 1 MiB text takes about 100 MB, so one is built at a time.
const LARGE_TEXT_BYTES: usize = 64 * 1024;
const MAX_LARGE_TEXTS: usize = 1;
/// Past this many, the oldest "always" is forgotten.
const MAX_SERVER_GRANTS: usize = 1024;

#[derive(Clone)]
pub(crate) struct PolicyHandle(pub(super) Address<Message>);

pub(super) enum Message {
    Propose(String, Setting, Reply<(Proposal, Permissions)>),
    Judge {
        proposal: Arc<Proposal>,
        path: &'static str,
        reply: Reply<Assessment>,
    },
    Keep(Vec<Grant>),
    Store(Vec<Grant>, Reply<()>),
    AreStored(Vec<Grant>, Moment, Reply<bool>),
}

impl PolicyHandle {
    /// Settles where `text` would run, and with which permissions.
    pub(crate) async fn propose(
        &self,
        text: String,
        setting: Setting,
    ) -> Result<(Proposal, Permissions)> {
        self.0
            .ask_here(|reply| Message::Propose(text, setting, reply))
            .await
    }

    pub(crate) async fn judge(&self, proposal: &Arc<Proposal>) -> Result<Judgement> {
        Ok(self.assess(proposal, None).await?.judgement)
    }

    /// `audit_id` is that of the record which the proposal will get.
    pub(super) async fn assess(
        &self,
        proposal: &Arc<Proposal>,
        audit_id: Option<&str>,
    ) -> Result<Assessment> {
        let path = command_path().await;
        let span = tracing::info_span!(
            "policy verdict",
            terminal.command.id = audit_id,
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

    /// Whether any server, or the person, has stored all of these after `since`.
    pub(super) async fn are_stored(&self, grants: Vec<Grant>, since: Moment) -> Result<bool> {
        self.0
            .ask_here(|reply| Message::AreStored(grants, since, reply))
            .await
    }

    /// Adds grants that end with this server.
    pub(super) fn keep(&self, grants: Vec<Grant>) {
        self.0.tell(Message::Keep(grants));
    }

    /// Adds grants that outlive this server, and returns once they are on the disk.
    pub(super) async fn store(&self, grants: Vec<Grant>) -> Result<()> {
        self.0.ask_here(|reply| Message::Store(grants, reply)).await
    }
}

#[derive(Clone)]
pub(super) struct PolicyActor {
    pub(super) config: Arc<Config>,
    pub(super) home: PathBuf,
    pub(super) state: StateFolder,
    pub(super) agent: OwnAgent,
    pub(super) secrets: SharedFinder,
}

/// A copy is cheap, so each verdict takes one to another thread.
#[derive(Clone)]
pub(super) struct State {
    assessor: Arc<Assessor>,
    /// The grants that end with this server.
    kept: Arc<Grants>,
    large_texts: Arc<Semaphore>,
}

impl Actor for PolicyActor {
    type Msg = Letter<Message>;
    /// Set before the first message.
    type State = Option<State>;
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
        own: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        let Self {
            config,
            home,
            state,
            agent,
            secrets,
        } = self.clone();
        *own = Some(State {
            assessor: Arc::new(
                blocking(move || Ok(Assessor::new(config, state, agent.project, &home, secrets)))
                    .await?,
            ),
            kept: Arc::default(),
            large_texts: Arc::new(Semaphore::new(MAX_LARGE_TEXTS)),
        });
        Ok(())
    }

    async fn handle(
        &self,
        _: ActorRef<Self::Msg>,
        letter: Self::Msg,
        own: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        let own = own.as_mut().ok_or("the rules are not loaded")?;
        match letter.open() {
            Message::Propose(text, setting, reply) => {
                let State { assessor, kept, .. } = own.clone();
                reply_later(
                    reply,
                    blocking(move || assessor.propose(text, setting, &kept)),
                );
            }
            Message::Judge {
                proposal,
                path,
                reply,
            } => reply_later(reply, own.clone().assess(proposal, path)),
            Message::Keep(grants) => {
                let kept = Arc::make_mut(&mut own.kept);
                for mut grant in grants {
                    grant.agent = self.agent.label();
                    let (state, listed) = (self.state.clone(), grant.clone());
                    let assessor = Arc::clone(&own.assessor);
                    // One that cannot be listed could not be revoked, so it is not kept. The next
                    // message waits for this, since it may be the verdict that needs the grant.
                    if grant.agent.is_none()
                        || blocking(move || grants::list_always(&state, assessor.masked(listed)))
                            .await
                            .is_ok()
                    {
                        kept.0.push(grant);
                    }
                }
                kept.limit_to(MAX_SERVER_GRANTS);
            }
            Message::AreStored(wanted, since, reply) => {
                let state = self.state.clone();
                let look = move || {
                    let mut stored = grants::with_worktrees(grants::load(&state)?);
                    stored
                        .0
                        .retain(|grant| !grant.allowed.is_command() || grant.made_at() > since);
                    Ok(wanted
                        .iter()
                        .all(|one| stored.allow(&one.allowed, &one.scope, None)))
                };
                reply_later(reply, blocking(look));
            }
            Message::Store(all, reply) => {
                let state = self.state.clone();
                let store = move || {
                    all.into_iter()
                        .try_for_each(|new| grants::store(&state, new))
                };
                reply_later(reply, blocking(store));
            }
        }
        Ok(())
    }
}

impl State {
    async fn assess(self, proposal: Arc<Proposal>, path: &'static str) -> Result<Assessment> {
        let is_large = proposal.text.len() > LARGE_TEXT_BYTES;
        let (assessor, kept) = (self.assessor, self.kept);
        let assess = move || assessor.assess(&proposal, path, &kept);
        if !is_large {
            return blocking(assess).await;
        }
        let _turn = self.large_texts.acquire().await;
        giving_way(move || {
            let assessment = assess();
            release_memory();
            assessment
        })
        .await
    }
}
