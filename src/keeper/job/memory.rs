//! Tells whether the kernel has killed a job for lack of memory.
//!
//! Only root may read which process that was. Anyone may read how many there have been.

use std::fs::File;
use std::io::Read;

const MAX_COUNTS_BYTES: usize = 16 << 10;
const KILLED: i32 = 128 + libc::SIGKILL;
const ADVICE: &str = "To go on, use less memory at once, as with fewer parallel jobs, or have the person raise the limit";

/// How many processes the kernel had killed for memory, also at a cgroup's limit.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct MemoryKills(u64);

impl MemoryKills {
    pub(super) fn so_far() -> Option<Self> {
        let (mut file, mut counts) = (File::open("/proc/vmstat").ok()?, [0; MAX_COUNTS_BYTES]);
        let mut length = 0;
        // Each read makes the kernel add up the counters of all processors. One is usually enough.
        loop {
            length += file
                .read(&mut counts[length..])
                .ok()
                .filter(|read| *read > 0)?;
            let rest = str::from_utf8(&counts[..length])
                .ok()?
                .split_once("\noom_kill ");
            if let Some((count, _)) = rest.and_then(|(_, rest)| rest.split_once('\n')) {
                return count.parse().ok().map(Self);
            }
        }
    }

    /// The note for a job that began at this count, and has ended with `exit_code`.
    pub(super) fn explain(self, exit_code: i32) -> Option<String> {
        if exit_code == 0 || Self::so_far()? == self {
            return None;
        }
        Some(match exit_code {
            KILLED => format!("the kernel killed it because memory ran out. {ADVICE}"),
            _ => format!(
                "memory ran out while it ran, and the kernel killed a process, which may have been one of this job's. {ADVICE}"
            ),
        })
    }
}
