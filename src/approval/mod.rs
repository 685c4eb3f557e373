//! The question that a person is asked, and the desktop dialog that asks it.

mod access;
mod answers;
mod columns;
mod feed;
mod page;
mod prompt;
mod summary;
pub(crate) mod zenity;

pub(crate) use prompt::{Answer, INTERACTIVE, Prompt, Subject};
pub(crate) mod assess;
mod call;
mod judge;
pub(crate) mod projects;
pub(crate) mod proposal;
pub(crate) use call::{AskingClient, Call, Elicitation};
