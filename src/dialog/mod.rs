//! The question that a person is asked, and the desktop dialog that asks it.

mod access;
mod answers;
mod columns;
mod feed;
mod page;
mod prompt;
mod summary;
pub(crate) mod zenity;

pub(crate) use prompt::{Answer, FirstAsker, INTERACTIVE, Prompt, Subject, programs_by_need};
