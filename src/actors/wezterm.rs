//! The WezTerm actor: it owns the choice of WezTerm and the jobs pane. It opens one tab at a time,
//! so that two calls do not each open a window. No command or read waits for it.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::{Notify, watch};

use super::address::{Address, Reply, reply_later};
use super::runner::SimpleActor;
use crate::actors::agent::OwnAgent;
use crate::background::blocking;
use crate::config::Backend;
use crate::error::{Error, Result};
use crate::store::{Pane, SessionFolder, SessionId, StateFolder};
use crate::wezterm::{
    Caption, Feed, Instance, KeyHold, Listed, Wezterm, bring_forward, keep_restoring,
    leave_program_link,
};

#[derive(Clone)]
pub(crate) struct WeztermHandle {
    pub(super) address: Address<Message>,
    backend: Backend,
    /// Published by the actor, so that a job need not queue behind a tab that is being opened.
    jobs_pane: watch::Sender<Option<Feed>>,
    /// Rings for each tab that is opened.
    opened: Arc<Notify>,
}

pub(super) enum Message {
    IsRunning(Reply<bool>),
    Find(Reply<(Instance, Vec<Listed>)>),
    OpenTab(SessionFolder, Box<Caption>, Reply<Pane>),
    GiveUpOn(Pane, Reply<Error>),
    Focus(SessionId, Pane, Reply<Option<String>>),
    OpenJobsPane(Reply<Feed>),
    Asked(String),
}

impl WeztermHandle {
    pub(super) fn new(backend: Backend) -> Self {
        Self {
            address: Address::new("wezterm"),
            backend,
            jobs_pane: watch::Sender::default(),
            opened: Arc::default(),
        }
    }

    /// Whether a new session or job should be shown. This starts no program.
    pub(super) async fn is_wanted(&self) -> bool {
        match self.backend {
            Backend::Auto => self.address.ask_here(Message::IsRunning).await == Ok(true),
            backend => backend == Backend::Wezterm,
        }
    }

    /// Whether a call fails for want of a pane.
    pub(super) fn is_required(&self) -> bool {
        self.backend == Backend::Wezterm
    }

    /// The first WezTerm that answers, and its panes.
    pub(crate) async fn find(&self) -> Result<(Instance, Vec<Listed>)> {
        self.address.ask_here(Message::Find).await
    }

    /// The caller has the session's turn.
    pub(super) async fn open_tab(&self, session: SessionFolder, caption: Caption) -> Result<Pane> {
        let message = |reply| Message::OpenTab(session, caption.into(), reply);
        self.address.ask_here(message).await
    }

    /// From now on, the tabs that went with a WezTerm come back in the next.
    pub(crate) fn keep_tabs(&self, state: StateFolder, home: PathBuf) {
        if self.backend != Backend::Embedded {
            tokio::spawn(keep_restoring(state, home, Arc::clone(&self.opened)));
        }
    }

    /// Closes a tab whose program never reported, and returns the error that says so.
    pub(super) async fn give_up_on(&self, pane: Pane) -> Error {
        let outcome = self
            .address
            .ask_here(|reply| Message::GiveUpOn(pane, reply))
            .await;
        outcome.unwrap_or_else(|error| error)
    }

    /// Puts the session's pane in front of the person. Returns a note for the agent if that is in doubt.
    pub(crate) async fn focus(&self, session: &SessionId, pane: Pane) -> Result<Option<String>> {
        let message = |reply| Message::Focus(session.clone(), pane, reply);
        self.address.ask_here(message).await
    }

    /// Notifies the person of a new question. Never waits.
    pub(crate) fn asked(&self, summary: String) {
        self.address.tell(Message::Asked(summary));
    }

    pub(super) fn jobs_pane(&self) -> Option<Feed> {
        self.jobs_pane.borrow().clone().filter(Feed::is_open)
    }

    /// Opens the jobs pane, unless it is open.
    pub(super) async fn open_jobs_pane(&self) -> Result<Feed> {
        self.address.ask_here(Message::OpenJobsPane).await
    }
}

pub(super) struct WeztermActor {
    pub(super) handle: WeztermHandle,
    pub(super) wezterm: Wezterm,
    pub(super) state: StateFolder,
    pub(super) agent: OwnAgent,
}

impl SimpleActor for WeztermActor {
    type Message = Message;

    async fn handle(&mut self, message: Message) {
        let wezterm = &mut self.wezterm;
        match message {
            Message::IsRunning(reply) => drop(reply.send(Ok(wezterm.is_running().await))),
            Message::Find(reply) => drop(reply.send(wezterm.find().await)),
            Message::OpenTab(session, caption, reply) => {
                let _ = reply.send(
                    wezterm
                        .open_session_tab(&self.state, &session, &caption)
                        .await,
                );
                self.handle.opened.notify_one();
            }
            Message::GiveUpOn(pane, reply) => drop(reply.send(Ok(wezterm.give_up_on(&pane).await))),
            // This may wait seconds for the person to stop typing, so it runs in a task.
            Message::Focus(session, pane, reply) => {
                let hold = KeyHold::of(&self.state.session(&session));
                reply_later(
                    reply,
                    async move { Ok(bring_forward(&pane, Some(hold)).await?) },
                );
            }
            Message::Asked(summary) => {
                // The Lua module leads to the questions of an agent without a tab too.
                let state = self.state.clone();
                let _ = blocking(move || {
                    leave_program_link(&state);
                    Ok(())
                })
                .await;
                if self.handle.backend != Backend::Embedded {
                    let agent = self.agent.label().unwrap_or_else(|| "an agent".into());
                    wezterm.announce_question(&agent, &summary).await;
                }
            }
            Message::OpenJobsPane(reply) => {
                let feed = match self.handle.jobs_pane() {
                    Some(feed) => Ok(feed),
                    None => Feed::open(wezterm, &self.state, self.agent.label()).await,
                };
                self.handle.opened.notify_one();
                self.handle.jobs_pane.send_replace(feed.clone().ok());
                let _ = reply.send(feed);
            }
        }
    }
}
