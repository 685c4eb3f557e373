//! Turns what a program printed into the text of the log.

use super::block::{Block, Bounds};
use super::charset::Charsets;
use super::line::Line;
use super::recent::{Recent, Update};
use super::scan::{Sequence, Token};

const REPLACEMENT: &str = "\u{fffd}";
/// For output that goes to no terminal.
const WIDE_SCREEN: Bounds = Bounds {
    rows: 300,
    columns: 1000,
};

pub struct Cleaner {
    line: Line,
    /// Takes the line's place once the cursor has gone to another row.
    block: Option<Block>,
    bounds: Bounds,
    charsets: Charsets,
    /// The first bytes of a character whose rest has not come yet: three at most.
    partial: Vec<u8>,
    log: Recent,
}

impl Default for Cleaner {
    fn default() -> Self {
        Self {
            line: Line::default(),
            block: None,
            bounds: WIDE_SCREEN,
            charsets: Charsets::default(),
            partial: Vec::new(),
            log: Recent::default(),
        }
    }
}

impl Cleaner {
    pub fn feed(&mut self, token: Token<'_>) {
        match token {
            Token::Text(bytes) => self.bytes(bytes),
            Token::Sequence(sequence, bytes) => self.sequence(sequence, bytes),
        }
    }

    pub(crate) fn resize(&mut self, rows: usize, columns: usize) {
        self.close_block();
        self.bounds = Bounds { rows, columns };
    }

    /// The cursor's line as it stands.
    pub(crate) fn line(&self) -> &str {
        self.block.as_ref().map_or(self.line.text(), Block::line)
    }

    pub(crate) fn undrained_bytes(&self) -> usize {
        self.log.undrained_bytes()
    }

    /// Hands what is new since the last call to `store`, the unfinished line included.
    pub fn drain(&mut self, store: impl FnOnce(Update<'_>)) {
        match &mut self.block {
            Some(block) => block.flush(&mut self.log),
            None => self.line.flush(&mut self.log.text),
        }
        self.log.drain(store);
    }

    /// No more is coming: an unfinished character is an invalid one.
    pub fn finish(&mut self) {
        if !self.partial.is_empty() {
            self.partial.clear();
            self.plain(REPLACEMENT);
        }
    }

    /// Ends an unfinished line, so that nothing later can redraw it or any before it.
    pub(crate) fn seal(&mut self) {
        self.finish();
        self.close_block();
        if !self.line.is_blank() {
            self.line.end(&mut self.log.text);
        }
        self.line.flush(&mut self.log.text);
        self.log.settle();
    }

    /// Forgets a character set that binary output has chosen by chance.
    pub(crate) fn reset_charsets(&mut self) {
        self.charsets = Charsets::default();
    }

    fn open_block(&mut self) -> (&mut Block, &Recent) {
        if self.line.is_overlong() {
            self.seal();
        }
        let block = self.block.get_or_insert_with(|| {
            self.line.flush(&mut self.log.text);
            let line = std::mem::take(&mut self.line);
            let (offset, gap) = line.cursor();
            let mut block = Block::open(line.text(), offset, self.bounds, &self.log);
            if gap > 0 {
                block.go_to_column(block.column() + gap);
            }
            block
        });
        (block, &self.log)
    }

    fn close_block(&mut self) {
        if let Some(block) = self.block.take() {
            self.line = Line::logged(block.close(&mut self.log));
        }
    }

    fn bytes(&mut self, mut bytes: &[u8]) {
        while let (false, Some((&next, rest))) = (self.partial.is_empty(), bytes.split_first()) {
            let mut longer = self.partial.clone();
            longer.push(next);
            match str::from_utf8(&longer) {
                Ok(character) => {
                    self.partial.clear();
                    self.text(character);
                }
                Err(error) if error.error_len().is_none() => self.partial = longer,
                Err(_) => {
                    self.finish();
                    break;
                }
            }
            bytes = rest;
        }
        while !bytes.is_empty() {
            let error = match str::from_utf8(bytes) {
                Ok(text) => return self.text(text),
                Err(error) => error,
            };
            let (valid, rest) = bytes.split_at(error.valid_up_to());
            self.text(str::from_utf8(valid).unwrap_or_default());
            let Some(invalid) = error.error_len() else {
                return self.partial.extend_from_slice(rest);
            };
            self.plain(REPLACEMENT);
            bytes = &rest[invalid..];
        }
    }

    fn text(&mut self, mut text: &str) {
        while !text.is_empty() {
            let (plain, rest) = text.split_at(plain_length(text.as_bytes()));
            match self.charsets.translate(plain) {
                Some(drawn) => self.plain(&drawn),
                None => self.plain(plain),
            }
            let mut rest = rest.chars();
            match rest.next() {
                Some('\r') if rest.as_str().starts_with('\n') => {}
                Some('\r') => self.edit('G', 1),
                Some('\x08') => self.edit('D', 1),
                Some('\x0b' | '\x0c') => self.plain("\n"),
                Some(shift @ ('\x0e' | '\x0f')) => self.charsets.is_shifted = shift == '\x0e',
                Some('\0') => self.plain(REPLACEMENT),
                Some(c) if !c.is_control() => self.plain(c.encode_utf8(&mut [0; 4])),
                _ => {}
            }
            text = rest.as_str();
        }
    }

    /// Text with no control characters but tab and newline.
    fn plain(&mut self, mut text: &str) {
        while let Some(block) = self.block.as_mut().filter(|_| !text.is_empty()) {
            text = match text.find('\n').unwrap_or(text.len()) {
                0 => {
                    block.newline();
                    &text[1..]
                }
                end => &text[end - block.write(&text[..end]).len()..],
            };
            if block.is_left_behind() {
                self.close_block();
            }
        }
        if let Some(last) = memchr::memrchr(b'\n', text.as_bytes()) {
            let mut whole = &text[..=last];
            if let (false, Some((first, rest))) = (self.line.is_untouched(), whole.split_once('\n'))
            {
                self.plain(first);
                self.line.end(&mut self.log.text);
                whole = rest;
            }
            self.log.text.push_str(whole);
            text = &text[last + 1..];
        }
        if !text.is_empty() {
            self.line.write(text, &mut self.log.text);
        }
    }

    fn sequence(&mut self, sequence: Sequence, bytes: &[u8]) {
        self.finish();
        match sequence {
            Sequence::Csi {
                action,
                first,
                flavour: None,
            } => match action {
                'H' | 'f' => self.go_to(first, Some(second_parameter(bytes))),
                'd' => self.go_to(first, None),
                'A' | 'B' | 'E' | 'F' | 's' | 'u' => self.change_row(action, first),
                // What a program clears away was output too, and stays.
                'J' if first == 2 && self.block.as_ref().is_some_and(Block::is_at_top) => {
                    self.start_at_top()
                }
                'J' if first == 0 && self.block.as_ref().is_some_and(Block::is_in_corner) => {
                    self.start_at_top()
                }
                'J' if first == 2 => self.seal(),
                // Rows that move are not followed, so nothing drawn so far may be overwritten.
                'L' | 'M' | 'S' | 'T' if self.block.is_some() => self.seal(),
                _ => self.edit(action, first),
            },
            Sequence::Csi {
                action: 'h' | 'l',
                first: 1049,
                ..
            } => self.seal(),
            Sequence::Escape(b'M') => self.change_row('A', 1),
            Sequence::Escape(b'7') => self.change_row('s', 0),
            Sequence::Escape(b'8') => self.change_row('u', 0),
            Sequence::Escape(_) => self.charsets.designate(bytes),
            _ => {}
        }
    }

    /// Movements and changes within the cursor's row, by their final letters.
    fn edit(&mut self, action: char, first: u16) {
        let count = usize::from(first.max(1));
        match (&mut self.block, action, first) {
            (None, 'C', _) => self.line.right(count),
            (None, 'D', _) => self.line.left(count),
            (None, 'G', _) => self.line.go_to(count - 1),
            (None, 'K' | 'J', 0) => self.line.delete(usize::MAX),
            (None, 'K', 2) => self.line.erase(),
            (None, 'P', _) => self.line.delete(count),
            (Some(block), 'C', _) => block.go_to_column(block.column() + count),
            (Some(block), 'D', _) => block.go_to_column(block.column().saturating_sub(count)),
            (Some(block), 'G', _) => block.go_to_column(count - 1),
            (Some(block), 'K', 0) => block.delete(usize::MAX),
            (Some(block), 'J', 0) => block.erase_below(),
            (Some(block), 'K', 2) => block.erase_row(),
            (Some(block), 'P', _) => block.delete(count),
            _ => {}
        }
    }

    fn change_row(&mut self, action: char, first: u16) {
        let (count, (block, log)) = (usize::from(first.max(1)), self.open_block());
        match action {
            'A' | 'F' => block.up(count, log),
            'B' | 'E' => block.down(count),
            's' => block.save_cursor(),
            _ if block.restore_cursor() => {}
            // The cursor goes to a row that is not known, and what was drawn here stays.
            _ => self.seal(),
        }
        if matches!(action, 'E' | 'F') {
            self.edit('G', 1);
        }
    }

    /// A place on the screen, counted from 1. Rows are known once the program has been to the first.
    fn go_to(&mut self, row: u16, column: Option<u16>) {
        match self.block.as_mut().filter(|block| block.is_at_top()) {
            Some(block) => block.go_to_row(row.saturating_sub(1).into()),
            None if row <= 1 => self.start_at_top(),
            None => return self.seal(),
        }
        column.into_iter().for_each(|column| self.edit('G', column));
    }

    fn start_at_top(&mut self) {
        self.seal();
        self.line = Line::default();
        self.block = Some(Block::at_top(self.bounds, &self.log));
    }
}

/// Of a control sequence such as `ESC [ 5 ; 12 H`.
fn second_parameter(sequence: &[u8]) -> u16 {
    let parse = || {
        let text = str::from_utf8(sequence.split_last()?.1).ok()?;
        text.split(';').nth(1)?.parse().ok()
    };
    parse().unwrap_or(0)
}

/// How many leading bytes need no attention. 0xC2 starts the controls U+0080 to U+009F.
fn plain_length(bytes: &[u8]) -> usize {
    const BLOCK: usize = 32;
    let special = |&b: &u8| ((b < b' ') & (b != b'\n') & (b != b'\t')) | (b == 0x7f) | (b == 0xc2);
    // Without an early exit inside a block, the compiler can test its bytes all at once.
    let is_plain = |block: &&[u8]| !block.iter().fold(false, |any, b| any | special(b));
    let skipped = bytes.chunks_exact(BLOCK).take_while(is_plain).count() * BLOCK;
    let found = bytes[skipped..].iter().position(special);
    found.map_or(bytes.len(), |at| skipped + at)
}
