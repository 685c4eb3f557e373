//! Small tests on the names of programs, options and variables.

/// Whether `word` is one of the blank-separated words of `list`.
pub fn listed(list: &str, word: &str) -> bool {
    // The substring search is much the faster, and most look-ups miss.
    list.contains(word) && list.split_ascii_whitespace().any(|entry| entry == word)
}

pub fn base_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

pub fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
