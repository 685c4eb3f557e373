//! Starting processes, and what is set up in them before their program runs.

use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use rustix::process::{self, Pid, Signal};

use super::signals::{block_only, set_of};

/// Leaves the server's process tree and session, both of which clients kill whole, and adopts
/// whatever the commands orphan.
pub(crate) fn detach() -> io::Result<()> {
    // SAFETY: a keeper has one thread, so the child may go on with anything.
    match unsafe { libc::fork() } {
        0 => {}
        -1 => return Err(io::Error::last_os_error()),
        _ => std::process::exit(0),
    }
    process::setsid()?;
    process::set_child_subreaper(Some(process::getpid()))?;
    rustix::thread::set_name(c"mcp-wezterm")?;
    // So that no keeper keeps a file system busy.
    std::env::set_current_dir("/")
}

/// Takes the socket that is standard input, and leaves `/dev/null` in its place.
pub(crate) fn take_stdin_socket() -> io::Result<UnixStream> {
    let socket = rustix::stdio::stdin().try_clone_to_owned()?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    Ok(socket.into())
}

/// Has the child killed when the thread that starts it ends.
pub(crate) fn die_with_parent(command: &mut Command) {
    let prepare = || {
        Ok(process::set_parent_process_death_signal(Some(
            Signal::KILL,
        ))?)
    };
    // SAFETY: `prepare` is one system call, and allocates nothing.
    unsafe { command.pre_exec(prepare) };
}

/// Makes the child the leader of a new session, with no terminal and no blocked signals.
pub(crate) fn in_own_session(command: &mut Command) {
    let prepare = || {
        block_only(&[]);
        Ok(process::setsid().map(drop)?)
    };
    // SAFETY: `prepare` makes system calls only, and allocates nothing.
    unsafe { command.pre_exec(prepare) };
}

/// Makes the child's standard input its controlling terminal. Call [`in_own_session`] first.
pub(crate) fn control_terminal(command: &mut Command) {
    // SAFETY: this is one system call, and allocates nothing.
    unsafe { command.pre_exec(|| Ok(process::ioctl_tiocsctty(rustix::stdio::stdin())?)) };
}

/// Gives the child `file` as descriptor `number`, which must be open here for something else.
pub(crate) fn pass_file(command: &mut Command, file: File, number: i32) {
    // SAFETY: dup2 touches no memory, and replaces only the child's copy of the descriptor.
    let prepare = move || match unsafe { libc::dup2(file.as_raw_fd(), number) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    };
    // SAFETY: `prepare` is one system call, and allocates nothing.
    unsafe { command.pre_exec(prepare) };
}

fn env_entry(name: &OsStr, value: &OsStr) -> io::Result<CString> {
    Ok(CString::new(
        [name.as_bytes(), b"=", value.as_bytes()].concat(),
    )?)
}

/// Does what [`in_own_session`] and `Command::spawn` do, but by `posix_spawn`, which saves copying
/// this process. Only the program, arguments, folder and added variables of `command` are used:
/// no `pre_exec` step runs. `streams` become standard input, output and error.
pub(crate) fn spawn_without_fork(
    command: &Command,
    streams: [BorrowedFd<'_>; 3],
) -> io::Result<Pid> {
    static INHERITED: LazyLock<Vec<(std::ffi::OsString, CString)>> = LazyLock::new(|| {
        let entries = std::env::vars_os().map(|(name, value)| (env_entry(&name, &value), name));
        entries
            .filter_map(|(entry, name)| Some((name, entry.ok()?)))
            .collect()
    });
    let c_string = |text: &OsStr| CString::new(text.as_bytes());
    let pointer = |text: &CString| text.as_ptr().cast_mut();
    let end = [std::ptr::null_mut()];

    let program = c_string(command.get_program())?;
    let folder = command
        .get_current_dir()
        .map(|folder| c_string(folder.as_os_str()))
        .transpose()?;
    let words = Path::new(command.get_program())
        .file_name()
        .into_iter()
        .chain(command.get_args());
    let words = words.map(c_string).collect::<Result<Vec<_>, _>>()?;
    let argv: Vec<_> = words.iter().map(pointer).chain(end).collect();
    let added = command
        .get_envs()
        .filter_map(|(name, value)| Some(env_entry(name, value?)));
    let added = added.collect::<io::Result<Vec<_>>>()?;
    let kept = INHERITED
        .iter()
        .filter(|(name, _)| command.get_envs().all(|(set, _)| set != name));
    let envp: Vec<_> = kept
        .map(|(_, entry)| entry)
        .chain(&added)
        .map(pointer)
        .chain(end)
        .collect();

    let flags = libc::POSIX_SPAWN_SETSID as libc::c_short
        | (libc::POSIX_SPAWN_SETSIGMASK | libc::POSIX_SPAWN_SETSIGDEF) as libc::c_short;
    let (mut actions, mut attributes, mut pid) = (MaybeUninit::uninit(), MaybeUninit::uninit(), 0);
    let (actions, attributes) = (actions.as_mut_ptr(), attributes.as_mut_ptr());
    // SAFETY: both structures are initialised before use and destroyed after it. The lists end in a
    // null pointer, and the strings that they point to outlive the call.
    let error = unsafe {
        libc::posix_spawnattr_init(attributes);
        libc::posix_spawnattr_setflags(attributes, flags);
        libc::posix_spawnattr_setsigmask(attributes, &set_of(&[]));
        // Rust ignores SIGPIPE, and the child would inherit that.
        libc::posix_spawnattr_setsigdefault(attributes, &set_of(&[libc::SIGPIPE]));
        libc::posix_spawn_file_actions_init(actions);
        let error =
            (0..)
                .zip(streams)
                .map(|(to, fd)| libc::posix_spawn_file_actions_adddup2(actions, fd.as_raw_fd(), to))
                .chain(folder.iter().map(|folder| {
                    libc::posix_spawn_file_actions_addchdir_np(actions, folder.as_ptr())
                }))
                .find(|&error| error != 0)
                .unwrap_or_else(|| {
                    libc::posix_spawn(
                        &mut pid,
                        program.as_ptr(),
                        actions,
                        attributes,
                        argv.as_ptr(),
                        envp.as_ptr(),
                    )
                });
        libc::posix_spawn_file_actions_destroy(actions);
        libc::posix_spawnattr_destroy(attributes);
        error
    };
    Pid::from_raw(pid)
        .filter(|_| error == 0)
        .ok_or_else(|| io::Error::from_raw_os_error(error))
}
