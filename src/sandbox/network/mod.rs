//! Which hosts a confined command may reach.
//!
//! The guard hands every connection to [`Network`]. A command's look-ups go to a stub resolver,
//! which answers with a placeholder address. A connection to a placeholder is judged by its name,
//! and only then is the name looked up. Programs that follow `HTTPS_PROXY` use a proxy in the
//! keeper instead, which is judged by the same rules.
//!
//! | File | Job |
//! |---|---|
//! | `addresses` | Kinds of address, and the names that are known without a look-up |
//! | `gate` | The verdict on a host and port |
//! | `ports` | Whose a port of this machine is |
//! | `holders` | Who holds a port, in words |
//! | `advice`, `remarks` | What notes say: the way on from a refusal, and why something else failed |
//! | `questions` | What is asked of the person, and their answers |
//! | `resolver`, `dns` | The stub resolver, and its messages |
//! | `placeholders` | The addresses that stand for names |
//! | `direct` | Connecting a command's socket to a name's real address |
//! | `proxy` | The proxy's socket and thread, and whom it serves |
//! | `places` | Its limit on connections |
//! | `forward`, `tls` | Its HTTP, and its TLS for `https://` URLs |
//! | `dial` | Its connections to hosts |
//! | `relay` | Copying a tunnel's bytes |
//! | `upstream` | The person's own proxy |

mod addresses;
mod advice;
mod dial;
mod direct;
mod dns;
mod forward;
mod gate;
mod holders;
mod placeholders;
mod places;
mod ports;
mod proxy;
mod questions;
mod relay;
mod remarks;
mod resolver;
#[cfg(test)]
mod tests;
mod tls;
mod upstream;

use std::io;
use std::net::SocketAddr;
use std::os::fd::BorrowedFd;
use std::sync::{Arc, OnceLock};

use rustix::io::Errno;

pub(crate) use gate::NetworkRules;
pub(crate) use questions::{Notice, Questions, Ruling};

use super::refusals::Refusals;
use crate::sys::sockets::Transport;
use direct::Connect;
use gate::{Gate, Obstacle, Route};
use proxy::{Proxy, Service};
use remarks::Remarks;
use upstream::{NamedProxy, Scheme, Upstream};

const PROXY_VARIABLES: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];
const NOT_PROXIED: &str = "localhost,127.0.0.1,::1,0.0.0.0";

/// Exists only under `NETWORK: ask` and `none`.
pub(crate) struct Network {
    gate: Arc<Gate>,
    proxy: Proxy,
    resolver: resolver::UdpSockets,
    git_proxies: OnceLock<Vec<NamedProxy>>,
    remarks: Remarks,
}

impl Network {
    pub(crate) fn new(rules: NetworkRules, refusals: Refusals) -> io::Result<Self> {
        Self::behind(Upstream::from_environment(), rules, refusals)
    }

    fn behind(upstream: Upstream, rules: NetworkRules, refusals: Refusals) -> io::Result<Self> {
        let gate = Arc::new(Gate::new(rules, upstream, refusals)?);
        let proxy = Proxy::bind(Arc::clone(&gate))?;
        Ok(Self {
            gate,
            proxy,
            resolver: Default::default(),
            git_proxies: OnceLock::new(),
            remarks: Remarks::default(),
        })
    }

    /// They replace every variable that names the person's own proxy, and with it its password.
    pub(crate) fn variables(&self) -> Vec<(String, String)> {
        let url = format!("http://{}", self.proxy.address());
        let theirs = std::env::var("RES_OPTIONS").unwrap_or_default();
        let options = format!("{theirs} {}", resolver::OPTIONS)
            .trim_start()
            .to_owned();
        let both_cases = |name: &str| [name.to_owned(), name.to_ascii_lowercase()];
        let proxies = PROXY_VARIABLES.into_iter().flat_map(both_cases);
        (proxies.chain(self.gate.upstream.variables().iter().cloned()))
            .map(|name| (name, url.clone()))
            .chain(both_cases("NO_PROXY").map(|name| (name, NOT_PROXIED.into())))
            .chain([
                ("NODE_USE_ENV_PROXY".into(), "1".into()),
                ("RES_OPTIONS".into(), options),
            ])
            .collect()
    }

    /// A command's TCP connection. If it is allowed, `connect` is called with the address that it
    /// really goes to. This blocks while the person is asked.
    pub(crate) fn connect(
        &self,
        socket: BorrowedFd<'_>,
        to: SocketAddr,
        connect: Connect<'_>,
    ) -> io::Result<()> {
        let to = addresses::canonical(to);
        if to == self.proxy.address() {
            let service = Service::Http(Arc::clone(&self.gate.upstream));
            return self.proxy.let_in(socket, service, connect);
        }
        if self.gate.is_name_server(to) {
            return self.proxy.let_in(socket, Service::Resolver, connect);
        }
        let name = self.gate.placeholders.name_at(to.ip());
        let is_meant = |proxy: &&NamedProxy| proxy.is_at(name.as_deref(), to.ip(), to.port());
        if let Some(proxy) = self.git_proxies().iter().find(is_meant) {
            let service = Service::Http(Arc::clone(&proxy.upstream));
            return self.proxy.let_in(socket, service, connect);
        }
        if let Some(host) = name {
            return self.connect_by_name(socket, &host, to.port(), connect);
        }
        match self.gate.admit_address(to) {
            Ok(()) => connect(to),
            Err(Obstacle::Failed(cause)) => Err(cause),
            Err(Obstacle::Refused(_)) => Err(Errno::ACCESS.into()),
        }
    }

    fn git_proxies(&self) -> &[NamedProxy] {
        self.git_proxies.get_or_init(|| {
            let urls = (self.gate.rules.git_proxies)();
            (urls.iter())
                .filter_map(|url| self.gate.upstream.named_proxy(url))
                .collect()
        })
    }

    fn connect_by_name(
        &self,
        socket: BorrowedFd<'_>,
        host: &str,
        port: u16,
        connect: Connect<'_>,
    ) -> io::Result<()> {
        // Programs call connect again to learn how the first call went. The address is ignored
        // then, and this one leads nowhere if the socket has been disconnected meanwhile.
        if rustix::net::getpeername(socket).is_ok() {
            return connect(self.proxy.address());
        }
        let to = addresses::with_port(host, port);
        let scheme = if port == 80 {
            Scheme::Http
        } else {
            Scheme::Https
        };
        let route = match self
            .gate
            .admit_host(&self.gate.upstream, scheme, host, port)
        {
            Ok(route) => route,
            Err(Obstacle::Refused(_)) => return Err(Errno::ACCESS.into()),
            Err(Obstacle::Failed(cause)) => {
                // The command took the placeholder for a successful look-up.
                self.remarks
                    .add(format!("{to} is allowed, but cannot be reached: {cause}"));
                return Err(Errno::HOSTUNREACH.into());
            }
        };
        if let Route::Direct(addresses) = &route
            && let Some(outcome) = direct::connect(socket, addresses, connect)
        {
            return outcome;
        }
        let has_hop = matches!(route, Route::Through(_));
        match self.proxy.open(route, to.clone()) {
            Ok(far) => self.proxy.let_in(socket, Service::Relay(far), connect),
            Err(cause) => {
                if has_hop {
                    self.remarks.add(format!("{to} is allowed, but cannot be reached: {cause}. If it needs no proxy, have the person add {host} to NO_PROXY and start the server again"));
                }
                Err(Errno::from_io_error(&cause)
                    .unwrap_or(Errno::HOSTUNREACH)
                    .into())
            }
        }
    }

    /// Where a datagram goes instead of `to`, if that is a name server.
    pub(crate) fn resolver_for(&self, to: SocketAddr) -> io::Result<Option<SocketAddr>> {
        let stub = || (self.resolver).instead_of(to.ip(), &self.proxy.runtime()?, &self.gate);
        self.gate.is_name_server(to).then(stub).transpose()
    }

    pub(crate) fn is_placeholder(&self, to: SocketAddr) -> bool {
        self.gate.placeholders.name_at(to.ip()).is_some()
    }

    /// Notes that a command listens or receives on this socket, so that reaching it needs no question.
    pub(crate) fn note_own(&self, socket: BorrowedFd<'_>) {
        if let Ok(cookie) = rustix::net::sockopt::socket_cookie(socket) {
            self.gate.own_sockets.add(cookie);
        }
    }

    /// Notes that a command is about to bind to `port`, which may be taken.
    pub(crate) fn note_bind(&self, transport: Transport, port: u16) {
        if port != 0 {
            self.remarks.note_bind(transport, port);
        }
    }

    /// What the command that has ended could not find out for itself, such as who holds a port.
    pub(crate) fn take_remarks(
        &self,
        command: &str,
        has_failed: bool,
        output: &str,
    ) -> Option<String> {
        (self.remarks).take(command, has_failed, output, &*self.gate.rules.lookups)
    }

    pub(crate) fn forget_remarks(&self) {
        self.remarks.clear();
    }

    /// Whether [`Self::connect`] might wait for a person.
    pub(crate) fn may_wait(&self, to: SocketAddr) -> bool {
        self.gate.may_ask(addresses::canonical(to))
    }

    pub(crate) fn refuses_route(&self, to: SocketAddr) -> bool {
        self.gate.refuses_route(addresses::canonical(to))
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
