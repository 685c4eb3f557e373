//! What a command's own socket is aimed at, and the way there.

use std::io;
use std::net::SocketAddr;

use rustix::io::Errno;

use super::addresses::with_port;
use super::dial;
use super::gate::{Gate, Obstacle, Route};
use super::relay::End;
use super::upstream::Scheme;

#[derive(Clone)]
pub(super) enum Target {
    Address(SocketAddr),
    /// The name behind a placeholder, and a port.
    Name(String, u16),
}

impl Target {
    /// Unless it `may_block`, it fails with `WouldBlock` rather than ask the person.
    pub(super) fn route(&self, gate: &Gate, may_block: bool) -> io::Result<Route> {
        let verdict = match self {
            Self::Address(to) => {
                (gate.admit_address(*to, may_block)).map(|()| Route::Direct(vec![*to]))
            }
            Self::Name(host, port) => {
                let scheme = if *port == 80 {
                    Scheme::Http
                } else {
                    Scheme::Https
                };
                gate.admit_host(&gate.upstream, scheme, host, *port, may_block)
            }
        };
        verdict.map_err(|obstacle| match (obstacle, self) {
            (Obstacle::Refused(_), _) => Errno::ACCESS.into(),
            // The command took the placeholder for a successful look-up.
            (Obstacle::Failed(cause), Self::Name(..))
                if cause.kind() != io::ErrorKind::WouldBlock =>
            {
                gate.remarks.add(self.unreachable(&cause));
                Errno::HOSTUNREACH.into()
            }
            (Obstacle::Failed(cause), _) => cause,
        })
    }

    /// Opens the keeper's own connection. A program may not learn why that fails, so the note says it.
    pub(super) async fn open(&self, gate: &Gate, route: &Route) -> io::Result<End> {
        let opened = dial::open(route, &self.shown()).await;
        opened.map_err(|cause| {
            let mut remark = self.unreachable(&cause);
            if let (Route::Through(_), Self::Name(host, _)) = (route, self) {
                remark += &format!(". If it needs no proxy, have the person add {host} to NO_PROXY and start the server again");
            }
            gate.remarks.add(remark);
            (Errno::from_io_error(&cause).unwrap_or(Errno::HOSTUNREACH)).into()
        })
    }

    fn shown(&self) -> String {
        match self {
            Self::Address(to) => to.to_string(),
            Self::Name(host, port) => with_port(host, *port),
        }
    }

    fn unreachable(&self, cause: &io::Error) -> String {
        let to = self.shown();
        format!("{to} is allowed, but cannot be reached: {cause}")
    }
}
