//! The person's own start files and settings, which the server has programs read outside any sandbox.

mod path;
mod screening;

pub(crate) use path::{command_path, keep_own_path, skipped_file};
pub(crate) use screening::{set_up, start_screened};
