//! Lends the person's logins to a workspace's commands, which never see them. docs/logins.md has the rules.
//!
//! Inside the walls, this binary stands in for a program that would need a login. It tells the keeper
//! what is wanted. The keeper asks the person, and has their own program do the work outside the walls.
//!
//! | File | Job |
//! |---|---|
//! | `lender` | The grant or question for each use, and its record |
//! | `stand_in`, `stand_ins` | What a stand-in is; the list of them, and their place inside the walls |
//! | `channel`, `desk` | A stand-in's connection to its keeper, and the keeper's end of it |
//! | `outside` | Running the person's own programs |
//! | `git` | Fetch and push |
//! | `signing` | The stand-in for gpg and ssh-keygen |
//! | `variables` | What commands find in their environment, git's settings included |

mod channel;
mod desk;
mod git;
mod lender;
mod outside;
mod signing;
mod stand_in;
mod stand_ins;
mod variables;

pub(super) use channel::is_keepers_address;
pub(super) use desk::let_in;
pub(super) use git::lfs_refusal;
pub(crate) use git::prune_relays;
pub(crate) use lender::Lender;
pub(super) use stand_ins::StandIns;
pub(crate) use stand_ins::run_stand_in;
pub(super) use variables::Variables;
