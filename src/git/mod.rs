//! Reads git's files. It never runs git, since a repository's settings can make git run anything.

mod config;
mod entries;
mod index;
mod project;
mod settings;

pub(crate) use config::{Config, Setting, global_files, parse_settings};
pub(crate) use entries::{has_same_entries, merge_indexes};
pub(crate) use index::Index;
pub(crate) use project::{common_git_folder, own_git_folder, project_around, worktrees};
pub(crate) use settings::{Settings, SettingsError, global_ignores};
