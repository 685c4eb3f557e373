//! The process tree, as `/proc` shows it.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, getpid};

/// Between TERM and KILL.
const GRACE: Duration = Duration::from_secs(1);
/// A process that survives KILL for this long is another user's, or is stuck in the kernel.
const PATIENCE: Duration = Duration::from_secs(3);
pub(crate) const GAVE_UP_NOTE: &str =
    "some of its processes could not be ended; they may be another user's";
const RECHECK: Duration = Duration::from_millis(10);

fn parse(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok().filter(|&raw| raw > 0)?)
}

pub(super) fn path(pid: Pid, file: &str) -> String {
    format!("/proc/{}/{file}", pid.as_raw_nonzero())
}

pub(crate) fn numbered(folder: &str) -> impl Iterator<Item = Pid> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| parse(entry.file_name().to_str()?))
}

pub(crate) fn threads(pid: Pid) -> impl Iterator<Item = Pid> {
    numbered(&path(pid, "task"))
}

/// The files that the processes in sight have open for writing, each with one such program and its PID.
pub(crate) fn writers() -> HashMap<PathBuf, String> {
    let mut all = HashMap::new();
    for pid in numbered("/proc") {
        let open = fs::read_dir(path(pid, "fd"))
            .into_iter()
            .flatten()
            .flatten();
        // The mode of each symlink there says how its file is open.
        let written = open.filter(|link| link.metadata().is_ok_and(|it| it.mode() & 0o200 != 0));
        let name = LazyCell::new(|| stat(pid).map(|it| it.name).unwrap_or_default());
        for file in written.filter_map(|link| link.path().read_link().ok()) {
            all.insert(file, format!("{} (PID {})", *name, pid.as_raw_pid()));
        }
    }
    all
}

pub(crate) struct Stat {
    pub(crate) name: String,
    is_zombie: bool,
    pub(super) is_stopped: bool,
    /// It runs, or waits for the disk.
    pub(super) is_busy: bool,
    /// Its processor time.
    pub(super) ticks: u64,
    parent: Option<Pid>,
    pub(crate) group: Option<Pid>,
    pub(crate) session: Option<Pid>,
    /// The device number of its controlling terminal, or 0.
    pub(crate) terminal: u64,
    /// The foreground group of that terminal.
    pub(crate) front: Option<Pid>,
}

pub(crate) fn stat(pid: Pid) -> Option<Stat> {
    read_stat(&path(pid, "stat"))
}

/// With the time of that thread alone.
pub(super) fn thread_stat(thread: Pid) -> Option<Stat> {
    read_stat(&path(thread, &format!("task/{}/stat", thread.as_raw_pid())))
}

fn read_stat(file: &str) -> Option<Stat> {
    let bytes = fs::read(file).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    // The name may itself have spaces and brackets.
    let (name, rest) = text.split_once('(')?.1.rsplit_once(") ")?;
    let mut fields = rest.split(' ');
    let state = fields.next()?;
    Some(Stat {
        name: name.to_owned(),
        is_zombie: state == "Z",
        is_stopped: state == "T",
        parent: parse(fields.next()?),
        group: parse(fields.next()?),
        session: parse(fields.next()?),
        terminal: fields.next()?.parse().unwrap_or(0),
        front: parse(fields.next()?),
        is_busy: matches!(state, "R" | "D"),
        ticks: fields.skip(5).take(2).flat_map(str::parse::<u64>).sum(),
    })
}

pub(crate) fn arguments(pid: Pid) -> Vec<String> {
    let bytes = fs::read(path(pid, "cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&bytes)
        .split_terminator('\0')
        .map(String::from)
        .collect()
}

/// The parent of a process or thread, its parent, and so on. The walk stops early if one of them
/// exits meanwhile; a second walk then finds the new parent.
pub(crate) fn ancestors(pid: Pid) -> impl Iterator<Item = Pid> {
    /// The tree changes while it is read, so a reused PID could make a cycle.
    const MAX_ANCESTORS: usize = 4096;
    let parent = |&child: &Pid| stat(child)?.parent;
    std::iter::successors(parent(&pid), parent).take(MAX_ANCESTORS)
}

/// The PID that the kernel gave out last.
pub(crate) fn last_pid() -> u32 {
    let load = fs::read_to_string("/proc/loadavg").unwrap_or_default();
    load.split_whitespace()
        .last()
        .and_then(|pid| pid.parse().ok())
        .unwrap_or(0)
}

/// The children of one thread, which is all of them for a shell or a keeper.
pub(crate) fn children(thread: Pid) -> Vec<Pid> {
    match fs::read_to_string(path(
        thread,
        &format!("task/{}/children", thread.as_raw_nonzero()),
    )) {
        Ok(list) => list.split(' ').filter_map(parse).collect(),
        Err(_) if fs::exists("/proc/thread-self/children").unwrap_or(false) => Vec::new(),
        // A kernel built without that file.
        Err(_) => numbered("/proc")
            .filter(|&pid| stat(pid).is_some_and(|s| s.parent == Some(thread)))
            .collect(),
    }
}

/// `roots` and all below them that are alive, parents first: a parent that is signalled after its
/// child has time to start its next command.
pub(crate) fn family(roots: Vec<Pid>) -> Vec<Pid> {
    let mut all = roots;
    let mut next = 0;
    while let Some(&pid) = all.get(next) {
        all.extend(threads(pid).flat_map(children));
        next += 1;
    }
    all.retain(|&pid| stat(pid).is_some_and(|stat| !stat.is_zombie));
    all
}

pub(crate) fn descendants() -> Vec<Pid> {
    family(children(getpid()))
}

/// Also wakes them, since a stopped process would not act on the signal.
pub(crate) fn signal(pids: &[Pid], signal: Signal) {
    for signal in [signal, Signal::CONT] {
        for &pid in pids {
            let _ = rustix::process::kill_process(pid, signal);
        }
    }
}

/// Reaps what has ended. Returns each one's exit code, and whether any child is left.
pub(crate) fn reap() -> (Vec<(Pid, i32)>, bool) {
    let (mut ended, mut awaited) = (Vec::new(), super::awaited::unreaped());
    loop {
        match rustix::process::wait(WaitOptions::NOHANG) {
            Ok(Some((pid, status))) => {
                let by_signal = status.terminating_signal().map(|signal| 128 + signal);
                let code = status.exit_status().or(by_signal);
                if let Some(code) = code {
                    ended.push((pid, code));
                    for (_, place) in awaited.extract_if(.., |(child, _)| *child == pid) {
                        let _ = place.set(code);
                    }
                }
            }
            outcome => return (ended, outcome.is_ok()),
        }
    }
}

/// The timetable for ending processes: TERM, then KILL, then giving up.
pub(crate) struct Escalation {
    kill_at: Instant,
    next_check: Instant,
}

impl Escalation {
    pub(crate) fn begin(victims: &[Pid]) -> Self {
        signal(victims, Signal::TERM);
        Self::after(Duration::ZERO)
    }

    /// For when the far side does the signalling, and needs `delay` for it.
    pub(crate) fn after(delay: Duration) -> Self {
        let now = Instant::now();
        Self {
            kill_at: now + delay + GRACE,
            next_check: now + RECHECK,
        }
    }

    pub(crate) fn next_check(&self) -> Instant {
        self.next_check
    }

    pub(crate) fn is_overdue(&self) -> bool {
        Instant::now() >= self.kill_at
    }

    pub(crate) fn has_given_up(&self) -> bool {
        Instant::now() >= self.kill_at + PATIENCE
    }

    /// Kills the `survivors` once their time is up.
    pub(crate) fn kill_if_overdue(&mut self, survivors: &[Pid]) {
        self.next_check = Instant::now() + RECHECK;
        if self.is_overdue() {
            signal(survivors, Signal::KILL);
        }
    }
}
