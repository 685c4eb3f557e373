//! Why nothing was signed. A program's own words may hold a secret, so they only choose among these.

use std::io;

use crate::sandbox::lending::outside::OutsideError;

const LOCKED: [&str; 7] = [
    "passphrase",
    "pinentry",
    "inappropriate ioctl",
    "/dev/tty",
    "cancelled",
    "batchmode",
    "timeout",
];
const NO_KEY: [&str; 7] = [
    "no secret key",
    "unusable secret key",
    "no private key",
    "couldn't load",
    "couldn't find key",
    "no such file",
    "agent socket",
];

/// Each is a clause.
#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("the person's key signs only a well-formed git commit or tag")]
    NotAnObject,
    #[error("{0} is not a key that is lent")]
    NotAKeyFile(String),
    #[error("`{0}` does not name one gpg key")]
    VagueKey(String),
    #[error("this is not one signature of a kind that git makes")]
    NotASignature,
    #[error("nothing was signed, since {0}")]
    Refused(String),
    #[error("the key {key} is locked, and its passphrase cannot be typed here")]
    Locked { key: String, way: String },
    #[error("the key {0} is locked or lies in an ssh-agent, and the server knows of no agent")]
    NoAgent(String),
    #[error("the person's {0} does not have the key {1}")]
    NoKey(String, String),
    #[error("git has no ssh key to sign with")]
    NoDefaultKey,
    #[error("the person's signing program {0} lies where agents can write")]
    AgentsProgram(String),
    #[error("the person's {0} failed: {1}")]
    Program(String, String),
    #[error(transparent)]
    Outside(#[from] OutsideError),
    #[error("cannot prepare the signature: {0}")]
    System(#[from] io::Error),
}

impl Failure {
    /// It follows "To go on,". Empty if only an unconfined command would do.
    pub(super) fn way(&self) -> String {
        match self {
            Self::NotAnObject | Self::NotASignature => "",
            Self::NotAKeyFile(_) => "use a key in ~/.ssh, or have the person name this one as user.signingKey and keep it where agents cannot write",
            Self::VagueKey(_) => "give the key's id or its e-mail address",
            Self::Refused(_) => "have the person allow it when they are asked",
            Self::Locked { way, .. } => {
                return format!("have the person unlock it in their own terminal with `{way}`");
            }
            Self::NoAgent(_) => "have the person load it with `ssh-add`, pass SSH_AUTH_SOCK in their MCP client's settings, and start the server again",
            Self::NoKey(..) => "have the person check user.signingKey, and that the key is loaded",
            Self::NoDefaultKey => "have the person set user.signingKey, or load the key that their global gpg.ssh.defaultKeyCommand is to find",
            Self::AgentsProgram(_) => "have the person move it out of the projects, and name it in their global git configuration",
            Self::Program(..) | Self::Outside(_) | Self::System(_) => "have the person try a signed commit in their own terminal",
        }
        .into()
    }
}

pub(super) fn is_locked(stderr: &str) -> bool {
    says_any(stderr, &LOCKED)
}

pub(super) fn lacks_key(stderr: &str) -> bool {
    says_any(stderr, &NO_KEY)
}

fn says_any(stderr: &str, phrases: &[&str]) -> bool {
    let said = stderr.to_lowercase();
    phrases.iter().any(|phrase| said.contains(phrase))
}
