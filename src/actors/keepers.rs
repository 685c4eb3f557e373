//! The keepers actor. It owns the forker, and the spare keepers that wait for another job.

use std::time::Duration;

use tokio::net::UnixStream;
use tokio::time::Instant;

use super::address::{Address, Alarm, Reply};
use super::runner::SimpleActor;
use crate::error::{Error, Result};
use crate::keeper::Forker;
use crate::store::Kind;

/// A spare keeper saves a job a few milliseconds. This many are kept while jobs come and go.
const MAX_SPARES_WHILE_BUSY: usize = 64;
/// This many are kept once no job has ended for [`BUSY_TIME`].
const MAX_SPARES_AT_REST: usize = 4;
const BUSY_TIME: Duration = Duration::from_secs(2);

pub(super) enum Message {
    Take(Kind, Reply<UnixStream>),
    GiveBack(UnixStream),
    Wake,
}

#[derive(Clone)]
pub(super) struct KeepersHandle(pub(super) Address<Message>);

impl KeepersHandle {
    /// Returns an idle keeper. A session always gets a new one, which holds no memory from jobs.
    pub(super) async fn take(self, kind: Kind) -> Result<UnixStream> {
        self.0.ask_here(|reply| Message::Take(kind, reply)).await
    }

    pub(super) fn give_back(&self, keeper: UnixStream) {
        self.0.tell(Message::GiveBack(keeper));
    }
}

pub(super) struct KeepersActor {
    address: Address<Message>,
    forker: Forker,
    spares: Vec<UnixStream>,
    busy_until: Option<Instant>,
    alarm: Alarm,
}

impl SimpleActor for KeepersActor {
    type Message = Message;

    async fn handle(&mut self, message: Message) {
        let now = Instant::now();
        match message {
            Message::Take(kind, reply) => drop(reply.send(self.take(kind).await)),
            Message::GiveBack(keeper) => {
                self.spares.push(keeper);
                self.spares.truncate(MAX_SPARES_WHILE_BUSY);
                self.busy_until = (self.spares.len() > MAX_SPARES_AT_REST).then(|| now + BUSY_TIME);
            }
            Message::Wake => {
                if self.busy_until.take_if(|until| *until <= now).is_some() {
                    self.spares.truncate(MAX_SPARES_AT_REST);
                }
            }
        }
        self.alarm
            .set(self.busy_until, &self.address, Message::Wake);
    }
}

impl KeepersActor {
    pub(super) fn new(address: Address<Message>) -> Self {
        Self {
            address,
            forker: Forker::default(),
            spares: Vec::new(),
            busy_until: None,
            alarm: Alarm::default(),
        }
    }

    async fn take(&mut self, kind: Kind) -> Result<UnixStream> {
        // A spare keeper sends nothing, so a readable socket means that it has died.
        if kind == Kind::Job
            && let Some(spare) = self.spares.pop()
            && rustix::io::read(&spare, &mut [0]) == Err(rustix::io::Errno::AGAIN)
        {
            return Ok(spare);
        }
        let forked = self.forker.new_keeper().await;
        forked.map_err(|cause| Error::system("start a keeper process", &cause))
    }
}
