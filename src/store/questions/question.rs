//! A question, and the answers to it.

use serde::{Deserialize, Serialize};

use crate::clock::Moment;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct OpenQuestion {
    pub(crate) id: String,
    pub(crate) agent: Option<String>,
    pub(crate) session: Option<String>,
    pub(crate) profile: String,
    /// One line, without any text that may be a password.
    pub(crate) summary: String,
    /// The whole question, as the dialog shows it.
    pub(crate) text: String,
    pub(crate) offers_always: bool,
    pub(crate) offers_remember: bool,
    pub(crate) asked_at: Moment,
    pub(crate) expires_at: Moment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reply {
    Once,
    Always,
    Remember,
    Deny,
}
