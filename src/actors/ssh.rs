//! The ssh actor: it owns the connections that this server's jobs share.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;

use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, Span};

use super::address::{Address, Reply};
use super::runner::SimpleActor;
use crate::approval::Call;
use crate::error::Result;
use crate::random;
use crate::ssh::{Channel, Connection, Destination, Route};

#[derive(Clone)]
pub(super) struct SshHandle(pub(super) Address<Message>);

pub(super) enum Message {
    Channel(Destination, Reply<Channel>),
    /// The outcome, and the caller that the attempt was for. None if that caller gave up first.
    Connected(Destination, Option<(Result<Connection>, Reply<Channel>)>),
}

impl SshHandle {
    /// Reserves a channel for one job on a connection to `host`.
    pub(super) async fn channel(
        &self,
        call: &Call,
        host: &Destination,
        until: Instant,
    ) -> Result<Channel> {
        let ask = self
            .0
            .ask_here(|reply| Message::Channel(host.clone(), reply));
        let found = call
            .cancel
            .run_until_cancelled(timeout_at(until, ask))
            .await;
        let late = || host.failure("could not connect in time", "the host did not answer");
        found.and_then(Result::ok).ok_or_else(late)?
    }
}

pub(super) struct SshActor {
    pub(super) config: Option<PathBuf>,
    pub(super) sockets: PathBuf,
    pub(super) address: Address<Message>,
    pub(super) hosts: HashMap<Destination, Host>,
}

#[derive(Default)]
pub(super) struct Host {
    connections: Vec<Arc<Connection>>,
    waiting: VecDeque<(Reply<Channel>, Span)>,
    /// One connection is opened at a time: sshd drops those beyond ten that are logging in.
    connecting: Option<AbortOnDropHandle<()>>,
}

impl SimpleActor for SshActor {
    type Message = Message;

    async fn handle(&mut self, message: Message) {
        let (Message::Channel(destination, _) | Message::Connected(destination, _)) = &message;
        let destination = destination.clone();
        let mut host = self.hosts.remove(&destination).unwrap_or_default();
        match message {
            Message::Channel(_, reply) => host.waiting.push_back((reply, Span::current())),
            Message::Connected(_, outcome) => {
                host.connecting = None;
                match outcome {
                    Some((Ok(connection), reply)) => {
                        host.connections.push(connection.into());
                        host.waiting.push_front((reply, Span::none()));
                    }
                    Some((Err(error), reply)) => drop(reply.send(Err(error))),
                    None => {}
                }
            }
        }
        self.serve(&destination, &mut host);
        self.hosts.insert(destination, host);
    }
}

impl SshActor {
    fn serve(&self, destination: &Destination, host: &mut Host) {
        host.connections.retain(|connection| connection.is_usable());
        host.waiting.retain(|(reply, _)| !reply.is_closed());
        while let Some((reply, span)) = host.waiting.pop_front() {
            if let Some(channel) = host.connections.iter().find_map(Channel::on) {
                let _ = reply.send(Ok(channel));
            } else if host.connecting.is_some() {
                return host.waiting.push_front((reply, span));
            } else {
                host.connecting = Some(self.connect(destination.clone(), reply, &span));
            }
        }
    }

    fn connect(
        &self,
        destination: Destination,
        mut reply: Reply<Channel>,
        caller: &Span,
    ) -> AbortOnDropHandle<()> {
        let span =
            tracing::info_span!(parent: caller, "ssh connect", server.address = %destination);
        let control = self.sockets.join(format!("ssh-{}", random::word(8)));
        let route = Route::new(destination.clone(), self.config.clone(), control);
        self.address.tell_later(async move {
            let opened = tokio::select! {
                opened = Connection::open(route).instrument(span) => Some(opened),
                () = reply.closed() => None,
            };
            Message::Connected(destination, opened.map(|opened| (opened, reply)))
        })
    }
}
