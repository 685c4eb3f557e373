//! The session actor: one for each session or job, and a simpler one for each adopted pane.
//!
//! | File | Job |
//! |---|---|
//! | `handle` | What can be asked of it |
//! | `actor` | Hands each message to the part that it is for |
//! | `link` | The socket to the keeper, and the check of its version |
//! | `connection` | The state of that link, and who waits for each reply |
//! | `keeper_questions` | The keeper's questions about hosts that a command wants to reach |
//! | `inputs` | The queue of commands and typed input |
//! | `parked` | The callers that wait for output |
//! | `pane` | The session's WezTerm pane |
//! | `reporter` | Spans, audit records, saved cursors, the jobs pane |
//! | `shared` | What those parts share |
//! | `adopted`, `pane_input` | The actor of an adopted pane, and the record of what is typed there |
//! | `stray` | Whether a line at a prompt may be a password |

pub(super) mod actor;
pub(super) mod adopted;
mod connection;
pub(super) mod handle;
mod inputs;
mod keeper_questions;
pub(crate) mod keys;
mod line;
mod link;
mod output;
mod pane;
mod pane_input;
mod parked;
mod reporter;
pub(crate) mod result;
mod returned;
mod search;
mod shared;
mod stray;
#[cfg(test)]
mod tests;
mod typing;
pub(crate) mod view;
pub(crate) mod wait;
