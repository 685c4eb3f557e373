//! Which hosts a confined command may reach.
//!
//! The guard hands every connection to [`Network`]. A command cannot look names up, so it reaches
//! them through a proxy in its keeper, which is judged by the same rules.
//!
//! | File | Job |
//! |---|---|
//! | `addresses` | Kinds of address, and the names that are known without a look-up |
//! | `gate` | The verdict on a host and port |
//! | `ports` | Whose a port of this machine is |
//! | `questions` | What is asked of the person, and their answers |
//! | `proxy` | The proxy's socket and thread, and whom it serves |
//! | `forward` | Its HTTP |
//! | `relay` | Copying a tunnel's bytes |
//! | `upstream` | The person's own proxy |

mod addresses;
mod forward;
mod gate;
mod ports;
mod proxy;
mod questions;
mod relay;
#[cfg(test)]
mod tests;
mod upstream;

use std::io;
use std::net::SocketAddr;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

pub(crate) use gate::NetworkRules;
pub(crate) use questions::{Notice, Questions, Ruling};

use super::refusals::Refusals;
use gate::{Gate, Obstacle};
use proxy::Proxy;
use upstream::Upstream;

const PROXY_VARIABLES: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];
const NOT_PROXIED: &str = "localhost,127.0.0.1,::1,0.0.0.0";

/// Exists only under `NETWORK: ask` and `none`.
pub(crate) struct Network {
    gate: Arc<Gate>,
    proxy: Proxy,
}

impl Network {
    pub(crate) fn new(rules: NetworkRules, refusals: Refusals) -> io::Result<Self> {
        Self::behind(Upstream::from_environment(), rules, refusals)
    }

    fn behind(upstream: Upstream, rules: NetworkRules, refusals: Refusals) -> io::Result<Self> {
        let gate = Arc::new(Gate::new(rules, upstream, refusals)?);
        let proxy = Proxy::bind(Arc::clone(&gate))?;
        Ok(Self { gate, proxy })
    }

    /// They replace every variable that names the person's own proxy, and with it its password.
    pub(crate) fn variables(&self) -> Vec<(String, String)> {
        let url = format!("http://{}", self.proxy.address());
        let both_cases = |name: &str| [name.to_owned(), name.to_ascii_lowercase()];
        let proxies = PROXY_VARIABLES.into_iter().flat_map(both_cases);
        (proxies.chain(self.gate.upstream.variables().iter().cloned()))
            .map(|name| (name, url.clone()))
            .chain(both_cases("NO_PROXY").map(|name| (name, NOT_PROXIED.into())))
            .chain([("NODE_USE_ENV_PROXY".into(), "1".into())])
            .collect()
    }

    /// A command's TCP connection, which `connect` makes if it is allowed. This blocks while the person is asked.
    pub(crate) fn connect(
        &self,
        socket: BorrowedFd<'_>,
        to: SocketAddr,
        connect: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        let to = addresses::canonical(to);
        if to == self.proxy.address() {
            return self.proxy.let_in(socket, connect);
        }
        match self.gate.admit_address(to) {
            Ok(()) => connect(),
            Err(Obstacle::Failed(cause)) => Err(cause),
            Err(Obstacle::Refused(_)) => Err(io::Error::from_raw_os_error(libc::EACCES)),
        }
    }

    /// Notes that a command listens or receives on this socket, so that reaching it needs no question.
    pub(crate) fn note_own(&self, socket: BorrowedFd<'_>) {
        if let Ok(cookie) = rustix::net::sockopt::socket_cookie(socket) {
            self.gate.own_sockets.add(cookie);
        }
    }

    /// Whether [`Self::connect`] might wait for a person.
    pub(crate) fn may_wait(&self, to: SocketAddr) -> bool {
        self.gate.may_ask(addresses::canonical(to))
    }

    /// For a UDP socket's connection or datagram. None if the person has to be asked, unless it `may_block`.
    pub(crate) fn allows_datagram(&self, to: SocketAddr, may_block: bool) -> Option<bool> {
        match self
            .gate
            .admit_datagram(addresses::canonical(to), may_block)
        {
            Err(Obstacle::Failed(cause)) if cause.kind() == io::ErrorKind::WouldBlock => None,
            outcome => Some(outcome.is_ok()),
        }
    }

    pub(crate) fn questions(&self) -> &Questions {
        &self.gate.questions
    }
}
