//! The calls that are particular to Linux. A port has this folder and the sandbox to write.

#[cfg(not(target_os = "linux"))]
compile_error!("mcp-wezterm runs on Linux only: src/sys and src/sandbox need porting");

pub(crate) mod awaited;
pub(crate) mod cached;
mod files;
pub(crate) mod identity;
pub(crate) mod interruption;
pub(crate) mod lineage;
mod poll;
pub(crate) mod priority;
pub(crate) mod processes;
mod pty;
pub(crate) mod range_locks;
mod replace;
pub(crate) mod resources;
pub(crate) mod signals;
pub(crate) mod sockets;
mod spawn;
pub(crate) mod syscall;
pub(crate) mod waiting;
pub(crate) mod watch;

pub(crate) use files::{
    THIS_PROGRAM, bind_socket, connect_socket, create_private_folder, free_bytes, has_writer,
    link_to, memory_file, own_descriptor, punch_hole, signal_removals, this_program,
};
pub(crate) use poll::{is_readable, wait};
pub(crate) use pty::{hides_input, open_pty, signal_foreground};
pub(crate) use replace::{Draft, fixed_draft, replace_file};
pub(crate) use spawn::{
    Streams, become_keeper, control_terminal, detach, die_with_parent, fork, in_own_session, spawn,
    take_stdin_socket,
};
