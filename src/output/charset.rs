//! The line-drawing characters with which curses programs draw frames.

/// What `` ` `` to `~` stand for.
const DRAWN: &str = "◆▒␉␌␍␊°±␤␋┘┐┌└┼⎺⎻─⎼⎽├┤┴┬│≤≥π≠£·";

#[derive(Default)]
pub(super) struct Charsets {
    /// Whether each of the two sets, G0 and G1, draws lines.
    draws: [bool; 2],
    pub(super) is_shifted: bool,
}

impl Charsets {
    /// Takes the bytes of any escape sequence.
    pub(super) fn designate(&mut self, sequence: &[u8]) {
        match sequence {
            [_, set @ (b'(' | b')'), name] => self.draws[usize::from(*set == b')')] = *name == b'0',
            [_, b'c'] => *self = Self::default(),
            _ => {}
        }
    }

    /// None when the text stands for itself.
    pub(super) fn translate(&self, text: &str) -> Option<String> {
        let drawn = |c: char| DRAWN.chars().nth((c as usize).checked_sub('`' as usize)?);
        let draws = self.draws[usize::from(self.is_shifted)];
        draws.then(|| text.chars().map(|c| drawn(c).unwrap_or(c)).collect())
    }
}
