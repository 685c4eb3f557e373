//! Dividing the agent's input into what a person's hands would send: typed text, pastes and keys.
//!
//! Many programs take all that one read brings for one event, so that `text⏎` submits nothing.

use super::terminal::Mode;
use crate::keeper::protocol::InputOptions;

const PASTE_START: &str = "\x1b[200~";
const PASTE_END: &str = "\x1b[201~";
const ENTER: &str = "\r";
/// More lines than this are data for a program, and not something that a person would type.
const MAX_SEPARATE_LINES: usize = 64;

/// What edits the lines of the program in front.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Editor {
    /// It takes keys in any grouping and adds no indentation. A paste reaches its program as one
    /// line, which few of them expect.
    Readline,
    /// Has readline loaded, and since 3.13 uses an editor of its own if it takes pastes.
    Python,
    #[default]
    Other,
}

#[derive(Clone, Copy)]
pub(super) struct Receiver {
    pub(super) mode: Mode,
    pub(super) takes_pastes: bool,
    pub(super) is_full_screen: bool,
    pub(super) editor: Editor,
    /// Whether a program is waiting, and the terminal echoes.
    pub(super) waits_with_echo: bool,
}

impl Editor {
    pub(super) fn is_readline(self, takes_pastes: bool) -> bool {
        self == Self::Readline || (self == Self::Python && !takes_pastes)
    }
}

/// The writes that `text` arrives in.
pub(super) fn plan(text: &str, options: &InputOptions, receiver: Receiver) -> Vec<String> {
    let (data, keys) = split_keys(text, &options.keys);
    let has_readline = receiver.editor.is_readline(receiver.takes_pastes);
    // In an editor, text with newlines is often a sequence of commands.
    let suits_paste = || !receiver.is_full_screen && !has_readline && is_block(data);
    let mut presses = if receiver.takes_pastes && options.paste.unwrap_or_else(suits_paste) {
        let is_entered = options.paste.is_none() && keys.first() == Some(&ENTER);
        paste(data, is_entered, receiver)
    } else if receiver.mode == Mode::Lines {
        // Line by line, each answer meets its own question, which may turn the echo off.
        if receiver.waits_with_echo && text.matches('\r').count() <= MAX_SEPARATE_LINES {
            return text.split_inclusive('\r').map(String::from).collect();
        }
        return vec![text.into()];
    } else if has_readline || options.paste == Some(true) {
        vec![data.into()]
    } else {
        lines(data)
    };
    presses.extend(keys.into_iter().map(String::from));
    presses.retain(|press| !press.is_empty());
    presses
}

/// The start of the input may have gone to the prompt, so the keys are counted from the end.
fn split_keys<'a>(mut text: &'a str, lengths: &[usize]) -> (&'a str, Vec<&'a str>) {
    let mut keys = Vec::new();
    for &length in lengths.iter().rev() {
        let at = text.len().checked_sub(length);
        let Some((before, key)) = at.and_then(|at| text.split_at_checked(at)) else {
            break;
        };
        keys.push(key);
        text = before;
    }
    keys.reverse();
    (text, keys)
}

/// Whether automatic indentation or completion would change these lines. Others are typed, so that
/// each gets its own answer.
fn is_block(data: &str) -> bool {
    let is_plain = !data.contains(|c: char| c.is_control() && !matches!(c, '\r' | '\t'));
    let has_lines = data.trim_end_matches('\r').contains('\r');
    let signs = ["\r ", "\t", "\"\"\"", "'''", ":\r", "{\r", "[\r", "(\r"];
    is_plain && has_lines && signs.iter().any(|sign| data.contains(sign))
}

/// A REPL runs a paste at the next Enter, and a block only if an empty line ends it.
fn paste(data: &str, is_entered: bool, receiver: Receiver) -> Vec<String> {
    let bracketed = |text: &str| format!("{PASTE_START}{text}{PASTE_END}");
    match data.strip_suffix('\r').filter(|_| !receiver.is_full_screen) {
        _ if data.is_empty() => Vec::new(),
        Some(line) if !line.contains('\r') => vec![bracketed(line), ENTER.into()],
        Some(_) => vec![bracketed(data), ENTER.into()],
        None if is_entered => vec![bracketed(&format!("{data}\r"))],
        None => vec![bracketed(data)],
    }
}

fn lines(data: &str) -> Vec<String> {
    if data.matches('\r').count() > MAX_SEPARATE_LINES {
        return vec![data.into()];
    }
    // After an escape, it is M-Enter.
    let apart = |line: &str| match line.strip_suffix('\r').filter(|l| !l.ends_with('\x1b')) {
        Some(text) => vec![text.into(), ENTER.into()],
        None => vec![line.into()],
    };
    data.split_inclusive('\r').flat_map(apart).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn input_is_divided_as_its_receiver_needs() {
        let repl = Receiver {
            mode: Mode::Keys,
            takes_pastes: true,
            is_full_screen: false,
            editor: Editor::Python,
            waits_with_echo: false,
        };
        let (mut cat, mut gdb, mut vi, mut menu) = (repl, repl, repl, repl);
        (cat.mode, cat.takes_pastes) = (Mode::Lines, false);
        (gdb.editor, vi.is_full_screen) = (Editor::Readline, true);
        (menu.takes_pastes, menu.editor) = (false, Editor::Other);
        let asker = Receiver {
            waits_with_echo: true,
            ..cat
        };
        for (receiver, text, keys, paste, expected) in [
            (asker, "a\rb\r", vec![], None, "a\r|b\r"),
            (repl, "if a:\r b\r", vec![], None, "<if a:\r b\r>|\r"),
            (repl, "if a:\r b\r", vec![1], None, "<if a:\r b\r>|\r"),
            (repl, "if a:\r b\r", vec![], Some(false), "if a:|\r| b|\r"),
            (repl, "1\r2\r", vec![], None, "1|\r|2|\r"),
            (repl, "1\r", vec![], Some(true), "<1>|\r"),
            (cat, "a\r b\r\x04", vec![1], Some(true), "a\r b\r\x04"),
            (gdb, "a\r b\r\x04", vec![1], None, "a\r b\r|\x04"),
            (vi, "ia\r b\x1b:w\r", vec![], None, "ia|\r| b\x1b:w|\r"),
            (vi, "a\r b\r\x1b", vec![1], Some(true), "<a\r b\r>|\x1b"),
            (menu, "é\x1b[B\r", vec![1, 1, 3, 1], None, "é|\x1b[B|\r"),
            (menu, "a\x1b\r", vec![], None, "a\x1b\r"),
        ] {
            let planned = plan(text, &InputOptions { keys, paste }, receiver).join("|");
            let planned = planned.replace(PASTE_START, "<").replace(PASTE_END, ">");
            assert_eq!(planned, expected);
        }
    }
}
