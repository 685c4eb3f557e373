//! The verdict on a host and port. All of it may block: on the disk, a name server or the person.

use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use super::addresses::{self, PROXIES, is_loopback, private, with_port};
use super::questions::Questions;
use super::upstream::{Hop, Scheme, Upstream};
use crate::permissions::{Connection, HostSet};
use crate::sandbox::Lookups;
use crate::sandbox::refusals::{Refusal, Refusals};

const DNS_PORT: u16 = 53;
/// DNS, DNS over TLS, mDNS and LLMNR. A name server on loopback passes on what it is asked.
const NAME_PORTS: [u16; 4] = [DNS_PORT, 853, 5353, 5355];

pub(crate) struct NetworkRules {
    /// False under `NETWORK: none`.
    pub(crate) asks: bool,
    pub(crate) allowed_domains: HostSet,
    /// The stored grants are read for each connection, so that a revocation holds at once.
    pub(crate) lookups: Arc<dyn Lookups>,
}

/// The way to a host that is allowed.
pub(super) enum Route {
    /// The addresses that were judged, to be tried in order.
    Direct(Vec<SocketAddr>),
    Through(Hop),
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Obstacle {
    /// A clause. The refusal has been recorded.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Failed(#[from] io::Error),
}

pub(super) struct Gate {
    rules: NetworkRules,
    refusals: Refusals,
    pub(super) upstream: Upstream,
    pub(super) questions: Questions,
}

impl Gate {
    pub(super) fn new(
        rules: NetworkRules,
        upstream: Upstream,
        refusals: Refusals,
    ) -> io::Result<Self> {
        Ok(Self {
            questions: Questions::new(refusals.clone())?,
            rules,
            refusals,
            upstream,
        })
    }

    pub(super) fn may_ask(&self, to: SocketAddr) -> bool {
        self.rules.asks && !is_loopback(to.ip()) && to.port() != DNS_PORT
    }

    pub(super) fn admit_address(&self, to: SocketAddr) -> Result<(), Obstacle> {
        if is_loopback(to.ip()) {
            return self.admit_loopback(to);
        }
        self.permit(&Connection {
            host: to.ip().to_string(),
            port: to.port(),
            private_address: private(to.ip()),
        })
    }

    pub(super) fn admit_datagram(&self, to: SocketAddr) -> Result<(), Obstacle> {
        let why = "UDP does not leave this machine";
        match to.port() {
            _ if is_loopback(to.ip()) => self.admit_loopback(to),
            port if NAME_PORTS.contains(&port) => Err(self.refuse_look_up()),
            // Nothing can be sent there: libc only tries which of a name's addresses have a route.
            0 => Err(Obstacle::Refused(why.into())),
            _ => Err(self.refuse(to.to_string(), why)),
        }
    }

    /// `host` is in its plain spelling. No name server hears of it before it is allowed, since a look-up carries data out.
    pub(super) fn admit_host(
        &self,
        scheme: Scheme,
        host: &str,
        port: u16,
    ) -> Result<Route, Obstacle> {
        if let Some(loopback) = addresses::of_loopback_host(host) {
            return self.direct(&loopback, port);
        }
        let at = |private_address| Connection {
            host: host.into(),
            port,
            private_address,
        };
        let mut found = addresses::known(host);
        let shown = found.iter().copied().find_map(private);
        self.permit(&at(shown))?;
        if let Some(hop) = self.upstream.hop(scheme, host, port)? {
            return Ok(Route::Through(hop));
        }
        if found.is_empty() {
            let answers = (host, port).to_socket_addrs()?;
            found = answers.map(|to| to.ip().to_canonical()).collect();
        }
        let is_covered = |address: &IpAddr| {
            private(*address).is_none()
                || shown == Some(*address)
                || self.is_allowed(&at(Some(*address)))
        };
        let mut covered: Vec<_> = found.iter().copied().filter(is_covered).collect();
        if covered.is_empty() {
            // The lowest, so that a name server that rotates its answers makes one question.
            covered.extend(found.into_iter().min());
            self.permit(&at(covered.first().copied()))?;
        }
        self.direct(&covered, port)
    }

    fn direct(&self, addresses: &[IpAddr], port: u16) -> Result<Route, Obstacle> {
        let judged: Vec<_> = (addresses.iter())
            .map(|address| SocketAddr::new(*address, port))
            .collect();
        for to in judged.iter().filter(|to| is_loopback(to.ip())) {
            self.admit_loopback(*to)?;
        }
        Ok(Route::Direct(judged))
    }

    /// Loopback is free, but for what is known to pass things on.
    fn admit_loopback(&self, to: SocketAddr) -> Result<(), Obstacle> {
        let why = match to.port() {
            _ if to.ip() == PROXIES => "that is the proxy of another session or job",
            port if NAME_PORTS.contains(&port) => return Err(self.refuse_look_up()),
            port if self.upstream.is_on_loopback(port) => {
                "that is the person's own proxy, which leads anywhere; use the one in HTTPS_PROXY"
            }
            _ => return Ok(()),
        };
        Err(self.refuse(to.to_string(), why))
    }

    fn permit(&self, to: &Connection) -> Result<(), Obstacle> {
        if to.port == DNS_PORT {
            return Err(self.refuse_look_up());
        }
        if !self.rules.asks {
            return Err(self.refuse(
                with_port(&to.host, to.port),
                "the profile has NETWORK: none",
            ));
        }
        if self.rules.allowed_domains.holds(to) {
            return Ok(());
        }
        (self.questions.ask(to, || self.rules.lookups.is_granted(to))).map_err(Obstacle::Refused)
    }

    /// Without a question.
    fn is_allowed(&self, to: &Connection) -> bool {
        self.rules.allowed_domains.holds(to)
            || self.rules.lookups.is_granted(to)
            || self.questions.has_yes(to)
    }

    fn refuse(&self, to: String, why: &str) -> Obstacle {
        self.refusals.add(Refusal::Network {
            to,
            why: why.into(),
        });
        Obstacle::Refused(why.into())
    }

    fn refuse_look_up(&self) -> Obstacle {
        self.refusals.add(Refusal::NameLookup);
        Obstacle::Refused("name servers cannot be reached".into())
    }
}
