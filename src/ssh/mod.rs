//! Remote hosts, through the system's OpenSSH. Nothing here weakens host-key checking.

mod connection;
mod destination;
mod route;
pub(crate) mod script;
mod settings;

pub(crate) use connection::{Channel, Connection};
pub(crate) use destination::Destination;
pub(crate) use route::{Role, Route, cannot_run, may_have_delivered};
