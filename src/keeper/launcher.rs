//! The server's supply of new keepers.

use std::io;
use std::os::fd::OwnedFd;
use std::process::Stdio;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::net::UnixStream;
use tokio::process::Command;

use crate::environment;

/// Keepers that have finished a job wait for the next, which saves a millisecond each time.
const MAX_SPARE_HOSTS: usize = 4;

#[derive(Default)]
pub(crate) struct Launcher {
    spare: Mutex<Vec<UnixStream>>,
}

impl Launcher {
    fn spare(&self) -> MutexGuard<'_, Vec<UnixStream>> {
        self.spare.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A session gets a keeper of its own, with none of the memory that jobs have used.
    pub(super) async fn fresh(&self) -> io::Result<UnixStream> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        // This path still works when an upgrade has replaced the file, and gives the same version.
        Command::new("/proc/self/exe")
            .arg0("mcp-wezterm")
            .arg("host")
            .env_clear()
            .envs(environment::for_keepers(environment::command_path().await))
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        ours.set_nonblocking(true)?;
        UnixStream::from_std(ours)
    }

    pub(super) async fn for_job(&self) -> io::Result<UnixStream> {
        // A spare keeper says nothing, so anything but silence means that it has died.
        let is_alive =
            |host: &UnixStream| rustix::io::read(host, &mut [0]) == Err(rustix::io::Errno::AGAIN);
        let spare = std::iter::from_fn(|| self.spare().pop()).find(is_alive);
        match spare {
            Some(host) => Ok(host),
            None => self.fresh().await,
        }
    }

    pub(super) fn keep(&self, host: UnixStream) {
        let mut spare = self.spare();
        if spare.len() < MAX_SPARE_HOSTS {
            spare.push(host);
        }
    }
}
