//! Tells the journal what a call is about to do, and holds a call whose damage could not be undone.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{FileType, Stat};
use rustix::io::Errno;

use super::call::{Call, LOOK_AGAIN};
use super::process;
use super::subject::Subject;
use crate::paths::is_below;
use crate::sandbox::questions::Questions;
use crate::sandbox::refusals::{Refusal, Refusals};
use crate::sandbox::want::Want;
use crate::undo::{Caller, Journal, Met, Operation, Unsaved};

/// A smaller file is saved when it is touched, and those who watch it see it closed as usual.
const LARGE_BYTES: i64 = 1 << 20;

/// An error if the person has to be asked first.
pub(super) type Recorded = Result<(), Unsaved>;

#[derive(Clone)]
pub(in crate::sandbox) struct Recording {
    pub(in crate::sandbox) journal: Arc<Journal>,
    /// What the command can write.
    pub(in crate::sandbox) folders: Arc<[PathBuf]>,
    /// The server's own files, and the project's own home and `/tmp`.
    pub(in crate::sandbox) left_out: Arc<[PathBuf]>,
    pub(in crate::sandbox) questions: Arc<Questions>,
    pub(in crate::sandbox) refusals: Refusals,
}

impl Recording {
    pub(super) fn covers(&self, path: &Path) -> bool {
        is_below(path, &self.folders) && !is_below(path, &self.left_out)
    }

    /// `subjects` are what the guard has found. The first is at the path whose content the call destroys.
    pub(super) fn record(
        &self,
        call: &Call,
        operation: Operation<'_>,
        subjects: &[&Subject],
    ) -> rustix::io::Result<Recorded> {
        let record = |may_lose| {
            let caller = Caller {
                call: Some(call.syscall()),
                may_lose,
                expects_file: subjects.first().and_then(|it| it.kind())
                    == Some(FileType::RegularFile),
            };
            let is_current = || subjects.iter().all(|it| it.is_current(call));
            self.journal.record(operation, caller, is_current)
        };
        let met = record(false).or_else(|file| {
            match self.questions.has_yes(&Want::Unsaved(file.clone())) {
                true => record(true),
                false => Err(file),
            }
        });
        match met {
            Ok(Met::Outdated) => Err(LOOK_AGAIN),
            Ok(Met::Claimed) => {
                self.refusals.add(Refusal::Other {
                    what: "a change to a file that another command was still saving for undo"
                        .into(),
                    way: "run it again when that command has ended".into(),
                });
                Err(Errno::BUSY)
            }
            met => Ok(met.map(drop)),
        }
    }

    /// For what the keeper does to a file itself. It blocks if the person has to be asked.
    pub(super) fn carry_out(
        &self,
        operation: Operation<'_>,
        work: impl Fn() -> io::Result<()>,
    ) -> io::Result<()> {
        if let Operation::Remove(path) = operation
            && !self.covers(path)
        {
            return work();
        }
        let done = self
            .journal
            .carry_out(operation, false, &work)
            .or_else(|file| match self.ask(file.clone()) {
                true => self.journal.carry_out(operation, true, &work),
                false => Err(file),
            });
        done.unwrap_or_else(|_| Err(io::Error::other("it could not be saved for undo")))
    }

    /// Blocks until the person has answered.
    pub(super) fn ask(&self, file: Unsaved) -> bool {
        self.questions.ask(&Want::Unsaved(file), || false).is_ok()
    }
}

pub(super) fn only_appends(flags: i32) -> bool {
    flags & (libc::O_ACCMODE | libc::O_TRUNC | libc::O_APPEND) == libc::O_WRONLY | libc::O_APPEND
}

/// Such an open is refused, and `touch` then sets the times by the path. So nothing has to be saved, and
/// a program that only has that name can write nothing.
pub(super) fn is_touch_of_large_file(
    call: &Call,
    flags: Option<i32>,
    status: Option<Stat>,
) -> bool {
    let usual = libc::O_NOCTTY | libc::O_NONBLOCK;
    let program = || process::read_link(call.thread, "exe");
    flags.is_some_and(|flags| flags & usual == usual)
        && status.is_some_and(|status| status.st_size > LARGE_BYTES)
        && program().is_ok_and(|program| program.ends_with("touch"))
}
