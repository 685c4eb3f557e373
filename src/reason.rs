//! What the person tells an agent when they refuse it something, or stop it.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::text::inert;

/// Never over [`Self::MAX_CHARS`], whatever it was read from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String")]
pub(crate) struct PersonsReason(Box<str>);

#[derive(Debug, thiserror::Error)]
#[error(
    "a reason has at most {} characters. Shorten it, and say the rest in the agent's own window",
    PersonsReason::MAX_CHARS
)]
pub(crate) struct TooLong;

impl PersonsReason {
    pub(crate) const MAX_CHARS: usize = 500;

    /// For an argument, which is not to be cut in silence.
    pub(crate) fn parse(text: &str) -> Result<Self, TooLong> {
        let fits = text.trim().chars().count() <= Self::MAX_CHARS;
        fits.then(|| text.to_owned().into()).ok_or(TooLong)
    }

    pub(crate) fn unless_blank(self) -> Option<Self> {
        (!self.0.is_empty()).then_some(self)
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// What follows a clause such as "the person said no".
    pub(crate) fn clause(reason: Option<&Self>) -> String {
        reason.map_or(String::new(), |it| format!(", and gave this reason: {it}"))
    }
}

impl From<String> for PersonsReason {
    fn from(text: String) -> Self {
        Self(text.trim().chars().take(Self::MAX_CHARS).collect())
    }
}

/// In quotes, on one line, and inert.
impl Display for PersonsReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", inert(&self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_reason_is_cut_and_shown_inert() {
        let stored = serde_json::json!(format!(" a\n\x1b{}", "é".repeat(9000)));
        let reason: PersonsReason = serde_json::from_value(stored).unwrap();
        assert_eq!(reason.as_str().chars().count(), PersonsReason::MAX_CHARS);
        assert!(reason.to_string().starts_with("\"a⏎<U+001B>é"));
    }
}
