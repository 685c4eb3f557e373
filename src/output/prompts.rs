//! Guessing from a line what a program wants, where its terminal cannot be examined.

const SECRET_WORDS: [&str; 6] = ["password", "passphrase", "pin:", "pin ", "code", "token"];

pub(crate) fn asks(line: &str) -> bool {
    line.trim_end()
        .ends_with([':', '?', '>', '$', '#', ']', ')', '›', '»', '❯'])
}

pub(crate) fn asks_for_secret(line: &str) -> bool {
    let line = line.trim_end().to_lowercase();
    line.ends_with([':', '?']) && SECRET_WORDS.iter().any(|word| line.contains(word))
}

/// Whether `line` asks for one value, in any language. Stars may stand for what has been typed so far.
/// IPython's prompts end in a colon too, but ask for code.
pub(crate) fn asks_for_value(line: &str) -> bool {
    let prompt = line.trim_end_matches(['*', ' ']).strip_suffix([':', '：']);
    prompt.is_some_and(|it| !it.starts_with("In [") && it.trim() != "...")
}

/// Whether a line of `output` asks for a password, even if more has followed on that line. The echo
/// of a line that was `typed` does not count, so source code that names a password is no prompt.
pub(crate) fn shows_password_prompt(output: &str, typed: &str) -> bool {
    /// Each line of output is compared with this many.
    const MAX_TYPED_LINES: usize = 1024;
    const WORDS: [&str; 6] = [
        "password",
        "passphrase",
        "passcode",
        "secret",
        "token",
        "api key",
    ];
    let is_prompt = |line: &str| {
        let lower = line.to_lowercase();
        let asked = lower.rfind([':', '?', '›']).map_or("", |end| &lower[..end]);
        asks_for_secret(line) || WORDS.iter().any(|word| asked.contains(word))
    };
    output.lines().filter(|line| is_prompt(line)).any(|line| {
        let echoes = typed.lines().take(MAX_TYPED_LINES).map(str::trim);
        let before = echoes.filter_map(|echo| line.trim_end().strip_suffix(echo));
        is_prompt(before.min_by_key(|rest| rest.len()).unwrap_or(line))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prompt_for_a_value_is_known_in_any_language() {
        for line in ["Mot de passe : ", "Contraseña: ***", "密码："] {
            assert!(asks_for_value(line), "{line}");
        }
        for line in [">>> ", "In [1]: ", "   ...: ", ""] {
            assert!(!asks_for_value(line), "{line}");
        }
    }

    #[test]
    fn a_password_prompt_is_told_from_the_echo_of_code() {
        for (output, typed, is_prompt) in [
            ("[sudo] password for me: ***", "", true),
            ("a\nPassword: guess\nb", "guess\n", true),
            ("Enter PIN: ", "", true),
            (
                ">>> if password:\n...     go()",
                "if password:\n    go()\n",
                false,
            ),
            (">>> ", "", false),
            ("Name: ", "", false),
        ] {
            assert_eq!(shows_password_prompt(output, typed), is_prompt, "{output}");
        }
    }
}
