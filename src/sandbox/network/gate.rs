//! The verdict on a host and port. All of it may block: on the disk, a name server or the person.
//! Without `may_block`, a verdict that needs the person fails with `WouldBlock` instead.

use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use super::addresses::{self, PROXIES, is_loopback, private, with_port};
use super::advice::{NO_NARROW_WAY, USE_LIBC, USE_OWN_PROXY};
use super::browsers::{self, TurnedAway};
use super::dns::PORT as DNS_PORT;
use super::ipv6_only::Ipv6Signs;
use super::placeholders::Placeholders;
use super::ports::{OwnSockets, Port};
use super::remarks::Remarks;
use super::upstream::{Hop, Scheme, Upstream};
use crate::permissions::{Connection, HostSet};
use crate::sandbox::lookups::Lookups;
use crate::sandbox::questions::Questions;
use crate::sandbox::refusals::{Refusal, Refusals};
use crate::sandbox::want::{OPEN_NETWORK, Want, add_to_allowed};
use crate::sys::sockets::Transport;

/// DNS, DNS over TLS, mDNS and LLMNR. A name server on loopback passes on what it is asked.
const NAME_PORTS: [u16; 4] = [DNS_PORT, 853, 5353, 5355];

pub(crate) struct NetworkRules {
    /// False under `NETWORK: none`.
    pub(crate) asks: bool,
    pub(crate) allowed_domains: HostSet,
    /// The stored grants are read for each connection, so that a revocation holds at once.
    pub(crate) lookups: Arc<dyn Lookups>,
    pub(crate) questions: Arc<Questions>,
    /// Reads the URLs of `http.proxy` in the person's git configuration. The first connection calls it.
    pub(crate) git_proxies: Box<dyn Fn() -> Vec<String> + Send + Sync>,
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
    pub(super) rules: NetworkRules,
    refusals: Refusals,
    pub(super) upstream: Arc<Upstream>,

    pub(super) own_sockets: OwnSockets,
    pub(super) placeholders: Placeholders,
    pub(super) remarks: Remarks,
    pub(super) ipv6_signs: Ipv6Signs,
    pub(super) turned_away: TurnedAway,
}

impl Gate {
    pub(super) fn new(rules: NetworkRules, upstream: Upstream, refusals: Refusals) -> Self {
        Self {
            rules,
            refusals,
            upstream: upstream.into(),
            own_sockets: OwnSockets::default(),
            placeholders: Placeholders::default(),
            remarks: Remarks::default(),
            ipv6_signs: Ipv6Signs::default(),
            turned_away: TurnedAway::default(),
        }
    }

    pub(super) fn may_ask(&self, to: SocketAddr) -> bool {
        self.rules.asks && to.port() != DNS_PORT
    }

    /// Whether the stub resolver answers in the place of `to`.
    pub(super) fn is_name_server(&self, to: SocketAddr) -> bool {
        self.rules.asks && to.port() == DNS_PORT
    }

    pub(super) fn admit_address(&self, to: SocketAddr, may_block: bool) -> Result<(), Obstacle> {
        if is_loopback(to.ip()) {
            return self.admit_local_port(Transport::Tcp, to, may_block);
        }
        let wanted = Connection {
            host: to.ip().to_string(),
            port: to.port(),
            private_address: private(to.ip()),
            program: None,
        };
        self.permit(&wanted, may_block)
    }

    /// Refuses a UDP `connect` to another machine, which sends nothing by itself. False for any other.
    pub(super) fn refuses_route(&self, to: SocketAddr) -> bool {
        let is_route = !is_loopback(to.ip()) && to.port() != 0 && !NAME_PORTS.contains(&to.port());
        if is_route && to != browsers::ROUTE_PROBE {
            self.refusals.add(Refusal::Route(to.to_string()));
        }
        is_route
    }

    pub(super) fn admit_datagram(&self, to: SocketAddr, may_block: bool) -> Result<(), Obstacle> {
        let why = "UDP does not leave this machine";
        match to.port() {
            _ if is_loopback(to.ip()) => self.admit_local_port(Transport::Udp, to, may_block),
            port if NAME_PORTS.contains(&port) => Err(self.refuse_look_up()),
            // Nothing can be sent there: libc only tries which of a name's addresses have a route.
            0 => Err(Obstacle::Refused(why.into())),
            port => {
                let name = self.placeholders.name_at(to.ip());
                Err(self.refuse(
                    name.map_or(to.to_string(), |name| with_port(&name, port)),
                    why,
                    NO_NARROW_WAY,
                ))
            }
        }
    }

    /// `host` is in its plain spelling. No name server hears of it before it is allowed, since a look-up carries data out.
    pub(super) fn admit_host(
        &self,
        upstream: &Upstream,
        scheme: Scheme,
        host: &str,
        port: u16,
        may_block: bool,
    ) -> Result<Route, Obstacle> {
        if let Some(loopback) = addresses::of_loopback_host(host) {
            let mut outcome = Err(io::Error::from(io::ErrorKind::ConnectionRefused).into());
            for to in loopback.into_iter().map(|ip| SocketAddr::new(ip, port)) {
                if matches!(&outcome, Err(Obstacle::Failed(cause)) if cause.kind() != io::ErrorKind::WouldBlock)
                {
                    outcome = self
                        .admit_local_port(Transport::Tcp, to, may_block)
                        .map(|()| to);
                }
            }
            return outcome.map(|to| Route::Direct(vec![to]));
        }
        let at = |private_address| Connection {
            host: host.into(),
            port,
            private_address,
            program: None,
        };
        let mut found = addresses::known(host);
        let shown = found.iter().copied().find_map(private);
        self.permit(&at(shown), may_block)?;
        if let Some(hop) = upstream.hop(scheme, host, port)? {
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
            self.permit(&at(covered.first().copied()), may_block)?;
        }
        self.direct(&covered, port)
    }

    /// Whether this is a call that a browser makes by itself, and that would take a question.
    pub(super) fn turns_away(&self, host: &str, port: u16, is_browser: impl Fn() -> bool) -> bool {
        let wanted = || Connection {
            host: host.into(),
            port,
            private_address: None,
            program: None,
        };
        let is_unwanted = self.rules.asks
            && browsers::is_service(host)
            && is_browser()
            && !self.is_allowed(&wanted());
        if is_unwanted {
            self.turned_away.add(host, port);
        }
        is_unwanted
    }

    /// None unless `host` is allowed already.
    pub(super) fn allowed_route(
        &self,
        upstream: &Upstream,
        scheme: Scheme,
        host: &str,
        port: u16,
    ) -> Option<Route> {
        let wanted = Connection {
            host: host.into(),
            port,
            private_address: addresses::known(host).into_iter().find_map(private),
            program: None,
        };
        (self.rules.asks && self.is_allowed(&wanted)).then_some(())?;
        self.admit_host(upstream, scheme, host, port, false).ok()
    }

    /// The way to a registry that the person has allowed by lending its login.
    pub(super) fn route_to(
        &self,
        upstream: &Upstream,
        host: &str,
        port: u16,
    ) -> Result<Route, Obstacle> {
        if let Some(hop) = upstream.hop(Scheme::Https, host, port)? {
            return Ok(Route::Through(hop));
        }
        let found = (host, port).to_socket_addrs()?;
        self.direct(
            &Vec::from_iter(found.map(|to| to.ip().to_canonical())),
            port,
        )
    }

    fn direct(&self, addresses: &[IpAddr], port: u16) -> Result<Route, Obstacle> {
        let judged: Vec<_> = (addresses.iter())
            .map(|address| SocketAddr::new(*address, port))
            .collect();
        for to in judged.iter().filter(|to| is_loopback(to.ip())) {
            self.refuse_relays(*to)?;
        }
        Ok(Route::Direct(judged))
    }

    /// The project's own ports are free.
    fn admit_local_port(
        &self,
        transport: Transport,
        to: SocketAddr,
        may_block: bool,
    ) -> Result<(), Obstacle> {
        self.refuse_relays(to)?;
        let is_tcp = transport == Transport::Tcp;
        let program = match self.own_sockets.port(transport, to, &*self.rules.lookups) {
            Port::Own => return Ok(()),
            // Nothing is tried, since a program could take the port in between.
            Port::Closed if is_tcp && !self.rules.allowed_domains.holds_local_port(to.port()) => {
                return Err(io::Error::from_raw_os_error(libc::ECONNREFUSED).into());
            }
            Port::Closed => return Ok(()),
            Port::Foreign(program) => program,
        };
        let why = format!("{program} is behind it, which is not this project's");
        let wanted = Connection {
            host: "localhost".into(),
            port: to.port(),
            private_address: None,
            program: Some(program),
        };
        if self.rules.allowed_domains.holds_local_port(to.port()) {
            Ok(())
        } else if self.rules.asks {
            self.ask(&wanted, may_block)
        } else if self.rules.lookups.is_granted(&wanted) {
            Ok(())
        } else {
            Err(self.refuse(wanted.to_string(), &why, &add_to_allowed(&wanted)))
        }
    }

    /// Refuses the local ports that are known to pass things on, whatever is allowed.
    fn refuse_relays(&self, to: SocketAddr) -> Result<(), Obstacle> {
        let why = match to.port() {
            _ if to.ip() == PROXIES => "that is the proxy of another session or job",
            port if NAME_PORTS.contains(&port) => return Err(self.refuse_look_up()),
            port if self.upstream.is_on_loopback(port) => {
                "that is the person's own proxy, which leads anywhere"
            }
            _ => return Ok(()),
        };
        Err(self.refuse(to.to_string(), why, USE_OWN_PROXY))
    }

    fn permit(&self, to: &Connection, may_block: bool) -> Result<(), Obstacle> {
        if to.port == DNS_PORT {
            return Err(self.refuse_look_up());
        }
        if !self.rules.asks {
            return Err(self.refuse(
                with_port(&to.host, to.port),
                "the profile has NETWORK: none",
                OPEN_NETWORK,
            ));
        }
        if self.rules.allowed_domains.holds(to) {
            return Ok(());
        }
        self.ask(to, may_block)
    }

    fn ask(&self, to: &Connection, may_block: bool) -> Result<(), Obstacle> {
        if !may_block
            && self
                .rules
                .questions
                .is_undecided(&Want::Connection(to.clone()))
        {
            let is_granted = self.rules.lookups.is_granted(to).then_some(());
            return Ok(is_granted.ok_or(io::Error::from(io::ErrorKind::WouldBlock))?);
        }
        (self.rules.questions.ask(&Want::Connection(to.clone()), || {
            self.rules.lookups.is_granted(to)
        }))
        .map_err(Obstacle::Refused)
    }

    /// Without a question.
    fn is_allowed(&self, to: &Connection) -> bool {
        self.rules.allowed_domains.holds(to)
            || self.rules.lookups.is_granted(to)
            || self.rules.questions.has_yes(&Want::Connection(to.clone()))
    }

    fn refuse(&self, to: String, why: &str, way: &str) -> Obstacle {
        self.refusals.add(Refusal::Network {
            to,
            why: why.into(),
            way: way.into(),
        });
        Obstacle::Refused(why.into())
    }

    /// Whether the real name servers may be asked for records of `name`, such as SRV. Nobody is asked:
    /// libraries try such records by themselves, and resolvers do not wait for a person.
    pub(super) fn admits_records(&self, name: &str) -> bool {
        // `_mongodb._tcp.HOST` is about HOST, and reaches that domain's name servers.
        let mut host = name;
        while let Some((_, rest)) = host.split_once('.').filter(|_| host.starts_with('_')) {
            host = rest;
        }
        // Any other would reach those of a top-level domain, or the root's.
        let has_domain = host.contains('.') && host.parse::<IpAddr>().is_err();
        let wanted = Connection {
            host: host.into(),
            port: DNS_PORT,
            private_address: None,
            program: None,
        };
        if has_domain && self.rules.allowed_domains.holds(&wanted) {
            return true;
        }
        let way = has_domain.then(|| add_to_allowed(&host));
        self.note(
            format!(
                "a look-up of {name}, since only addresses can be looked up outside ALLOWED_DOMAINS"
            ),
            way.as_deref().unwrap_or(NO_NARROW_WAY),
        );
        false
    }

    pub(super) fn note_dropped_answer(&self, host: &str) {
        self.note(
            format!(
                "a look-up of {host} by a program that takes answers only from the real name server"
            ),
            "have the program use the proxy in HTTPS_PROXY, or use another program",
        );
    }

    pub(super) fn note_full_proxy(&self, limit: usize) {
        self.note(
            format!("a connection through its proxy, which already has {limit} in use"),
            "close some, or open fewer at a time",
        );
    }

    fn note(&self, what: String, way: &str) {
        let way = way.into();
        self.refusals.add(Refusal::Other { what, way });
    }

    fn refuse_look_up(&self) -> Obstacle {
        let way = if self.rules.asks {
            USE_LIBC
        } else {
            OPEN_NETWORK
        };
        self.note("a name look-up".into(), way);
        Obstacle::Refused("name servers cannot be reached".into())
    }
}
