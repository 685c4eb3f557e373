//! Which program makes a trapped call.

use super::call::Call;
use super::process;
use super::rules::GuardRules;
use crate::paths::{Compare, is_below};
use crate::sys::processes::arguments;

pub(super) fn is_git(rules: &GuardRules, call: &Call) -> bool {
    let link = || format!("/proc/{}/exe", call.thread.as_raw_pid());
    process::read_link(call.thread, "exe").is_ok_and(|program| {
        program.is_named("git")
            && !is_below(&program, &rules.writable)
            && !rules.is_in_own_home(&program, &link())
    })
}

/// Whether it is `git worktree add`, which has made its branch before it makes its folder.
pub(super) fn adds_worktree(rules: &GuardRules, call: &Call) -> bool {
    let is_command = |pair: &[String]| pair == ["worktree", "add"];
    is_git(rules, call) && arguments(call.thread).windows(2).any(is_command)
}
