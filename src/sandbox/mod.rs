//! The walls around a profile's commands, whatever those are. docs/security.md says what each stops.
//!
//! A keeper makes a [`Sandbox`] of a call's [`Permissions`](crate::permissions::Permissions), and starts
//! commands in it. What else the sandbox needs to know, the keeper tells it through [`Lookups`].
//!
//! | File | Job |
//! |---|---|
//! | `layout` | Which paths can be read and written, with `toolchains`, `git`, `git_copies`, `storage` and `links` |
//! | `home`, `settings`, `copies`, `scrub`, `gradle`, `merge` | A project's own home, and the person's settings in it without their secrets |
//! | `restrictions` | Which paths in those are hidden or protected right now, with `env_files` |
//! | `rules` | Landlock, which needs no privilege, and holds on its own |
//! | `namespace`, `mounts` | The command's own view of the files, where the system allows one |
//! | `guard`, `guarding` | The system calls that the keeper judges: connections, signals, protected paths |
//! | `network` | Which hosts can be reached, and the proxy |
//! | `registries` | The person's logins for package registries, which the proxy adds |
//! | `want`, `questions`, `file_edits` | What a running command needs a yes for, and the wait for that |
//! | `lending` | Using the person's logins for a command that cannot read them |
//! | `writable` | The same walls for an undo that an agent asks for |
//! | `note`, `refusals`, `ways`, `search_paths` | Telling an agent which wall it has met, and the way on |
//! | `home_notes`, `landings` | Telling it where its files really are |
//! | `system`, `shortcomings`, `trial` | What this system can enforce, and what it cannot |

mod copies;
mod env_files;
mod file_edits;
mod git;
mod git_arrivals;
mod git_control;
mod git_copies;
mod git_indexes;
mod git_proxies;
mod git_question;
mod git_reading;
mod git_remotes;
mod git_restoring;
mod gradle;
mod guard;
mod guarding;
mod home;
mod home_notes;
mod landings;
mod layout;
mod lending;
mod links;
mod lookups;
mod merge;
mod met;
mod mounts;
mod namespace;
mod network;
mod note;
mod questions;
mod refusals;
mod registries;
mod restrictions;
mod rules;
mod scrub;
mod search_paths;
mod settings;
mod shortcomings;
mod storage;
mod system;
#[cfg(test)]
mod tests;
mod toolchains;
mod trial;
mod walls;
mod want;
mod ways;
mod writable;

pub(crate) use file_edits::{FileEdits, Setback};
pub(crate) use git_question::{GitChange, Occasion};
pub(crate) use guard::Screen;
pub(crate) use layout::toolchain_folders;
pub(crate) use lending::{prune_relays, run_stand_in};
pub(crate) use lookups::{Borrower, Lookups, Neighbour};
pub(crate) use note::{Ending, without_advice};
pub(crate) use questions::{Notice, Questions, Ruling};
pub(crate) use shortcomings::shortcomings;
pub(crate) use system::kernel_abi;
pub(crate) use trial::try_workspace;
pub(crate) use walls::{OwnPaths, Sandbox};
pub(crate) use want::{Loan, Want};
pub(crate) use writable::WritablePaths;
