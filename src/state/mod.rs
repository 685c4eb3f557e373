//! What is kept on disk. docs/architecture.md describes the formats.

pub(crate) mod audit;
mod folder;
mod saved;
mod status;
mod status_file;

pub(crate) use folder::{SessionFolder, StateFolder, Stream, bind_socket, connect_socket};
pub(crate) use saved::{Changes, Saved, load_saved, store_saved};
pub(crate) use status::{
    Kind, Pane, Phase, ReportedStatus, Run, SessionId, SessionInfo, Status, TraceIds,
};
pub(crate) use status_file::{StatusFile, StatusProbe, StatusWriter};
