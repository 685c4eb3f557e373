//! Says why a registry has got no login, where only the command's output shows its refusal.

use super::sources::Found;
use crate::text::inert;

const MAX_GAPS_SHOWN: usize = 2;
/// How npm, pnpm, Yarn, pip, uv, Poetry, cargo, Maven and Gradle say it.
const SIGNS: [&str; 11] = [
    "code E401",
    "code ENEEDAUTH",
    "ERR_PNPM_FETCH_401",
    "Request failed \\\"401",
    "YN0041",
    "User for ",
    "(401 Unauthorized)",
    "Authorization error accessing",
    ", got 401",
    "status code: 401",
    "Received status code 401",
];

/// `has_hidden_logins` says whether any tool's settings have lost one.
pub(in crate::sandbox) fn explain_refusal(
    found: &Found,
    has_hidden_logins: bool,
    can_lend: bool,
    output: &str,
) -> Option<String> {
    let has_any = has_hidden_logins || found.has_logins() || !found.gaps.is_empty();
    if !has_any || !SIGNS.iter().any(|sign| output.contains(sign)) {
        return None;
    }
    let rule = match can_lend {
        true => {
            "The sandbox lends one only to npm, pnpm, Yarn, pip and uv, and only for an https:// registry that the person's own settings name, not the project's"
        }
        false => "The sandbox lends one only under a profile with NETWORK: ask",
    };
    let gaps = found.gaps.iter().take(MAX_GAPS_SHOWN);
    let gaps: String = gaps.map(|why| format!(". Also, {}", inert(why))).collect();
    Some(format!(
        "a registry seems to want a login, and the person's logins are hidden from confined commands. {rule}{gaps}. To go on otherwise, have the person give a token for the call's `env`, or run the command themselves"
    ))
}
