//! The file that `init` writes, and the whole copies of the built-in file that it replaces.

use ring::digest::{SHA256, digest};

/// The SHA-256 of each `config.yaml` from before `EXTENDS`, and of what `init` made of it.
/// No later one needs adding, since `init` makes no more copies.
const EARLIER_COPIES: &[&str] = &[
    "869867dd470b6ebee10d5d3f9a7ee0ac5cc164a409eecaaf60e1319c47f4d06a",
    "2acb1278ee68cf78d88f9977006402b49236d5ab597f4a735600d4d207bf1e66",
    "9faee82ab707aa9d3a9e1d8516d33098eb09c13181fefbefb19e595c65460d2d",
    "9e935b89097901e49c45f99f5808cab3ecc568fe7b2f0bbc17c5dc679e36ec99",
    "269116a19de19f76894ae95b2d5774e68cf00271f11c4504f561bcb0a4f1a1b4",
    "a493665237bc428a5be6192f11864634e8003a4543bbefa07922b3290a5d4efe",
    "06157149316842e9b697095789e4a0ec984f92bef437f31331d5b3af25414c4a",
    "2f78d79ae1716d26004577b11c2afd356d84d8d35a39dc83c613e6ae029c831f",
];

pub(crate) fn short_file(default_profile: &str) -> String {
    format!(
        "\
# Written by `mcp-wezterm init`. docs/configuration.md lists every key.

# Start from the built-in configuration, so that each upgrade brings its safer defaults.
EXTENDS: built-in

# For calls that name no profile.
DEFAULT_PROFILE: {default_profile}

# Write only your changes here. For example:
#
# HIDDEN_PATHS: [~/private]
# ALLOWLIST: {{REMOVE: [curl, wget]}}
# profiles:
#   workspace:
#     ALLOWED_DOMAINS: [example.org]
"
    )
}

/// Whether the person has changed nothing in it, apart from a BOM and the ends of lines.
pub(crate) fn is_earlier_copy(text: &str) -> bool {
    let lines = text.trim_start_matches('\u{feff}').trim_end().lines();
    let plain: String = lines.flat_map(|line| [line.trim_end(), "\n"]).collect();
    let sum = digest(&SHA256, plain.as_bytes());
    let hex: String = sum.as_ref().iter().map(|b| format!("{b:02x}")).collect();
    EARLIER_COPIES.contains(&hex.as_str())
}
