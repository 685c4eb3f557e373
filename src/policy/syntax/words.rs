//! Splits a stretch of text into words and removes their quotes.

use std::mem::take;
use std::ops::Range;

use super::super::request::Dialect;
use super::script::{Part, Word};

/// Longest first, so that the first match is the one that a shell takes.
const OPERATORS: [&str; 20] = [
    "<<<", "<<-", "&>>", "<<", ">>", "&&", "||", ";;", "|&", "&>", ">&", "<&", ">|", ";", "&", "|",
    "<", ">", "(", ")",
];

#[derive(Debug)]
pub enum Token {
    Word(Word),
    /// A control or redirection operator, or a newline. A run of words has none.
    Operator(&'static str),
}

pub struct Splitter<'a> {
    /// The text up to the end of the stretch.
    pub(super) text: &'a str,
    pub(super) at: usize,
    pub(super) dialect: Dialect,
    pub(super) parts: Vec<Part>,
    /// The insides of the `$(..)` and `<(..)` that the tree has, in order.
    pub(super) parsed: &'a [Range<usize>],
    /// How many of `parsed` were met where a shell would run them.
    pub parsed_met: usize,
    /// The insides of backticks, and of substitutions that the tree lacks.
    pub unparsed: Vec<String>,
    pub doubt: bool,
    pub misread: bool,
    /// The text ended inside a quote or substitution.
    pub unclosed: bool,
}

impl<'a> Splitter<'a> {
    pub fn new(
        text: &'a str,
        span: Range<usize>,
        dialect: Dialect,
        parsed: &'a [Range<usize>],
    ) -> Self {
        Self {
            text: &text[..span.end],
            at: span.start,
            dialect,
            parts: Vec::new(),
            parsed,
            parsed_met: 0,
            unparsed: Vec::new(),
            doubt: false,
            misread: false,
            unclosed: false,
        }
    }

    pub(super) fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    pub fn token(&mut self) -> Option<Token> {
        self.skip_blanks();
        let rest = self.rest();
        if rest.is_empty() {
            return None;
        }
        if rest.starts_with('\n') {
            self.at += 1;
            return Some(Token::Operator("\n"));
        }
        if rest.starts_with(is_operator) && !starts_process_substitution(rest) {
            let operator = OPERATORS.into_iter().find(|op| rest.starts_with(op))?;
            self.at += operator.len();
            return Some(Token::Operator(operator));
        }
        Some(Token::Word(self.word()))
    }

    fn skip_blanks(&mut self) {
        loop {
            let rest = self.rest();
            self.at += match rest.as_bytes() {
                [b' ' | b'\t', ..] => 1,
                [b'\\', b'\n', ..] => 2,
                [b'#', ..] => {
                    self.misread = true;
                    rest.find('\n').unwrap_or(rest.len())
                }
                _ => return,
            };
        }
    }

    fn word(&mut self) -> Word {
        let start = self.at;
        while let Some(next) = self.rest().chars().next() {
            match next {
                '\'' => self.single_quoted(),
                '"' => self.double_quoted(),
                '\\' => self.escape(),
                '$' => self.dollar(false),
                '`' => self.backticks(false),
                _ if starts_process_substitution(self.rest()) => self.process_substitution(),
                _ if ends_word(next) => break,
                _ => self.run_until(|c| ends_word(c) || "'\"\\$`".contains(c), false),
            }
        }
        let mut parts = take(&mut self.parts);
        self.doubt |= self.dialect == Dialect::Zsh && is_special_to_zsh(&parts);
        // Most words have one part, and a large text has very many words.
        parts.shrink_to_fit();
        Word {
            parts,
            span: start..self.at,
        }
    }

    pub(super) fn push(&mut self, text: &str, quoted: bool) {
        match (self.parts.last_mut(), quoted) {
            (Some(Part::Quoted(last)), true) | (Some(Part::Bare(last)), false) => {
                last.push_str(text);
            }
            (_, true) => self.parts.push(Part::Quoted(text.to_owned())),
            (_, false) => self.parts.push(Part::Bare(text.to_owned())),
        }
    }

    fn run_until(&mut self, stop: impl Fn(char) -> bool, quoted: bool) {
        let rest = self.rest();
        let length = rest.find(stop).unwrap_or(rest.len());
        self.push(&rest[..length], quoted);
        self.at += length;
    }

    pub(super) fn close(&mut self, quote: char) {
        if self.rest().starts_with(quote) {
            self.at += 1;
        } else {
            self.unclosed = true;
        }
    }

    fn single_quoted(&mut self) {
        self.at += 1;
        self.run_until(|c| c == '\'', true);
        self.close('\'');
    }

    fn double_quoted(&mut self) {
        self.at += 1;
        if self.rest().starts_with('"') {
            self.push("", true);
        }
        self.expanding_text(Some('"'));
        self.close('"');
    }

    /// Reads the inside of double quotes, or without an `end` the body of a here-document.
    pub fn expanding_text(&mut self, end: Option<char>) {
        while let Some(next) = self.rest().chars().next().filter(|&c| Some(c) != end) {
            match next {
                '$' => self.dollar(true),
                '`' => self.backticks(true),
                '\\' if self.rest()[1..].starts_with(['$', '`', '"', '\\', '\n']) => self.escape(),
                '\\' => {
                    self.push("\\", true);
                    self.at += 1;
                }
                _ => self.run_until(|c| matches!(c, '$' | '`' | '\\') || Some(c) == end, true),
            }
        }
    }

    fn escape(&mut self) {
        self.at += 1;
        let Some(next) = self.rest().chars().next() else {
            self.unclosed = true;
            return;
        };
        if next != '\n' {
            self.push(next.encode_utf8(&mut [0; 4]), true);
        }
        self.at += next.len_utf8();
    }

    fn process_substitution(&mut self) {
        // Inside a word, zsh may read a redirection or a numeric glob instead.
        self.doubt |= !self.parts.is_empty();
        self.substitution();
        self.push("/dev/stdin", true);
        self.doubt |= !self.rest().chars().next().is_none_or(ends_word);
    }
}

/// zsh replaces `=name` by the path of that program. And it assigns a descriptor to `{name}`
/// before a redirection, even with blanks between them.
fn is_special_to_zsh(parts: &[Part]) -> bool {
    let Some(Part::Bare(text)) = parts.first() else {
        return false;
    };
    let braced = text
        .strip_prefix('{')
        .and_then(|rest| rest.strip_suffix('}'));
    let names_variable = braced.is_some_and(|name| !name.is_empty() && !name.contains([',', '.']));
    names_variable || (text.starts_with('=') && (text.len() > 1 || parts.len() > 1))
}

fn is_operator(c: char) -> bool {
    matches!(c, ';' | '&' | '|' | '<' | '>' | '(' | ')')
}

pub fn ends_word(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\n') || is_operator(c)
}

fn starts_process_substitution(text: &str) -> bool {
    matches!(text.as_bytes(), [b'<' | b'>', b'(', ..])
}
