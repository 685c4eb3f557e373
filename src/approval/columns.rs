//! How wide text is on a screen.

use unicode_width::UnicodeWidthChar;

/// Never too few: a mark counts as well, since it may widen the character before it.
fn char_columns(c: char) -> usize {
    c.width().unwrap_or(1).max(1)
}

pub(super) fn columns(text: &str) -> usize {
    text.chars().map(char_columns).sum()
}

/// What fits in `width` columns, and the rest.
pub(super) fn split_at_column(text: &str, width: usize) -> (&str, &str) {
    let mut used = 0;
    let beyond = text.find(|c| {
        used += char_columns(c);
        used > width
    });
    text.split_at(beyond.unwrap_or(text.len()))
}
