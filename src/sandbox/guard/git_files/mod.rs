//! Lets commands change git's configuration, in every repository of the project.
//!
//! A look at a file and the call that follows it are two steps. So no command writes such a file:
//! the keeper judges its own copy of the new bytes, and writes exactly those.
//!
//! | File | Job |
//! |---|---|
//! | `calls` | Which calls matter, and what becomes of each |
//! | `gate` | From a judgement to a question, a refusal or a write |
//! | `drafts` | A file that is written in place, as by `cp` and `tar` |
//! | `indexes` | An index, and a remote that is a file of its own |
//! | `worktrees` | Keeps git from pruning the person's worktrees |
//! | `state` | What is remembered between calls |

pub(super) mod calls;
pub(super) mod drafts;
pub(super) mod gate;
mod indexes;
pub(super) mod state;
mod worktrees;
