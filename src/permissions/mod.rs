//! What a profile lets a call do, and what the person has granted. Nothing here reads the disk.
//!
//! [`Permissions::resolve`] turns the configuration, a profile, the project and the grants into one
//! [`Permissions`] value. The verdict on a command's text, the sandbox, the note at a wall and
//! `doctor` all read that value, so they cannot disagree about what a key means.
//!
//! | File | Job |
//! |---|---|
//! | `resolve` | [`Permissions`], and how it follows from the configuration |
//! | `paths`, `hosts`, `variables` | The one matcher for each of these |
//! | `names`, `tree` | The names that are protected at any depth, and all protected paths compiled for the guard |
//! | `grant` | A person's yes: what it covers, where it holds, and how long it lasts |
//! | `lending` | What the person's logins can be lent for |
//! | `project` | What `$PROJECT` stands for |

mod grant;
mod hosts;
mod lending;
mod names;
mod paths;
mod project;
mod resolve;
mod tree;
mod variables;

pub(crate) use crate::config::Network;
pub(crate) use grant::{
    Allowed, CommandInput, Connection, Grant, Grants, Lifetime, OpenedPath, Scope,
};
pub(crate) use hosts::HostSet;
pub(crate) use lending::{KeyKind, Lending};
pub(crate) use names::{ProtectedNames, holds_dependencies};
pub use paths::PathSet;
pub(crate) use paths::{ANY_FOLDERS, MAX_NAME_BYTES, is_pattern, name_matches};
pub(crate) use project::Project;
pub use resolve::Permissions;
pub(crate) use resolve::{CallFacts, Machine, StatePaths};
pub(crate) use tree::{Hold, PathTree, Position};
pub use variables::HiddenVariables;
