//! Lists what each protected path has held since the person last changed it themselves.
//!
//! Each change that a keeper makes is a line: hashes of the path, of its old content and of its new one.

use std::path::Path;

use ring::digest::SHA256;

use super::ledger::Ledger;
use super::objects::digest;
use super::versions::git_mode;
use crate::sandbox::file_edits::Entry;

/// A longer list is begun anew.
const MAX_BYTES: u64 = 1 << 20;

/// A protected path, by its name in a project.
pub(super) struct Had<'a> {
    pub(super) ledger: &'a Ledger,
    pub(super) project: &'a Path,
    pub(super) name: &'a Path,
}

impl Had<'_> {
    /// If this fails, the person is asked when git wants to go back.
    pub(super) fn note(&self, from: &Entry, to: &Entry) -> Option<()> {
        let line = format!("{} {} {}\n", self.key(), mark(from)?, mark(to)?);
        let list = self.ledger.file(self.project, "had").ok()?;
        self.ledger.add_or_restart(&list, &line, MAX_BYTES).ok()
    }

    /// Whether keepers alone have taken the path from `wanted` to what it holds `now`.
    pub(super) fn leads_back(&self, now: &Entry, wanted: &Entry) -> bool {
        mark(wanted).is_some_and(|it| self.earlier(now).contains(&it))
    }

    /// A test of whether an entry is what the person left there. None if the path still holds that `now`.
    pub(super) fn left_by_person(&self, now: &Entry) -> Option<impl Fn(&Entry) -> bool + use<>> {
        let first = self.earlier(now).pop()?;
        Some(move |entry: &Entry| mark(entry).as_ref() == Some(&first))
    }

    /// The marks of what the path has held on its way to `now`, latest first.
    fn earlier(&self, now: &Entry) -> Vec<String> {
        let list = (self.ledger.file(self.project, "had")).and_then(std::fs::read_to_string);
        let (Ok(list), Some(now)) = (list, mark(now)) else {
            return Vec::new();
        };
        let (key, mut at) = (self.key() + " ", &*now);
        let changes = list.lines().rev();
        let changes = changes.filter_map(|it| it.strip_prefix(&key)?.split_once(' '));
        let chain = changes
            .map_while(|(from, to)| (to == std::mem::replace(&mut at, from)).then_some(from));
        chain.map(String::from).collect()
    }

    fn key(&self) -> String {
        digest(&SHA256, &[self.name.as_os_str().as_encoded_bytes()])
    }
}

fn mark(entry: &Entry) -> Option<String> {
    let mode = match entry {
        Entry::Folder => return None,
        Entry::Absent => "absent",
        _ => git_mode(entry).unwrap_or("open to all"),
    };
    Some(digest(&SHA256, &[mode.as_bytes(), &[0], entry.bytes()]))
}
