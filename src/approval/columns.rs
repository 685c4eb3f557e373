//! How wide text is on a screen, and cutting it to fit.

use unicode_width::UnicodeWidthChar;

use crate::text::inert;

/// The width of a summary's lines.
pub(super) const COLUMNS: usize = 100;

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

pub(super) fn cut(text: &str, width: usize) -> String {
    if columns(text) <= width {
        return text.into();
    }
    format!("{}…", split_at_column(text, width - 1).0)
}

/// For paths and host names, whose ends both matter.
pub(super) fn cut_middle(text: &str, width: usize) -> String {
    if columns(text) <= width {
        return text.into();
    }
    let start = split_at_column(text, width / 3).0;
    let reversed: String = text.chars().rev().collect();
    let end_bytes = split_at_column(&reversed, width - width / 3 - 1).0.len();
    format!("{start}…{}", &text[text.len() - end_bytes..])
}

/// A line of a summary, with `name` cut to fit between `start` and `end`.
pub(super) fn fit(start: &str, name: &str, end: &str) -> String {
    let room = COLUMNS - columns(start) - columns(end);
    format!("{start}{}{end}", cut_middle(&inert(name), room))
}
