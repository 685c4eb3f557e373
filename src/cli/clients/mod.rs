//! Setting up MCP clients: `client-config` prints an entry, and `init` installs it.

mod client;
mod document;
mod entry;
pub(super) mod init;
pub(super) mod print;
mod program;
mod settings_file;

pub(super) use client::Client;
