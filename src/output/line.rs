//! The line being printed, which a program may still redraw.

/// A longer line can no longer be redrawn, only added to. This bounds memory, and how far a reader
/// must look ahead for a CR.
pub(super) const MAX_REDRAWN_BYTES: usize = 16 * 1024;
/// How far past its end one cursor movement can pad a line.
const MAX_PADDING_CHARS: usize = 512;

#[derive(Default)]
pub(super) struct Line {
    text: String,
    /// Where the next character goes, as an index into `text`.
    cursor: usize,
    /// Blank columns between the end of `text` and the cursor.
    gap: usize,
    /// How much of `text` is in the log already.
    logged: usize,
    /// Whether the logged part has changed since.
    redrawn: bool,
    /// Whether the line outgrew the limit, so that `text` is empty and all goes straight to the log.
    overlong: bool,
    /// Whether an overlong line saw a CR: what follows goes on a new line.
    returned: bool,
}

impl Line {
    /// A line that the log has already, with the cursor at its end.
    pub(super) fn logged(text: String) -> Self {
        if text.len() > MAX_REDRAWN_BYTES {
            return Self {
                overlong: true,
                ..Self::default()
            };
        }
        Self {
            cursor: text.len(),
            logged: text.len(),
            text,
            ..Self::default()
        }
    }

    /// As an index into the text, and blank columns beyond that.
    pub(super) fn cursor(&self) -> (usize, usize) {
        (self.cursor, self.gap)
    }

    pub(super) fn is_overlong(&self) -> bool {
        self.overlong
    }

    pub(super) fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn is_blank(&self) -> bool {
        self.text.is_empty() && !self.overlong
    }

    /// Whether a whole line printed now could go to the log as it is.
    pub(super) fn is_untouched(&self) -> bool {
        self.is_blank() && self.gap == 0 && !self.redrawn
    }

    pub(super) fn write(&mut self, mut text: &str, log: &mut String) {
        if self.returned {
            self.end(log);
        }
        while !self.overlong && !text.is_empty() {
            self.text.extend(std::iter::repeat_n(' ', self.gap));
            self.cursor += std::mem::take(&mut self.gap);
            // Overwriting goes by character, so that the limit is met at the same one however the
            // text was cut into chunks.
            let length = match text.chars().next() {
                Some(c) if self.cursor < self.text.len() => c.len_utf8(),
                _ => text.len(),
            };
            let (new, old) = (&text[..length], self.cursor..self.ahead(1));
            if self.text[old.clone()] != *new {
                self.redrawn |= self.cursor < self.logged;
                self.text.replace_range(old, new);
            }
            self.cursor += length;
            text = &text[length..];
            if self.text.len() > MAX_REDRAWN_BYTES {
                self.flush(log);
                self.reset();
                self.overlong = true;
            }
        }
        log.push_str(text);
    }

    pub(super) fn go_to(&mut self, column: usize) {
        self.returned = self.overlong;
        (self.cursor, self.gap) = (0, 0);
        self.right(column);
    }

    pub(super) fn left(&mut self, count: usize) {
        let in_gap = count.min(self.gap);
        self.gap -= in_gap;
        let passed = self.text[..self.cursor].char_indices().rev();
        self.cursor = (passed.take(count - in_gap).last()).map_or(self.cursor, |(at, _)| at);
    }

    pub(super) fn right(&mut self, count: usize) {
        let to = self.ahead(count);
        let passed = self.text[self.cursor..to].chars().count();
        self.gap = (self.gap + count - passed).min(MAX_PADDING_CHARS);
        self.cursor = to;
    }

    /// Removes `count` characters at the cursor.
    pub(super) fn delete(&mut self, count: usize) {
        let range = self.cursor..self.ahead(count);
        self.redrawn |= !range.is_empty() && self.cursor < self.logged;
        self.text.replace_range(range, "");
    }

    pub(super) fn erase(&mut self) {
        let column = self.text[..self.cursor].chars().count() + self.gap;
        (self.cursor, self.gap) = (0, 0);
        self.delete(usize::MAX);
        self.right(column);
    }

    fn ahead(&self, count: usize) -> usize {
        let found = self.text[self.cursor..].char_indices().nth(count);
        found.map_or(self.text.len(), |(at, _)| self.cursor + at)
    }

    /// Brings the log up to date with the line as it stands.
    pub(super) fn flush(&mut self, log: &mut String) {
        if std::mem::take(&mut self.redrawn) {
            log.push('\r');
            self.logged = 0;
        }
        log.push_str(&self.text[self.logged..]);
        self.logged = self.text.len();
    }

    pub(super) fn end(&mut self, log: &mut String) {
        self.flush(log);
        log.push('\n');
        self.reset();
    }

    fn reset(&mut self) {
        let mut text = std::mem::take(&mut self.text);
        text.clear();
        *self = Self {
            text,
            ..Self::default()
        };
    }
}
