//! How ssh is started.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};

use super::destination::Destination;
use crate::environment::own_command;
use crate::error::{Code, Error};

/// Keep-alives find a dead link within 20 s. The rest undoes settings that would change what runs,
/// or let typed text (`~C`, `~.`) command ssh itself.
const OPTIONS: &[&str] = &[
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
    "ConnectTimeout=20",
    "EscapeChar=none",
    "RemoteCommand=none",
    "PermitLocalCommand=no",
    "ControlPersist=no",
    "ClearAllForwardings=yes",
];

/// A host, and the connection by which to reach it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Route {
    pub(crate) destination: Destination,
    pub(crate) config: Option<PathBuf>,
    /// The connection's control socket.
    pub(crate) control: PathBuf,
    /// Whether the person's own open connection is used instead.
    pub(crate) is_borrowed: bool,
    pub(super) overrides: Vec<String>,
}

#[derive(Clone, Copy)]
pub(crate) enum Role {
    /// Opens the connection, with a terminal in which a person can answer ssh's questions.
    Session,
    /// Opens the connection without asking anything.
    Master,
    /// Uses the open connection.
    Channel,
}

pub(crate) fn cannot_run(cause: io::Error) -> Error {
    Code::SshFailed.because(format!(
        "could not run ssh: {cause}. Install OpenSSH's client"
    ))
}

impl Route {
    pub(crate) fn new(destination: Destination, config: Option<PathBuf>, control: PathBuf) -> Self {
        Self {
            destination,
            config,
            control,
            is_borrowed: false,
            overrides: Vec::new(),
        }
    }

    pub(super) fn plain_command(&self) -> Command {
        // Without one, starting it fails, and the caller says why.
        let mut ssh = own_command("ssh").unwrap_or_else(|| Command::new("/usr/bin/ssh"));
        if let Some(config) = &self.config {
            ssh.arg("-F").arg(config);
        }
        ssh
    }

    /// `line` is read by the remote login shell, whichever that is.
    pub(crate) fn command(&self, role: Role, line: &str) -> Command {
        let mut ssh = self.plain_command();
        // The first value of an option is the one that counts.
        ssh.args(self.is_borrowed.then_some("-oControlMaster=no"));
        ssh.args(&self.overrides);
        ssh.args(match role {
            Role::Session => ["-tt", "-oControlMaster=yes", "-oLogLevel=INFO"].as_slice(),
            Role::Master => &["-T", "-oControlMaster=yes", "-oBatchMode=yes"],
            Role::Channel => &["-T", "-oControlMaster=no", "-oBatchMode=yes"],
        });
        if !matches!(role, Role::Session) {
            // BatchMode does not reach the ssh that ProxyJump starts.
            ssh.env("SSH_ASKPASS_REQUIRE", "never");
        }
        // A relative control path is short, and free of spaces and `%`, wherever the state folder is.
        ssh.current_dir(self.control.parent().unwrap_or(Path::new("/")));
        if !self.is_borrowed {
            ssh.arg("-S")
                .arg(self.control.file_name().unwrap_or_default());
        }
        ssh.args(OPTIONS.iter().map(|option| format!("-o{option}")));
        ssh.args(self.destination.arguments()).arg(line);
        ssh
    }

    /// `said` is what ssh printed.
    pub(crate) fn failure(&self, what: &str, said: &str) -> Error {
        self.destination.failure(what, said)
    }
}

/// Whether the remote shell may have got its input from an ssh that has ended with this code and these words.
pub(crate) fn may_have_delivered(exit_code: i32, said: &str) -> bool {
    /// ssh's own failures end with 255, and its death by a signal with more than this.
    const SIGNALLED: i32 = 128;
    const BEFORE_LOGIN: [&str; 7] = [
        "ssh: connect to host",
        "ssh: Could not resolve",
        "kex_exchange_identification",
        "banner exchange",
        "Host key verification failed",
        "Permission denied (",
        "bad configuration options",
    ];
    exit_code > SIGNALLED && !BEFORE_LOGIN.iter().any(|sign| said.contains(sign))
}
