//! A change to git's configuration, as the person is asked about it.

use std::fmt::{self, Display};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::git::Concern;
use crate::secrets::without_logins;

/// A yes must not cover what nobody would read.
const MAX_SHOWN_BYTES: usize = 8192;
const MAX_NAMED_KEYS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Occasion {
    /// The file is written.
    Change,
    /// The file exists, and git would begin to read it at this path.
    Arrival,
    /// The repository is added to an index, so that `git status` runs git in it.
    Staging,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct GitChange {
    pub(crate) occasion: Occasion,
    pub(crate) path: String,
    /// Some of them, for a note or a log. Values may be secret, and are only shown to the person.
    pub(crate) keys: String,
    /// Each is a value that goes, after `-`, or one that comes, after `+`.
    pub(crate) lines: Vec<String>,
}

impl GitChange {
    pub(super) fn new(occasion: Occasion, path: &Path, concerns: &[Concern]) -> Self {
        let clean = |text: &str| without_logins(text).unwrap_or_else(|| text.into());
        let mut lines = Vec::new();
        for Concern { key, old, new } in concerns {
            lines.extend(old.iter().map(|value| clean(&format!("- {key} = {value}"))));
            lines.extend(new.iter().map(|value| format!("+ {key} = {value}")));
        }
        let mut keys = Vec::from_iter(
            concerns
                .iter()
                .take(MAX_NAMED_KEYS)
                .map(|it| clean(&it.key)),
        );
        keys.extend((concerns.len() > MAX_NAMED_KEYS).then(|| "and more".into()));
        Self {
            occasion,
            path: path.to_string_lossy().into(),
            keys: keys.join(", "),
            lines,
        }
    }

    pub(super) fn can_be_shown(&self) -> bool {
        self.lines.iter().map(String::len).sum::<usize>() <= MAX_SHOWN_BYTES
    }
}

impl Display for GitChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, keys, .. } = self;
        match self.occasion {
            Occasion::Change => write!(f, "a change to {keys} in {path}"),
            Occasion::Arrival => write!(f, "a repository at {path} that sets {keys}"),
            Occasion::Staging => write!(f, "the staging of {path}, a repository that sets {keys}"),
        }
    }
}
