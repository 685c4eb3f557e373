//! `mcp-wezterm changes`, `diff` and `undo`.

pub(super) mod diff;
pub(super) mod list;
pub(super) mod select;
pub(super) mod undo;
