//! mcp-wezterm: real, policed terminals for AI agents. One binary is the server, the hosts and the viewers.
//!
//! Imports point down this list only. docs/architecture.md tells how the parts work together.
//!
//! | Module | Job |
//! |---|---|
//! | [`cli`] | One file for each subcommand |
//! | [`mcp`] | Tools, schemas, lenient arguments, rendering |
//! | [`actors`] | Supervisor, session, policy, confirm, persistence |
//! | [`host`] | The process that owns a terminal, its protocol, and the viewer |
//! | [`wezterm`], [`ssh`], [`sandbox`], [`dialog`], [`state`] | One outside thing each |
//! | [`policy`] | Shell text and a profile in, a verdict out |
//! | [`output`] | Cleaning, the log, and reading it |
//! | [`config`], [`telemetry`], [`environment`], [`error`], [`text`], [`clock`], [`random`] | What all may use |

mod actors;
mod cli;
mod clock;
mod config;
mod dialog;
mod environment;
mod error;
mod keeper;
mod mcp;
mod output;
mod policy;
mod random;
mod sandbox;
mod ssh;
mod state;
mod sys;
mod telemetry;
mod text;
mod wezterm;

/// Runs the command line. It is public for the binary's sake, and is no interface for other crates.
#[doc(hidden)]
pub fn run() -> std::process::ExitCode {
    cli::run()
}
