//! Paths as they are on the disk: following symlinks, and finding what a pattern matches.

mod compare;
mod find;
mod links;
mod name;
mod new_files;
mod settings;

pub(crate) use compare::{Compare, is_below, order};
pub(crate) use find::find;
pub(crate) use links::{Step, follow_links, links_and_target, real};
pub(crate) use name::{stable_hash, stable_name};
pub(crate) use settings::{SettingsFolders, config_folders};

pub(crate) use new_files::{NEW_FILE_PREFIX, is_named_like_a_file};
