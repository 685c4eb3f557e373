//! Scratch worlds, an MCP client, and private instances of the outside programs.

#[macro_use]
mod macros;

pub mod asking;
pub mod collector;
pub mod desktop;
mod dice;
pub mod display;
pub mod forge;
pub mod internet;
pub mod packages;
pub mod private_registry;
mod process;
pub mod pty;
pub mod registries;
mod server;
pub mod settled;
pub mod sshd;
pub mod wezterm;
pub mod workspace;
mod world;

use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use dice::{Dice, setting};
pub use process::{Owned, in_namespaces, in_pid_namespace, is_alive, signal, unshare};
pub use serde_json::{Value, json};
pub use server::{Server, Session};
pub use world::{BINARY, PATIENCE, Ran, World};

/// The longest that any one wait in a test may take. A build for an emulated machine sets a longer one.
pub const TIME_LIMIT: Duration = match option_env!("MCP_WEZTERM_TEST_TIME_LIMIT_S") {
    None => Duration::from_secs(90),
    Some(text) => match u64::from_str_radix(text, 10) {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => panic!("MCP_WEZTERM_TEST_TIME_LIMIT_S is not a number"),
    },
};

/// The same for a tool that keeps both cores busy for many seconds.
pub const HEAVY_TIME_LIMIT: Duration = TIME_LIMIT.saturating_mul(4);

/// A command that runs until the test writes the file `go`.
pub const UNTIL_GO: &str = "until [ -e go ]; do sleep 0.02; done";

pub fn find(program: &str) -> Option<PathBuf> {
    let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap());
    std::env::split_paths(&path)
        .map(|folder| folder.join(program))
        .find(|file| file.is_file())
}

/// Says what this test leaves out, on stderr past the harness, and in the list that `scripts/test` prints last.
pub fn skip(why: &str) {
    let test = std::thread::current();
    let line = format!("{}: skipped: {why}\n", test.name().unwrap_or_default());
    std::io::stderr().write_all(line.as_bytes()).unwrap();
    if let Some(path) = std::env::var_os("MCP_WEZTERM_TEST_SKIPS") {
        let list = std::fs::File::options().append(true).open(path);
        list.unwrap().write_all(line.as_bytes()).unwrap();
    }
}

/// Returns `is_met`. An unmet requirement is a skip, or under `scripts/test` a failure.
pub fn require(is_met: bool, lack: &str) -> bool {
    if !is_met {
        assert!(std::env::var_os("MCP_WEZTERM_TEST_ALL").is_none(), "{lack}");
        skip(lack);
    }
    is_met
}

pub fn has(program: &str) -> bool {
    let lack = format!("{program} is not installed (scripts/test installs it)");
    require(find(program).is_some(), &lack)
}

/// A file of what `scripts/test` installs for the tests beside the build.
pub fn installed(file: &str) -> Option<String> {
    let target = PathBuf::from(env!("CARGO_TARGET_TMPDIR"));
    let path = target.with_file_name("test-programs").join(file);
    let path = path.to_str().unwrap();
    has(path).then(|| path.into())
}

/// Bash, and zsh where it is installed.
pub fn shells() -> Vec<&'static str> {
    ["bash", "zsh"]
        .into_iter()
        .filter(|shell| has(shell))
        .collect()
}

/// For a state that announces itself by no event.
#[track_caller]
pub fn until<T>(what: &str, look: impl FnMut() -> Option<T>) -> T {
    until_within(TIME_LIMIT * 2 / 3, what, look)
}

#[track_caller]
fn until_within<T>(limit: Duration, what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(began.elapsed() < limit, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn until_true(what: &str, mut holds: impl FnMut() -> bool) {
    until(what, || holds().then_some(()));
}

/// For a time limit that has to pass after something got far enough. `attempt` gets the seconds, which
/// double for as long as it gives None. It may do that only on proof that the limit came too early.
#[track_caller]
pub fn with_time_enough<T>(first: u64, attempt: impl FnMut(u64) -> Option<T>) -> T {
    std::iter::successors(Some(first), |seconds| Some(seconds * 2))
        .take_while(|&seconds| seconds < TIME_LIMIT.as_secs() / 2)
        .find_map(attempt)
        .expect("every time limit came too early")
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value
        .as_str()
        .unwrap_or_else(|| panic!("{value} is not a string"))
}

/// `base` with the fields of `more` added.
pub fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    base
}

pub fn numbers(count: u32) -> String {
    (1..=count).map(|n| format!("{n}\n")).collect()
}
