//! Several rows that a program redraws in place, such as progress bars or a menu.
//!
//! A block follows the cursor as a terminal would. Each time the log is brought up to date, the
//! lines from the first changed one on are retracted and written again.

use std::collections::VecDeque;

use super::line::MAX_REDRAWN_BYTES;
use super::recent::Recent;
use super::row::{Row, fitting};

/// A row and a column. Rows count from the block's first.
type Position = (usize, usize);

#[derive(Clone, Copy)]
pub(super) struct Bounds {
    pub(super) rows: usize,
    pub(super) columns: usize,
}

pub(super) struct Block {
    bounds: Bounds,
    /// Never empty, and the cursor is in one of them.
    rows: VecDeque<Row>,
    cursor: Position,
    saved: Option<Position>,
    /// Whether the first row is known to be the screen's first.
    is_at_top: bool,
    /// The block's whole lines as the log has them, each with its newline's offset.
    logged: VecDeque<(u64, String)>,
    /// The same for its last line.
    logged_last: String,
    /// Earlier lines are looked for before this offset.
    start: u64,
    /// Rows added at the bottom since the cursor last went back.
    added: usize,
}

impl Block {
    /// `line` is the log's unfinished line, and the cursor is `offset` bytes into it.
    pub(super) fn open(line: &str, offset: usize, bounds: Bounds, log: &Recent) -> Self {
        let before = Row::split(&line[..offset], bounds.columns);
        let row = before.len() - 1;
        Self {
            bounds,
            rows: Row::split(line, bounds.columns).into(),
            cursor: (row, fitting(&before[row].text, 0, usize::MAX).1),
            saved: None,
            is_at_top: false,
            logged: VecDeque::new(),
            logged_last: line.into(),
            start: log.end(),
            added: 0,
        }
    }

    /// A block that starts in the screen's top left corner.
    pub(super) fn at_top(bounds: Bounds, log: &Recent) -> Self {
        Self {
            is_at_top: true,
            ..Self::open("", 0, bounds, log)
        }
    }

    pub(super) fn is_at_top(&self) -> bool {
        self.is_at_top
    }

    /// Whether the cursor is in the screen's top left corner.
    pub(super) fn is_in_corner(&self) -> bool {
        self.is_at_top && self.cursor == (self.first_visible(), 0)
    }

    /// Whether the program has gone back to plain printing.
    pub(super) fn is_left_behind(&self) -> bool {
        let above = self.rows.range(..self.cursor.0).rev();
        let wrapped = above.take_while(|row| row.wraps).map(|row| row.text.len());
        self.added > self.bounds.rows
            || self.rows.len() > 3 * self.bounds.rows
            || self.line().len() + wrapped.sum::<usize>() > MAX_REDRAWN_BYTES
    }

    /// The cursor's row.
    pub(super) fn line(&self) -> &str {
        &self.rows[self.cursor.0].text
    }

    pub(super) fn column(&self) -> usize {
        self.cursor.1
    }

    /// Returns what is left of `text`, which is nothing unless the cursor has reached a row's end.
    pub(super) fn write<'a>(&mut self, text: &'a str) -> &'a str {
        let (row, column) = self.cursor;
        let (mut length, mut end) = fitting(text, column, self.bounds.columns);
        if length == 0 && column == 0 {
            // Wider than the screen.
            (length, end) = (text.ceil_char_boundary(1), self.bounds.columns);
        }
        if length > 0 {
            self.rows[row].replace(column, end, &text[..length]);
            self.cursor.1 = end;
        }
        if length < text.len() {
            self.newline();
            self.rows[row].wraps = true;
        }
        &text[length..]
    }

    pub(super) fn newline(&mut self) {
        self.rows[self.cursor.0].wraps = false;
        self.cursor = (self.cursor.0 + 1, 0);
        if self.cursor.0 == self.rows.len() {
            self.rows.push_back(Row::default());
            self.added += 1;
        }
    }

    pub(super) fn go_to_column(&mut self, column: usize) {
        self.cursor.1 = column.min(self.bounds.columns - 1);
    }

    /// The rows before this one have scrolled off.
    fn first_visible(&self) -> usize {
        self.rows.len().saturating_sub(self.bounds.rows)
    }

    /// Counted from the top of the screen, which has to be known.
    pub(super) fn go_to_row(&mut self, row: usize) {
        (self.cursor.0, self.added) = (self.first_visible(), 0);
        self.down(row);
    }

    pub(super) fn down(&mut self, count: usize) {
        let last = self.first_visible() + self.bounds.rows - 1;
        self.cursor.0 = (self.cursor.0 + count).min(last);
        let length = self.rows.len().max(self.cursor.0 + 1);
        self.rows.resize(length, Row::default());
    }

    pub(super) fn up(&mut self, count: usize, log: &Recent) {
        while count > self.cursor.0 && self.rows.len() < self.bounds.rows && !self.is_at_top {
            self.take_in_line_above(log);
        }
        self.cursor.0 = (self.cursor.0.saturating_sub(count)).max(self.first_visible());
        self.added = 0;
    }

    /// Where the line cannot be redrawn any more, what is drawn over it gets a new one.
    fn take_in_line_above(&mut self, log: &Recent) {
        let found = log.line_before(self.start);
        let rows = Row::split(found.map_or("", |(_, text)| text), self.bounds.columns);
        if let Some((newline, text)) = found {
            self.logged.push_front((newline, text.into()));
            self.start = newline;
        }
        for (row, _) in std::iter::once(&mut self.cursor).chain(&mut self.saved) {
            *row += rows.len();
        }
        (rows.into_iter().rev()).for_each(|row| self.rows.push_front(row));
    }

    pub(super) fn save_cursor(&mut self) {
        self.saved = Some(self.cursor);
    }

    /// False when no place was saved.
    pub(super) fn restore_cursor(&mut self) -> bool {
        let Some((row, column)) = self.saved else {
            return false;
        };
        (self.cursor, self.added) = ((row.max(self.first_visible()), column), 0);
        true
    }

    /// Removes `count` columns at the cursor.
    pub(super) fn delete(&mut self, count: usize) {
        let (row, column) = self.cursor;
        self.rows[row].replace(column, column.saturating_add(count), "");
        self.rows[row].wraps &= count < usize::MAX;
    }

    pub(super) fn erase_row(&mut self) {
        self.rows[self.cursor.0] = Row::default();
    }

    pub(super) fn erase_below(&mut self) {
        self.delete(usize::MAX);
        let below = self.rows.iter_mut().skip(self.cursor.0 + 1);
        below.for_each(|row| *row = Row::default());
    }

    /// The whole lines, and the last. Blank rows below the cursor are no part of them.
    fn lines(&self) -> (Vec<String>, String) {
        let filled = self.rows.iter().rposition(|row| !row.text.is_empty());
        let last_row = filled.unwrap_or(0).max(self.cursor.0);
        let (mut whole, mut last) = (Vec::new(), String::new());
        for (index, row) in self.rows.iter().enumerate().take(last_row + 1) {
            last += &row.text;
            if !row.wraps && index < last_row {
                whole.push(std::mem::take(&mut last));
            }
        }
        (whole, last)
    }

    /// Brings the log up to date.
    pub(super) fn flush(&mut self, log: &mut Recent) {
        let (whole, last) = self.lines();
        let pairs = self.logged.iter().zip(&whole);
        let same = pairs.take_while(|((_, old), new)| old == *new).count();
        let is_added_to = same == self.logged.len()
            && whole
                .get(same)
                .unwrap_or(&last)
                .starts_with(&self.logged_last);
        let mut written = self.logged_last.len();
        if !is_added_to {
            (self.logged.drain(same..)).for_each(|(newline, _)| log.retract(newline));
            if std::mem::take(&mut written) > 0 {
                log.text.push('\r');
            }
        }
        for line in whole.into_iter().skip(same) {
            log.text.push_str(&line[std::mem::take(&mut written)..]);
            self.logged.push_back((log.end(), line));
            log.text.push('\n');
        }
        log.text.push_str(&last[written..]);
        self.logged_last = last;
    }

    /// Returns the log's unfinished line.
    pub(super) fn close(mut self, log: &mut Recent) -> String {
        self.flush(log);
        self.logged_last
    }
}
