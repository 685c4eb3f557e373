//! Shared memory, semaphores and message queues, where no namespace gives a command its own.
//!
//! The keeper makes each object for the command, and notes it. The command can change no other.

mod ledger;
mod queues;
mod shared_files;
mod system_v;

use std::path::PathBuf;

use rustix::io::Result;

use super::bpf::Cases;
use super::call::{Call, Reply};
use crate::sandbox::refusals::Refusals;
use ledger::Ledger;

pub(crate) struct Ipc {
    ledger: Ledger,
    /// It starts the names of the command's POSIX message queues.
    owner: String,
    /// None if the command gets no files in `/dev/shm` from the keeper.
    shared_folder: Option<PathBuf>,
    refusals: Refusals,
}

impl Ipc {
    /// `notes` is a folder that no command can write. Without one, other keepers do not learn what this one made.
    pub(in crate::sandbox) fn new(
        owner: String,
        notes: Option<PathBuf>,
        shared_folder: Option<PathBuf>,
        refusals: Refusals,
    ) -> Self {
        Self {
            ledger: Ledger::new(notes),
            owner,
            shared_folder,
            refusals,
        }
    }

    /// The calls to trap, apart from those that change files.
    pub(super) fn table() -> Vec<(libc::c_long, Cases)> {
        [system_v::table(), queues::table()].concat()
    }

    /// None for a call that is about something else.
    pub(super) fn answer(&self, call: &Call) -> Option<Result<Reply>> {
        let files = || {
            let folder = self.shared_folder.as_deref()?;
            shared_files::answer(&self.ledger, &self.refusals, folder, call)
        };
        system_v::answer(&self.ledger, &self.refusals, call)
            .or_else(|| queues::answer(&self.owner, call))
            .or_else(files)
    }
}
