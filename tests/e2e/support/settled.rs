//! Steps that come out the same however slow the machine is.

use std::fs;

use super::{Server, Value, World, until};

/// The fields of its `stat` file, from its state on.
pub fn stat(pid: u32) -> Vec<String> {
    let text = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    let (_, fields) = text.rsplit_once(") ").unwrap_or_default();
    fields.split(' ').map(String::from).collect()
}

/// Waits for an audit record. Some are written after their call has returned.
#[track_caller]
pub fn recorded(world: &World, is_it: impl Fn(&Value) -> bool) -> Value {
    until("it is on record", || world.audit().into_iter().find(&is_it))
}

/// Their labels are in this order, which only a call makes sure of.
pub fn two_servers(world: &World) -> (Server, Server) {
    let first = world.server();
    first.list();
    (first, world.server())
}
