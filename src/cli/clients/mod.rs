//! Setting up MCP clients: `client-config` prints an entry, `init` installs it, and `uninit` takes it back.

mod client;
mod cut;
mod document;
mod edits;
mod entry;
pub(super) mod init;
mod original;
mod own_shell;
pub(super) mod print;
mod program;
mod record;
mod report;
mod settings_file;
pub(super) mod standing;
pub(super) mod uninit;

pub(super) use client::Client;
