//! The matcher for `HIDDEN_ENV` and `PASS_ENV`.

use serde::{Deserialize, Serialize};

use super::paths::{MAX_NAME_BYTES, name_matches};

/// The environment variables that commands do not get. Case does not matter.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HiddenVariables {
    hidden: Vec<String>,
    passed: Vec<String>,
}

impl HiddenVariables {
    pub fn new(hidden: &[String], passed: &[String]) -> Self {
        let in_capitals = |all: &[String]| all.iter().map(|one| one.to_ascii_uppercase()).collect();
        Self {
            hidden: in_capitals(hidden),
            passed: in_capitals(passed),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.hidden.is_empty()
    }

    /// Whether either list has `name`, so that the person takes it for a secret.
    pub(crate) fn names(&self, name: &str) -> bool {
        let name = name.to_ascii_uppercase();
        (self.hidden.iter().chain(&self.passed)).any(|pattern| name_matches(pattern, &name))
    }

    /// Whether a confined command gets this variable without the logins in its URLs.
    pub(crate) fn loses_logins(&self, name: &str) -> bool {
        let name = name.to_ascii_uppercase();
        let is_passed = self
            .passed
            .iter()
            .any(|pattern| name_matches(pattern, &name));
        !self.is_empty() && (name.len() > MAX_NAME_BYTES || !is_passed)
    }

    pub(crate) fn holds(&self, name: &str) -> bool {
        let name = name.to_ascii_uppercase();
        let among = |all: &[String]| all.iter().any(|pattern| name_matches(pattern, &name));
        // Any wildcard counts as matching a name that is too long to compare.
        among(&self.hidden) && (name.len() > MAX_NAME_BYTES || !among(&self.passed))
    }
}
