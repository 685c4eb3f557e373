//! mcp-wezterm: real, policed terminals for AI agents. One binary is the server, the keepers and the viewers.
//!
//! Imports point down this list only. docs/architecture.md tells how the parts work together.
//!
//! | Module | Job |
//! |---|---|
//! | [`cli`] | One file for each subcommand, and the viewer |
//! | [`mcp`] | The protocol: lenient arguments, rendering, elicitation, the transport |
//! | [`tools`] | One file for each tool |
//! | [`actors`] | Supervisor, session, policy, confirm, persistence, WezTerm, ssh |
//! | [`approval`] | What a call asks permission for, the questions, and the ways to ask them |
//! | [`keeper`] | The process that owns a terminal, and its protocol |
//! | [`wezterm`], [`ssh`], [`login`], [`sandbox`], [`store`] | One outside thing each |
//! | [`policy`], [`output`] | Shell text and a profile in, a verdict out; cleaning, the log, and reading it |
//! | [`undo`] | Recording what commands do to files, and taking it back |
//! | [`secrets`] | Finding the secrets around a command, and masking them |
//! | [`git`], [`paths`] | Git's files and the project around a folder; symlinks, and what a pattern matches |
//! | [`permissions`] | What a profile lets a call do, and what the person has granted |
//! | [`environment`], [`editors`], [`config`], [`telemetry`] | What the server takes from outside at its start |
//! | [`background`] | Work that is done off the runtime's thread |
//! | [`sys`] | The calls that are particular to Linux |
//! | [`error`], [`reason`], [`text`], [`clock`], [`random`] | What all may use |

mod actors;
mod approval;
mod background;
mod cli;
mod clock;
mod config;
mod editors;
mod environment;
mod error;
mod git;
mod keeper;
mod login;
mod mcp;
mod output;
mod paths;
mod permissions;
mod policy;
mod random;
mod reason;
mod sandbox;
mod secrets;
mod ssh;
mod store;
mod sys;
mod telemetry;
mod text;
mod tools;
mod undo;
mod wezterm;

/// What the benchmarks and fuzz targets use. It may change in any release.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    pub use crate::output::{Cleaner, LogReader, LogWriter, Scanner, page};
    pub use crate::permissions::{HiddenVariables, PathSet, Permissions};
    pub use crate::policy::{
        Dialect, Place, Request, Rules, Verdict, deny_listed, is_complete, judge,
    };
}

/// Runs the command line. It is public for the binary's sake, and is no interface for other crates.
#[doc(hidden)]
pub fn run() -> std::process::ExitCode {
    cli::run()
}

/// A child has copies of all open files until it has started its program. Tests share this while they
/// run one, and hold it alone while they count on a file being closed: to free its lock, or to run it.
#[cfg(test)]
static CHILDREN: std::sync::RwLock<()> = std::sync::RwLock::new(());
