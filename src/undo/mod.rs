//! Records what confined commands do to files, shows it, and takes it back. docs/undo.md has the promises.
//!
//! The guard tells a [`Journal`] about each call before the kernel carries it out, so nothing is
//! scanned or watched. All that one command did is a [`Change`]: for each path, what was there before
//! and after. A project's [`History`] lists changes, prints them as a [`Patch`], and makes the [`Plan`] of an undo.
//!
//! | File | Job |
//! |---|---|
//! | `state`, `format`, `summary` | What is at a path, how a change is stored, and its few-word form |
//! | `site`, `tree` | One project, and reading it without following a symlink |
//! | `git_paths`, `tracked`, `rebuildable`, `owned` | Which files are git's own, which it tracks, and which can be made again |
//! | `store`, `space`, `shelves`, `source` | The store's folders, its limit, saving content, and reading it back |
//! | `operation`, `journal`, `jobs`, `lock`, `recorder`, `saving`, `harmless`, `settle`, `finish` | From a trapped call to a finished change |
//! | `claims`, `claim_bytes` | How commands take turns at a path |
//! | `history`, `recent`, `versions`, `text` | Loading changes, finding a file's old content, and comparing lines |
//! | `patch`, `plan`, `structure`, `apply`, `writer` | The diff, and the three stages of an undo |
//! | `chosen`, `left`, `opened` | The steps that an undo takes, the files that it leaves, and the folders that it opens |
//! | `overlaps`, `outputs` | Files that several commands have written at once |
//! | `times` | The modification times that an undo gives |
//! | `env_files` | The old secrets that an agent's diff has masked |
//! | `git_notes`, `picture`, `git_refs`, `git_heads`, `git_objects` | What keeps a repository sound: refs by value, where `HEAD` is, and objects that are gone |

mod apply;
mod chosen;
mod claim_bytes;
mod claims;
mod env_files;
mod finish;
mod format;
mod git_heads;
mod git_notes;
mod git_objects;
mod git_paths;
mod git_refs;
mod harmless;
mod history;
mod jobs;
mod journal;
mod left;
mod lock;
mod opened;
mod operation;
mod outputs;
mod overlaps;
mod owned;
mod patch;
mod picture;
mod plan;
mod rebuildable;
mod recent;
mod recorder;
mod saving;
mod settle;
mod shelves;
mod site;
mod source;
mod space;
mod state;
mod store;
mod structure;
mod summary;
#[cfg(test)]
mod tests;
mod text;
mod times;
mod tracked;
mod tree;
mod versions;
mod writer;

pub(crate) use apply::{Edit, UndoError, Undone};
pub(crate) use format::{About, Author};
pub(crate) use history::{Change, History, Listed, Progress};
pub(crate) use journal::Journal;
pub(crate) use operation::Operation;
pub(crate) use overlaps::join_overlaps;
pub(crate) use patch::{Patch, PatchOptions};
pub(crate) use plan::{Plan, Request};
pub(crate) use recent::Recent;
pub(crate) use recorder::{Caller, Met};
pub(crate) use space::{Shortage, Trim, Unsaved};
pub(crate) use state::is_closed;
pub(crate) use store::Store;
pub(crate) use summary::{Brief, Verb};
pub(crate) use text::write_hunks;
