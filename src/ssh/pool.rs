//! The connections that a server's jobs share.

use std::collections::HashMap;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStdin, Command};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{Destination, Role, Route, cannot_run};
use crate::environment::command_path;
use crate::error::Result;
use crate::random;

/// sshd allows 10 channels on a connection. One holds it open, and each of the four spare hosts may
/// have one ready. Should one that is still closing take the last, ssh connects by itself.
const JOBS_PER_CONNECTION: usize = 5;
const MAX_SAID_BYTES: u64 = 64 * 1024;
const LAST_WORDS_PATIENCE: Duration = Duration::from_millis(500);
const READY: &str = "mcp-wezterm-ready";

type Connections = Arc<tokio::sync::Mutex<Vec<Arc<Connection>>>>;

pub(crate) struct Pool {
    config: Option<PathBuf>,
    sockets: PathBuf,
    hosts: Mutex<HashMap<Destination, Connections>>,
}

struct Connection {
    route: Route,
    master: Mutex<Master>,
    /// Closed once the connection is not to be used again.
    room: Arc<Semaphore>,
    /// The far side reads this until it closes, so the connection ends with the server, however
    /// that ends.
    _lifeline: Option<ChildStdin>,
}

/// Ends ssh, and any proxy that it started, when dropped.
struct Master(Child);

impl Drop for Master {
    fn drop(&mut self) {
        // The id is None once the child is reaped, so it cannot be a stranger's.
        if let Some(pid) = self.0.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            let _ = kill_process_group(pid, Signal::TERM);
            let _ = kill_process_group(pid, Signal::CONT);
        }
    }
}

/// One job's place on a connection.
pub(crate) struct Channel {
    connection: Arc<Connection>,
    _place: OwnedSemaphorePermit,
}

impl Channel {
    pub(crate) fn route(&self) -> &Route {
        &self.connection.route
    }

    /// Makes the next job connect anew. Jobs that are on this connection keep it.
    pub(crate) fn distrust(&self) {
        self.connection.room.close();
    }
}

impl Pool {
    pub(crate) fn new(config: Option<PathBuf>, sockets: PathBuf) -> Self {
        Self {
            config,
            sockets,
            hosts: Mutex::default(),
        }
    }

    pub(crate) async fn channel(
        &self,
        destination: &Destination,
        deadline: Instant,
        cancel: &CancellationToken,
    ) -> Result<Channel> {
        let route = Route {
            destination: destination.clone(),
            config: self.config.clone(),
            control: self.sockets.join(format!("ssh-{}", random::word(8))),
        };
        let late = || route.failure("could not connect in time", "the host did not answer");
        let found = cancel
            .run_until_cancelled(timeout_at(deadline, self.find_room(&route)))
            .await;
        found.and_then(Result::ok).ok_or_else(late)?
    }

    /// One connection to a host is opened at a time: sshd drops those beyond ten that are logging in.
    async fn find_room(&self, route: &Route) -> Result<Channel> {
        let connections = {
            let mut hosts = self.hosts.lock().unwrap_or_else(PoisonError::into_inner);
            Arc::clone(hosts.entry(route.destination.clone()).or_default())
        };
        let mut connections = connections.lock().await;
        connections.retain(|connection| connection.is_usable());
        loop {
            for connection in connections.iter() {
                if let Ok(place) = Arc::clone(&connection.room).try_acquire_owned() {
                    return Ok(Channel {
                        connection: Arc::clone(connection),
                        _place: place,
                    });
                }
            }
            let span = tracing::info_span!("ssh connect", server.address = %route.destination);
            connections.push(Arc::new(Connection::open(route).instrument(span).await?));
        }
    }
}

impl Connection {
    fn is_usable(&self) -> bool {
        let mut master = self.master.lock().unwrap_or_else(PoisonError::into_inner);
        !self.room.is_closed() && matches!(master.0.try_wait(), Ok(None))
    }

    async fn open(route: &Route) -> Result<Self> {
        // `exec`, so that no exit trap of the login shell's rc files runs.
        let mut ssh = route.command(
            Role::Master,
            &format!("exec sh -c 'echo {READY}; read line'"),
        );
        ssh.stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        ssh.env("PATH", command_path().await);
        // SAFETY: setsid is a bare system call. Without a terminal, a jump host cannot prompt either.
        unsafe { ssh.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
        let mut master = Master(Command::from(ssh).spawn().map_err(cannot_run)?);
        let said = tokio::spawn(first_words(master.0.stderr.take()));
        if !greets(master.0.stdout.take()).await {
            let said = timeout(LAST_WORDS_PATIENCE, said)
                .await
                .ok()
                .and_then(Result::ok);
            return Err(route.failure("could not connect", &said.unwrap_or_default()));
        }
        Ok(Self {
            route: route.clone(),
            room: Arc::new(Semaphore::new(JOBS_PER_CONNECTION)),
            _lifeline: master.0.stdin.take(),
            master: Mutex::new(master),
        })
    }
}

/// Whether the far side got as far as our command. Its rc files may print first.
async fn greets(output: Option<impl AsyncRead + Unpin>) -> bool {
    let Some(output) = output else { return false };
    let mut lines = BufReader::new(output.take(MAX_SAID_BYTES)).split(b'\n');
    while let Ok(Some(line)) = lines.next_segment().await {
        if line.ends_with(READY.as_bytes()) {
            return true;
        }
    }
    false
}

async fn first_words(errors: Option<impl AsyncRead + Unpin>) -> String {
    let mut said = Vec::new();
    if let Some(errors) = errors {
        let _ = errors.take(MAX_SAID_BYTES).read_to_end(&mut said).await;
    }
    String::from_utf8_lossy(&said).into_owned()
}
