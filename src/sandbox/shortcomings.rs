//! What this system cannot enforce.

use super::guard::{ALLOW_COPYING, can_copy_descriptors};
use super::namespace::Namespace;
use super::system::kernel_abi;

/// What a workspace lacks on this system, each with its fix. This starts a process.
pub(crate) fn shortcomings() -> Vec<String> {
    let yama = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    if matches!(yama.trim(), "2" | "3") {
        return vec!["kernel.yama.ptrace_scope is above 1, so the guard may not be able to read a command's calls, and then refuses its writes and connections. Set it to 1".into()];
    }
    let mut all = Vec::new();
    if !can_copy_descriptors() {
        all.push(format!("pidfd_getfd is forbidden here, as by Docker's default seccomp profile. So abstract unix sockets do not work, nor `sendmsg` on a connection of a program with threads, which Chromium needs. For those, {ALLOW_COPYING}"));
    }
    if Namespace::is_available() {
        return all;
    }
    all.push(
        "User namespaces are forbidden here. So protected files and the modes of outside files are guarded by a check that a hostile program can outrun, your other programs' files in /dev/shm can be read, and /tmp is closed (TMPDIR works). On Ubuntu, give mcp-wezterm an AppArmor profile with `userns,` (docs/security.md has it); elsewhere raise user.max_user_namespaces".to_owned());
    all.extend((kernel_abi() < 3).then(|| {
        "Before Linux 6.2, a hostile program can also empty files outside the project".into()
    }));
    all
}
