//! The WezTerm actor: it owns the choice of WezTerm and the jobs pane. It opens one tab at a time,
//! so that two calls do not each open a window. No command or read waits for it.

use std::ffi::OsString;

use tokio::sync::watch;

use super::address::{Address, Reply, reply_later};
use super::runner::SimpleActor;
use crate::actors::agent::OwnAgent;
use crate::config::Backend;
use crate::error::{Error, Result};
use crate::store::{Pane, SessionId, StateFolder};
use crate::wezterm::{Caption, Feed, Instance, KeyHold, Listed, Wezterm, bring_forward};

#[derive(Clone)]
pub(crate) struct WeztermHandle {
    pub(super) address: Address<Message>,
    backend: Backend,
    /// Published by the actor, so that a job need not queue behind a tab that is being opened.
    jobs_pane: watch::Sender<Option<Feed>>,
}

pub(super) enum Message {
    IsRunning(Reply<bool>),
    Find(Reply<(Instance, Vec<Listed>)>),
    OpenTab {
        caption: Caption,
        hold: KeyHold,
        arguments: Vec<OsString>,
        reply: Reply<Pane>,
    },
    GiveUpOn(Pane, Reply<Error>),
    Focus(SessionId, Pane, Reply<Option<String>>),
    OpenJobsPane(Reply<Feed>),
    QuestionsChanged {
        open: usize,
        newest_summary: Option<String>,
    },
}

impl WeztermHandle {
    pub(super) fn new(backend: Backend) -> Self {
        Self {
            address: Address::new("wezterm"),
            backend,
            jobs_pane: watch::Sender::default(),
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

    /// Opens a tab that runs this program with `arguments`.
    pub(super) async fn open_tab(
        &self,
        caption: Caption,
        arguments: Vec<OsString>,
        hold: KeyHold,
    ) -> Result<Pane> {
        self.address
            .ask_here(|reply| Message::OpenTab {
                caption,
                hold,
                arguments,
                reply,
            })
            .await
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

    /// Notifies the person of a new question, and keeps the Lua module's count. Never waits.
    pub(crate) fn questions_changed(&self, open: usize, newest_summary: Option<String>) {
        if self.backend != Backend::Embedded {
            self.address.tell(Message::QuestionsChanged {
                open,
                newest_summary,
            });
        }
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
            Message::OpenTab {
                caption,
                hold,
                arguments,
                reply,
            } => drop(reply.send(wezterm.open_tab(&caption, &arguments, Some(&hold)).await)),
            Message::GiveUpOn(pane, reply) => drop(reply.send(Ok(wezterm.give_up_on(&pane).await))),
            // This may wait seconds for the person to stop typing, so it runs in a task.
            Message::Focus(session, pane, reply) => {
                let hold = KeyHold::of(&self.state.session(&session));
                reply_later(
                    reply,
                    async move { Ok(bring_forward(&pane, Some(hold)).await?) },
                );
            }
            Message::QuestionsChanged {
                open,
                newest_summary,
            } => {
                let agent = self.agent.label().unwrap_or_else(|| "an agent".into());
                wezterm.show_questions(&agent, open, newest_summary).await;
            }
            Message::OpenJobsPane(reply) => {
                let feed = match self.handle.jobs_pane() {
                    Some(feed) => Ok(feed),
                    None => Feed::open(wezterm, &self.state.sockets(), self.agent.label()).await,
                };
                self.handle.jobs_pane.send_replace(feed.clone().ok());
                let _ = reply.send(feed);
            }
        }
    }
}
