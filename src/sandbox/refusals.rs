//! What the sandbox has refused a command, kept for the note in its result.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

/// A program that retries would otherwise fill memory.
const MAX_REFUSALS: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    /// A connection or datagram to `host:port`. `why` is a clause, such as "the person said no".
    /// `way` is as in `Other`.
    Network {
        to: String,
        why: String,
        way: String,
    },
    /// A UDP `connect` to this address of another machine. Most programs only do it to learn their route.
    Route(String),
    /// A unix socket, by its path or as `@name`.
    Socket(String),
    /// With the session that the process belongs to, if it is one of this state folder's.
    Signal {
        pid: i32,
        session: Option<String>,
    },
    /// Shared memory, a semaphore or a queue of another program's.
    SharedObject(String),
    Protected(PathBuf),
    /// Any change to the project, since its protected paths cannot be told. This is a clause that says why.
    Unchecked(String),
    /// A change to a file that has a hard link outside the project, and could not be copied first.
    HardLink(PathBuf),
    /// A change to a file outside the writable paths.
    Write(PathBuf),
    /// A change to git's configuration, as in `Other`. The program may not have learnt of it.
    GitConfig {
        what: String,
        way: String,
    },
    /// Any other wall: what was refused, and the way on. That is empty if only `unconfined` would do.
    Other {
        what: String,
        way: String,
    },
}

/// Shared by the keeper and the threads that judge for it.
#[derive(Clone, Default)]
pub(crate) struct Refusals(Arc<Mutex<Vec<Refusal>>>);

impl Refusals {
    pub(crate) fn add(&self, refusal: Refusal) {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if all.len() < MAX_REFUSALS && !all.contains(&refusal) {
            all.push(refusal);
        }
    }

    pub(crate) fn take(&self) -> Vec<Refusal> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
