//! Telling whether a keeper started a process, by signs that the process cannot remove.
//!
//! A keeper is a subreaper, so it stays the ancestor of all that its commands start. For a process
//! whose keeper has died, or that has hidden it with a namespace, there is a mark: a hard limit on
//! file locks. Linux does not enforce that limit, each child inherits it, and only root can raise it.

use std::{fs, io};

use rustix::process::{Pid, Resource, Rlimit, getpid, getrlimit, setrlimit};

use super::identity::proc_is_ours;
use super::processes::{ancestors, arguments, stat};

/// Too high to matter, and no number that a person would set.
const MARK: u64 = 2_147_483_629;
pub(crate) const KEEPER_ARGUMENTS: [&str; 2] = ["mcp-wezterm", "host"];
const UNLIMITED: u64 = u64::MAX;

fn own_limit() -> u64 {
    getrlimit(Resource::Locks).maximum.unwrap_or(UNLIMITED)
}

fn limit_of(pid: Pid) -> Option<u64> {
    let limits = fs::read_to_string(format!("/proc/{}/limits", pid.as_raw_pid())).ok()?;
    let row = limits
        .lines()
        .find_map(|line| line.strip_prefix("Max file locks"))?;
    match row.split_whitespace().nth(1)? {
        "unlimited" => Some(UNLIMITED),
        number => number.parse().ok(),
    }
}

pub(super) fn mark_descendants() -> io::Result<()> {
    let maximum = Some(own_limit().min(MARK));
    Ok(setrlimit(
        Resource::Locks,
        Rlimit {
            current: maximum,
            maximum,
        },
    )?)
}

/// Also true when the ancestors cannot be read.
fn has_keeper_above(pid: Pid) -> bool {
    const MAX_WALKS: usize = 8;
    let walk = || stat(pid).map(|_| ancestors(pid).collect::<Vec<_>>());
    // A walk may have been cut short, so it counts only if the next one agrees.
    let settled = (0..MAX_WALKS).find_map(|_| walk().filter(|one| walk().as_ref() == Some(one)));
    let is_keeper = |&pid: &Pid| arguments(pid) == KEEPER_ARGUMENTS;
    !proc_is_ours() || settled.is_none_or(|all| all.iter().any(is_keeper))
}

/// Whether a keeper started this process, or that is in doubt.
pub(crate) fn may_be_below_keeper() -> bool {
    own_limit() == MARK || has_keeper_above(getpid())
}

/// Why another process cannot be taken for the person's, if there is a reason.
pub(crate) fn doubt_about(pid: Pid) -> Option<&'static str> {
    let shares = |kind: &str| {
        let namespace =
            |of: Pid| fs::read_link(format!("/proc/{}/ns/{kind}", of.as_raw_pid())).ok();
        namespace(pid) == namespace(getpid())
    };
    // A process can lower its limit, so one below this process's own counts as the mark too.
    let is_marked = |limit| limit == MARK || limit < own_limit();
    if has_keeper_above(pid) {
        Some("it runs below an agent's command or session")
    } else if limit_of(pid).is_none_or(is_marked) {
        Some("it has the limit on file locks (`ulimit -Hx`) that marks agents' commands")
    } else if !(shares("pid") && shares("user")) {
        Some("it runs in another PID or user namespace than the server")
    } else {
        None
    }
}
