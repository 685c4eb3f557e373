//! What the person's logins can be lent for. The login itself never enters the walls.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

/// No field holds a secret: a URL comes without its password, and a key is named by its public part.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "to", rename_all = "snake_case")]
pub(crate) enum Lending {
    Fetch {
        remote: String,
    },
    /// Making this branch, or moving it forward.
    Push {
        remote: String,
        branch: String,
    },
    /// Any other push, such as a forced one, a deletion or a tag.
    ChangeRefs {
        remote: String,
        /// In a few words, such as "force-push main".
        changes: String,
    },
    /// Signing git's commits and tags.
    Sign {
        kind: KeyKind,
        key: String,
    },
    ReadRegistry {
        url: String,
    },
    /// Any request that may change a registry.
    Publish {
        url: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum KeyKind {
    Ssh,
    Gpg,
}

impl Lending {
    /// Whether a yes can last, and so be a grant.
    pub(crate) fn can_be_granted(&self) -> bool {
        !matches!(self, Self::ChangeRefs { .. } | Self::Publish { .. })
    }

    /// Whether `once` covers this one use, and not the rest of the command.
    pub(crate) fn is_asked_each_time(&self) -> bool {
        !self.can_be_granted() || matches!(self, Self::Push { .. })
    }

    pub(crate) fn needs_network(&self) -> bool {
        !matches!(self, Self::Sign { .. })
    }

    /// For the audit log and spans.
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Fetch { .. } => "fetch",
            Self::Push { .. } | Self::ChangeRefs { .. } => "push",
            Self::Sign { .. } => "sign",
            Self::ReadRegistry { .. } => "read_registry",
            Self::Publish { .. } => "publish",
        }
    }
}

impl Display for KeyKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ssh => "ssh",
            Self::Gpg => "gpg",
        })
    }
}

/// It starts with a verb.
impl Display for Lending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fetch { remote } => write!(f, "fetch from {remote}"),
            Self::Push { remote, branch } => write!(f, "push {branch} to {remote}"),
            Self::ChangeRefs { remote, changes } => write!(f, "{changes} at {remote}"),
            Self::Sign { kind, key } => {
                write!(f, "sign commits and tags with the {kind} key {key}")
            }
            Self::ReadRegistry { url } => write!(f, "read the registry {url}"),
            Self::Publish { url } => write!(f, "publish to {url}"),
        }
    }
}
