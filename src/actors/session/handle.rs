//! What can be asked of a session actor.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};
use tracing::Span;

use super::{Goal, Line, Output, Wait};
use crate::actors::address::{Address, Reply};
use crate::actors::authorizer::Authorized;
use crate::actors::call::Call;
use crate::actors::policy::Proposal;
use crate::error::{Code, Error, Result};
use crate::keeper::News;
use crate::keeper::protocol::{Answer, ApprovedCommand, Screen};
use crate::ssh::Destination;
use crate::state::{Kind, Pane, Phase, ReportedStatus, SessionId, SessionInfo, Status};

const TURN_PATIENCE: Duration = Duration::from_secs(1);

pub(super) fn earlier_input() -> Error {
    Code::Busy.because("earlier input to this session is still being typed, or waits for the person's answer. Try again later")
}

pub(in crate::actors) enum Message {
    Host(News),
    /// With `fresh`, the host is asked first.
    Context {
        fresh: bool,
        reply: Reply<Context>,
    },
    Screen(Reply<(Screen, Context)>),
    Run {
        order: ApprovedCommand,
        span: Span,
        after: u64,
        wait: Option<Wait>,
        reply: Reply<Output>,
    },
    Input {
        text: String,
        run: u64,
        reply: Reply<(Answer, Status)>,
    },
    Wait(Wait, Reply<Output>),
    Line(Box<dyn FnOnce(&mut Line) + Send>),
    /// Unread input has been typed again; the note says why it did not run.
    Retyped(Option<String>),
    Show {
        activate: bool,
        reply: Reply<Pane>,
    },
    PaneOpened(Result<Pane>),
    Kill(Reply<()>),
    /// With a reply, at once; without, after the usual delay.
    Save(Option<Reply<()>>),
    Tick,
}

/// A session as it stood at one moment.
#[derive(Clone, Debug)]
pub(in crate::actors) struct Context {
    pub(in crate::actors) about: SessionInfo,
    pub(in crate::actors) status: Status,
}

impl Context {
    pub(in crate::actors) fn ended(&self) -> Error {
        self.status.failure.clone().filter(|_| self.status.run.is_none()).unwrap_or_else(|| {
            let (kind, id) = (self.about.kind.as_str(), &self.about.id);
            Code::SessionEnded.because(format!("{kind} {id} has ended. read_output still has its output; start_session gives a new one"))
        })
    }

    /// Refuses what has no live terminal.
    pub(in crate::actors) fn with_terminal(self) -> Result<Self> {
        match self.about.kind {
            _ if self.status.is_ended() => Err(self.ended()),
            Kind::Job => Err(Code::InvalidArgument.because(
                "this is a job, which has no terminal. Use read_output, wait_any or kill_session on it, or start_session for a terminal",
            )),
            _ => Ok(self),
        }
    }

    /// `text`, as a command in this session's current folder.
    pub(in crate::actors) fn propose(&self, text: String) -> Result<Proposal> {
        Ok(Proposal {
            text,
            cwd: self.status.cwd.clone(),
            host: self
                .about
                .host
                .as_deref()
                .map(Destination::parse)
                .transpose()?,
            profile: self.about.profile.clone(),
            shell: self.about.shell,
            session: Some(self.about.id.clone()),
            in_session: true,
            ..Proposal::default()
        })
    }
}

#[derive(Clone)]
pub(in crate::actors) struct SessionHandle {
    pub(in crate::actors) id: SessionId,
    pub(in crate::actors) address: Address<Message>,
    /// Held while one piece of input is typed, so that pieces keep their order.
    pub(super) turn: Arc<Mutex<()>>,
}

impl SessionHandle {
    pub(in crate::actors) fn new(id: SessionId) -> Self {
        Self {
            id,
            address: Address::new("session"),
            turn: Arc::default(),
        }
    }

    /// As last heard from the host.
    pub(in crate::actors) async fn context(&self) -> Result<Context> {
        self.address
            .ask_here(|reply| Message::Context {
                fresh: false,
                reply,
            })
            .await
    }

    /// While a command runs, the host is asked what is in the foreground.
    async fn current_context(&self) -> Result<Context> {
        let known = self.context().await?;
        if known.status.current().is_none() {
            return Ok(known);
        }
        self.fresh_context().await
    }

    /// As it stands once the rc files have run, since they may change the folder in which a command
    /// is judged, and once earlier input has been typed.
    pub(in crate::actors) async fn context_for_command(&self, call: &Call) -> Result<Context> {
        let in_turn = timeout_at(call.within(Some(TURN_PATIENCE)), self.turn.lock()).await;
        drop(in_turn.map_err(|_| earlier_input())?);
        self.started_context(call).await
    }

    pub(super) async fn started_context(&self, call: &Call) -> Result<Context> {
        let mut context = self.current_context().await?.with_terminal()?;
        if context.status.phase == Phase::Starting {
            self.settle(call.deadline).await?;
            context = self.current_context().await?.with_terminal()?;
        }
        if context.status.phase == Phase::Starting {
            Err(context.status.busy())
        } else {
            Ok(context)
        }
    }

    /// Waits for a prompt, or for something that wants input.
    pub(in crate::actors) async fn settle(&self, until: Instant) -> Result<ReportedStatus> {
        Ok(self
            .wait(Wait {
                goal: Goal::Settle,
                until,
                pattern: None,
                max_bytes: 0,
            })
            .await?
            .status)
    }

    pub(super) async fn fresh_context(&self) -> Result<Context> {
        self.address
            .ask_here(|reply| Message::Context { fresh: true, reply })
            .await
    }

    pub(in crate::actors) async fn screen(&self) -> Result<(Screen, Context)> {
        self.address.ask("screen", Message::Screen).await
    }

    /// `after` is the number of the last command when this one was judged. Without a `wait`, the
    /// output is empty.
    pub(in crate::actors) async fn run(
        &self,
        cleared: &Authorized,
        timeout: Option<Duration>,
        after: u64,
        wait: Option<Wait>,
    ) -> Result<Output> {
        let (order, span) = cleared.order(timeout);
        self.address
            .ask("run", |reply| Message::Run {
                order,
                span,
                after,
                wait,
                reply,
            })
            .await
    }

    pub(super) async fn input(&self, text: String, run: u64) -> Result<(Answer, Status)> {
        self.address
            .ask("input", |reply| Message::Input { text, run, reply })
            .await
    }

    pub(in crate::actors) async fn wait(&self, wait: Wait) -> Result<Output> {
        self.address
            .ask("wait", |reply| Message::Wait(wait, reply))
            .await
    }

    pub(super) async fn with_line<T: Send + 'static>(
        &self,
        edit: impl FnOnce(&mut Line) -> T + Send + 'static,
    ) -> Result<T> {
        self.address
            .ask_here(|reply| Message::Line(Box::new(move |line| drop(reply.send(Ok(edit(line)))))))
            .await
    }

    pub(super) fn retyped(&self, note: Option<String>) {
        self.address.tell(Message::Retyped(note));
    }

    /// Gives the session a pane if it has none.
    pub(in crate::actors) async fn show(&self, activate: bool) -> Result<Pane> {
        self.address
            .ask("show", |reply| Message::Show { activate, reply })
            .await
    }

    pub(in crate::actors) async fn kill(&self) -> Result<()> {
        self.address.ask("kill", Message::Kill).await
    }

    pub(in crate::actors) fn save_again(&self) {
        self.address.tell(Message::Save(None));
    }

    /// Hands the cursors to the persistence actor at once.
    pub(in crate::actors) async fn save(&self) -> Result<()> {
        self.address
            .ask_here(|reply| Message::Save(Some(reply)))
            .await
    }
}
