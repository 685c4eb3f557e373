//! Keeps the calls of a command's threads in the order in which undo has recorded them.
//!
//! The kernel carries a call out some time after the guard has let it go ahead, and another thread's
//! call can overtake it. A file could then be saved under one path and destroyed under another. So a call
//! waits for the earlier ones on its own paths and files, and for those that can change what a path means
//! or which names a file has: any rename, any new hard link, and the removal of a symlink.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;
use rustix::io::{Errno, Result};
use rustix::process::Pid;

use super::call::{Call, LOOK_AGAIN};
use super::file_calls::Effect;
use super::subject::Subject;
use crate::paths::Compare;
use crate::sys::syscall::Syscall;

/// Past this many calls, those of threads that have ended or gone on are dropped.
const MAX_UNCHECKED_CALLS: usize = 32;

/// A call that has been let go ahead.
struct Allowed {
    syscall: Syscall,
    effect: Effect,
    concerns_all: bool,
    /// The path that it removes, makes or changes, and the inode that was there.
    path: PathBuf,
    inode: Option<u64>,
    /// The target of a rename, or the source of a link.
    other: Option<PathBuf>,
}

/// The latest call of each thread, as long as that may be under way.
#[derive(Default)]
pub(super) struct Order {
    calls: Vec<Allowed>,
    /// How many were left when they were last checked.
    checked: usize,
}

impl Order {
    /// To be called before the paths of a call are looked up.
    pub(super) fn begin(&mut self, thread: Pid) -> Result<()> {
        self.calls.retain(|it| it.syscall.thread != thread);
        if self.calls.len() > self.checked + MAX_UNCHECKED_CALLS {
            self.calls.retain(|it| it.syscall.may_be_under_way());
            self.checked = self.calls.len();
        }
        self.await_all(|it| it.concerns_all).map(drop)
    }

    /// To be called with what was found. That may be outdated if an earlier call concerns it.
    pub(super) fn await_earlier(&mut self, effect: Effect, subjects: &[&Subject]) -> Result<()> {
        let is_concerned = |path: &Path| {
            subjects.iter().any(|it| match effect {
                Effect::Rename | Effect::Remove => path.lies_in(&it.seen),
                _ => path.as_os_str() == it.seen.as_os_str(),
            })
        };
        // Any earlier call may be on its way through the symlink.
        let concerns_all = subjects.iter().any(|it| takes_symlink(effect, it));
        let is_same_file = |inode| {
            subjects
                .iter()
                .flat_map(|it| it.status)
                .any(|it| it.st_ino == inode)
        };
        let is_meant = |it: &Allowed| {
            concerns_all
                || it.inode.is_some_and(is_same_file)
                || is_concerned(&it.path)
                || it.other.as_deref().is_some_and(is_concerned)
        };
        match self.await_all(is_meant)? {
            true => Err(LOOK_AGAIN),
            false => Ok(()),
        }
    }

    pub(super) fn allow(
        &mut self,
        call: &Call,
        effect: Effect,
        first: Subject,
        second: Option<Subject>,
    ) {
        let (changed, other) = match second {
            Some(new) if effect == Effect::Link => (new, Some(first)),
            second => (first, second),
        };
        self.calls.push(Allowed {
            syscall: call.syscall(),
            effect,
            concerns_all: matches!(effect, Effect::Rename | Effect::Link)
                || takes_symlink(effect, &changed),
            inode: changed.status.map(|it| it.st_ino),
            path: changed.seen,
            other: other.map(|it| it.seen),
        });
    }

    /// Whether there was such a call.
    fn await_all(&mut self, is_meant: impl Fn(&Allowed) -> bool) -> Result<bool> {
        let count = self.calls.len();
        while let Some(at) = self.calls.iter().position(&is_meant) {
            let earlier = &self.calls[at];
            if !earlier.syscall.await_end(|| earlier.has_effect()) {
                return Err(Errno::BUSY);
            }
            self.calls.swap_remove(at);
        }
        Ok(self.calls.len() < count)
    }
}

fn takes_symlink(effect: Effect, subject: &Subject) -> bool {
    matches!(effect, Effect::Remove | Effect::Rename) && subject.kind() == Some(FileType::Symlink)
}

impl Allowed {
    /// A new file is there before its creator has it open, so it shows nothing while it is empty.
    fn has_effect(&self) -> bool {
        match self.path.symlink_metadata() {
            Ok(now) if self.effect == Effect::Open && now.len() == 0 => false,
            now => now.ok().map(|it| it.ino()) != self.inode,
        }
    }
}
