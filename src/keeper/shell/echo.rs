//! Holding back the echo of a line that the keeper typed, without losing what else is printed meanwhile.

use crate::output::{Cleaner, Sequence, Token};

/// An echo is never this long, so past it the held output is shown.
const MAX_HELD_BYTES: usize = 64 * 1024;

pub(super) struct EchoFilter {
    typed: String,
    held: Cleaner,
    held_bytes: usize,
}

impl EchoFilter {
    pub(super) fn new(typed: &str) -> Self {
        Self {
            typed: typed.trim().to_owned(),
            held: Cleaner::default(),
            held_bytes: 0,
        }
    }

    /// False for what has to be shown all the same: the line editor's changes of mode.
    pub(super) fn holds_back(&mut self, token: Token<'_>) -> bool {
        match token {
            Token::Sequence(
                Sequence::Csi {
                    action: 'h' | 'l', ..
                }
                | Sequence::Escape(b'=' | b'>'),
                _,
            ) => return false,
            Token::Text(bytes) | Token::Sequence(_, bytes) => self.held_bytes += bytes.len(),
        }
        self.held.feed(token);
        true
    }

    pub(super) fn is_full(&self) -> bool {
        self.held_bytes > MAX_HELD_BYTES
    }

    /// What was held, less the echo. An echo that other output cut in two stays in: that is ugly,
    /// but guessing could lose text.
    pub(super) fn into_other_output(mut self, prompt: &str) -> String {
        let mut others = String::new();
        self.held
            .drain(|update| others = without_echo(&current(update.text), &self.typed));
        if others.trim().is_empty() || others.trim() == prompt.trim() {
            return String::new();
        }
        others
    }
}

/// Without what has been redrawn.
fn current(text: &str) -> String {
    let lines = text.split_inclusive('\n');
    lines.filter_map(|line| line.rsplit('\r').next()).collect()
}

/// A line editor breaks its echo at the screen's edge with a space, a newline or both.
fn without_echo(text: &str, typed: &str) -> String {
    let letters = typed
        .chars()
        .filter(|c| *c != ' ')
        .map(|c| regex::escape(c.encode_utf8(&mut [0; 4])));
    let at_once = text.find(typed).map(|start| start..start + typed.len());
    let broken = || {
        Some(
            regex::Regex::new(&letters.collect::<Vec<_>>().join("[ \n]*"))
                .ok()?
                .find(text)?
                .range(),
        )
    };
    let Some(echo) = at_once.or_else(broken) else {
        return text.to_owned();
    };
    let (before, after) = (&text[..echo.start], &text[echo.end..]);
    [
        before.strip_suffix(' ').unwrap_or(before),
        after.strip_prefix('\n').unwrap_or(after),
    ]
    .concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_echo_is_removed() {
        assert_eq!(without_echo("1\n run it\n2\n", "run it"), "1\n2\n");
        assert_eq!(without_echo("1\n ru \nn it\n", "run it"), "1\n");
        assert_eq!(without_echo(" ru1\nn it\n", "run it"), " ru1\nn it\n");
    }
}
