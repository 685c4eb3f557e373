//! What a call asks permission for, the verdict on it, and the question that may be left to ask.

mod answers;
pub(crate) mod assess;
mod call;
mod changed_code;
mod columns;
mod feed;
mod judge;
mod kinds;
mod needs;
mod opening;
mod own_project;
mod page;
pub(crate) mod projects;
mod prompt;
pub(crate) mod proposal;
mod resolved;
mod subject;
pub(crate) mod zenity;

pub(crate) use call::{AskingClient, Call, Elicitation};
pub(crate) use own_project::OwnProject;
pub(crate) use prompt::{Answer, INTERACTIVE, Prompt};
