//! Whether the kernel has carried out a call that the guard has let go ahead. Nothing reports that,
//! so it is inferred from what the thread does now.

use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::process::Pid;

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
        let now = self.read("syscall").unwrap_or_default();
        // A thread that does not wait has a word there.
        let first = now.split_whitespace().next().map(str::parse);
        first.is_some_and(|number| number.is_err() || number == Ok(self.number))
    }

    /// Waits until the call is over, or its effect shows. False if that takes too long.
    pub(crate) fn await_end(self, has_effect: impl Fn() -> bool) -> bool {
        let (start, mut first_ticks) = (Instant::now(), None);
        while !has_effect()
            && self.may_be_under_way()
            && let Some(ticks) = self.ticks_if_busy()
            && ticks < *first_ticks.get_or_insert(ticks) + ENOUGH_TICKS
        {
            match start.elapsed() {
                waited if waited < PAUSE => thread::yield_now(),
                waited if waited < MAX_WAIT => thread::sleep(PAUSE),
                _ => return false,
            }
        }
        true
    }

    /// The thread's processor time, if it runs or waits for the disk. One that sleeps in a call of
    /// the same number waits for the guard's next answer, or for the other end of a pipe.
    fn ticks_if_busy(self) -> Option<u64> {
        let stat = self.read("stat")?;
        let mut fields = stat.rsplit_once(") ")?.1.split(' ');
        fields.next().filter(|state| matches!(*state, "R" | "D"))?;
        let in_program_and_kernel = fields.skip(10).take(2);
        in_program_and_kernel.map(|it| it.parse::<u64>().ok()).sum()
    }

    fn read(self, file: &str) -> Option<String> {
        let id = self.thread.as_raw_pid();
        let bytes = fs::read(format!("/proc/{id}/task/{id}/{file}")).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }
}
