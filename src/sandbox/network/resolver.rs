//! The stub resolver, which takes the place of every name server. It looks nothing up, since a
//! look-up carries data out: it answers each name with a placeholder address.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::addresses::{PROXIES, of_loopback_host};
use super::dns::{Answer, Kind, Query};
use super::gate::Gate;

const MAX_QUERY_BYTES: usize = 1232;
const MAX_UDP_SOCKETS: usize = 4;
/// How long a TCP connection may stay silent.
const IDLE_TIME: Duration = Duration::from_secs(5);

/// For `RES_OPTIONS`. With `ndots:0` a name arrives as it was typed, and the search list is applied
/// at the real look-up. `use-vc` asks for TCP, where no program checks who has answered.
pub(super) const OPTIONS: &str = "ndots:0 use-vc";

fn answer(gate: &Gate, query: &Query<'_>) -> Vec<u8> {
    query.reply(&match (&query.host, &query.kind) {
        (None, _) | (_, Kind::Reverse) => Answer::NoSuchName,
        (Some(host), Kind::Address) if is_this_machine(host) => {
            Answer::Address(Ipv4Addr::LOCALHOST)
        }
        (Some(host), Kind::Address) => Answer::Address(gate.placeholders.address_of(host)),
        (Some(_), Kind::Optional) => Answer::NoRecord,
        (Some(host), Kind::Other) => {
            gate.refuse_record(host);
            Answer::Refused
        }
    })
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
            let reply = answer(gate, &query);
            let framed = [&(reply.len() as u16).to_be_bytes()[..], &reply].concat();
            client.write_all(&framed).await
        };
        timeout(IDLE_TIME, exchange).await??;
    }
}

/// The resolver's UDP sockets, each opened at its first use.
#[derive(Default)]
pub(super) struct UdpSockets(Mutex<Vec<SocketAddr>>);

impl UdpSockets {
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
        // A program that has gone needs no answer.
        let _ = socket.send_to(&answer(&gate, &query), from).await;
    }
}
