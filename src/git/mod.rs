//! Reads git's files. It never runs git, since a repository's settings can make git run anything.

mod config;
mod entries;
mod extensions;
mod index;
mod keys;
mod objects;
mod project;
mod refs;
mod settings;
mod vetting;

pub(crate) use config::{Config, Setting, global_files, parse_settings};
pub(crate) use entries::{
    has_same_entries, merge_indexes, remembered_ids, shared_part, staged_ids, stays_in_tree,
    submodule_names, tracked_names, whole_index, without_caches,
};
pub(crate) use index::Index;
pub(crate) use objects::{hex, loose_object, packed_ids, strike_packed};
pub(crate) use project::{
    common_git_folder, linked_git_folder, own_git_folder, project_around, worktrees,
};
pub(crate) use refs::{
    leading_ids, packed_refs, packed_value, packed_without, reflog_without, symbolic_target,
};
pub(crate) use settings::{Settings, SettingsError, global_ignores};
pub(crate) use vetting::{Branch, Concern, Facts, concerns};
