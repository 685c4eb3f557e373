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

/// Whether `line` is the prompt of a shell or a REPL. Unlike [`asks`], this says no when in doubt.
pub(crate) fn is_repl_prompt(line: &str) -> bool {
    let (text, has_gap) = (line.trim(), line.ends_with(' '));
    let mut last = text.chars().rev();
    match (last.next(), last.next()) {
        (Some('%'), before) => has_gap && !before.is_some_and(|it| it.is_ascii_digit()),
        (Some('>' | '$' | '#' | '❯' | '»'), before) => {
            has_gap || before.is_some_and(char::is_alphanumeric)
        }
        _ => {
            has_gap
                && (matches!(text, "..." | "...:")
                    || (text.starts_with("In [") && text.ends_with("]:")))
        }
    }
}

/// The same for any prompt. A bar or a count that shows progress is none.
pub(crate) fn is_prompt(line: &str) -> bool {
    let mut last = line.trim_end().chars().rev();
    let is_question = match (last.next(), last.next()) {
        (Some('?' | '？' | '：'), _) => true,
        (Some(':' | '›'), _) => line.ends_with(' '),
        (Some(']' | ')'), Some(before)) => before.is_alphabetic() || line.contains('?'),
        _ => false,
    };
    is_question || is_repl_prompt(line)
}

/// Whether `prompt` asks for a secret. Some programs show one while it is typed.
pub(crate) fn names_secret(prompt: &str) -> bool {
    const WORDS: [&str; 6] = [
        "password",
        "passphrase",
        "passcode",
        "secret",
        "token",
        "api key",
    ];
    let lower = prompt.to_lowercase();
    let asked = lower
        .rfind([':', '?', '›', '>'])
        .map_or("", |end| &lower[..end]);
    // A shell's prompt may name a folder or a host.
    let is_shells = prompt.trim_end().ends_with(['$', '#', '%']);
    asks_for_secret(prompt) || (!is_shells && WORDS.iter().any(|word| asked.contains(word)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prompt_is_told_from_a_line_of_progress() {
        for line in [
            ">>> ",
            "me@box:~$ ",
            "box% ",
            "Router#",
            "In [2]: ",
            "   ...:     ",
        ] {
            assert!(is_repl_prompt(line), "{line}");
        }
        for line in ["Name: ", "Go on? [Y/n] ", "(gdb) ", "Sure?"] {
            assert!(is_prompt(line) && !is_repl_prompt(line), "{line}");
        }
        for line in [
            "",
            "Working... ",
            "50% ",
            "[###] ",
            "[==>",
            "####",
            "(3/9) ",
        ] {
            assert!(!is_prompt(line), "{line}");
        }
    }

    #[test]
    fn a_prompt_may_name_a_secret() {
        for line in ["[sudo] password for me: ***", "Enter PIN: ", "token> "] {
            assert!(names_secret(line), "{line}");
        }
        for line in ["Name: ", ">>> ", "me@tokens:~$ "] {
            assert!(!names_secret(line), "{line}");
        }
    }
}
