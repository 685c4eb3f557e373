//! The supervisor: the table of sessions, launching, and the starting and restarting of every other actor.

pub(super) mod actor;
mod changes;
mod children;
pub(super) mod handle;
mod launch;
mod pick_up;
mod reconcile;
mod restart;
mod retention;
pub(super) mod selection;
mod several;
mod table;
