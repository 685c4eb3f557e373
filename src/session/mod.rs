//! What a session actor decides by. Nothing here sends a message or needs a live shell.

pub(crate) mod keys;
pub(crate) mod line;
pub(crate) mod output;
pub(crate) mod result;
mod returned;
pub(crate) mod search;
pub(crate) mod typing;
pub(crate) mod view;
pub(crate) mod wait;

#[cfg(test)]
mod tests;
