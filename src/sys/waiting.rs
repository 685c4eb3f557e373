//! Whether a process is blocked reading a terminal.
//!
//! `/proc/PID/syscall` names the call that a thread sleeps in. The keeper may read it because it is
//! the process's ancestor; it may not for a set-user-id program, or one of another user.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::Duration;

use rustix::process::Pid;

use super::processes::{last_pid, numbered, stat, threads};

/// A program with more descriptors than this in one call is looked at no further.
const MAX_DESCRIPTORS: usize = 256;

#[derive(Clone, Copy)]
pub(crate) enum Tty<'a> {
    Path(&'a Path),
    Device(u64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reading {
    No,
    /// The process cannot be looked into.
    Unknown,
    /// It can do nothing else until input comes.
    Blocked,
    /// It would take input, but may be busy with other things, or go on after this time.
    Listening(Option<Duration>),
}

impl Tty<'_> {
    fn is_at(self, link: &Path) -> bool {
        let Ok(target) = fs::read_link(link) else {
            return false;
        };
        target == Path::new("/dev/tty") || self.is(link, &target)
    }

    /// By the file and not its name, since a sandbox has a `/dev/pts` of its own.
    fn is(self, link: &Path, target: &Path) -> bool {
        let is_it = |open: fs::Metadata| match self {
            Self::Path(path) => fs::metadata(path)
                .is_ok_and(|own| (own.dev(), own.ino()) == (open.dev(), open.ino())),
            Self::Device(number) => open.rdev() == number,
        };
        target.starts_with("/dev") && fs::metadata(link).is_ok_and(is_it)
    }
}

pub(crate) fn reading(pid: Pid, terminal: Tty<'_>) -> Reading {
    let threads: Vec<_> = threads(pid).collect();
    for thread in &threads {
        let folder = format!(
            "/proc/{}/task/{}",
            pid.as_raw_nonzero(),
            thread.as_raw_nonzero()
        );
        let line = match fs::read_to_string(format!("{folder}/syscall")) {
            Err(cause) if cause.kind() == std::io::ErrorKind::PermissionDenied => {
                return Reading::Unknown;
            }
            line => line.unwrap_or_default(),
        };
        let Some((descriptors, reading)) = awaited(&folder, &line) else {
            continue;
        };
        let is_terminal = |fd: &u64| terminal.is_at(format!("{folder}/fd/{fd}").as_ref());
        // A stopped process still shows the call that it was stopped in.
        if descriptors.iter().any(is_terminal) && stat(pid).is_some_and(|stat| !stat.is_stopped) {
            return match reading {
                Reading::Blocked if threads.len() > 1 => Reading::Listening(None),
                reading => reading,
            };
        }
    }
    Reading::No
}

/// A process that is younger than `since` and reads `terminal`, although that is not its own.
pub(crate) fn outside_reader(terminal: &Path, since: Pid) -> Option<Pid> {
    let session = stat(since)?.session;
    let (first, last) = (since.as_raw_nonzero().get().unsigned_abs(), last_pid());
    // PIDs wrap around.
    let is_younger = |pid: &Pid| {
        let number = pid.as_raw_nonzero().get().unsigned_abs();
        number.wrapping_sub(first) <= last.wrapping_sub(first)
    };
    let has_it_open = |pid: &Pid| {
        let files = fs::read_dir(format!("/proc/{}/fd", pid.as_raw_nonzero()));
        let mut files = files.into_iter().flatten().flatten().take(MAX_DESCRIPTORS);
        let is_it = |link: &Path| {
            fs::read_link(link).is_ok_and(|target| Tty::Path(terminal).is(link, &target))
        };
        files.any(|file| is_it(&file.path()))
    };
    numbered("/proc")
        .filter(is_younger)
        .filter(|&pid| stat(pid).is_some_and(|stat| stat.session != session))
        .filter(has_it_open)
        .find(|&pid| reading(pid, Tty::Path(terminal)) != Reading::No)
}

/// Whether the process has loaded GNU readline, or its BSD counterpart.
pub(crate) fn has_readline(pid: Pid) -> bool {
    let maps = fs::read_to_string(format!("/proc/{}/maps", pid.as_raw_nonzero()));
    maps.is_ok_and(|maps| maps.contains("/libreadline.") || maps.contains("/libedit."))
}

/// How a call is given its time limit, and in which argument.
enum Limit {
    None,
    Milliseconds(usize),
    /// A pointer to seconds and parts of a second, each part this many nanoseconds.
    Pointer(usize, u32),
}

enum Call {
    Read,
    Select,
    Poll,
    Epoll,
}

fn call(number: libc::c_long) -> Option<(Call, Limit)> {
    Some(match number {
        libc::SYS_read | libc::SYS_readv | libc::SYS_splice => (Call::Read, Limit::None),
        libc::SYS_pselect6 => (Call::Select, Limit::Pointer(4, 1)),
        libc::SYS_ppoll => (Call::Poll, Limit::Pointer(2, 1)),
        libc::SYS_epoll_pwait => (Call::Epoll, Limit::Milliseconds(3)),
        libc::SYS_epoll_pwait2 => (Call::Epoll, Limit::Pointer(3, 1)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_select => (Call::Select, Limit::Pointer(4, 1000)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_poll => (Call::Poll, Limit::Milliseconds(2)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_epoll_wait => (Call::Epoll, Limit::Milliseconds(3)),
        _ => return None,
    })
}

/// The descriptors from which the thread waits to read, and how. `line` is its `syscall` file.
fn awaited(folder: &str, line: &str) -> Option<(Vec<u64>, Reading)> {
    let mut words = line.split(' ');
    let (call, limit) = call(words.next()?.parse().ok()?)?;
    let arguments: Vec<_> = words
        .map_while(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok())
        .collect();
    let &[first, second, _, _, _, ..] = arguments.as_slice() else {
        return None;
    };
    let memory = |address, length| {
        let mut bytes = vec![0; length];
        File::open(format!("{folder}/mem"))
            .ok()?
            .read_exact_at(&mut bytes, address)
            .ok()?;
        Some(bytes)
    };
    let time = match limit {
        Limit::None => None,
        Limit::Milliseconds(at) => u64::try_from(arguments[at] as i32)
            .ok()
            .map(Duration::from_millis),
        Limit::Pointer(at, part) => memory(arguments[at], 16).and_then(|bytes| {
            let [seconds, parts] = *<&[_; 2]>::try_from(bytes.as_chunks::<8>().0).ok()?;
            let parts = Duration::from_nanos(u64::from_ne_bytes(parts)).checked_mul(part)?;
            Duration::from_secs(u64::from_ne_bytes(seconds)).checked_add(parts)
        }),
    };
    let descriptors = match call {
        Call::Read => return Some((vec![first], Reading::Blocked)),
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
    };
    Some((descriptors, Reading::Listening(time)))
}

/// From a line such as `tfd: 5 events: 19 data: …`.
fn epoll_input(line: &str) -> Option<u64> {
    let mut words = line.strip_prefix("tfd:")?.split_whitespace();
    let fd = words.next()?.parse().ok()?;
    let events = i64::from_str_radix(words.nth(1)?, 16).ok()?;
    (events & i64::from(libc::EPOLLIN) != 0).then_some(fd)
}
