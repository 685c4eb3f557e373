//! The confirm actor, and the questions that it owns.

pub(super) mod actor;
pub(super) mod handle;
mod listing;
pub(super) mod pending;
pub(super) mod question;
