//! Processes that a test started.

use std::fs;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use super::{HEAVY_TIME_LIMIT, TIME_LIMIT, until_within};

/// Killed when dropped.
pub struct Owned(pub Child);

impl Owned {
    pub fn spawn(command: &mut Command) -> Self {
        Self(
            command
                .spawn()
                .unwrap_or_else(|cause| panic!("{command:?}: {cause}")),
        )
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }

    #[track_caller]
    pub fn exit(&mut self) -> ExitStatus {
        self.exit_within(TIME_LIMIT)
    }

    #[track_caller]
    pub(super) fn exit_within(&mut self, limit: Duration) -> ExitStatus {
        until_within(limit, "the process exits", || self.0.try_wait().unwrap())
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The arguments of `unshare` that put a program in a PID namespace of its own.
pub fn unshare() -> Vec<&'static str> {
    let user =
        (!rustix::process::getuid().is_root()).then_some(["--map-current-user", "--keep-caps"]);
    let pid = ["--pid", "--fork", "--kill-child", "--mount-proc"];
    user.into_iter().flatten().chain(pid).collect()
}

/// Runs the calling test again in a PID namespace of its own, where a stray signal reaches nobody else.
pub fn in_pid_namespace(test: impl FnOnce()) {
    in_namespaces(&[], test);
}

/// The same, with `more` arguments for `unshare`.
pub fn in_namespaces(more: &[&str], test: impl FnOnce()) {
    const INSIDE: &str = "MCP_WEZTERM_TEST_IN_NAMESPACE";
    if std::env::var_os(INSIDE).is_some() {
        return test();
    }
    needs!("unshare");
    let thread = std::thread::current();
    let ran = Command::new("timeout")
        .args([
            "--signal=KILL",
            // For the whole test. Each of its waits has a limit of its own.
            &(HEAVY_TIME_LIMIT * 2).as_secs().to_string(),
            "unshare",
        ])
        .args(unshare())
        .args(more)
        // The first process has to reap orphans, and ignores most signals.
        .args(["sh", "-c", r#""$@" & wait $!"#, "init"])
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", thread.name().unwrap()])
        .env(INSIDE, "1")
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&ran.stdout) + String::from_utf8_lossy(&ran.stderr);
    assert!(ran.status.success() && said.contains(" 1 passed"), "{said}");
}

pub fn signal(pid: u32, signal: Signal) {
    let _ = kill_process(Pid::from_raw(pid.cast_signed()).unwrap(), signal);
}

/// Its files and locks last as long as any of its threads.
pub fn is_alive(pid: u32) -> bool {
    let threads = fs::read_dir(format!("/proc/{pid}/task"));
    threads.into_iter().flatten().flatten().any(|thread| {
        fs::read_to_string(thread.path().join("stat")).is_ok_and(|stat| !stat.contains(") Z "))
    })
}

/// The processes that have `entry` in their environment, with their command lines.
pub(super) fn with_variable(entry: &str) -> Vec<(u32, String)> {
    let pids = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse::<u32>().ok());
    let read = |pid, file| {
        Some(String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).ok()?).into_owned())
    };
    let ours = pids.filter(|&pid| {
        read(pid, "environ").is_some_and(|all| all.split('\0').any(|own| own == entry))
    });
    ours.filter_map(|pid| {
        Some((
            pid,
            read(pid, "cmdline")?
                .replace('\0', " ")
                .trim_end()
                .to_owned(),
        ))
    })
    .collect()
}
