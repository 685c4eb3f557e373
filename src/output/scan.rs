//! Cuts a terminal's byte stream into text and whole escape sequences.

use alacritty_terminal::vte::{Params, Parser, Perform};

const ESC: u8 = 0x1b;
/// What runs on for longer, or past the end of its line, is taken for text. Otherwise one stray
/// `ESC ]` would swallow all later output.
const MAX_SEQUENCE_BYTES: usize = 8192;

#[derive(Clone, Copy, Debug)]
pub enum Token<'a> {
    /// Bytes without ESC. A character may be split between two of these.
    Text(&'a [u8]),
    Sequence(Sequence, &'a [u8]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sequence {
    Csi {
        action: char,
        /// The first parameter, 0 when left out.
        first: u16,
        /// The last private or intermediate byte, such as `?` or `$`.
        flavour: Option<u8>,
    },
    /// `ESC` and this final byte.
    Escape(u8),
    /// An operating system command.
    Osc,
    /// Any other string, or a malformed sequence.
    Other,
}

#[derive(Default)]
pub struct Scanner {
    parser: Parser,
    /// The unfinished sequence; empty between sequences.
    held: Vec<u8>,
}

impl Scanner {
    pub fn feed(&mut self, mut bytes: &[u8], emit: &mut impl FnMut(Token<'_>)) {
        while let Some(&byte) = bytes.first() {
            if self.held.is_empty() && byte != ESC {
                let length = memchr::memchr(ESC, bytes).unwrap_or(bytes.len());
                emit(Token::Text(&bytes[..length]));
                bytes = &bytes[length..];
            } else if !self.held.is_empty() && !self.can_take(byte) {
                // After an ESC in a string, anything but `\` makes that ESC a new beginning.
                let restart = self.held.len() > 1 && self.held.last() == Some(&ESC);
                self.finish(emit);
                if restart {
                    self.take(ESC, emit);
                }
            } else {
                self.take(byte, emit);
                bytes = &bytes[1..];
            }
        }
    }

    /// Gives up on an unfinished sequence, and passes on what it held as text.
    pub fn finish(&mut self, emit: &mut impl FnMut(Token<'_>)) {
        for text in self.held.split(|&byte| byte == ESC) {
            if !text.is_empty() {
                emit(Token::Text(text));
            }
        }
        self.held.clear();
        self.parser = Parser::new();
    }

    fn in_string(&self) -> bool {
        matches!(self.held.get(1), Some(b']' | b'P' | b'X' | b'^' | b'_'))
    }

    fn can_take(&self, byte: u8) -> bool {
        match byte {
            _ if self.held.len() >= MAX_SEQUENCE_BYTES => false,
            _ if !self.in_string() => (b' '..=b'~').contains(&byte),
            _ if self.held.last() == Some(&ESC) => byte == b'\\',
            // 0x18 and 0x1a cancel a sequence.
            _ => !matches!(byte, b'\n' | 0x18 | 0x1a),
        }
    }

    fn take(&mut self, byte: u8, emit: &mut impl FnMut(Token<'_>)) {
        self.held.push(byte);
        let mut found = Found(None);
        self.parser.advance(&mut found, &[byte]);
        let sequence = match (found.0, self.held.get(1)) {
            (Some(Sequence::Escape(_)), Some(b']')) => Sequence::Osc,
            (Some(Sequence::Escape(_)), _) if self.in_string() => Sequence::Other,
            (Some(sequence), _) => sequence,
            // The parser drops a malformed control sequence without a word.
            (None, Some(b'[')) if self.held.len() > 2 && byte >= b'@' => Sequence::Other,
            (None, _) => return,
        };
        emit(Token::Sequence(sequence, &self.held));
        self.held.clear();
    }
}

struct Found(Option<Sequence>);

impl Perform for Found {
    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], _: bool, action: char) {
        let first = params.iter().next().and_then(|param| param.first());
        self.0 = Some(Sequence::Csi {
            action,
            first: first.copied().unwrap_or(0),
            flavour: intermediates.last().copied(),
        });
    }

    fn esc_dispatch(&mut self, intermediates: &[u8], _: bool, byte: u8) {
        let last = intermediates.first().unwrap_or(&byte);
        self.0 = Some(Sequence::Escape(*last));
    }

    fn osc_dispatch(&mut self, _: &[&[u8]], ended_by_bell: bool) {
        // One that ends in `ESC \` is whole only at the backslash, which `esc_dispatch` reports.
        if ended_by_bell {
            self.0 = Some(Sequence::Osc);
        }
    }
}
