//! The actor tree.
//!
//! ```text
//! supervisor ─┬─ policy        rules and grants
//!             ├─ confirm       open questions, of which one is shown at a time
//!             ├─ persistence   the state file and the audit log
//!             ├─ wezterm       the WezTerm in use, its tabs, and the jobs pane
//!             ├─ ssh           the connections that jobs share
//!             ├─ keepers       the forker, and the spare keepers
//!             └─ session       one for each session, job and adopted pane
//! ```
//!
//! A tool finds its session through the supervisor, and sends it one message. What takes long is
//! done in a task, whose outcome comes back as a message. docs/architecture.md follows one call.

mod address;
mod agent;
mod authorizer;
mod confirm;
pub(crate) mod delivery;
mod keepers;
mod persistence;
mod policy;
mod runner;
mod services;
pub(crate) mod session;
mod ssh;
mod supervisor;
mod wezterm;

pub(crate) use services::Services;
pub(crate) use session::handle::SessionHandle;
pub(crate) use supervisor::actor::start;
pub(crate) use supervisor::handle::{Launch, Ready, WaitForSeveral, Workload};
pub(crate) use supervisor::selection::Selection;
