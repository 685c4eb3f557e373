//! What this kernel can enforce.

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
