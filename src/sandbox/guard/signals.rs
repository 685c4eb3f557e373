//! Whom a command may signal: its keeper's descendants, and what the same project's commands
//! under the same profile have left running under other keepers.

use std::os::fd::{AsRawFd, OwnedFd};

use rustix::io::{Errno, Result};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::call::{Call, Reply};
use super::held_sockets::OUT_OF_REACH;
use super::listener::checked;
use super::process::{self, Status, is_descendant};
use super::resolve::owner_in_proc;
use super::rules::{GuardRules, SignalRules};
use crate::sandbox::lookups::Neighbour;
use crate::sandbox::refusals::Refusal;
use crate::sys::processes::{descendants, numbered, stat};

pub(super) const F_SETOWN_EX: i32 = 15;
const F_OWNER_PGRP: i32 = 2;
/// FIOSETOWN and SIOCSPGRP, which do what F_SETOWN does.
pub(super) const OWNER_IOCTLS: &[i32] = &[0x8901, 0x8902];

pub(super) struct Signalling<'a> {
    pub(super) rules: &'a GuardRules,
    pub(super) scope: &'a SignalRules,
    pub(super) call: &'a Call,
}

impl Signalling<'_> {
    pub(super) fn answer(&self) -> Result<Reply> {
        let call = self.call;
        match call.number {
            libc::SYS_kill => self.kill(call.int(0), call.int(1)),
            libc::SYS_pidfd_send_signal => self.through_pidfd(),
            libc::SYS_fcntl if call.int(1) == libc::F_SETOWN => self.own_only(call.int(2)),
            libc::SYS_fcntl | libc::SYS_ioctl => self.set_owner(),
            // This only reads a limit.
            libc::SYS_prlimit64 if call.arguments[2] == 0 => Ok(Reply::Proceed),
            _ => self.own_only(call.int(0)),
        }
    }

    /// In a PID namespace that a command made, numbers mean other processes, all of them its own.
    fn is_nested(&self) -> Result<bool> {
        Ok(Status::of(self.call.thread)?.field("NSpid").contains('\t'))
    }

    /// For a target that is passed as a number, which the caller cannot change after the check.
    fn own_only(&self, target: i32) -> Result<Reply> {
        if target != 0 && !self.is_nested()? {
            self.require_own(target)?;
        }
        Ok(Reply::Proceed)
    }

    fn require_own(&self, target: i32) -> Result<()> {
        match members(target)?
            .into_iter()
            .find(|&pid| !is_descendant(pid))
        {
            Some(other) => Err(self.refuse(other)),
            None => Ok(()),
        }
    }

    fn kill(&self, target: i32, signal: i32) -> Result<Reply> {
        if self.is_nested()? || (target == -1 && self.scope.kernel_scopes_signals) {
            return Ok(Reply::Proceed);
        }
        let targets = if target == -1 {
            let caller = Status::of(self.call.thread)?.process()?;
            descendants()
                .into_iter()
                .filter(|&pid| pid != caller)
                .collect()
        } else {
            let members = members(target)?;
            if members.iter().all(|&pid| is_descendant(pid)) {
                return Ok(Reply::Proceed);
            }
            members
        };
        // As with the kernel, it is enough that one of a group is reached.
        let send = |pid| {
            self.send(
                &pidfd_open(Status::of(pid)?.process()?, PidfdFlags::empty())?,
                pid,
                signal,
            )
        };
        targets
            .into_iter()
            .map(send)
            .fold(Err(Errno::SRCH), Result::or)
    }

    fn through_pidfd(&self) -> Result<Reply> {
        let handle = match self.call.take(self.call.int(0)) {
            Err(OUT_OF_REACH) => {
                let target = self
                    .call
                    .describe(self.call.int(0), "Pid")
                    .ok_or(OUT_OF_REACH)?;
                pidfd_open(
                    process::pid(target).ok_or(Errno::SRCH)?,
                    PidfdFlags::empty(),
                )?
            }
            handle => handle?,
        };
        let about = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", handle.as_raw_fd()));
        let about = about.unwrap_or_default();
        let target = match about.lines().find_map(|line| line.strip_prefix("Pid:")) {
            Some(number) => number.trim().parse().ok().and_then(process::pid),
            // A process's folder in /proc serves as a pidfd too.
            None => owner_in_proc(&handle).map_err(|_| Errno::BADF)?,
        };
        // Flags could widen it to a group.
        if self.call.int(3) != 0 {
            return Err(Errno::INVAL);
        }
        self.send(&handle, target.ok_or(Errno::SRCH)?, self.call.int(1))
    }

    /// `handle` is a pidfd that was opened before `target` is judged. That prevents signalling a reused PID.
    fn send(&self, handle: &OwnedFd, target: Pid, signal: i32) -> Result<Reply> {
        let may = is_descendant(target)
            || self
                .neighbour(target)
                .is_some_and(|found| found.may_be_signalled);
        if !may {
            // Signal 0 only asks whether the process exists.
            return Err(if signal == 0 {
                Errno::PERM
            } else {
                self.refuse(target)
            });
        }
        let (handle, none) = (handle.as_raw_fd(), 0_usize);
        // SAFETY: without a `siginfo`, the call takes numbers only.
        checked(unsafe { libc::syscall(libc::SYS_pidfd_send_signal, handle, signal, none, none) })
            .map(Reply::Done)
    }

    /// Names who gets a file's SIGIO. The target is in memory, so the keeper sets it.
    fn set_owner(&self) -> Result<Reply> {
        let (call, is_fcntl) = (self.call, self.call.number == libc::SYS_fcntl);
        let owner = call.read(call.arguments[2], if is_fcntl { 8 } else { 4 })?;
        let field = |at: usize| i32::from_ne_bytes(owner.as_chunks().0[at]);
        let target = match field(0) {
            F_OWNER_PGRP if is_fcntl => field(1).wrapping_neg(),
            _ if is_fcntl => field(1),
            target => target,
        };
        if target != 0 {
            self.require_own(target)?;
        }
        let file = call.take(call.int(0))?;
        if !is_fcntl {
            rustix::net::sockopt::socket_type(&file).map_err(|_| Errno::NOTTY)?;
        }
        // SAFETY: each of these requests only reads `owner`, which has the size that it takes.
        checked(unsafe {
            libc::syscall(call.number, file.as_raw_fd(), call.int(1), owner.as_ptr())
        })
        .map(Reply::Done)
    }

    fn refuse(&self, target: Pid) -> Errno {
        self.rules.refusals.add(Refusal::Signal {
            pid: target.as_raw_pid(),
            session: self.neighbour(target).map(|found| found.session),
        });
        Errno::PERM
    }

    fn neighbour(&self, thread: Pid) -> Option<Neighbour> {
        self.scope
            .lookups
            .neighbour(Status::of(thread).ok()?.process().ok()?)
    }
}

/// The process or thread `target`, or all of the group `-target`.
fn members(target: i32) -> Result<Vec<Pid>> {
    let group = process::pid(target.wrapping_neg());
    let found: Vec<_> = match process::pid(target) {
        Some(one) => stat(one).map(|_| one).into_iter().collect(),
        None => numbered("/proc")
            .filter(|&pid| group.is_some() && stat(pid).is_some_and(|stat| stat.group == group))
            .collect(),
    };
    if found.is_empty() {
        Err(Errno::SRCH)
    } else {
        Ok(found)
    }
}
