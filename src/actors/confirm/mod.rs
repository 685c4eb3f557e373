//! The confirm actor, and the questions that it owns.

pub(super) mod actor;
mod asking;
pub(super) mod handle;
mod listing;
mod outside;
pub(super) mod pending;
pub(super) mod question;
