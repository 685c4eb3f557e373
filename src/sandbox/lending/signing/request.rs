//! What the stand-in asks of its keeper, and the answer.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::call::SshCheck;
use crate::environment::variable;

pub(super) const NAME: &str = "git-signer";

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    SshSign {
        file: PathBuf,
        /// The file's text, if the command can read it.
        public_key: Option<String>,
        /// The command's own `SSH_AUTH_SOCK`.
        agent: Option<PathBuf>,
        object: Vec<u8>,
    },
    SshVerify {
        signers: PathBuf,
        signature: String,
        check: SshCheck,
        object: Vec<u8>,
    },
    SshDefaultKey,
    GpgSign {
        home: PathBuf,
        key: String,
        object: Vec<u8>,
    },
    GpgVerify {
        home: PathBuf,
        signature: String,
        object: Vec<u8>,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    /// It concerns keys of the command's own, so the real program is to run inside the walls.
    NotThePersons,
    Done {
        is_success: bool,
        stdout: String,
        stderr: String,
    },
}

impl Reply {
    pub(super) fn success(stdout: String, stderr: &str) -> Self {
        Self::Done {
            is_success: true,
            stdout,
            stderr: stderr.into(),
        }
    }
}

/// Where gpg would look for keys if this process ran it.
pub(super) fn gpg_home(home: &Path) -> PathBuf {
    variable("GNUPGHOME").map_or_else(|| home.join(".gnupg"), PathBuf::from)
}
