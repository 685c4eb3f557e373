//! The confirm actor, and the questions that it owns.

pub(super) mod actor;
pub(super) mod question;
