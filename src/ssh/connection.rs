//! A connection that a server's jobs share.
//!
//! On a host with `MaxSessions 1`, each job logs in by itself.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStdin, Command};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::route::{Role, Route, cannot_run};
use crate::background::blocking;
use crate::error::Result;

/// sshd allows 10 channels on a connection. One holds it open, and spare keepers may
/// have some ready. Should none be left, ssh connects by itself.
const JOBS_PER_CONNECTION: usize = 5;
const MAX_SAID_BYTES: u64 = 64 * 1024;
const LAST_WORDS_PATIENCE: Duration = Duration::from_millis(500);
const READY: &str = "mcp-wezterm-ready";

pub(crate) struct Connection {
    route: Route,
    /// Closed once the connection is not to be used again.
    room: Arc<Semaphore>,
    /// Owns the ssh process, and closes `room` when it exits.
    _master: Option<AbortOnDropHandle<()>>,
    /// The far side reads this until it closes, so the connection ends with the server, however
    /// that ends.
    _lifeline: Option<ChildStdin>,
}

/// Ends ssh, and any proxy that it started, when dropped.
struct Master(Child);

impl Drop for Master {
    fn drop(&mut self) {
        // The PID is None once the child is reaped, so a reused PID is never signalled.
        if let Some(pid) = self.0.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            let _ = kill_process_group(pid, Signal::TERM);
            let _ = kill_process_group(pid, Signal::CONT);
        }
    }
}

/// One job's reserved channel on a connection.
pub(crate) struct Channel {
    connection: Arc<Connection>,
    _place: OwnedSemaphorePermit,
}

impl Channel {
    /// None when the connection is full.
    pub(crate) fn on(connection: &Arc<Connection>) -> Option<Self> {
        let place = Arc::clone(&connection.room).try_acquire_owned().ok()?;
        Some(Self {
            connection: Arc::clone(connection),
            _place: place,
        })
    }

    pub(crate) fn route(&self) -> &Route {
        &self.connection.route
    }

    /// Makes the next job connect anew. Jobs that are on this connection keep it.
    pub(crate) fn distrust(&self) {
        self.connection.room.close();
    }
}

impl Connection {
    pub(crate) fn is_usable(&self) -> bool {
        !self.room.is_closed()
    }

    pub(crate) async fn open(route: Route) -> Result<Self> {
        let route = route.fit_to_settings().await?;
        let room = Arc::new(Semaphore::new(JOBS_PER_CONNECTION));
        if route.is_borrowed {
            return Ok(Self {
                route,
                room,
                _master: None,
                _lifeline: None,
            });
        }
        // `exec`, so that no exit trap of the login shell's rc files runs.
        let mut ssh = route.command(
            Role::Master,
            &format!("exec sh -c 'echo {READY}; read line'"),
        );
        ssh.stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        // Without a terminal, a jump host cannot prompt either.
        crate::sys::in_own_session(&mut ssh);
        let mut master =
            blocking(|| Command::from(ssh).spawn().map(Master).map_err(cannot_run)).await?;
        let said = tokio::spawn(first_words(master.0.stderr.take()));
        if !greets(master.0.stdout.take()).await {
            let said = timeout(LAST_WORDS_PATIENCE, said)
                .await
                .ok()
                .and_then(Result::ok);
            return Err(route.failure("could not connect", &said.unwrap_or_default()));
        }
        let lifeline = master.0.stdin.take();
        let watched = Arc::clone(&room);
        let watch = async move {
            let mut master = master;
            let _ = master.0.wait().await;
            watched.close();
        };
        Ok(Self {
            route,
            room,
            _master: Some(AbortOnDropHandle::new(tokio::spawn(watch))),
            _lifeline: lifeline,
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
