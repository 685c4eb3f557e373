//! What proves that typed text was no password: a program was waiting for it, and showed it.
//!
//! An echo alone proves nothing, since a terminal also echoes what is typed ahead of a password prompt.

use crate::output::{is_prompt, is_repl_prompt, names_secret};

/// Who would get a key that is written now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reader {
    /// The terminal collects a line without echo.
    Hiding,
    /// A program is blocked in a read, and the terminal echoes.
    Echoing,
    /// The terminal does not echo, so any echo is the program's own.
    Editor,
    /// It may pass keys on to where nothing can be examined, as ssh does. Only a prompt says that they are awaited.
    Unseen,
    /// Nothing reads yet, so the first echo is a terminal's.
    Busy,
}

/// The screen at one moment.
#[derive(Clone, Debug, Default)]
pub(super) struct Sight {
    /// The cursor's line, as far as the cursor.
    pub(super) line: String,
    /// The row in which that line starts.
    pub(super) row: usize,
    pub(super) is_last_row: bool,
    pub(super) is_full_screen: bool,
    /// Line editors take pastes only while they read.
    pub(super) takes_pastes: bool,
    /// How many line ends have been printed.
    pub(super) newlines: u64,
}

/// The echo that would prove a text harmless. But for `Nothing`, one after a REPL's prompt does too.
#[derive(Clone, Debug)]
pub(super) enum Proof {
    Nothing,
    AnyEcho,
    /// One that starts where the cursor was.
    AtCursor(Sight),
    /// The same, but only for a yes, a no or a menu's choice. The question may be a line such as `Loading: `,
    /// at which a terminal out of sight echoes what is typed ahead.
    Choice(Sight),
    AtPrompt,
    /// One below the terminal's own, which came after this many line ends.
    SecondEcho(Option<u64>),
}

impl Proof {
    /// For text that is the next thing to be read.
    pub(super) fn of_first_line(reader: Reader, sight: &Sight) -> Self {
        let line = &sight.line;
        let is_editing = sight.takes_pastes && !sight.is_full_screen && !line.trim().is_empty();
        match reader {
            _ if names_secret(line) => Self::Nothing,
            Reader::Hiding => Self::Nothing,
            Reader::Echoing => Self::AnyEcho,
            Reader::Editor => Self::AtCursor(sight.clone()),
            Reader::Unseen if is_editing || is_repl_prompt(line) || is_debuggers(line) => {
                Self::AtCursor(sight.clone())
            }
            Reader::Unseen if is_prompt(line) && sight.is_full_screen => {
                Self::AtCursor(sight.clone())
            }
            Reader::Unseen if is_prompt(line) => Self::Choice(sight.clone()),
            Reader::Unseen => Self::AtPrompt,
            Reader::Busy => Self::SecondEcho(None),
        }
    }

    /// For text behind a line that has not been read yet.
    pub(super) fn of_later_line(reader: Reader) -> Self {
        match reader {
            Reader::Echoing | Reader::Busy => Self::SecondEcho(None),
            Reader::Hiding | Reader::Editor | Reader::Unseen => Self::AtPrompt,
        }
    }

    /// Whether the echo of `text` after `prompt` is just where it was expected.
    pub(super) fn is_in_place(&self, text: &str, prompt: &str, now: &Sight) -> bool {
        let is_command_line = now.is_full_screen && now.is_last_row && prompt.is_empty();
        match self {
            Self::Nothing | Self::SecondEcho(_) => false,
            Self::AnyEcho => true,
            _ if is_command_line && text.starts_with(':') => true,
            Self::AtCursor(_) if is_command_line && text.starts_with(['/', '?']) => true,
            Self::Choice(_) if !is_choice(text) => false,
            Self::AtCursor(then) | Self::Choice(then) => {
                let is_same_line = match now.is_full_screen {
                    true => then.is_full_screen && then.row == now.row,
                    false => !then.is_full_screen && then.newlines == now.newlines,
                };
                is_same_line && then.line.trim() == prompt.trim()
            }
            Self::AtPrompt => false,
        }
    }

    /// Whether an echo after `prompt` shows that a REPL has come to it. `last_prompt` is where the text before it was shown.
    pub(super) fn is_at_prompt(&self, prompt: &str, last_prompt: &str, now: &Sight) -> bool {
        let is_own_echo = match self {
            Self::Nothing | Self::SecondEcho(None) => false,
            Self::Choice(then) => then.newlines < now.newlines,
            Self::SecondEcho(Some(newlines)) => *newlines < now.newlines,
            _ => true,
        };
        let is_repeated = is_prompt(prompt) && prompt.trim() == last_prompt.trim();
        is_own_echo && (is_repeated || is_repl_prompt(prompt))
    }
}

fn is_choice(text: &str) -> bool {
    let text = text.trim().to_lowercase();
    text.chars().count() == 1 || text.parse::<u8>().is_ok() || ["yes", "no"].contains(&&*text)
}

/// Such as `(Pdb) `.
fn is_debuggers(prompt: &str) -> bool {
    let name = prompt
        .strip_prefix('(')
        .and_then(|it| it.strip_suffix(") "));
    name.is_some_and(|it| ["Pdb", "gdb", "lldb", "dlv", "byebug"].contains(&it))
}

/// What stands before `text`, if `line` ends in that. Blanks do not count, since editors indent and wrap.
pub(super) fn before_echo<'a>(mut line: &'a str, text: &str) -> Option<&'a str> {
    for letter in text.chars().rev().filter(|it| !it.is_whitespace()) {
        line = line.trim_end().strip_suffix(letter)?;
    }
    // These are what a hidden key looks like.
    let is_masked = |it: char| it.is_whitespace() || "*•●".contains(it);
    (!text.chars().all(is_masked)).then_some(line)
}
