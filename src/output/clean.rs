//! Turns what a program printed into the text of the log.

use super::line::Line;
use super::scan::{Sequence, Token};

const REPLACEMENT: &str = "\u{fffd}";

#[derive(Default)]
pub struct Cleaner {
    line: Line,
    /// The first bytes of a character whose rest has not come yet: three at most.
    partial: Vec<u8>,
    ready: String,
}

impl Cleaner {
    pub fn feed(&mut self, token: Token<'_>) {
        match token {
            Token::Text(bytes) => self.bytes(bytes),
            Token::Sequence(sequence, _) => self.sequence(sequence),
        }
    }

    /// The unfinished line as it stands.
    pub(crate) fn line(&self) -> &str {
        self.line.text()
    }

    pub(crate) fn undrained_bytes(&self) -> usize {
        self.ready.len()
    }

    /// Hands the text that is new since the last call to `store`, the unfinished line included.
    pub fn drain(&mut self, store: impl FnOnce(&str)) {
        self.line.flush(&mut self.ready);
        if !self.ready.is_empty() {
            store(&self.ready);
            self.ready.clear();
        }
    }

    /// No more is coming: an unfinished character is an invalid one.
    pub fn finish(&mut self) {
        if !self.partial.is_empty() {
            self.partial.clear();
            self.line.write(REPLACEMENT, &mut self.ready);
        }
    }

    /// Ends an unfinished line, so that nothing later can redraw it.
    pub(crate) fn seal(&mut self) {
        self.finish();
        if !self.line.is_blank() {
            self.line.end(&mut self.ready);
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
            self.line.write(REPLACEMENT, &mut self.ready);
            bytes = &rest[invalid..];
        }
    }

    fn text(&mut self, mut text: &str) {
        while !text.is_empty() {
            let (plain, rest) = text.split_at(plain_length(text.as_bytes()));
            self.plain(plain);
            let mut rest = rest.chars();
            match rest.next() {
                Some('\r') if rest.as_str().starts_with('\n') => {}
                Some('\r') => self.line.go_to(0),
                Some('\x08') => self.line.left(1),
                Some('\x0b' | '\x0c') => self.line.end(&mut self.ready),
                Some('\0') => self.line.write(REPLACEMENT, &mut self.ready),
                Some(c) if !c.is_control() => self.plain(c.encode_utf8(&mut [0; 4])),
                _ => {}
            }
            text = rest.as_str();
        }
    }

    /// Text with no control characters but tab and newline.
    fn plain(&mut self, mut text: &str) {
        if let Some(last) = memchr::memrchr(b'\n', text.as_bytes()) {
            let mut whole = &text[..=last];
            if let (false, Some((first, rest))) = (self.line.is_untouched(), whole.split_once('\n'))
            {
                self.plain(first);
                self.line.end(&mut self.ready);
                whole = rest;
            }
            self.ready.push_str(whole);
            text = &text[last + 1..];
        }
        if !text.is_empty() {
            self.line.write(text, &mut self.ready);
        }
    }

    fn sequence(&mut self, sequence: Sequence) {
        self.finish();
        let Sequence::Csi {
            action,
            first,
            flavour,
        } = sequence
        else {
            return;
        };
        let count = usize::from(first.max(1));
        match (flavour, action, first) {
            (None, 'C', _) => self.line.right(count),
            (None, 'D', _) => self.line.left(count),
            (None, 'G', _) => self.line.go_to(count - 1),
            (None, 'K' | 'J', 0) => self.line.delete(usize::MAX),
            (None, 'K', 2) => self.line.erase(),
            (None, 'P', _) => self.line.delete(count),
            // The program moves to another row or screen, and what it drew here stays.
            (None, 'A' | 'B' | 'E' | 'F' | 'H' | 'd' | 'f', _) | (Some(b'?'), 'h' | 'l', 1049) => {
                self.seal();
            }
            _ => {}
        }
    }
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
