//! The calls that may block. Each is carried out on a thread of its own.
//!
//! Nothing tells the keeper that a waiting caller has been signalled or has died. So while any call
//! is blocked, one more thread looks for that, and interrupts the thread that works for the caller.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{Builder, sleep};
use std::time::Duration;

use libc::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
use rustix::io::{Errno, Result};

use super::call::{Call, Work};
use super::process::Status;
use crate::sys::interruption::Interruptible;

/// How many of a command's calls may block at once.
const MAX_BLOCKED_CALLS: usize = 512;
pub(super) const SIGNAL_CHECK: Duration = Duration::from_millis(25);
/// The kernel turns this into a restart or EINTR, as the caller's signal handler asks.
const ERESTARTSYS: i32 = 512;
/// Only these end a wait for the person. After EINTR, programs expect the connection to be under way.
const ENDING_SIGNALS: [i32; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGALRM, SIGTERM, SIGTSTP];

#[derive(Default)]
struct State {
    calls: Vec<(Call, Arc<Interruptible>)>,
    is_watched: bool,
}

#[derive(Clone, Default)]
pub(super) struct Blocked(Arc<Mutex<State>>);

impl Blocked {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Answers `call` once `work` is done.
    pub(super) fn finish(&self, call: &Call, work: Work) {
        if self.start(call.clone(), work).is_none() {
            call.answer(Some(Err(Errno::NOBUFS)));
        }
    }

    fn start(&self, mut call: Call, work: Work) -> Option<()> {
        call.may_block = true;
        let mut state = self.lock();
        if state.calls.len() >= MAX_BLOCKED_CALLS {
            return None;
        }
        let worker = Arc::new(Interruptible::default());
        let (this, entry) = (self.clone(), (call.clone(), Arc::clone(&worker)));
        let finish = move || {
            let outcome = match worker.run(|| work(&call)) {
                Err(errno) if errno == Errno::INTR || worker.is_abandoned() => {
                    yield_to_signals(&call).and(Err(Errno::INTR))
                }
                outcome => outcome,
            };
            (this.lock().calls).retain(|(_, other)| !Arc::ptr_eq(other, &worker));
            call.answer(Some(outcome));
        };
        Builder::new().spawn(finish).ok()?;
        state.calls.push(entry);
        if !state.is_watched {
            let this = self.clone();
            state.is_watched = Builder::new().spawn(move || this.watch()).is_ok();
        }
        Some(())
    }

    fn watch(&self) {
        loop {
            sleep(SIGNAL_CHECK);
            let mut state = self.lock();
            if state.calls.is_empty() {
                state.is_watched = false;
                return;
            }
            let calls = state.calls.clone();
            drop(state);
            for (call, worker) in calls {
                let status = call.still_waits().and_then(|()| Status::of(call.thread));
                let pending = status.map_or(u64::MAX, |status| {
                    unblocked(&status, "SigPnd") | unblocked(&status, "ShdPnd")
                });
                if (ENDING_SIGNALS.iter()).any(|signal| pending & (1 << (signal - 1)) != 0) {
                    worker.abandon();
                }
                if pending != 0 {
                    worker.interrupt();
                }
            }
        }
    }
}

fn unblocked(status: &Status, set: &str) -> u64 {
    status.signals(set) & !status.signals("SigBlk")
}

/// Fails if the caller has a signal to handle.
pub(super) fn yield_to_signals(call: &Call) -> Result<()> {
    let status = Status::of(call.thread)?;
    let has = |set| unblocked(&status, set) != 0;
    match (has("SigPnd"), has("ShdPnd"), status.field("Threads")) {
        (true, _, _) | (_, true, "1") => Err(Errno::from_raw_os_error(ERESTARTSYS)),
        // Another thread may take it, and the kernel would then not translate ERESTARTSYS.
        (_, true, _) => Err(Errno::INTR),
        _ => Ok(()),
    }
}
