//! The stub resolver, which takes the place of every name server. It looks no address up, since a
//! look-up carries data out: it answers each name with a placeholder address. Other records are
//! passed on from the real name servers, for the names in `ALLOWED_DOMAINS`.
//!
//! A resolver that ignores `RES_OPTIONS` may append a search domain to a name without a dot, and the
//! question then shows the longer name. From a name with dots, which gets one under `ndots:5` as in
//! Kubernetes, it is taken off again. A resolver other than musl's that insists on an answer from port 53
//! times out, and the note points to the proxy.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::addresses::{PROXIES, of_loopback_host};
use super::dns::{self, Answer, Kind, MAX_DATAGRAM_BYTES, Query};
use super::gate::Gate;
use super::name_servers::NameServers;

const MAX_QUERY_BYTES: usize = 1232;
const MAX_UDP_SOCKETS: usize = 4;
/// Datagrams that wait for a real name server. A further one is dropped, and its sender repeats it.
const MAX_PASSED_ON: usize = 32;
/// How long a TCP connection may take for its next query and the answer.
const IDLE_TIME: Duration = Duration::from_secs(8);

/// For `RES_OPTIONS`. With `ndots:0` a name arrives as it was typed, and the search list is applied
/// at the real look-up. `use-vc` asks for TCP, where no program checks who has answered.
pub(super) const OPTIONS: &str = "ndots:0 use-vc";

async fn answer(gate: &Gate, query: &Query<'_>) -> Vec<u8> {
    query.reply(&match (&query.host, &query.kind) {
        (None, _) | (_, Kind::Reverse) => Answer::NoSuchName,
        (Some(host), Kind::Address) if is_this_machine(host) => {
            Answer::Address(Ipv4Addr::LOCALHOST)
        }
        (Some(host), Kind::Address) => {
            gate.ipv6_signs.note_ipv4_query(host);
            Answer::Address(gate.placeholders.address_of(host))
        }
        (Some(host), Kind::Ipv6Address) if !is_this_machine(host) => {
            gate.ipv6_signs.note_ipv6_query(host);
            Answer::NoRecord
        }
        (Some(_), Kind::Ipv6Address | Kind::Optional) => Answer::NoRecord,
        (Some(host), Kind::Record) if gate.admits_records(host) => match pass_on(query).await {
            Some(reply) => return reply,
            None => Answer::Failure,
        },
        (Some(_), Kind::Record | Kind::Other) => Answer::Refused,
    })
}

async fn pass_on(query: &Query<'_>) -> Option<Vec<u8>> {
    // The standard library keys each hasher at random.
    let id = (RandomState::new().hash_one(()) as u16).to_be_bytes();
    let answer = NameServers::read().ask(&query.passed_on(id)?).await?;
    Some(query.reply_with(answer))
}

/// Servers bind to the address of the machine's own name, which a placeholder would not allow.
fn is_this_machine(host: &str) -> bool {
    let own = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    of_loopback_host(host).is_some() || own.trim_end().eq_ignore_ascii_case(host)
}

pub(super) async fn serve_stream(mut client: TcpStream, gate: &Gate) -> io::Result<()> {
    let mut buffer = vec![0; MAX_QUERY_BYTES];
    loop {
        let exchange = async {
            let length = usize::from(client.read_u16().await?);
            let message = buffer.get_mut(..length).ok_or(io::ErrorKind::InvalidData)?;
            client.read_exact(message).await?;
            let query = Query::parse(message).ok_or(io::ErrorKind::InvalidData)?;
            client
                .write_all(&dns::framed(&answer(gate, &query).await))
                .await
        };
        timeout(IDLE_TIME, exchange).await??;
    }
}

/// The resolver's UDP sockets, each opened at its first use.
#[derive(Default)]
pub(super) struct UdpSockets(Mutex<Vec<SocketAddr>>);

impl UdpSockets {
    pub(super) fn is_at(&self, address: SocketAddr) -> bool {
        (self.0.lock().unwrap_or_else(PoisonError::into_inner)).contains(&address)
    }

    /// Where a query for `server` goes instead. Some programs compare the address that an answer
    /// comes from, so that of a server on loopback is kept.
    pub(super) fn instead_of(
        &self,
        server: IpAddr,
        runtime: &Handle,
        gate: &Arc<Gate>,
    ) -> io::Result<SocketAddr> {
        let mut open = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let is_kept =
            |ip: IpAddr| open.len() < MAX_UDP_SOCKETS || open.iter().any(|at| at.ip() == ip);
        let ip = if server.is_loopback() && is_kept(server) {
            server
        } else {
            PROXIES
        };
        if let Some(address) = open.iter().find(|address| address.ip() == ip) {
            return Ok(*address);
        }
        let socket = std::net::UdpSocket::bind((ip, 0))?;
        socket.set_nonblocking(true)?;
        let (address, _inside) = (socket.local_addr()?, runtime.enter());
        runtime.spawn(serve_datagrams(
            UdpSocket::from_std(socket)?,
            Arc::clone(gate),
        ));
        open.push(address);
        Ok(address)
    }
}

async fn serve_datagrams(socket: UdpSocket, gate: Arc<Gate>) {
    let (mut buffer, mut last) = (vec![0; MAX_QUERY_BYTES], None);
    let (socket, room) = (Arc::new(socket), Arc::new(Semaphore::new(MAX_PASSED_ON)));
    while let Ok((length, from)) = socket.recv_from(&mut buffer).await {
        let message = &buffer[..length];
        // Anything on the machine can send to this port.
        let Some(query) = Query::parse(message).filter(|_| gate.own_sockets.sends_from(from))
        else {
            continue;
        };
        if query.kind == Kind::Address {
            let this = Some((from, message.to_vec()));
            // Nothing is lost on loopback, so a program that asks again has dropped the answer.
            if let Some(host) = query.host.as_ref().filter(|_| this == last) {
                gate.note_dropped_answer(host);
            }
            last = this;
        }
        if query.kind != Kind::Record {
            answer_datagram(&socket, &gate, message, from).await;
        } else if let Ok(room) = Arc::clone(&room).try_acquire_owned() {
            let (socket, gate, message) =
                (Arc::clone(&socket), Arc::clone(&gate), message.to_vec());
            tokio::spawn(async move {
                answer_datagram(&socket, &gate, &message, from).await;
                drop(room);
            });
        }
    }
}

async fn answer_datagram(socket: &UdpSocket, gate: &Gate, message: &[u8], from: SocketAddr) {
    let Some(mut query) = Query::parse(message) else {
        return;
    };
    // A resolver that sends datagrams has not read [`OPTIONS`].
    if let (Some(host), Kind::Address | Kind::Ipv6Address) = (&mut query.host, &query.kind) {
        *host = NameServers::read().as_typed(host).into();
    }
    let mut reply = answer(gate, &query).await;
    if reply.len() > MAX_DATAGRAM_BYTES {
        reply = query.reply(&Answer::TooLong);
    }
    // A program that has gone needs no answer.
    let _ = socket.send_to(&reply, from).await;
}
