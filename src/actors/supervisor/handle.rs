//! What can be asked of the supervisor.

use std::time::Duration;

use ractor::ActorId;
use tracing::Span;

use super::reconcile::Survey;
use super::restart::Child;
use super::selection::{Diff, Selection};
use crate::actors::address::{Address, Reply};
use crate::actors::session::handle::{self as session, SessionHandle, StartMode};
use crate::actors::session::result::Output;
use crate::actors::session::wait::WaitOptions;
use crate::approval::Call;
use crate::approval::proposal::Setting;
use crate::clock::Moment;
use crate::error::Result;
use crate::keeper::protocol::Size;
use crate::store::{Pane, ReportedStatus, SessionId, SessionInfo, Status};
use crate::undo::{Listed, Undone};

/// Something new to run.
pub(crate) struct Launch {
    pub(crate) setting: Setting,
    pub(crate) workload: Workload,
}

pub(crate) enum Workload {
    Session {
        name: Option<String>,
        size: Option<Size>,
    },
    Job {
        command: String,
        stdin: Option<String>,
        /// The timeout that the caller gave. Zero means none.
        timeout: Option<Duration>,
    },
}

pub(crate) struct Launched {
    pub(crate) session: SessionHandle,
    pub(crate) info: SessionInfo,
    pub(crate) pane: Option<Pane>,
    /// For a remote session: whether ssh has got through.
    pub(crate) status: Option<ReportedStatus>,
    pub(crate) note: Option<String>,
}

pub(crate) struct WaitForSeveral {
    /// Never empty.
    pub(crate) ids_or_names: Vec<String>,
    pub(crate) wants_all: bool,
    /// Whether to return the unread output too, and move the cursors past it.
    pub(crate) collects: bool,
    pub(crate) options: WaitOptions,
}

/// A session that has finished, wants input, or has printed a match.
pub(crate) struct Ready {
    pub(crate) id: SessionId,
    pub(crate) matched: bool,
    pub(crate) output: Output,
}

/// What a session actor reports once its session has ended.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::actors) struct Ending {
    pub(in crate::actors) at: Moment,
    pub(in crate::actors) ends: [u64; 2],
    /// The keeper stays for as long as something that the session started is running.
    pub(in crate::actors) has_keeper: bool,
    pub(in crate::actors) is_read: bool,
    /// Whether the agent has yet to get its end or its output, and has not given it up.
    pub(in crate::actors) is_awaited: bool,
}

pub(in crate::actors) enum Message {
    Admit {
        client: Option<String>,
        only_reads: bool,
        reply: Reply<()>,
    },
    Find {
        call: Box<Call>,
        id_or_name: String,
        take_over: bool,
        reply: Reply<SessionHandle>,
    },
    Launch(Box<(Call, Launch)>, Reply<Launched>),
    Adopt {
        call: Call,
        pane: u64,
        profile: Option<String>,
        reply: Reply<SessionHandle>,
    },
    WaitForSeveral(Box<(Call, WaitForSeveral)>, Reply<Vec<Ready>>),
    List(Reply<Vec<(SessionInfo, Status)>>),
    ListChanges(Reply<(Vec<Listed>, Vec<String>)>),
    Diff(Selection, Reply<Diff>),
    Undo(Box<(Call, Selection)>, Reply<Undone>),
    Save(Reply<()>),
    Reconcile(Reply<()>),
    /// The last step of finding, launching and adopting: the session gets its actor.
    Open(Box<(SessionInfo, StartMode)>, Reply<SessionHandle>),
    Surveyed(Survey),
    Ended(SessionId, Ending),
    /// The actor no longer drives its session, and is stopping.
    Left {
        id: SessionId,
        actor: ActorId,
        exists: bool,
    },
    Restart(Child),
    /// An ended session may have expired.
    Wake,
}

#[derive(Clone)]
pub(crate) struct SupervisorHandle(pub(in crate::actors) Address<Message>);

impl SupervisorHandle {
    /// The first step of every call. It registers the agent, and refuses one that is paused unless the call only reads.
    pub(crate) async fn admit(&self, call: &Call, only_reads: bool) -> Result<()> {
        let client = call.client.clone();
        let message = |reply| Message::Admit {
            client,
            only_reads,
            reply,
        };
        self.0.ask_here(message).await
    }

    /// Those of the agent's project, oldest first, and a clause for each that cannot be read.
    pub(crate) async fn list_changes(&self) -> Result<(Vec<Listed>, Vec<String>)> {
        self.0.ask_here(Message::ListChanges).await
    }

    pub(crate) async fn diff(&self, selection: Selection) -> Result<Diff> {
        self.0
            .ask_here(|reply| Message::Diff(selection, reply))
            .await
    }

    pub(crate) async fn undo(&self, call: &Call, selection: Selection) -> Result<Undone> {
        let request = Box::new((call.clone(), selection));
        self.0.ask_here(|reply| Message::Undo(request, reply)).await
    }

    /// Finds a session, and picks it up if no server drives it. The person is asked about one that
    /// is not this agent's to use.
    pub(crate) async fn find(&self, call: &Call, id_or_name: &str) -> Result<SessionHandle> {
        self.find_or_take(call, id_or_name, false).await
    }

    /// With `take_over`, also from another server that drives it.
    pub(crate) async fn find_or_take(
        &self,
        call: &Call,
        id_or_name: &str,
        take_over: bool,
    ) -> Result<SessionHandle> {
        let id_or_name = id_or_name.into();
        let session = self
            .0
            .ask_here(|reply| Message::Find {
                call: Box::new(call.clone()),
                id_or_name,
                take_over,
                reply,
            })
            .await?;
        Span::current().record("terminal.session.id", session.id.as_str());
        Ok(session)
    }

    /// Authorizes and starts a session or job.
    pub(crate) async fn launch(&self, call: &Call, launch: Launch) -> Result<Launched> {
        self.0
            .ask_here(|reply| Message::Launch(Box::new((call.clone(), launch)), reply))
            .await
    }

    /// A session's own pane stands for the session. Any other needs the person's yes.
    pub(crate) async fn adopt(
        &self,
        call: &Call,
        pane: u64,
        profile: Option<String>,
    ) -> Result<SessionHandle> {
        let call = call.clone();
        self.0
            .ask_here(|reply| Message::Adopt {
                call,
                pane,
                profile,
                reply,
            })
            .await
    }

    /// Returns the sessions that are ready, which is none if time ran out.
    pub(crate) async fn wait_for_several(
        &self,
        call: &Call,
        wait: WaitForSeveral,
    ) -> Result<Vec<Ready>> {
        let message = |reply| Message::WaitForSeveral(Box::new((call.clone(), wait)), reply);
        self.0.ask_here(message).await
    }

    /// The sessions and jobs of the agent's project, oldest first, and then the panes that this one has adopted.
    pub(crate) async fn list(&self) -> Result<Vec<(SessionInfo, Status)>> {
        self.0.ask_here(Message::List).await
    }

    /// Makes the state folder, and brings what is stored into line with the keepers that are there.
    pub(crate) async fn reconcile(&self) -> Result<()> {
        self.0.ask_here(Message::Reconcile).await
    }

    /// Saves every cursor, unless a result has not reached the client.
    pub(crate) async fn save(&self) -> Result<()> {
        self.0.ask_here(Message::Save).await
    }

    /// A session that already has an actor keeps it.
    pub(super) async fn open(&self, info: SessionInfo, mode: StartMode) -> Result<SessionHandle> {
        self.0
            .ask("open", |reply| Message::Open(Box::new((info, mode)), reply))
            .await
    }

    pub(in crate::actors) fn ended(&self, id: SessionId, ending: Ending) {
        self.0.tell(Message::Ended(id, ending));
    }

    /// Stops the session actor at `address`. `exists` says whether the session outlives it.
    pub(in crate::actors) fn leave(
        &self,
        id: &SessionId,
        address: &Address<session::Message>,
        exists: bool,
    ) {
        if let Some(actor) = address.drain() {
            let id = id.clone();
            self.0.tell(Message::Left { id, actor, exists });
        }
    }
}
