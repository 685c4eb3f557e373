//! The guard: a seccomp filter, and the keeper's threads that answer the calls that it traps. It
//! covers what Landlock and mounts cannot: connections, signals, and paths that do not exist yet.

mod bpf;
mod call;
mod connect;
mod control;
mod destination;
mod file_calls;
mod files;
mod filter;
mod hard_links;
mod ipc;
mod listener;
mod message;
mod process;
mod protected;
mod resolve;
mod rules;
mod screen;
mod send;
mod signals;
mod socket;
mod terminal;

use std::io;
use std::os::fd::{OwnedFd, RawFd};
use std::sync::{Arc, PoisonError};

use rustix::io::{Errno, Result};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use super::restrictions::Restrictions;
use call::{Call, Reply, Work};
use file_calls::FILE_CALLS;
pub(super) use ipc::Ipc;
use listener::Listener;
pub(super) use protected::Protection;
pub(super) use rules::Files;
pub(crate) use rules::{GuardRules, SignalRules};
pub(crate) use screen::Screen;
use signals::{OWNER_IOCTLS, Signalling};

/// How many of a command's calls may block at once, each on a thread.
const MAX_BLOCKED_CALLS: usize = 512;

pub(crate) struct Guard {
    rules: Arc<GuardRules>,
    program: Vec<libc::sock_filter>,
}

impl Guard {
    pub(crate) fn new(rules: GuardRules) -> io::Result<Self> {
        Ok(Self {
            program: bpf::compile(filter::table(&rules))?,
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
        files.hard_links = hard_links::HardLinks::default();
    }

    /// Whether the project is no longer where the permissions say.
    pub(super) fn has_project_moved(&self) -> bool {
        self.rules.files().protection.has_moved()
    }

    /// Filters the calling process for good, and returns the listener. It allocates nothing, so it
    /// may run between clone and exec. A trapped call then waits for [`Self::supervise`].
    pub(crate) fn install(&self) -> io::Result<RawFd> {
        Ok(listener::install(&self.program)?)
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
    let listener = Arc::new(Listener::new(listener));
    // Each thread for a blocked call holds a copy.
    let blocked = Arc::new(());
    while let Some(call) = Call::next(&listener) {
        match decide(rules, &call) {
            Ok(Reply::Proceed) => call.answer(None),
            Ok(Reply::Done(value)) => call.answer(Some(Ok(value))),
            Ok(Reply::Later(work)) => finish_aside(&call, work, blocked.clone()),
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

fn finish_aside(call: &Call, work: Work, ticket: Arc<()>) {
    let mut own = call.clone();
    own.may_block = true;
    let has_room = Arc::strong_count(&ticket) <= MAX_BLOCKED_CALLS;
    let finish = move || {
        own.answer(Some(work(&own)));
        drop(ticket);
    };
    if !has_room || std::thread::Builder::new().spawn(finish).is_err() {
        call.answer(Some(Err(Errno::NOBUFS)));
    }
}

fn decide(rules: &Arc<GuardRules>, call: &Call) -> Result<Reply> {
    if let Some(reply) = rules.ipc.as_ref().and_then(|ipc| ipc.answer(call)) {
        return reply;
    }
    let signal = || {
        let scope = rules.signals.as_ref().ok_or(Errno::NOSYS)?;
        Signalling { rules, scope, call }.answer()
    };
    match call.number {
        libc::SYS_connect => connect::connect(rules, call),
        libc::SYS_listen => connect::listen(rules, call),
        libc::SYS_bind => connect::bind(rules, call),
        libc::SYS_sendto | libc::SYS_sendmsg | libc::SYS_sendmmsg => send::send(rules, call),
        libc::SYS_ioctl if call.int(1) == libc::TIOCGPTPEER as i32 => terminal::open_peer(call),
        libc::SYS_ioctl if OWNER_IOCTLS.contains(&call.int(1)) => signal(),
        number => match FILE_CALLS.iter().find(|shape| shape.number == number) {
            Some(shape) => files::check(rules, call, shape),
            None => signal(),
        },
    }
}
