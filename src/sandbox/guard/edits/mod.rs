//! Lets a command change a protected file, if the content is the person's or the person says yes.
//!
//! The command never gets the real file. It writes a draft in memory, and its next trapped call, or its
//! end, is held until that draft is settled. The keeper then writes its own copy of the bytes, so what
//! the person saw is what reaches the disk.
//!
//! | File | Job |
//! |---|---|
//! | `desk` | The open drafts, and what has been refused in this command |
//! | `wish`, `calls` | What a call wants of a protected path, and how the keeper acts that out |
//! | `settle` | From a finished draft to the disk, by way of the question |
//! | `disk` | Reading and writing one path without following a symlink |
//! | `origins` | Whose content it is, by `ledger`, `objects` and `history` |

pub(super) mod calls;
pub(super) mod desk;
mod disk;
mod history;
pub(super) mod ledger;
mod objects;
mod origins;
pub(super) mod settle;
pub(super) mod wish;
