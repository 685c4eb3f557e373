//! Who is connected to a session: one server that drives it, and any number of viewers.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::event::PollFlags;

use super::terminal::Terminal;
use crate::error::{Code, Result};
use crate::keeper::protocol::{Event, Numbered, Request, Role, VERSION};
use crate::keeper::wire::Connection;
use crate::random;
use crate::store::Pane;
use crate::sys::identity::peer_pid;
use crate::sys::{bind_socket, lineage, memory_file};

const MAX_CLIENTS: usize = 32;
/// A viewer that is further behind skips ahead, and is redrawn.
const MAX_VIEWER_BACKLOG_BYTES: usize = 256 * 1024;
/// Viewers are sent output at most this often, which spares the cores for the commands.
const FRAME_TIME: Duration = Duration::from_millis(16);
/// A new session is not unattended while the server that started it may still be about to connect.
const ARRIVAL_TIME: Duration = Duration::from_secs(30);
const MAX_FEED_BYTES: usize = 64 * 1024;

#[derive(PartialEq)]
enum ClientKind {
    /// Has not shown the secret yet.
    Unverified,
    Driver,
    Viewer {
        pane: Option<Pane>,
        behind: bool,
        /// False if an agent's command may have started it.
        is_persons: bool,
    },
}

struct Client {
    connection: Connection,
    kind: ClientKind,
}

pub(super) struct Clients {
    listener: UnixListener,
    secret: String,
    secret_file: File,
    all: Vec<Client>,
    alone_since: Instant,
    last_frame: Instant,
}

/// A client's index, valid until the next [`Clients::remove_closed`].
#[derive(Clone, Copy)]
pub(super) struct ClientId(usize);

impl Clients {
    pub(super) fn listen(socket: &Path) -> io::Result<Self> {
        let (secret, now) = (random::secret(), Instant::now());
        let (listener, secret_file) = (bind_socket(socket)?, memory_file(secret.as_bytes())?);
        Ok(Self {
            listener,
            secret,
            secret_file,
            all: Vec::new(),
            alone_since: now + ARRIVAL_TIME,
            last_frame: now,
        })
    }

    pub(super) fn listen_again(&mut self, socket: &Path) -> io::Result<()> {
        bind_socket(socket).map(|listener| self.listener = listener)
    }

    pub(super) fn add_driver(&mut self, connection: Connection) -> ClientId {
        self.all.push(Client {
            connection,
            kind: ClientKind::Driver,
        });
        ClientId(self.all.len() - 1)
    }

    pub(super) fn interests(&self) -> impl Iterator<Item = (BorrowedFd<'_>, PollFlags)> {
        let clients = self.all.iter().map(|client| client.connection.interest());
        std::iter::once((self.listener.as_fd(), PollFlags::IN)).chain(clients)
    }

    /// `ready` is in the order of [`Self::interests`].
    pub(super) fn pump(&mut self, ready: &[PollFlags]) {
        for (client, ready) in self.all.iter_mut().zip(&ready[1..]) {
            client.connection.pump(*ready);
        }
        let accepted = (!ready[0].is_empty()).then(|| {
            self.listener
                .accept()
                .and_then(|(stream, _)| Connection::new(stream))
        });
        let Some(Ok(mut connection)) = accepted else {
            return;
        };
        if self.all.len() >= MAX_CLIENTS {
            // Unverified clients make way, so that they cannot lock the server out.
            let Some(unverified) = self
                .all
                .iter()
                .position(|client| client.kind == ClientKind::Unverified)
            else {
                return;
            };
            self.all.remove(unverified);
        }
        connection.send(&Event::Greeting {
            version: announced_version(),
            secret_fd: self.secret_file.as_raw_fd(),
        });
        self.all.push(Client {
            connection,
            kind: ClientKind::Unverified,
        });
    }

    /// An unverified client is disconnected for anything but a hello with the right secret.
    pub(super) fn next(&mut self) -> Option<(ClientId, Numbered)> {
        for (index, client) in self.all.iter_mut().enumerate() {
            let Some(next) = client.connection.next_request() else {
                continue;
            };
            let has_secret =
                matches!(&next.request, Request::Hello { secret, .. } if *secret == self.secret);
            if has_secret || client.kind != ClientKind::Unverified {
                return Some((ClientId(index), next));
            }
            client.connection.close();
        }
        None
    }

    pub(super) fn admit(&mut self, ClientId(index): ClientId, role: &Role) -> Result<()> {
        self.all[index].kind = match role {
            Role::Viewer { pane, .. } => ClientKind::Viewer {
                pane: pane.clone(),
                behind: true,
                is_persons: peer_pid(&self.all[index].connection)
                    .is_ok_and(|pid| lineage::doubt_about(pid).is_none()),
            },
            Role::Driver { take_over, .. } => {
                if let Some(old) = self.driver() {
                    if !take_over {
                        return Err(Code::Busy.because(
                            "another server drives this session. attach_session takes it over",
                        ));
                    }
                    old.send(&Event::Displaced);
                    old.close();
                }
                ClientKind::Driver
            }
        };
        Ok(())
    }

    fn driver(&mut self) -> Option<&mut Connection> {
        let drivers = self
            .all
            .iter_mut()
            .filter(|client| client.kind == ClientKind::Driver);
        drivers
            .map(|client| &mut client.connection)
            .find(|connection| connection.is_open())
    }

    pub(super) fn has_driver(&mut self) -> bool {
        self.driver().is_some()
    }

    pub(super) fn is_driver(&self, ClientId(index): ClientId) -> bool {
        self.all[index].kind == ClientKind::Driver
    }

    pub(super) fn is_persons(&self, ClientId(index): ClientId) -> bool {
        matches!(
            self.all[index].kind,
            ClientKind::Viewer {
                is_persons: true,
                ..
            }
        )
    }

    pub(super) fn is_pane(&self, ClientId(index): ClientId) -> bool {
        matches!(
            self.all[index].kind,
            ClientKind::Viewer { pane: Some(_), .. }
        )
    }

    pub(super) fn tell(&mut self, ClientId(index): ClientId, event: &Event) {
        self.all[index].connection.send(event);
    }

    pub(super) fn tell_driver(&mut self, event: &Event) {
        if let Some(driver) = self.driver() {
            driver.send(event);
        }
    }

    pub(super) fn remove_closed(&mut self) {
        if self.unattended_since().is_none() {
            self.alone_since = Instant::now();
        }
        self.all.retain(|client| client.connection.is_open());
    }

    pub(super) fn unattended_since(&self) -> Option<Instant> {
        self.all
            .iter()
            .all(|client| client.kind == ClientKind::Unverified)
            .then_some(self.alone_since)
    }

    /// The pane of the newest connected viewer. A pane counts only while its viewer is connected, so a reused
    /// pane id is never taken for this session's.
    pub(super) fn pane(&self) -> Option<Pane> {
        self.all.iter().rev().find_map(|client| match &client.kind {
            ClientKind::Viewer { pane, .. } => pane.clone(),
            _ => None,
        })
    }

    pub(super) fn next_frame_due(&self, terminal: &Terminal) -> Option<Instant> {
        terminal
            .feed
            .as_ref()
            .filter(|feed| !feed.is_empty())
            .map(|_| self.last_frame + FRAME_TIME)
    }

    /// Sends viewers what is new; `now` does so even within the frame time.
    pub(super) fn update_viewers(&mut self, terminal: &mut Terminal, now: bool) {
        let is_viewer = |client: &Client| matches!(client.kind, ClientKind::Viewer { .. });
        if !self.all.iter().any(is_viewer) {
            terminal.feed = None;
            return terminal.fit_viewer(None);
        }
        let feed = terminal.feed.get_or_insert_default();
        if !now
            && feed.len() < MAX_FEED_BYTES
            && !feed.is_empty()
            && self.last_frame.elapsed() < FRAME_TIME
        {
            return;
        }
        for Client { connection, kind } in &mut self.all {
            let ClientKind::Viewer { behind, .. } = kind else {
                continue;
            };
            if *behind && connection.backlog() == 0 {
                *behind = false;
                connection.send_raw(terminal.emulator.redraw().as_bytes());
            } else if *behind || connection.backlog() > MAX_VIEWER_BACKLOG_BYTES {
                *behind = true;
            } else if !feed.is_empty() {
                connection.send_raw(feed);
                self.last_frame = Instant::now();
            }
        }
        feed.clear();
    }

    pub(super) fn dismiss_viewers(&mut self) {
        let viewers = self
            .all
            .iter_mut()
            .filter(|client| matches!(client.kind, ClientKind::Viewer { .. }));
        viewers.for_each(|viewer| viewer.connection.close());
    }
}

fn announced_version() -> u32 {
    // This lets tests play the keeper of another release.
    #[cfg(feature = "test-hooks")]
    if let Ok(Ok(version)) = std::env::var("MCP_WEZTERM_TEST_PROTOCOL").map(|text| text.parse()) {
        return version;
    }
    VERSION
}
