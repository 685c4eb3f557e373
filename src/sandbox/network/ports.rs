//! Whose a port of this machine is.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::sandbox::lookups::Lookups;
use crate::sys::processes::{descendants, stat};
use crate::sys::sockets::{BoundSocket, Transport, receivers};

/// An older socket is recognised again by the process that holds it.
const MAX_KNOWN_SOCKETS: usize = 1024;

pub(super) enum Port {
    Closed,
    /// A confined command of this project is behind it.
    Own,
    /// With the words for the program behind it.
    Foreign(String),
}

/// The cookies of the sockets that are known to be the project's own.
#[derive(Default)]
pub(super) struct OwnSockets(Mutex<VecDeque<u64>>);

impl OwnSockets {
    fn lock(&self) -> MutexGuard<'_, VecDeque<u64>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn add(&self, cookie: u64) {
        let mut known = self.lock();
        if !known.contains(&cookie) {
            known.push_front(cookie);
            known.truncate(MAX_KNOWN_SOCKETS);
        }
    }

    /// Whether a datagram from this address is known to be a command's.
    pub(super) fn sends_from(&self, from: SocketAddr) -> bool {
        let sockets = receivers(Transport::Udp, from).unwrap_or_default();
        (sockets.iter()).any(|socket| self.lock().contains(&socket.cookie))
    }

    pub(super) fn port(&self, transport: Transport, to: SocketAddr, lookups: &dyn Lookups) -> Port {
        match receivers(transport, to) {
            Err(_) => Port::Foreign("a program that this system does not name".into()),
            Ok(sockets) if sockets.is_empty() => Port::Closed,
            Ok(sockets) => (sockets.iter())
                .find_map(|socket| self.stranger(socket, lookups))
                .map_or(Port::Own, Port::Foreign),
        }
    }

    /// The program behind `socket`, unless that is the project's own.
    fn stranger(&self, socket: &BoundSocket, lookups: &dyn Lookups) -> Option<String> {
        if self.lock().contains(&socket.cookie) {
            return None;
        }
        let Some(holder) = socket.holder() else {
            return Some(format!("a program of user {}", socket.user));
        };
        let neighbour = lookups.neighbour(holder);
        if descendants().contains(&holder)
            || neighbour.as_ref().is_some_and(|one| one.may_be_reached)
        {
            self.add(socket.cookie);
            return None;
        }
        let name = stat(holder).map_or("a program".into(), |stat| stat.name);
        Some(match neighbour {
            Some(neighbour) => format!("{name}, in session {}", neighbour.session),
            None => name,
        })
    }
}
