//! What a command may learn from gpg about a signature.

/// The status lines that git reads. Others can name further keys of the person's.
const READ_BY_GIT: [&str; 9] = [
    "NEWSIG",
    "GOODSIG",
    "EXPSIG",
    "EXPKEYSIG",
    "REVKEYSIG",
    "ERRSIG",
    "NO_PUBKEY",
    "VALIDSIG",
    "TRUST_",
];
const STATUS: &str = "[GNUPG:] ";

/// gpg's status lines and its messages, as they go inside. Anyone can make a bad signature in the
/// name of any key, so that must not bring out the names on the key.
pub(super) fn passed_on(status: &str, messages: &str) -> (String, String) {
    let lines = || status.lines().filter_map(|line| line.strip_prefix(STATUS));
    if let Some(bad) = lines().find_map(|line| line.strip_prefix("BADSIG ")) {
        let key = bad.split(' ').next().unwrap_or_default();
        return (
            format!("{STATUS}NEWSIG\n{STATUS}BADSIG {key} {key}\n"),
            format!("gpg: BAD signature from key {key}\n"),
        );
    }
    let kept = lines().filter(|line| READ_BY_GIT.iter().any(|word| line.starts_with(word)));
    let kept: String = kept.map(|line| format!("{STATUS}{line}\n")).collect();
    if lines().any(|line| line.starts_with("VALIDSIG ") || line.starts_with("NO_PUBKEY ")) {
        // The person's program may be a script that has more to say.
        let is_gpgs = |line: &&str| {
            ["gpg: ", "Primary key ", "     Subkey "]
                .iter()
                .any(|start| line.starts_with(start))
        };
        return (
            kept,
            messages
                .lines()
                .filter(is_gpgs)
                .map(|line| format!("{line}\n"))
                .collect(),
        );
    }
    (kept, "gpg: Can't check signature\n".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_signature_brings_out_no_name() {
        let status =
            "[GNUPG:] KEY_CONSIDERED OTHER 0\n[GNUPG:] BADSIG 12AB Friend <f@example.org>\n";
        let (status, messages) = passed_on(status, "gpg: BAD signature from \"Friend\"\n");
        assert_eq!(status, "[GNUPG:] NEWSIG\n[GNUPG:] BADSIG 12AB 12AB\n");
        assert_eq!(messages, "gpg: BAD signature from key 12AB\n");
    }
}
