//! One row of a screen, addressed by column.

use unicode_width::UnicodeWidthChar;

const TAB_COLUMNS: usize = 8;

#[derive(Clone, Default)]
pub(super) struct Row {
    pub(super) text: String,
    /// Whether its line goes on in the next row.
    pub(super) wraps: bool,
}

/// The column after `c`, when that is printed in `column`.
fn after(column: usize, c: char) -> usize {
    match c {
        '\t' => (column / TAB_COLUMNS + 1) * TAB_COLUMNS,
        _ => column + c.width().unwrap_or(0),
    }
}

/// How many bytes of `text`, printed from `column` on, end by `limit`; and the column after them.
pub(super) fn fitting(text: &str, mut column: usize, limit: usize) -> (usize, usize) {
    for (at, c) in text.char_indices() {
        if after(column, c) > limit {
            return (at, column);
        }
        column = after(column, c);
    }
    (text.len(), column)
}

impl Row {
    /// The rows that `line` takes on a screen of this many columns.
    pub(super) fn split(mut line: &str, columns: usize) -> Vec<Self> {
        let mut rows = Vec::new();
        loop {
            let length = fitting(line, 0, columns).0.max(line.ceil_char_boundary(1));
            let (text, rest) = line.split_at(length);
            rows.push(Self {
                text: text.into(),
                wraps: !rest.is_empty(),
            });
            if rest.is_empty() {
                return rows;
            }
            line = rest;
        }
    }

    /// Puts `text` in place of what is in the columns `from..to`.
    pub(super) fn replace(&mut self, from: usize, to: usize, text: &str) {
        let (start, reached) = fitting(&self.text, 0, from);
        let (covered, last) = fitting(&self.text[start..], reached, to);
        let mut end = start + covered;
        // What is left of a wide character or a tab is blank.
        let cut = self.text[end..].chars().next().filter(|_| last < to);
        let rest = cut.map_or(0, |c| after(last, c) - to);
        end += cut.map_or(0, char::len_utf8);
        let has_more = !text.is_empty() || end < self.text.len();
        let padding = " ".repeat(if has_more { from - reached } else { 0 });
        self.text
            .replace_range(start..end, &(padding + text + &" ".repeat(rest)));
    }
}
