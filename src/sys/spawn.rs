//! Starting processes, and what is set up in them before their program runs.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use rustix::process::{self, Pid, Signal};

use super::priority;
use super::signals::block_only;

/// Leaves the server's process tree and session, both of which clients kill whole. Children that end
/// from here on are not waited for.
pub(crate) fn detach() -> io::Result<()> {
    if !fork()? {
        std::process::exit(0);
    }
    process::setsid()?;
    super::lineage::mark_descendants()?;
    rustix::thread::set_name(c"mcp-wezterm")?;
    // SAFETY: ignoring a signal involves no handler.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
    // So that no keeper keeps a file system busy.
    std::env::set_current_dir("/")
}

/// True in the child. Only for the process that keepers are forked from.
pub(crate) fn fork() -> io::Result<bool> {
    // SAFETY: that process has one thread, so the child may go on with anything.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        pid => Ok(pid == 0),
    }
}

/// Leads a session of its own, and adopts whatever the commands orphan.
pub(crate) fn become_keeper() -> io::Result<()> {
    process::setsid()?;
    Ok(process::set_child_subreaper(Some(process::getpid()))?)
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

fn env_entry(name: &OsStr, value: &OsStr) -> io::Result<CString> {
    Ok(CString::new(
        [name.as_bytes(), b"=", value.as_bytes()].concat(),
    )?)
}

/// What a new process gets as its descriptors, from 0 on.
pub(crate) struct Streams<'a> {
    pub(crate) files: &'a [BorrowedFd<'a>],
    /// Whether the first becomes its controlling terminal.
    pub(crate) is_terminal: bool,
}

/// Starts `command` as the leader of a new session, at a low priority, without copying this process as a fork would.
/// Only its program, arguments, folder and changed variables are used.
///
/// `prepare` runs in the child, which shares this process's memory and descriptors while this thread
/// waits. So it must not allocate or unwind, and a descriptor that it opens is this process's too.
pub(crate) fn spawn(
    command: &Command,
    streams: &Streams<'_>,
    prepare: Option<&dyn Fn() -> io::Result<()>>,
) -> io::Result<Pid> {
    const STACK_BYTES: usize = 64 * 1024;
    static INHERITED: LazyLock<Vec<(OsString, CString)>> = LazyLock::new(|| {
        let entries = std::env::vars_os().map(|(name, value)| (env_entry(&name, &value), name));
        entries
            .filter_map(|(entry, name)| Some((name, entry.ok()?)))
            .collect()
    });
    let c_string = |text: &OsStr| CString::new(text.as_bytes());
    let end = [std::ptr::null()];
    let program = c_string(command.get_program())?;
    let folder = c_string(
        command
            .get_current_dir()
            .unwrap_or(Path::new("/"))
            .as_os_str(),
    )?;
    let words = Path::new(command.get_program())
        .file_name()
        .into_iter()
        .chain(command.get_args());
    let words = words.map(c_string).collect::<Result<Vec<_>, _>>()?;
    let argv: Vec<_> = words.iter().map(|word| word.as_ptr()).chain(end).collect();
    let changed: BTreeMap<_, _> = command.get_envs().collect();
    let added = changed
        .iter()
        .filter_map(|(name, value)| Some(env_entry(name, (*value)?)));
    let added = added.collect::<io::Result<Vec<_>>>()?;
    let kept = INHERITED
        .iter()
        .filter(|(name, _)| !changed.contains_key(&**name));
    let envp: Vec<_> = kept
        .map(|(_, entry)| entry)
        .chain(&added)
        .map(|entry| entry.as_ptr())
        .chain(end)
        .collect();

    let mut failure = None;
    let mut child = || {
        let become_program = || -> io::Result<Infallible> {
            priority::lower_own();
            prepare.map_or(Ok(()), |prepare| prepare())?;
            take_streams(streams, prepare.is_some())?;
            process::chdir(&*folder)?;
            // SAFETY: the lists end in a null pointer, and their strings outlive the call.
            unsafe { libc::execve(program.as_ptr(), argv.as_ptr(), envp.as_ptr()) };
            Err(io::Error::last_os_error())
        };
        failure = become_program().err();
    };
    extern "C" fn run(child: *mut libc::c_void) -> libc::c_int {
        // SAFETY: this is the closure below, whose thread waits until the child has gone on or exited.
        unsafe { (*child.cast::<&mut dyn FnMut()>())() };
        libc::EXIT_FAILURE
    }
    let mut child: &mut dyn FnMut() = &mut child;
    let mut stack = Box::<[u128]>::new_uninit_slice(STACK_BYTES / size_of::<u128>());
    let flags = libc::CLONE_VM
        | libc::CLONE_VFORK
        | libc::SIGCHLD
        | prepare.map_or(0, |_| libc::CLONE_FILES);
    // SAFETY: the child runs on its own aligned stack, and CLONE_VFORK keeps that and all that the
    // closure borrows in place. A keeper's only signal handler does nothing.
    let pid = unsafe {
        libc::clone(
            run,
            stack.as_mut_ptr_range().end.cast(),
            flags,
            (&raw mut child).cast(),
        )
    };
    let pid = Some(pid)
        .filter(|&pid| pid > 0)
        .and_then(Pid::from_raw)
        .ok_or_else(io::Error::last_os_error)?;
    failure.map_or(Ok(pid), |cause| {
        let _ = process::waitpid(Some(pid), process::WaitOptions::empty());
        Err(cause)
    })
}

/// In the child: leaves the parent's descriptors, session and signal settings.
fn take_streams(streams: &Streams<'_>, shares_descriptors: bool) -> io::Result<()> {
    let checked = |outcome: libc::c_int| {
        if outcome < 0 {
            Err(io::Error::last_os_error())
        } else {
            Ok(())
        }
    };
    if shares_descriptors {
        // SAFETY: this closes nothing, and gives the child a copy of the descriptor table. Unlike
        // `unshare`, it is allowed in containers.
        checked(unsafe {
            libc::syscall(
                libc::SYS_close_range,
                u32::MAX,
                u32::MAX,
                libc::CLOSE_RANGE_UNSHARE,
            )
        } as _)?;
    }
    // A keeper has the lowest descriptors open for its own use, so none of these is among them.
    for (number, file) in (0..).zip(streams.files) {
        // SAFETY: dup2 touches no memory, and replaces only the child's copy of a descriptor.
        checked(unsafe { libc::dup2(file.as_raw_fd(), number) })?;
    }
    process::setsid()?;
    if streams.is_terminal {
        process::ioctl_tiocsctty(rustix::stdio::stdin())?;
    }
    // SAFETY: the default action involves no handler. Rust ignores SIGPIPE, which the child would inherit.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    block_only(&[]);
    Ok(())
}
