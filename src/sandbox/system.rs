//! What this system can enforce, and what it cannot.

use super::namespace::Namespace;

/// The newest Landlock whose rights have been thought through here.
const NEWEST_ABI: i32 = 9;

/// This kernel's Landlock version; 0 without one.
pub(crate) fn kernel_abi() -> i32 {
    const ASK_VERSION: libc::c_uint = 1;
    // SAFETY: with this flag the call takes no rules, and only returns a number.
    let abi = unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            0_usize,
            0_usize,
            ASK_VERSION,
        )
    };
    let abi = i32::try_from(abi).unwrap_or(0).clamp(0, NEWEST_ABI);
    // Lets tests play an older kernel.
    #[cfg(feature = "test-hooks")]
    let abi = std::env::var("MCP_WEZTERM_TEST_LANDLOCK_ABI")
        .ok()
        .and_then(|cap| cap.parse().ok())
        .map_or(abi, |cap| abi.min(cap));
    abi
}

/// What a workspace lacks on this system, each with its fix. This starts a process.
pub(crate) fn shortcomings() -> Vec<String> {
    if Namespace::is_available() {
        return Vec::new();
    }
    let mut all = vec![
        "User namespaces are forbidden here. So protected files and the modes of outside files are guarded by a check that a hostile program can outrun, /dev/shm is shared with your other programs, and /tmp is closed (TMPDIR works). On Ubuntu, give mcp-wezterm an AppArmor profile with `userns,` (docs/security.md has it); elsewhere raise user.max_user_namespaces".to_owned(),
    ];
    all.extend((kernel_abi() < 3).then(|| {
        "Before Linux 6.2, a hostile program can also empty files outside the project".into()
    }));
    all
}
