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
