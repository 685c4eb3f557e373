//! A file's exact text from before `init`, for as long as nobody else has changed the file.

use std::path::Path;

use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use super::settings_file;
use crate::git::hex;

/// Part of the record's format. It holds hashes, since a client's file can be large and have secrets.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Original {
    /// Of the text before the first `init`.
    before: String,
    /// Of the text that the last `init` wrote.
    after: String,
}

impl Original {
    pub(super) fn new(text: &str) -> Self {
        Self {
            before: hash(text),
            after: hash(text),
        }
    }

    /// None if `old` is not what `init` left.
    pub(super) fn follow(self, old: &str, new: &str) -> Option<Self> {
        (self.after == hash(old)).then(|| Self {
            after: hash(new),
            ..self
        })
    }

    /// From a backup of `path`, if `present` is what `init` left there.
    pub(super) fn text(&self, path: &Path, present: &str) -> Option<String> {
        if self.after != hash(present) {
            return None;
        }
        let backups = settings_file::backups(path).into_iter();
        backups
            .filter_map(|backup| settings_file::read(&backup).ok())
            .find(|text| hash(text) == self.before)
    }
}

fn hash(text: &str) -> String {
    hex(digest(&SHA256, text.as_bytes()).as_ref())
}
