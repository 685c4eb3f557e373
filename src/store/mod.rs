//! What is kept on disk. docs/architecture.md describes the formats.

pub(crate) mod activity;
mod agent_writable;
pub(crate) mod agents;
pub(crate) mod archive;
pub(crate) mod audit;
pub(crate) mod disk;
mod echoes;
mod files;
mod folder;
pub(crate) mod grants;
mod intervention;
pub(crate) mod pauses;
pub(crate) mod questions;
pub(crate) mod reserve;
pub(crate) mod runs;
mod saved;
mod session_folder;
mod shares;
mod status;
mod status_file;
pub(crate) mod strays;
pub(crate) mod tabs;
pub(crate) mod written;

pub(crate) use agent_writable::AgentWritableDirs;
pub(crate) use folder::StateFolder;
pub(crate) use intervention::{Act, Intervention};
pub(crate) use saved::{Changes, Saved, load_saved, store_saved};
pub(crate) use session_folder::{SessionFolder, Stream};
pub(crate) use status::{
    Interruption, Kind, Pane, Phase, ReportedStatus, Run, SessionId, SessionInfo, Status, TraceIds,
};
pub(crate) use status_file::{StatusFile, StatusProbe, StatusWriter};
