//! The ssh process of a remote job.
//!
//! After a remote job its keeper opens the next channel at once. The round trips and the login
//! shell's start are then over before a command needs them.

use std::process::{Child, Stdio};

use rustix::process::Pid;

use crate::error::Result;
use crate::keeper::spawn;
use crate::ssh::{Role, Route, script};

/// A channel on which sh waits for its script. Dropping it ends that.
pub(in crate::keeper) struct Spare {
    route: Route,
    ssh: Option<Child>,
}

impl Spare {
    pub(super) fn open(route: Route) -> Option<Self> {
        let ssh = Some(start(&route).ok()?.1);
        Some(Self { route, ssh })
    }
}

impl Drop for Spare {
    fn drop(&mut self) {
        if let Some(mut ssh) = self.ssh.take() {
            let _ = ssh.kill().and_then(|()| ssh.wait());
        }
    }
}

fn start(route: &Route) -> Result<(Pid, Child)> {
    let mut ssh = route.command(Role::Channel, script::READ_SCRIPT);
    ssh.stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    spawn::start_ssh(ssh, false)
}

/// The spare channel if it is on this connection and still open, else a new one.
pub(super) fn take(route: &Route, spare: Option<Spare>) -> Result<(Pid, Child)> {
    let same = spare.filter(|spare| spare.route.control == route.control);
    match same.and_then(|mut spare| spare.ssh.take_if(|ssh| matches!(ssh.try_wait(), Ok(None)))) {
        Some(ssh) => Ok((Pid::from_child(&ssh), ssh)),
        None => start(route),
    }
}
