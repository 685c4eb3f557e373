//! The guard: a seccomp filter, and the keeper's threads that answer the calls that it traps. It
//! covers what Landlock and mounts cannot: connections, signals, and paths that do not exist yet.

mod access;
mod blocked;
mod bpf;
mod call;
mod checker;
mod connect;
mod control;
mod destination;
mod divert;
pub(super) mod edits;
mod file_arguments;
mod file_calls;
mod files;
mod filter;
mod git_files;
mod hard_links;
mod held_sockets;
mod ipc;
mod listener;
mod message;
mod neighbours;
mod operations;
mod order;
mod process;
mod program;
mod protected;
mod recording;
mod resolve;
mod rules;
pub(super) mod screen;
mod send;
mod signals;
mod socket;
mod subject;
mod terminal;
mod writable;

use std::io;
use std::os::fd::{OwnedFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError};

use rustix::io::{Errno, Result};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use super::file_edits::Setback;
use super::refusals::Refusal;
use super::restrictions::Restrictions;
use blocked::Blocked;
use call::{Call, Callers, Reply};
pub(super) use edits::desk::Desk;
use file_calls::FILE_CALLS;
pub(super) use git_files::state::GitState;
use held_sockets::OUT_OF_REACH;
pub(super) use held_sockets::{ALLOW_COPYING, can_copy_descriptors};
pub(super) use ipc::Ipc;
pub(super) use protected::Protection;
pub(super) use recording::Recording;
pub(super) use rules::Files;
pub(crate) use rules::{GuardRules, SignalRules};
pub(crate) use screen::Screen;
use signals::{OWNER_IOCTLS, Signalling};
use socket::Socket;

pub(super) const LISTENER_TAKEN: &str = "something around the server already answers its system calls, and Linux allows only one such listener. In WSL2 that is mirrored networking: set `networkingMode=nat` in .wslconfig, and run `wsl --shutdown`. Elsewhere, start the server outside its other sandbox. A profile with writes off, such as `read_only`, still runs, without a network";

pub(crate) struct Guard {
    rules: Arc<GuardRules>,
    program: Vec<libc::sock_filter>,
    /// For where the listener is taken. None if the commands could not work without one.
    strict_program: Option<Vec<libc::sock_filter>>,
    is_strict: AtomicBool,
}

impl Guard {
    pub(crate) fn new(rules: GuardRules) -> io::Result<Self> {
        let table = filter::table(&rules);
        let strict = (!rules.protects).then(|| bpf::compile(filter::without_traps(table.clone())));
        Ok(Self {
            strict_program: strict.transpose()?,
            is_strict: AtomicBool::new(false),
            program: bpf::compile(table)?,
            rules: Arc::new(rules),
        })
    }

    pub(super) fn restrict(&self, now: Restrictions) {
        *self
            .rules
            .restrictions
            .write()
            .unwrap_or_else(PoisonError::into_inner) = now;
        self.rules.files().protection.forget_survey();
    }

    /// Forgets what held only for the last command, or may have changed since.
    pub(super) fn begin_command(&self) {
        let mut files = self.rules.files();
        files.protection.begin_command();
        files.git.begin_command();
        files.hard_links = hard_links::HardLinks::default();
        self.rules.desk.begin_command();
    }

    pub(super) fn settle_edits(&self) -> bool {
        edits::settle::after_exit(&self.rules)
    }

    pub(super) fn end_edits(&self, is_last: bool) -> Option<Setback> {
        edits::settle::end_command(&self.rules, is_last)
    }

    pub(super) fn land_git_drafts(&self) {
        git_files::drafts::land_last(&self.rules, &mut self.rules.files());
    }

    pub(super) fn record(&self, recording: Option<Recording>) {
        self.rules.files().recording = recording.map(Arc::new);
    }

    /// Whether the project is no longer where the permissions say.
    pub(super) fn has_project_moved(&self) -> bool {
        self.rules.files().protection.has_moved()
    }

    /// Filters the calling process for good, and returns the listener. It allocates nothing, so it
    /// may run between clone and exec. A trapped call then waits for [`Self::supervise`].
    /// None if the listener is taken, and the filter refuses all that it would trap.
    pub(crate) fn install(&self) -> io::Result<Option<RawFd>> {
        match (listener::install(&self.program), &self.strict_program) {
            (Err(Errno::BUSY), Some(strict)) => {
                listener::install_alone(strict)?;
                self.is_strict.store(true, Ordering::Relaxed);
                Ok(None)
            }
            (listener, _) => Ok(Some(listener?)),
        }
    }

    /// The note for a command that has failed with this output. `wall` is that of a wall which it met.
    pub(super) fn explain_failure(&self, output: &str, wall: Option<String>) -> Option<String> {
        let output = output.to_lowercase();
        let says = |signs: &[&str]| signs.iter().any(|sign| output.contains(sign));
        if let Some(folder) = self.rules.files().protection.replaced_folder() {
            return Some(format!(
                "{} has been replaced since this shell began, and its sandbox holds the old folder. To go on, use start_session or exec_once",
                crate::text::inert(&folder.to_string_lossy())
            ));
        }
        if wall.is_some() {
            return wall;
        }
        if self.is_strict.load(Ordering::Relaxed) {
            return says(&["connect", "resolv", "socket"]).then(|| {
                format!("the sandbox refuses every connection here, because {LISTENER_TAKEN}")
            });
        }
        if self.rules.has_namespace && says(&["invalid cross-device link"]) {
            return Some("the sandbox mounts a git folder, /tmp and each writable folder apart, and no hard link can lead from one to another. To go on, copy the files, as `git clone --no-hardlinks` does".into());
        }
        says(&["interrupted system call"]).then(|| {
            "a signal may have interrupted a call while it waited for the sandbox's check. Such a call has had no effect. To go on, repeat it, or have the program set its signal handlers with SA_RESTART".into()
        })
    }

    /// Answers on a thread of its own, until no process uses the filter.
    pub(crate) fn supervise(&self, listener: OwnedFd) -> io::Result<()> {
        let rules = self.rules.clone();
        let thread = std::thread::Builder::new().name("guard".into());
        thread.spawn(move || serve(&rules, listener)).map(drop)
    }
}

/// If this ends early, the listener closes, and every trapped call fails.
fn serve(rules: &Arc<GuardRules>, listener: OwnedFd) -> Result<()> {
    shed_privileges()?;
    let (callers, blocked) = (Callers::new(listener), Blocked::default());
    while let Some(call) = Call::next(&callers) {
        match decide(rules, &call) {
            Ok(Reply::Proceed) => call.answer(None),
            Ok(Reply::Done(value)) => call.answer(Some(Ok(value))),
            Ok(Reply::Later(work)) => blocked.finish(&call, work),
            Err(OUT_OF_REACH) => {
                rules.refusals.add(Refusal::Other {
                    what: "a call on a socket that it cannot check, since this system forbids pidfd_getfd".into(),
                    way: format!("have the person {ALLOW_COPYING}"),
                });
                call.answer(Some(Err(Errno::PERM)));
            }
            Err(errno) => call.answer(Some(Err(errno))),
        }
    }
    Ok(())
}

/// A keeper that runs as root must not lend a command its power over the network. This holds for
/// the calling thread and those that it starts.
fn shed_privileges() -> Result<()> {
    let mut sets = capabilities(None)?;
    sets.effective &= CapabilitySet::SYS_PTRACE | CapabilitySet::DAC_OVERRIDE;
    set_capabilities(None, sets)
}

fn decide(rules: &Arc<GuardRules>, call: &Call) -> Result<Reply> {
    if let Some(reply) = rules.ipc.as_ref().and_then(|ipc| ipc.answer(call)) {
        return reply;
    }
    if let Some(reply) = access::answer(rules, call) {
        return Ok(reply);
    }
    let signal = || {
        let scope = rules.signals.as_ref().ok_or(Errno::NOSYS)?;
        Signalling { rules, scope, call }.answer()
    };
    match call.number {
        libc::SYS_connect => connect::connect(rules, call),
        // Whoever connects is then told the caller's credentials, not the keeper's.
        libc::SYS_listen if call.is_alone() && !Socket::of(call)?.is_internet() => {
            Ok(Reply::Proceed)
        }
        libc::SYS_listen => connect::listen(rules, call),
        libc::SYS_bind => {
            call.callers.sockets.release_closed();
            connect::bind(rules, call)
        }
        libc::SYS_socket => {
            let arguments = [0, 1, 2].map(|index| call.int(index));
            let made =
                (call.callers.sockets).make(arguments, |socket| call.give(socket, call.int(1)));
            made.map(Reply::Done)
        }
        libc::SYS_clone => {
            call.callers.note_shared_descriptors();
            Ok(Reply::Proceed)
        }
        libc::SYS_sendto | libc::SYS_sendmsg | libc::SYS_sendmmsg => send::send(rules, call),
        libc::SYS_ioctl if call.int(1) == libc::TIOCGPTPEER as i32 => terminal::open_peer(call),
        libc::SYS_ioctl if OWNER_IOCTLS.contains(&call.int(1)) => signal(),
        libc::SYS_fstat | libc::SYS_newfstatat | libc::SYS_close => {
            if call.number == libc::SYS_close {
                git_files::drafts::land_early(rules, &mut rules.files(), call);
            }
            Ok(edits::calls::finish_watched(rules, call))
        }
        libc::SYS_ftruncate => files::check_truncation(rules, call),
        number => match FILE_CALLS.iter().find(|shape| shape.number == number) {
            Some(shape) => files::check(rules, call, shape),
            None => signal(),
        },
    }
}
