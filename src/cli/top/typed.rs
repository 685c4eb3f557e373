//! A line that the person types at the bottom of the screen.

use ratatui::termion::event::Key;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::text::misleads;

/// Has `key` change `line`, which grows to `max_chars` at most.
pub(super) fn edit(line: &mut String, key: Key, max_chars: usize) {
    match key {
        Key::Backspace | Key::Ctrl('h') => drop(line.pop()),
        Key::Ctrl('u') => line.clear(),
        Key::Char(c) if !misleads(c) && line.chars().count() < max_chars => line.push(c),
        _ => {}
    }
}

/// `prompt`, and as much of the end of `line` as fits into `width` columns after it.
pub(super) fn prompted(prompt: &str, line: &str, width: usize) -> String {
    let mut room = width.saturating_sub(prompt.width());
    let fits = |(_, c): &(usize, char)| {
        let left = room.checked_sub(c.width().unwrap_or(0));
        left.inspect(|left| room = *left).is_some()
    };
    let start = line.char_indices().rev().take_while(fits).last();
    format!("{prompt}{}", start.map_or("", |(at, _)| &line[at..]))
}
