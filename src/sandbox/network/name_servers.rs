//! The machine's real name servers, and what `/etc/resolv.conf` says about search domains.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};
use tokio::time::timeout;

use super::dns::{self, MAX_DATAGRAM_BYTES, PORT};

const FILE: &str = "/etc/resolv.conf";
/// As many as libc uses.
const MAX_SERVERS: usize = 3;
const SERVER_TIME: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct NameServers {
    addresses: Vec<IpAddr>,
    first_search_domain: Option<String>,
    /// A name with fewer dots is tried with the search domains first.
    ndots: usize,
}

impl NameServers {
    pub(super) fn read() -> Self {
        Self::parse(&std::fs::read_to_string(FILE).unwrap_or_default())
    }

    fn parse(file: &str) -> Self {
        let mut this = Self::default();
        for line in file.lines() {
            let mut words = line.split_whitespace();
            match words.next() {
                Some("nameserver") => {
                    (this.addresses).extend(words.next().and_then(|it| it.parse::<IpAddr>().ok()));
                }
                Some("search" | "domain") => {
                    let plain = |domain: &str| domain.trim_end_matches('.').to_ascii_lowercase();
                    this.first_search_domain = words.next().map(plain);
                }
                Some("options") => {
                    let ndots = words.find_map(|word| word.strip_prefix("ndots:")?.parse().ok());
                    this.ndots = ndots.unwrap_or(this.ndots);
                }
                _ => {}
            }
        }
        this
    }

    /// With `ndots:5`, as in Kubernetes, a resolver asks for `example.org.SEARCH` before `example.org`,
    /// and would settle for the placeholder of a name that does not exist. The real look-up of the
    /// shorter name tries the longer one first too, so nothing is lost if that one was meant.
    pub(super) fn as_typed<'a>(&self, name: &'a str) -> &'a str {
        let typed = (self.first_search_domain.as_ref())
            .and_then(|domain| name.strip_suffix(domain.as_str())?.strip_suffix('.'));
        let is_searched = |typed: &&str| (1..self.ndots).contains(&typed.matches('.').count());
        typed.filter(is_searched).unwrap_or(name)
    }

    /// The answer of the first server that gives one.
    pub(super) async fn ask(&self, query: &[u8]) -> Option<Vec<u8>> {
        let local = (self.addresses.is_empty()).then_some(Ipv4Addr::LOCALHOST.into());
        for server in self.addresses.iter().take(MAX_SERVERS).chain(&local) {
            let asking = exchange(SocketAddr::new(*server, PORT), query);
            if let Ok(Ok(answer)) = timeout(SERVER_TIME, asking).await {
                return Some(answer);
            }
        }
        None
    }
}

async fn exchange(server: SocketAddr, query: &[u8]) -> io::Result<Vec<u8>> {
    let any: IpAddr = match server {
        SocketAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let (socket, mut answer) = (
        UdpSocket::bind((any, 0)).await?,
        vec![0; MAX_DATAGRAM_BYTES],
    );
    socket.connect(server).await?;
    socket.send(query).await?;
    let length = socket.recv(&mut answer).await?;
    answer.truncate(length);
    if dns::is_truncated(&answer) {
        let mut stream = TcpStream::connect(server).await?;
        stream.write_all(&dns::framed(query)).await?;
        answer = vec![0; stream.read_u16().await?.into()];
        stream.read_exact(&mut answer).await?;
    }
    (dns::answers(&answer, query).then_some(answer)).ok_or(io::ErrorKind::InvalidData.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_domain_is_taken_off_only_where_a_resolver_adds_it_to_a_name_with_dots() {
        let usual = NameServers::parse("search corp.test other.test\n");
        assert_eq!(usual.as_typed("a.b.corp.test"), "a.b.corp.test");
        let cluster = NameServers::parse("search Corp.test. other.test\noptions edns0 ndots:3\n");
        assert_eq!(cluster.as_typed("a.b.corp.test"), "a.b");
        for kept in [
            "a.corp.test",
            "a.b.c.d.corp.test",
            "a.b.other.test",
            "a.b.xcorp.test",
        ] {
            assert_eq!(cluster.as_typed(kept), kept);
        }
    }
}
