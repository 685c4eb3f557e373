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
//! | `browsers` | The calls that a browser makes by itself, which are refused without a question |
//! | `ports` | Whose a port of this machine is |
//! | `holders` | Who holds a port, in words |
//! | `advice`, `remarks`, `ipv6_only` | What notes say: the way on from a refusal, and why something else failed |
//! | `resolver`, `dns` | The stub resolver, and its messages |
//! | `name_servers` | The real name servers, for records other than addresses |
//! | `placeholders` | The addresses that stand for names |
//! | `target` | What a command's own socket is aimed at, and the way there |
//! | `pending` | Keeping a non-blocking socket waiting while the person is asked |
//! | `direct` | Connecting a command's socket to a name's real address |
//! | `proxy` | The proxy's socket and thread, and whom it serves |
//! | `places` | Its limit on connections |
//! | `forward`, `http`, `tls` | Its HTTP, and its TLS for `https://` URLs |
//! | `registry`, `registry_answers` | Adding the person's login to a package tool's requests, and keeping it out of the answers |
//! | `dial` | Its connections to hosts |
//! | `relay` | Copying a tunnel's bytes |
//! | `errand` | The way for a request of the keeper's own |
//! | `upstream` | The person's own proxy |

mod addresses;
mod advice;
mod browsers;
mod dial;
mod direct;
mod dns;
pub(super) mod errand;
mod forward;
mod gate;
mod holders;
mod http;
mod ipv6_only;
mod name_servers;
mod pending;
mod placeholders;
mod places;
mod ports;
mod proxy;
mod registry;
mod registry_answers;
mod relay;
mod remarks;
mod resolver;
mod target;
#[cfg(test)]
mod tests;
mod tls;
mod upstream;

use std::ffi::OsString;
use std::io;
use std::net::SocketAddr;
use std::os::fd::BorrowedFd;
use std::sync::{Arc, OnceLock};

use rustix::fs::{OFlags, fcntl_getfl};
use rustix::io::Errno;
use rustix::process::Pid;

pub(crate) use gate::NetworkRules;

use super::lending::Lender;
use super::refusals::Refusals;
use super::registries::{Registries, Tool};
use crate::sys::sockets::Transport;
use direct::Connect;
use forward::Caller;
use gate::{Gate, Obstacle, Route};
use proxy::{Proxy, Service};
use registry::Borrowing;
use target::Target;
use upstream::{NamedProxy, Upstream};

const PROXY_VARIABLES: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];
const NOT_PROXIED: &str = "localhost,127.0.0.1,::1,0.0.0.0";

/// Exists only under `NETWORK: ask` and `none`.
pub(crate) struct Network {
    gate: Arc<Gate>,
    proxy: Proxy,
    resolver: resolver::UdpSockets,
    git_proxies: OnceLock<Vec<NamedProxy>>,
    /// None unless the person has a login for a registry.
    registries: Option<(Arc<Registries>, Arc<Lender>)>,
}

impl Network {
    pub(crate) fn new(rules: NetworkRules, refusals: Refusals) -> io::Result<Self> {
        Self::behind(Upstream::from_environment(), rules, refusals)
    }

    fn behind(upstream: Upstream, rules: NetworkRules, refusals: Refusals) -> io::Result<Self> {
        let gate = Arc::new(Gate::new(rules, upstream, refusals));
        let proxy = Proxy::bind(Arc::clone(&gate))?;
        Ok(Self {
            gate,
            proxy,
            resolver: Default::default(),
            git_proxies: OnceLock::new(),
            registries: None,
        })
    }

    pub(super) fn lending(
        self,
        registries: Option<Registries>,
        lender: Option<&Arc<Lender>>,
    ) -> Self {
        let registries = registries.map(Arc::new).zip(lender.cloned());
        Self { registries, ..self }
    }

    /// They have package tools take the proxy for a registry.
    pub(super) fn registry_variables(&self) -> Vec<(String, OsString)> {
        (self.registries.as_ref()).map_or_else(Vec::new, |(registries, _)| registries.variables())
    }

    fn borrowing(&self, caller: Pid) -> Option<Borrowing> {
        let (registries, lender) = self.registries.clone()?;
        Some(Borrowing {
            tool: Tool::of_process(caller)?,
            registries,
            lender,
        })
    }

    fn caller(&self, thread: Pid) -> Caller {
        Caller {
            borrowing: self.borrowing(thread),
            is_browser: browsers::is_browser(thread),
        }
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
    /// really goes to. While the person is asked, this blocks only if the socket does.
    pub(crate) fn connect(
        &self,
        caller: Pid,
        socket: BorrowedFd<'_>,
        to: SocketAddr,
        connect: Connect<'_>,
    ) -> io::Result<()> {
        // Programs call connect again to learn how the first call went. The address is ignored
        // then, and this one leads nowhere if the socket has been disconnected meanwhile.
        if pending::is_under_way(socket) {
            return connect(self.proxy.address());
        }
        let to = addresses::canonical(to);
        if self.gate.is_name_server(to) {
            return self.proxy.let_in(socket, Service::Resolver, connect);
        }
        self.gate.ipv6_signs.note_connection();
        if to == self.proxy.address() {
            let service = Service::Http(Arc::clone(&self.gate.upstream), self.caller(caller));
            return self.proxy.let_in(socket, service, connect);
        }

        let name = self.gate.placeholders.name_at(to.ip());
        let is_meant = |proxy: &&NamedProxy| proxy.is_at(name.as_deref(), to.ip(), to.port());
        if let Some(proxy) = self.git_proxies().iter().find(is_meant) {
            let service = Service::Http(Arc::clone(&proxy.upstream), self.caller(caller));
            return self.proxy.let_in(socket, service, connect);
        }
        if let Some(borrowing) = self.borrowing(caller) {
            let host = name.clone().unwrap_or_else(|| to.ip().to_string());
            if borrowing.covers(&host, to.port()) {
                let service = Service::Registry(borrowing, host, to.port());
                return self.proxy.let_in(socket, service, connect);
            }
        }
        if let Some(host) = name.as_deref()
            && self
                .gate
                .turns_away(host, to.port(), || browsers::is_browser(caller))
        {
            return Err(Errno::ACCESS.into());
        }
        let target = name.map_or(Target::Address(to), |host| Target::Name(host, to.port()));
        self.connect_to(socket, target, connect)
    }

    fn git_proxies(&self) -> &[NamedProxy] {
        self.git_proxies.get_or_init(|| {
            let urls = (self.gate.rules.git_proxies)();
            (urls.iter())
                .filter_map(|url| self.gate.upstream.named_proxy(url))
                .collect()
        })
    }

    fn connect_to(
        &self,
        socket: BorrowedFd<'_>,
        target: Target,
        connect: Connect<'_>,
    ) -> io::Result<()> {
        let blocks = !fcntl_getfl(socket)?.contains(OFlags::NONBLOCK);
        let goes_on = || !blocks && self.proxy.connect_later(socket, &target, connect);
        let route = match target.route(&self.gate, blocks) {
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {
                if goes_on() {
                    return Err(Errno::INPROGRESS.into());
                }
                target.route(&self.gate, true)?
            }
            route => route?,
        };
        let outcome = match (&target, &route) {
            (Target::Address(to), _) => Some(connect(*to)),
            (_, Route::Direct(addresses)) => direct::connect(socket, addresses, connect),
            (_, Route::Through(_)) => None,
        };
        match outcome {
            Some(outcome) => outcome,
            None if goes_on() => Err(Errno::INPROGRESS.into()),
            None => {
                let far = self.proxy.open(target, route)?;
                self.proxy.let_in(socket, Service::Relay(far), connect)
            }
        }
    }

    /// Where a datagram goes instead of `to`, if that is a name server.
    pub(crate) fn resolver_for(&self, to: SocketAddr) -> io::Result<Option<SocketAddr>> {
        let stub = || (self.resolver).instead_of(to.ip(), &self.proxy.runtime()?, &self.gate);
        let is_stub = self.resolver.is_at(addresses::canonical(to));
        (is_stub || self.gate.is_name_server(to))
            .then(stub)
            .transpose()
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
            self.gate.remarks.note_bind(transport, port);
        }
    }

    /// What the command that has ended could not find out for itself, such as who holds a port.
    pub(crate) fn take_remarks(
        &self,
        command: &str,
        has_failed: bool,
        output: &str,
    ) -> Option<String> {
        let gate = &self.gate;
        let all = [
            (gate.remarks).take(command, has_failed, output, &*gate.rules.lookups),
            gate.ipv6_signs.take(command, has_failed, output),
            gate.turned_away
                .take(&[command, if has_failed { output } else { "" }]),
        ];
        all.into_iter()
            .flatten()
            .reduce(|one, other| format!("{one}; {other}"))
    }

    pub(crate) fn forget_remarks(&self) {
        self.gate.remarks.clear();
        self.gate.ipv6_signs.clear();
        self.gate.turned_away.take(&[]);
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
}
