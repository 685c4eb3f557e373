//! What a running command needs the person's yes for.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::file_edits::FileEdits;
use super::git_question::GitChange;
use super::refusals::Refusal;
use crate::permissions::{Allowed, Connection, Lending};
use crate::text::inert;
use crate::undo::{Shortage, Unsaved};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Want {
    Connection(Connection),
    /// To destroy files that cannot be saved for undo, of which this is the first.
    Unsaved(Unsaved),
    /// To give git settings that could run a program, or redirect a push.
    GitConfig(GitChange),
    /// To change protected files.
    Edit(FileEdits),
    Lending(Loan),
}

/// One use of one of the person's logins.
#[derive(Clone, Debug, Eq, Serialize, Deserialize)]
pub(crate) struct Loan {
    pub(crate) lending: Lending,
    /// Lines for the question, such as the commits of a push. A short question shows the first two.
    pub(crate) details: Vec<String>,
}

/// Other details make another question only where each use is asked about.
impl PartialEq for Loan {
    fn eq(&self, other: &Self) -> bool {
        self.lending == other.lending
            && (!self.lending.is_asked_each_time() || self.details == other.details)
    }
}

impl From<Lending> for Loan {
    fn from(lending: Lending) -> Self {
        let details = Vec::new();
        Self { lending, details }
    }
}

impl Want {
    /// Whether one answer settles both.
    pub(super) fn is_same_question(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Unsaved(_), Self::Unsaved(_))) || self == other
    }

    /// Whether a yes is used up by the call that asked.
    pub(super) fn is_asked_each_time(&self) -> bool {
        matches!(self, Self::Lending(loan) if loan.lending.is_asked_each_time())
    }

    /// What is held meanwhile, to follow "the sandbox holds".
    pub(crate) fn held(&self) -> String {
        match self {
            Self::Connection(to) => format!("a connection to {to}"),
            Self::Lending(loan) => format!("a request to {}", inert(&loan.lending.to_string())),
            Self::Edit(edits) => format!(
                "a change to the protected {}",
                crate::text::inert(&edits.to_string())
            ),
            Self::GitConfig(change) => crate::text::inert(&change.to_string()),
            Self::Unsaved(file) => format!("a change that could not be undone ({file})"),
        }
    }

    /// `why` is a clause, such as "the person said no".
    pub(super) fn refusal(&self, why: &str) -> Refusal {
        match self {
            Self::Connection(to) => Refusal::Network {
                to: match &to.program {
                    Some(program) => format!("{to}, where {program} listens"),
                    None => to.to_string(),
                },
                why: why.into(),
                way: format!("{}, or allow it if they are asked", add_to_allowed(to)),
            },
            Self::GitConfig(change) => Refusal::GitConfig {
what: format!("{change} (PROTECTED_PATHS; {why})"),
way: "do without that setting, pass it for one call with `git -c`, or set it with `git config` and have the person allow that".into(),
},
            Self::Lending(loan) => Refusal::Other {
                what: format!("the person's login to {} ({why})", loan.lending),
                way: "have the person allow it when they are asked".into(),
            },
            Self::Edit(edits) => Refusal::Other {
                what: format!("a change to {edits}, which is protected (PROTECTED_PATHS; {why})"),
                way: "have the person allow it when they are asked, or make the change themselves"
                    .into(),
            },
            Self::Unsaved(file) => {
                let room = match file.why {
                    Shortage::Limit(_) => {
                        "raise MAX_UNDO_MIB or run `mcp-wezterm prune --all`, or "
                    }
                    Shortage::Disk => "free disk space, or ",
                    Shortage::Paths | Shortage::Other(_) => "",
                };
                Refusal::Other {
                    what: format!("a change that could not be undone ({file}; {why})"),
                    way: format!("have the person {room}allow it when they are asked"),
                }
            }
        }
    }
}

/// As the audit log has it.
impl Display for Want {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Connection(to) => Allowed::Connection { to: to.clone() }.fmt(f),
            Self::Lending(loan) => write!(f, "use your login to {}", loan.lending),
            Self::Edit(edits) => write!(f, "change the protected {edits}"),
            Self::GitConfig(change) => write!(f, "allow {change}"),
            Self::Unsaved(file) => write!(f, "destroy files unsaved ({file})"),
        }
    }
}

pub(super) const OPEN_NETWORK: &str =
    "have the person set NETWORK: ask for this profile and start the server again";

/// The entry is exact, since a pattern would not cover a private address.
pub(super) fn add_to_allowed(to: &impl Display) -> String {
    format!("have the person add `{to}` to ALLOWED_DOMAINS and start the server again")
}
