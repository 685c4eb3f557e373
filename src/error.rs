//! The errors that a tool call can end in.

use std::fmt::{self, Display};
use std::io;

use serde::{Deserialize, Serialize};

use crate::reason::PersonsReason;

/// The kind of failure. The names are part of the contract: callers branch on them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Code {
    InvalidArgument,
    TooLarge,
    UnknownSession,
    SessionEnded,
    Busy,
    Conflict,
    Denied,
    Declined,
    ConfirmPending,
    ConfirmTimeout,
    ConfirmUnavailable,
    WeztermUnavailable,
    SshFailed,
    LimitReached,
    StorageFailed,
    #[serde(other)]
    Internal,
}

impl Code {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::InvalidArgument => "invalid_argument",
            Self::TooLarge => "too_large",
            Self::UnknownSession => "unknown_session",
            Self::SessionEnded => "session_ended",
            Self::Busy => "busy",
            Self::Conflict => "conflict",
            Self::Denied => "denied",
            Self::Declined => "declined",
            Self::ConfirmPending => "confirm_pending",
            Self::ConfirmTimeout => "confirm_timeout",
            Self::ConfirmUnavailable => "confirm_unavailable",
            Self::WeztermUnavailable => "wezterm_unavailable",
            Self::SshFailed => "ssh_failed",
            Self::LimitReached => "limit_reached",
            Self::StorageFailed => "storage_failed",
            Self::Internal => "internal",
        }
    }

    /// `message` says what happened, and what to do next.
    pub(crate) fn because(self, message: impl Into<String>) -> Error {
        Error {
            code: self,
            message: message.into(),
            reason: None,
        }
    }
}

impl Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{code}: {message}")]
pub(crate) struct Error {
    pub(crate) code: Code,
    pub(crate) message: String,
    /// The person's, if they refused and gave one. The message has it too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) reason: Option<PersonsReason>,
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn with_reason(self, reason: Option<PersonsReason>) -> Self {
        Self { reason, ..self }
    }

    /// A file of the state folder could not be read or written.
    pub(crate) fn storage(doing: impl Display, cause: &io::Error) -> Self {
        if cause.kind() == io::ErrorKind::WouldBlock && cause.raw_os_error().is_none() {
            return Code::Busy.because(format!(
                "could not {doing}, since another process has it locked. Try again"
            ));
        }
        Self::exhausted(&doing, cause).unwrap_or_else(|| {
            Code::StorageFailed.because(format!(
                "could not {doing}: {cause}. Free disk space, or point STATE_FILE at a writable folder"
            ))
        })
    }

    /// A process, terminal or socket could not be set up.
    pub(crate) fn system(doing: impl Display, cause: &io::Error) -> Self {
        Self::exhausted(&doing, cause).unwrap_or_else(|| {
            Code::Internal.because(format!(
                "could not {doing}: {cause}. Try again; `mcp-wezterm doctor` checks the set-up"
            ))
        })
    }

    fn exhausted(doing: &impl Display, cause: &io::Error) -> Option<Self> {
        let limits = [libc::EMFILE, libc::ENFILE, libc::EAGAIN, libc::ENOMEM];
        limits.contains(&cause.raw_os_error()?).then(|| {
            Code::LimitReached.because(format!(
                "could not {doing}: {cause}. End some sessions, or raise the system's limit"
            ))
        })
    }
}
