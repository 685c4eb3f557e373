//! Whether the kernel has carried out a call that the guard has let go ahead. Nothing reports that,
//! so it is inferred from what the thread does now.

use std::time::{Duration, Instant};
use std::{fs, io, thread};

use rustix::process::Pid;

use super::processes::{path, thread_stat};

/// A thread that has run for this many clock ticks has long since looked up its call's paths.
/// The first tick may come at once.
const ENOUGH_TICKS: u64 = 2;
/// A wait yields for this long, and then sleeps for this long between its looks.
const PAUSE: Duration = Duration::from_millis(1);
const MAX_WAIT: Duration = Duration::from_secs(20);

#[derive(Clone, Copy)]
pub(crate) struct Syscall {
    pub(crate) thread: Pid,
    pub(crate) number: libc::c_long,
}

impl Syscall {
    /// False once the thread has ended, or waits in another call.
    pub(crate) fn may_be_under_way(self) -> bool {
        let now = match fs::read_to_string(path(self.thread, "syscall")) {
            // It has made itself undumpable.
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => return true,
            now => now.unwrap_or_default(),
        };
        // A thread that does not wait has a word there.
        let first = now.split_whitespace().next().map(str::parse);
        first.is_some_and(|number| number.is_err() || number == Ok(self.number))
    }

    /// Waits until the call is over, or its effect shows. False if that takes too long.
    pub(crate) fn await_end(self, has_effect: impl Fn() -> bool) -> bool {
        let (start, mut first_ticks) = (Instant::now(), None);
        // A thread that sleeps in a call of the same number waits for the guard's next answer, or for
        // the other end of a pipe.
        while !has_effect()
            && self.may_be_under_way()
            && let Some(now) = thread_stat(self.thread).filter(|it| it.is_busy)
            && now.ticks < *first_ticks.get_or_insert(now.ticks) + ENOUGH_TICKS
        {
            match start.elapsed() {
                waited if waited < PAUSE => thread::yield_now(),
                waited if waited < MAX_WAIT => thread::sleep(PAUSE),
                _ => return false,
            }
        }
        true
    }
}
