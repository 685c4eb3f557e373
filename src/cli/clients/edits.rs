//! What `init` changed in one file, in steps that can each be taken back.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::client::{Client, NAME};
use super::document::{Document, DocumentError};
use super::entry::{COMMAND_LINE, runs_this_program};

/// Part of the record's format. `keys` lead to a setting from the top of its file.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(super) enum Edit {
    /// A table or list that was not there.
    Made { keys: Vec<String> },
    /// `before` is the old value's text, with its comments. `after` is null for one that was removed.
    Set {
        keys: Vec<String>,
        before: Option<String>,
        after: Value,
    },
    /// One more element of a list.
    Added { keys: Vec<String>, element: Value },
}

/// What could not be taken back as it was added.
#[derive(Default)]
pub(super) struct Remarks {
    /// The settings that the person has changed since, and that therefore stay.
    pub(super) kept: Vec<String>,
    /// Whether the entry held settings that are not on record. They went with it.
    pub(super) entry_had_more: bool,
}

impl Edit {
    pub(super) fn keys(&self) -> Vec<&str> {
        let (Self::Made { keys } | Self::Set { keys, .. } | Self::Added { keys, .. }) = self;
        keys.iter().map(String::as_str).collect()
    }

    /// Returns false if the person has given the setting another value since.
    fn take_back(&self, document: &mut Document) -> Result<bool, DocumentError> {
        let keys = self.keys();
        match self {
            Self::Made { .. } if document.is_empty_at(&keys) => document.remove(&keys)?,
            Self::Made { .. } => {}
            Self::Added { element, .. } => document.exclude(&keys, element)?,
            Self::Set { before, after, .. } if document.get(&keys) != *after => {
                return Ok(document.source(&keys) == *before);
            }
            // Cursor reads none of the person's hooks without it.
            Self::Set { .. } if keys == ["version"] && !document.get(&["hooks"]).is_null() => {}
            Self::Set { before, .. } => match before {
                Some(source) => document.restore(&keys, source)?,
                None => document.remove(&keys)?,
            },
        }
        Ok(true)
    }
}

/// The steps from `old` to `new`.
pub(super) fn between(old: &Document, new: &Document) -> Vec<Edit> {
    let mut edits = Vec::new();
    compare(old, &[], &old.get(&[]), &new.get(&[]), &mut edits);
    edits
}

fn compare(document: &Document, path: &[&str], old: &Value, new: &Value, edits: &mut Vec<Edit>) {
    if old == new {
        return;
    }
    let keys = || path.iter().map(|&key| key.into()).collect();
    let old_list = old.as_array().map_or(&[][..], Vec::as_slice);
    let has_grown = match new {
        Value::Object(_) => old.is_null() || old.is_object(),
        Value::Array(list) if !is_command_line(path) => {
            (old.is_null() || old.is_array()) && list.starts_with(old_list)
        }
        _ => false,
    };
    if !has_grown {
        return edits.push(Edit::Set {
            keys: keys(),
            before: document.source(path),
            after: new.clone(),
        });
    }
    if old.is_null() && !path.is_empty() {
        edits.push(Edit::Made { keys: keys() });
    }
    let added = new.as_array().into_iter().flatten().skip(old_list.len());
    edits.extend(added.map(|element| Edit::Added {
        keys: keys(),
        element: element.clone(),
    }));
    let old_keys = old.as_object().into_iter().flat_map(|all| all.keys());
    let new_keys = new.as_object().into_iter().flat_map(|all| all.keys());
    for key in new_keys.chain(old_keys.filter(|key| new.get(key).is_none())) {
        let inner = [path, &[key.as_str()]].concat();
        compare(document, &inner, &old[key], &new[key], edits);
    }
}

fn is_command_line(keys: &[&str]) -> bool {
    keys.last().is_some_and(|key| COMMAND_LINE.contains(key))
}

/// Takes `edits` back, the newest first. No half of an entry stays, since no client could start that.
pub(super) fn take_back(
    client: Client,
    edits: &[Edit],
    document: &mut Document,
) -> Result<Remarks, DocumentError> {
    let entry = [client.servers_key(), NAME];
    let makes_entry = |edit: &Edit| matches!(edit, Edit::Made { .. }) && edit.keys() == entry;
    let (mut trial, mut is_changed) = (document.copy()?, false);
    let starts_it = |edit: &&Edit| is_command_line(&edit.keys());
    for edit in edits.iter().rev().filter(starts_it) {
        is_changed |= !edit.take_back(&mut trial)?;
    }
    let is_made = edits.iter().any(makes_entry) && runs_this_program(&document.get(&entry));
    let (is_persons, name) = (is_changed && !is_made, entry.join("."));
    let mut remarks = Remarks::default();
    for edit in edits.iter().rev() {
        let (keys, left) = (edit.keys(), document.get(&entry));
        let runs_another = !left["command"].is_null() && !runs_this_program(&left);
        if keys.starts_with(&entry) && left.is_null() {
            continue;
        }
        if (keys.starts_with(&entry) && is_persons) || (makes_entry(edit) && runs_another) {
            remarks.kept.push(name.clone());
        } else if makes_entry(edit) {
            remarks.entry_had_more |= !document.is_empty_at(&entry);
            remarks.kept.retain(|kept| !kept.starts_with(&name));
            document.remove(&entry)?;
        } else if !edit.take_back(document)? {
            remarks.kept.push(keys.join("."));
        }
    }
    remarks.kept.sort();
    remarks.kept.dedup();
    Ok(remarks)
}
