//! Lets a command change a protected file, if the content is the person's or the person says yes.
//!
//! The command never gets the real file. It writes a draft in memory, and its next trapped call, or its
//! end, is held until that draft is settled. The keeper then writes its own copy of the bytes, so what
//! the person saw is what reaches the disk. Until then the file has its old content, and a new one is empty.
//!
//! A name at the project's top that is removed and made again gets its read-only mount back at once in that
//! command, and in other running sessions at their next command.
//!
//! | File | Job |
//! |---|---|
//! | `desk` | The open drafts, and what has been refused in this command |
//! | `wish`, `calls` | What a call wants of a protected path, and how the keeper acts that out |
//! | `settle` | From a finished draft to the disk, by way of the question |
//! | `moving` | `git mv` to or from a protected path |
//! | `disk` | Reading and writing one path without following a symlink |
//! | `checkout`, `had` | What git may do unasked, and what a path has held since the person changed it |
//! | `undoing` | What an agent's undo may put back |
//! | `origins` | Whether content is the person's or a teammate's |
//! | `remotes` | What the remotes of a clone or submodule have |
//! | `fetches` | What a fetch without a lent login has brought |
//! | `merges` | Whether content is a merge of theirs |
//! | `ledger`, `arrival` | The objects that commands have added |
//! | `objects`, `versions`, `trees`, `history`, `reader` | Reading a repository |

pub(super) mod arrival;
pub(super) mod calls;
mod checkout;
pub(super) mod desk;
mod disk;
pub(super) mod fetches;
mod had;
mod history;
pub(in crate::sandbox) mod ledger;
mod merges;
pub(super) mod moving;
mod objects;
mod origins;
mod reader;
mod remotes;
pub(super) mod settle;
mod trees;
pub(in crate::sandbox) mod undoing;
mod versions;
pub(super) mod wish;
