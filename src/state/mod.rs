//! What is kept on disk. docs/architecture.md describes the formats.

pub(crate) mod audit;
mod card;
mod folder;
mod saved;
mod status;

pub(crate) use card::{Card, CardFile, Seen};
pub(crate) use folder::{SessionFolder, StateFolder, Stream, bind_socket, connect_socket};
pub(crate) use saved::{Changes, Saved, load_saved, store_saved};
pub(crate) use status::{About, Kind, Label, Pane, Phase, Run, SessionId, Standing, Status};
