//! What can be asked of a session actor. Each method sends one message.

use std::time::Duration;

use tracing::Span;

use super::keys::Keystrokes;
use super::link::LinkEvent;
use super::result::Output;
use super::search::Search;
use super::view::SessionView;
use super::wait::{Goal, WaitOptions};
use crate::actors::address::{Address, Reply};
use crate::actors::authorizer::Authorized;
use crate::approval::Call;
use crate::error::{Code, Result};
use crate::keeper::protocol::{Screen, Spec};
use crate::sandbox::Ruling;
use crate::ssh::Channel;
use crate::store::{Pane, ReportedStatus, SessionId};
use crate::wezterm::{AdoptedPane, Feed};

/// Whether a session actor starts something new, or connects to something that exists.
pub(in crate::actors) enum StartMode {
    Session(Box<Spec>),
    Job {
        spec: Box<Spec>,
        /// Lasts as long as the command.
        span: Span,
        /// The ssh channel reserved for a remote job.
        channel: Option<Channel>,
        feed: Option<Feed>,
    },
    /// A session that some server started earlier.
    PickUp {
        take_over: bool,
    },
    Adopt(AdoptedPane),
}

/// A call that ends in output.
pub(in crate::actors) struct Caller {
    pub(super) call: Call,
    pub(super) options: WaitOptions,
    pub(super) reply: Reply<Output>,
}

pub(crate) struct ScreenCapture {
    pub(crate) screen: Screen,
    pub(crate) status: ReportedStatus,
    pub(crate) note: Option<String>,
}

pub(in crate::actors) enum Request {
    Run {
        command: String,
        timeout: Option<Duration>,
        caller: Caller,
    },
    Type(Keystrokes, Caller),
    Wait(Goal, Caller),
    Screen(Reply<ScreenCapture>),
    Describe(Reply<SessionView>),
    /// Gives the session a pane if it has none.
    Show(Reply<Pane>),
    Kill(Reply<()>),
    /// Hands the cursors to the persistence actor at once.
    Save(Reply<()>),
}

impl Request {
    pub(super) fn call(&self) -> Option<&Call> {
        match self {
            Self::Run { caller, .. } | Self::Type(_, caller) | Self::Wait(_, caller) => {
                Some(&caller.call)
            }
            _ => None,
        }
    }
}

/// An id that matches a task's result to the input or wait that it belongs to.
pub(super) type Ticket = u64;

pub(in crate::actors) enum Message {
    Request(Request),
    Keeper(LinkEvent),
    /// The person is being asked about this input.
    Confirming(Ticket),
    Authorized(Ticket, Result<Authorized>),
    /// The answer to the keeper's question with this id.
    Ruled(u64, Result<Ruling>),
    Searched(Ticket, Result<Search>),
    PaneOpened(Result<Pane>),
    /// Everything that the session started is gone. The caller is told once the actor knows that too.
    Killed(Reply<()>),
    /// The session's folder is gone, so its keeper cannot be found to be signalled, and is sent a request.
    KillByRequest(Reply<()>),
    /// Typing into an adopted pane is over. Holds the unfinished line, or None if nothing was typed.
    Typed(Option<String>),
    /// The persistence actor was restarted, and needs the cursors again.
    SaveAgain,
    /// An alarm is due, or a call was cancelled.
    Wake,
}

#[derive(Clone)]
pub(crate) struct SessionHandle {
    pub(crate) id: SessionId,
    pub(in crate::actors) address: Address<Message>,
}

impl SessionHandle {
    /// Authorizes `command`, runs it, and waits for it.
    pub(crate) async fn run(
        &self,
        call: &Call,
        command: String,
        timeout: Option<Duration>,
        options: WaitOptions,
    ) -> Result<Output> {
        self.for_output("run", call, options, |caller| Request::Run {
            command,
            timeout,
            caller,
        })
        .await
    }

    /// Unless `options` ask for a wait, the output holds a note at most.
    pub(crate) async fn type_keys(
        &self,
        call: &Call,
        keys: Keystrokes,
        options: WaitOptions,
    ) -> Result<Output> {
        self.for_output("input", call, options, |caller| Request::Type(keys, caller))
            .await
    }

    pub(crate) async fn wait(
        &self,
        call: &Call,
        goal: Goal,
        options: WaitOptions,
    ) -> Result<Output> {
        self.for_output("wait", call, options, |caller| Request::Wait(goal, caller))
            .await
    }

    async fn for_output(
        &self,
        doing: &'static str,
        call: &Call,
        options: WaitOptions,
        request: impl FnOnce(Caller) -> Request,
    ) -> Result<Output> {
        let request = |reply| {
            request(Caller {
                call: call.clone(),
                options,
                reply,
            })
        };
        tokio::select! {
            // The message goes out even if the call is cancelled already: a job has to be stopped then.
            biased;
            outcome = self.ask(doing, request) => outcome,
            () = call.cancel.cancelled() => {
                self.address.tell(Message::Wake);
                Err(Code::Declined.because("the call was cancelled"))
            }
        }
    }

    pub(crate) async fn screen(&self) -> Result<ScreenCapture> {
        self.ask("screen", Request::Screen).await
    }

    pub(crate) async fn describe(&self) -> Result<SessionView> {
        self.ask("describe", Request::Describe).await
    }

    pub(crate) async fn show(&self) -> Result<Pane> {
        self.ask("show", Request::Show).await
    }

    pub(crate) async fn kill(&self) -> Result<()> {
        self.ask("kill", Request::Kill).await
    }

    pub(in crate::actors) async fn save(&self) -> Result<()> {
        self.address
            .ask_here(|reply| Message::Request(Request::Save(reply)))
            .await
    }

    async fn ask<T>(
        &self,
        doing: &'static str,
        request: impl FnOnce(Reply<T>) -> Request,
    ) -> Result<T> {
        self.address
            .ask(doing, |reply| Message::Request(request(reply)))
            .await
    }
}
