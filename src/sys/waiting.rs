//! Whether a process is blocked reading a terminal.
//!
//! `/proc/PID/syscall` names the call that a thread sleeps in. The keeper may read it because it is
//! the process's ancestor; it may not for a set-user-id program, which then never counts as waiting.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustix::process::Pid;

use super::processes::{stat, threads};

/// A program with more descriptors than this in one call is looked at no further.
const MAX_DESCRIPTORS: usize = 256;

pub(crate) fn reads_terminal(pid: Pid, terminal: &Path) -> bool {
    let is_in_read = threads(pid).any(|thread| {
        let folder = format!(
            "/proc/{}/task/{}",
            pid.as_raw_nonzero(),
            thread.as_raw_nonzero()
        );
        awaited(&folder).unwrap_or_default().iter().any(|fd| {
            let target = fs::read_link(format!("{folder}/fd/{fd}"));
            target.is_ok_and(|target| target == terminal || target == Path::new("/dev/tty"))
        })
    });
    // A stopped process still shows the call that it was stopped in.
    is_in_read && stat(pid).is_some_and(|stat| !stat.is_stopped)
}

enum Call {
    Read,
    Select,
    Poll,
    Epoll,
}

fn call(number: libc::c_long) -> Option<Call> {
    Some(match number {
        libc::SYS_read | libc::SYS_readv | libc::SYS_splice => Call::Read,
        libc::SYS_pselect6 => Call::Select,
        libc::SYS_ppoll => Call::Poll,
        libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2 => Call::Epoll,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_select => Call::Select,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_poll => Call::Poll,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_epoll_wait => Call::Epoll,
        _ => return None,
    })
}

/// The descriptors from which the thread waits to read.
fn awaited(folder: &str) -> Option<Vec<u64>> {
    let line = fs::read_to_string(format!("{folder}/syscall")).ok()?;
    let mut words = line.split(' ');
    let call = call(words.next()?.parse().ok()?)?;
    let mut argument = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
    let (first, second) = (argument()?, argument()?);
    let memory = |address, length| {
        let mut bytes = vec![0; length];
        File::open(format!("{folder}/mem"))
            .ok()?
            .read_exact_at(&mut bytes, address)
            .ok()?;
        Some(bytes)
    };
    Some(match call {
        Call::Read => vec![first],
        Call::Select => {
            let count = (first as usize).min(MAX_DESCRIPTORS);
            let bits = memory(second, count.div_ceil(8))?;
            (0..count)
                .filter(|fd| bits[fd / 8] & (1 << (fd % 8)) != 0)
                .map(|fd| fd as u64)
                .collect()
        }
        Call::Poll => {
            let entries = memory(
                first,
                (second as usize).min(MAX_DESCRIPTORS) * size_of::<libc::pollfd>(),
            )?;
            let for_input =
                |entry: &&[u8]| i16::from_ne_bytes([entry[4], entry[5]]) & libc::POLLIN != 0;
            let entries = entries
                .chunks_exact(size_of::<libc::pollfd>())
                .filter(for_input);
            entries
                .map(|e| u64::from(u32::from_ne_bytes([e[0], e[1], e[2], e[3]])))
                .collect()
        }
        Call::Epoll => {
            let info = fs::read_to_string(format!("{folder}/fdinfo/{first}")).ok()?;
            info.lines()
                .filter_map(epoll_input)
                .take(MAX_DESCRIPTORS)
                .collect()
        }
    })
}

/// From a line such as `tfd: 5 events: 19 data: …`.
fn epoll_input(line: &str) -> Option<u64> {
    let mut words = line.strip_prefix("tfd:")?.split_whitespace();
    let fd = words.next()?.parse().ok()?;
    let events = i64::from_str_radix(words.nth(1)?, 16).ok()?;
    (events & i64::from(libc::EPOLLIN) != 0).then_some(fd)
}
