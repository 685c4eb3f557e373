//! Telling from a command whether its standard input may be a password, which has no shape of its own.

/// Parts of the names of programs and options, such as `chpasswd` and `--password-stdin`.
const PARTS: [&str; 7] = [
    "passw",
    "passph",
    "secret",
    "token",
    "login",
    "credential",
    "crypt",
];
const WORDS: [&str; 16] = [
    "sudo",
    "su",
    "doas",
    "pkexec",
    "sshpass",
    "ssh-add",
    "ssh-keygen",
    "gpg",
    "gpg2",
    "openssl",
    "kinit",
    "keyring",
    "pass",
    "op",
    "vault",
    "auth",
];

pub(crate) fn may_read_password(command: &str) -> bool {
    let command = command.to_lowercase();
    let words = command.split(|c: char| !c.is_alphanumeric() && c != '-');
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    let is_silent = |word: &&str| word.starts_with('-') && word.contains('s');
    let reads_silently = words.split(|word| *word == "read").skip(1).any(|rest| {
        let mut options = rest.iter().take_while(|word| word.starts_with('-'));
        options.any(is_silent)
    });
    reads_silently
        || PARTS.iter().any(|part| command.contains(part))
        || words.iter().any(|word| WORDS.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_that_may_take_a_password_is_known() {
        for command in [
            "/usr/bin/sudo -S id",
            "docker login --password-stdin",
            "read -r -s x",
        ] {
            assert!(may_read_password(command), "{command}");
        }
        for command in ["python3 -", "sort -s", "read -r x; ls -s", "cat >summary"] {
            assert!(!may_read_password(command), "{command}");
        }
    }
}
