//! Making other people's text safe to show, and to put in a shell line.

use std::path::{Path, PathBuf};

use std::fmt::Write;

/// `text` on one line, with control and direction characters spelt out.
pub(crate) fn inert(text: &str) -> String {
    spell_out(text, |_| false)
}

/// As [`inert`], but line breaks and tabs stay.
pub(crate) fn inert_lines(text: &str) -> String {
    spell_out(text, |c| c == '\n' || c == '\t')
}

fn spell_out(text: &str, keep: impl Fn(char) -> bool) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            _ if keep(c) || !misleads(c) => out.push(c),
            '\n' => out.push('⏎'),
            '\t' => out.push('⇥'),
            _ => drop(write!(out, "<U+{:04X}>", u32::from(c))),
        }
    }
    out
}

/// Characters that act on a terminal, reorder text, or pass for nothing or for a plain space.
pub(crate) fn misleads(c: char) -> bool {
    c.is_control()
        || (c.is_whitespace() && c != ' ')
        || matches!(c,
            '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}

/// At most `max_chars` of `text`, with an ellipsis where it was cut.
pub(crate) fn clip(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text.to_owned(),
    }
}

/// A short, inert form of `text` for a message or a title.
pub(crate) fn excerpt(text: &str) -> String {
    const EXCERPT_CHARS: usize = 80;
    inert(&clip(text, EXCERPT_CHARS))
}

/// `text` as one word of a POSIX shell.
pub(crate) fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// The candidate that `word` is most likely a misspelling of.
pub(crate) fn nearest<'a>(word: &str, candidates: &[&'a str]) -> Option<&'a str> {
    let word = word.to_lowercase();
    let distance = |c: &&str| strsim::damerau_levenshtein(&word, &c.to_lowercase());
    candidates.iter().copied().min_by_key(distance)
}

/// Replaces a leading `~`.
pub(crate) fn expand_home(path: &Path, home: &Path) -> PathBuf {
    match path.strip_prefix("~") {
        Ok(rest) => home.components().chain(rest.components()).collect(),
        Err(_) => path.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_and_direction_characters_are_spelt_out() {
        let text = "a\x1b[2J\u{202e}b\u{a0}\r\n\té";
        assert_eq!(inert(text), "a<U+001B>[2J<U+202E>b<U+00A0><U+000D>⏎⇥é");
        assert_eq!(inert_lines("a\n\tb\x07"), "a\n\tb<U+0007>");
    }

    #[test]
    fn clipping_counts_characters() {
        assert_eq!(clip("ééé", 2), "éé…");
        assert_eq!(clip("éé", 2), "éé");
    }
}
