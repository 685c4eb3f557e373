//! WezTerm, through `wezterm cli`. It only shows things: no command or read waits for it.

mod adopted;
mod captions;
mod cli;
mod discover;
mod front;
mod hold;
mod jobs_pane;
mod marks;
mod restore;
mod short_names;
mod signs;
mod tabs;
mod x11;

pub(crate) use adopted::{AdoptedPane, Before, Capture};
pub(crate) use captions::{Content, keep_titled};
pub(crate) use cli::{Instance, Listed};
pub(crate) use discover::why_unusable;
pub(crate) use front::{bring_forward, jump_to};
pub(crate) use hold::KeyHold;
pub(crate) use jobs_pane::Feed;
pub(crate) use restore::{Turn, keep_restoring, open_lost, open_missing, shown_in, tab_of};
pub(crate) use signs::Caption;
pub(crate) use tabs::{VIEWER_PATIENCE, Wezterm, leave_program_link};
