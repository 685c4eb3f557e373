//! The line that an agent is typing. At a prompt this stands in for the shell's line editor.

use crate::error::{Code, Result};
use crate::policy::is_complete;

const MAX_COMMAND_BYTES: usize = 1 << 20;
/// Of a line typed to a running program, only this much is kept for the deny list.
const MAX_TRACKED_BYTES: usize = 64 * 1024;
/// Parsing a long here-document again at every line would take quadratic time. Past this size, the command is
/// assumed to end at the last Enter of its call.
const MAX_REPARSED_BYTES: usize = 8 * 1024;

const BACKSPACES: [char; 2] = ['\x08', '\x7f'];
const INTERRUPT: char = '\x03';
const END_OF_FILE: char = '\x04';
const CLEAR_SCREEN: char = '\x0c';
const KILL_LINE: char = '\x15';
const KILL_WORD: char = '\x17';

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Entered {
    /// All the input is taken, and no command is complete.
    Nothing {
        is_unfinished: bool,
    },
    Command {
        text: String,
        rest: String,
    },
    /// C-d on an empty line.
    Exit,
}

#[derive(Default)]
pub(crate) struct Line {
    /// Whole lines of a command that is not complete yet, and then the current one.
    text: String,
    /// What has been typed to the program with this number since the last Enter.
    tracked: (u64, String),
    /// Input whose call returned before a person answered, and the part of it still to be typed.
    suspended: Option<(String, String)>,
}

/// Applies an editing key to the last line of `text`. False for any other key.
fn edit(text: &mut String, key: char) -> bool {
    let line_start = || text.rfind('\n').map_or(0, |newline| newline + 1);
    let keep = match key {
        _ if BACKSPACES.contains(&key) => text
            .floor_char_boundary(text.len().saturating_sub(1))
            .max(line_start()),
        KILL_WORD => text
            .trim_end_matches(' ')
            .trim_end_matches(|c| c != ' ' && c != '\n')
            .len(),
        KILL_LINE => line_start(),
        INTERRUPT => 0,
        _ => return false,
    };
    text.truncate(keep);
    true
}

impl Line {
    pub(crate) fn len(&self) -> usize {
        self.text.len()
    }

    /// Takes `input` up to the first complete command. An error discards the line.
    pub(super) fn type_at_prompt(&mut self, input: &str) -> Result<Entered> {
        let last_enter = input.rfind(['\r', '\n']);
        for (at, key) in input.char_indices() {
            match key {
                '\r' | '\n' => {
                    self.text.push('\n');
                    let worth_parsing =
                        self.text.len() <= MAX_REPARSED_BYTES || Some(at) == last_enter;
                    if self.text.trim_start().is_empty() {
                        self.text.clear();
                    } else if worth_parsing && is_complete(&self.text) {
                        self.text.pop();
                        return Ok(Entered::Command {
                            text: std::mem::take(&mut self.text),
                            rest: input[at + 1..].into(),
                        });
                    }
                }
                END_OF_FILE if self.text.is_empty() => return Ok(Entered::Exit),
                END_OF_FILE | CLEAR_SCREEN => {}
                // Below the first line a tab is text, as in a here-document.
                '\t' if self.text.contains('\n') => self.text.push(key),
                _ if edit(&mut self.text, key) => {}
                _ if key.is_control() => {
                    self.text.clear();
                    return Err(Code::Denied.because(
                        "completion, history and cursor keys do not work at the prompt, since what they produce could not be judged. \
                         The line was discarded; send the whole command, or use run_command",
                    ));
                }
                _ => self.text.push(key),
            }
            if self.text.len() > MAX_COMMAND_BYTES {
                self.text = String::new();
                return Err(Code::TooLarge.because(
                    "the typed command is over the limit of 1 MiB, and was discarded. Split it",
                ));
            }
        }
        Ok(Entered::Nothing {
            is_unfinished: !self.text.is_empty(),
        })
    }

    /// The lines that `input` would complete in program `run`, as far as that can be known from here.
    pub(crate) fn preview(&self, run: u64, input: &str) -> (String, String) {
        let mut text = if self.tracked.0 == run {
            self.tracked.1.clone()
        } else {
            String::new()
        };
        for key in input
            .chars()
            .map(|key| if key == '\r' { '\n' } else { key })
        {
            // Lines that were entered before an interrupt may have run.
            let key = if key == INTERRUPT { KILL_LINE } else { key };
            if !edit(&mut text, key) && (key == '\n' || key == '\t' || !key.is_control()) {
                text.push(key);
            }
        }
        let unfinished = text.split_off(text.rfind('\n').map_or(0, |newline| newline + 1));
        (text, unfinished)
    }

    pub(crate) fn track(&mut self, run: u64, mut unfinished: String) {
        unfinished.truncate(unfinished.floor_char_boundary(MAX_TRACKED_BYTES));
        self.tracked = (run, unfinished);
    }

    pub(super) fn suspend(&mut self, input: String, remaining: String) {
        self.suspended = Some((input, remaining));
    }

    /// A repeated call goes on where it stopped, so that the commands before that run once.
    pub(super) fn resume(&mut self, input: String) -> String {
        self.suspended
            .take()
            .filter(|(same, _)| *same == input)
            .map_or(input, |(_, remaining)| remaining)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn command_of(pieces: &[&str]) -> String {
        let mut line = Line::default();
        let entered: Vec<_> = pieces
            .iter()
            .map(|piece| line.type_at_prompt(piece).unwrap())
            .collect();
        match entered.last() {
            Some(Entered::Command { text, .. }) => text.clone(),
            other => panic!("{pieces:?} gave {other:?}"),
        }
    }

    #[test]
    fn a_command_is_what_is_left_after_editing() {
        assert_eq!(command_of(&["mk", "dir x", "\r"]), "mkdir x");
        assert_eq!(command_of(&["lsé\x7f\x7f\x08\x08pwd\r"]), "pwd");
        assert_eq!(command_of(&["echo a\x15ls b c\x17d\r"]), "ls b d");
        assert_eq!(command_of(&["echo 'open\r", "\x03\r\rls\r"]), "ls");
        assert_eq!(
            command_of(&["cat <<Z\r", "\ta\r\x7fZ\r"]),
            "cat <<Z\n\ta\nZ"
        );
    }

    #[test]
    fn history_and_completion_keys_discard_the_line() {
        for key in ["\t", "\x1b[A", "\x12", "\x10", "\x0f", "\x19"] {
            let mut line = Line::default();
            assert_eq!(
                line.type_at_prompt(&format!("ls{key}\r")).unwrap_err().code,
                Code::Denied
            );
            assert_eq!(line.type_at_prompt("\x04").unwrap(), Entered::Exit);
        }
    }

    #[test]
    fn lines_for_a_program_are_followed_across_calls() {
        let mut line = Line::default();
        let (_, unfinished) = line.preview(1, "mkx\x7f");
        line.track(1, unfinished);
        assert_eq!(
            line.preview(1, "dir a\rls"),
            ("mkdir a\n".into(), "ls".into())
        );
        assert_eq!(line.preview(2, "dir a\r").0, "dir a\n");
    }
}
