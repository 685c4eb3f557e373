//! The MCP side. The server decodes a call's arguments, calls its tool, and renders the result.

mod arguments;
mod elicit;
mod instructions;
mod lines;
mod outbox;
mod render;
mod schema;
mod server;
mod transport;

pub(crate) use server::Server;
pub(crate) use transport::Stdio;
