//! Keeps a program that the server runs for itself, and all that it starts, from opening or running
//! what agents can write.
//!
//! Landlock cannot do this: it judges where a path ends, so a symlink in a project could lead to
//! text that an agent has put elsewhere. The check here cannot be raced, since no code of an agent's
//! runs in the caller, and no symlink that an agent can change is followed.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;

use libc::c_long;
use rustix::io::{Errno, Result};

use super::bpf::Action::{Fail, Trap};
use super::bpf::{self, Test::OneOf};
use super::call::{Call, Callers};
use super::listener::{self, errno_of};
use crate::paths::{Step, follow_links, is_below};

/// The kernel reads this much of a script to find its interpreter.
const SHEBANG_BYTES: u64 = 256;
/// The calls that take a folder's descriptor and then a path.
const BELOW_FOLDER: &[c_long] = &[
    libc::SYS_openat,
    libc::SYS_openat2,
    libc::SYS_execveat,
    libc::SYS_readlinkat,
];
const BY_PATH: &[c_long] = &[
    libc::SYS_execve,
    libc::SYS_chdir,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_open,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_readlink,
];

pub(crate) struct Screen {
    closed: Vec<PathBuf>,
    protected: Vec<PathBuf>,
    refused: OnceLock<PathBuf>,
}

impl Screen {
    /// `closed` has no symlinks. What `protected` leads to stays open, since no agent can change it.
    pub(crate) fn new(closed: Vec<PathBuf>, protected: &[PathBuf]) -> Arc<Self> {
        let mut this = Self {
            closed,
            protected: Vec::new(),
            refused: OnceLock::new(),
        };
        let found = protected.iter().map(|path| this.follow(path, "self"));
        let found = found.filter_map(|(path, is_complete)| is_complete.then_some(path));
        // Protection ends at the top of a project, which is writable wherever it lies.
        let is_inside = |path: &PathBuf| !this.closed.iter().any(|root| root.starts_with(path));
        this.protected = found.filter(is_inside).collect();
        Arc::new(this)
    }

    /// The first existing file that was refused.
    pub(crate) fn refused(&self) -> Option<&Path> {
        self.refused.get().map(PathBuf::as_path)
    }

    /// Runs `start` on a filtered thread, so that each process that it starts is filtered for good.
    pub(crate) fn run<T: Send>(
        self: &Arc<Self>,
        start: impl FnOnce() -> io::Result<T> + Send,
    ) -> io::Result<T> {
        let program = bpf::compile(table())?;
        let (this, (send, receive)) = (Arc::clone(self), mpsc::channel());
        let serve = move || receive.recv().map(|listener| this.serve(listener));
        thread::Builder::new().name("screen".into()).spawn(serve)?;
        let filtered = move || {
            rustix::thread::set_no_new_privs(true)?;
            // SAFETY: the descriptor is new, and has no other owner.
            let listener = unsafe { OwnedFd::from_raw_fd(listener::install(&program)?) };
            send.send(listener).map_err(io::Error::other)?;
            start()
        };
        thread::scope(|scope| {
            let thread = thread::Builder::new().spawn_scoped(scope, filtered)?;
            (thread.join()).unwrap_or_else(|cause| std::panic::resume_unwind(cause))
        })
    }

    fn serve(&self, listener: OwnedFd) {
        let callers = Callers::new(listener);
        while let Some(call) = Call::next(&callers) {
            call.answer(self.check(&call).err().map(Err));
        }
    }

    fn check(&self, call: &Call) -> Result<()> {
        let caller = call.thread.as_raw_pid().to_string();
        let (folder, address) = match BELOW_FOLDER.contains(&call.number) {
            true => (call.int(0), call.arguments[1]),
            false => (libc::AT_FDCWD, call.arguments[0]),
        };
        let path = PathBuf::from(OsString::from_vec(call.read_path(address)?));
        let start = match folder {
            _ if path.is_absolute() => Ok(PathBuf::new()),
            libc::AT_FDCWD => std::fs::read_link(format!("/proc/{caller}/cwd")),
            _ => std::fs::read_link(format!("/proc/{caller}/fd/{folder}")),
        };
        let file = self.admit(&start.map_err(errno_of)?.join(path), &caller)?;
        // The kernel opens a script's interpreter without another call.
        if matches!(call.number, libc::SYS_execve | libc::SYS_execveat)
            && let Some(interpreter) = interpreter_of(&file)
        {
            self.admit(&interpreter, &caller)?;
        }
        Ok(())
    }

    fn admit(&self, path: &Path, caller: &str) -> Result<PathBuf> {
        let (real, is_complete) = self.follow(path, caller);
        let is_closed = is_below(&real, &self.closed) && !is_below(&real, &self.protected);
        if is_complete && !is_closed {
            return Ok(real);
        }
        // Programs look for many files that are not there, and walk folders. Neither is worth a warning.
        let is_file = real.symlink_metadata().map(|found| !found.is_dir());
        if is_complete && !is_file.map_err(errno_of)? {
            return Err(Errno::ACCESS);
        }
        let _ = self.refused.set(real);
        Err(Errno::ACCESS)
    }

    /// It stops at a symlink in a closed folder.
    fn follow(&self, path: &Path, caller: &str) -> (PathBuf, bool) {
        follow_links(path, |at| match at.read_link() {
            Err(_) => Step::Plain,
            Ok(_) if is_below(at, &self.closed) => Step::Stop,
            Ok(_) if caller != "self" && at == Path::new("/proc/self") => Step::Link(caller.into()),
            Ok(target) => Step::Link(target),
        })
    }
}

fn table() -> Vec<(c_long, bpf::Cases)> {
    let trapped = BELOW_FOLDER.iter().chain(BY_PATH);
    let mut table: Vec<_> = trapped.map(|&call| (call, vec![(vec![], Trap)])).collect();
    let hides_memory = vec![OneOf(0, &[libc::PR_SET_DUMPABLE]), OneOf(1, &[0])];
    table.extend([
        (libc::SYS_io_uring_setup, vec![(vec![], Fail(libc::ENOSYS))]),
        // `ssh-add` and gpg ask for this, after which their calls could not be read.
        (libc::SYS_prctl, vec![(hides_memory, Fail(0))]),
        // A tmux or ssh-agent that started here would later serve the person from behind this filter.
        (libc::SYS_listen, vec![(vec![], Fail(libc::EPERM))]),
    ]);
    table
}

fn interpreter_of(script: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    let file = script.is_file().then(|| File::open(script))?.ok()?;
    file.take(SHEBANG_BYTES).read_to_end(&mut start).ok()?;
    let mut words = start.strip_prefix(b"#!")?.split(u8::is_ascii_whitespace);
    Some(OsString::from_vec(words.find(|word| !word.is_empty())?.into()).into())
}
