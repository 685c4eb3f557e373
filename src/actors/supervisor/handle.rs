//! What can be asked of the supervisor.

use std::sync::Arc;

use ractor::ActorId;

use super::Child;
use super::reconcile::Survey;
use crate::actors::address::{Address, Reply};
use crate::actors::adopted::Adopted;
use crate::actors::session::{Origin, SessionHandle};
use crate::error::Result;
use crate::state::{SessionId, SessionInfo, Status};

#[derive(Clone)]
pub(in crate::actors) enum Target {
    Hosted(SessionHandle),
    Adopted(Arc<Adopted>),
}

pub(in crate::actors) enum Message {
    Open(Box<(SessionInfo, Origin)>, Reply<SessionHandle>),
    Adopt(Arc<Adopted>, Reply<Arc<Adopted>>),
    Release(SessionId),
    Find(String, Reply<Option<Target>>),
    Hosted(Reply<Vec<SessionHandle>>),
    Adopted(Reply<Vec<Arc<Adopted>>>),
    /// Whether the limit is known to allow a new session, given how many folders there are.
    HasRoom(usize, Reply<bool>),
    Surveyed(Survey),
    Ended {
        id: SessionId,
        status: Box<Status>,
        is_over: bool,
        is_read: bool,
    },
    /// The actor no longer drives its session, and is stopping.
    Left(SessionId, ActorId),
    Restart(Child),
    Tick,
}

#[derive(Clone)]
pub(in crate::actors) struct SupervisorHandle(pub(in crate::actors) Address<Message>);

impl SupervisorHandle {
    /// A session that already has an actor keeps it.
    pub(in crate::actors) async fn open(
        &self,
        about: SessionInfo,
        origin: Origin,
    ) -> Result<SessionHandle> {
        self.0
            .ask("open", |reply| {
                Message::Open(Box::new((about, origin)), reply)
            })
            .await
    }

    /// A pane that is adopted already keeps its id.
    pub(in crate::actors) async fn adopt(&self, pane: Adopted) -> Result<Arc<Adopted>> {
        self.0
            .ask_here(|reply| Message::Adopt(Arc::new(pane), reply))
            .await
    }

    pub(in crate::actors) fn release(&self, id: SessionId) {
        self.0.tell(Message::Release(id));
    }

    /// Among those that this server drives.
    pub(in crate::actors) async fn find(&self, id_or_name: &str) -> Result<Option<Target>> {
        self.0
            .ask_here(|reply| Message::Find(id_or_name.into(), reply))
            .await
    }

    pub(in crate::actors) async fn hosted(&self) -> Result<Vec<SessionHandle>> {
        self.0.ask_here(Message::Hosted).await
    }

    pub(in crate::actors) async fn adopted(&self) -> Result<Vec<Arc<Adopted>>> {
        self.0.ask_here(Message::Adopted).await
    }

    pub(in crate::actors) async fn has_room(&self, folders: usize) -> Result<bool> {
        self.0
            .ask_here(|reply| Message::HasRoom(folders, reply))
            .await
    }

    pub(in crate::actors) fn ended(
        &self,
        id: SessionId,
        status: &Status,
        is_over: bool,
        is_read: bool,
    ) {
        self.0.tell(Message::Ended {
            id,
            status: Box::new(status.clone()),
            is_over,
            is_read,
        });
    }

    pub(in crate::actors) fn left(&self, id: SessionId, actor: ActorId) {
        self.0.tell(Message::Left(id, actor));
    }
}
