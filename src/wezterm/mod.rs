//! WezTerm, through `wezterm cli`. It only shows things: no command or read waits for it.

mod adopted;
mod cli;
mod discover;
mod jobs_pane;
mod tabs;

pub(crate) use adopted::{AdoptedPane, Capture};
pub(crate) use cli::{Instance, Listed};
pub(crate) use jobs_pane::Feed;
pub(crate) use tabs::Wezterm;
