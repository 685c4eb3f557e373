//! Reads git's files. It never runs git, since a repository's settings can make git run anything.

mod config;
mod project;

pub(crate) use config::Config;
pub(crate) use project::{own_git_folder, project_around, worktrees};
