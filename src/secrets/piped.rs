//! Passwords that a command feeds to a program: `echo X | sudo -S …`, `… --password-stdin <<< X`.

use std::ops::Range;

use super::names::is_among;
use super::words::{after_spaces, value_at};

/// How much of a receiving command is looked at.
const MAX_RECEIVER_BYTES: usize = 512;
const SEPARATORS: [char; 5] = [';', '|', '&', '\n', '('];
/// With one of these words, a command reads a password from its standard input.
const READERS: &str = "--password-stdin --passphrase-fd --with-token chpasswd passwd kinit";

pub(super) fn passwords(text: &str) -> impl Iterator<Item = Range<usize>> {
    let printers = ["echo ", "printf "].into_iter();
    let printed = printers.flat_map(|name| text.match_indices(name));
    let here = text.match_indices("<<<");
    (printed.filter_map(|(at, name)| piped(text, at + name.len())))
        .chain(here.filter_map(|(at, _)| here_string(text, at)))
}

/// `start` is where the arguments of `echo` or `printf` start.
fn piped(text: &str, start: usize) -> Option<Range<usize>> {
    let (mut value, mut end) = argument(text, start)?;
    let first = &text[value.clone()];
    if matches!(first, "-n" | "-e" | "-ne" | "-en") || first.starts_with("%s") {
        (value, end) = argument(text, end)?;
    }
    let rest = text[after_spaces(text, end)..].strip_prefix('|')?;
    let rest = &rest[..rest.floor_char_boundary(MAX_RECEIVER_BYTES)];
    read_by(rest.split(SEPARATORS).next()?, text, value)
}

fn here_string(text: &str, at: usize) -> Option<Range<usize>> {
    let before = &text[text.ceil_char_boundary(at.saturating_sub(MAX_RECEIVER_BYTES))..at];
    let (value, _) = argument(text, at + "<<<".len())?;
    read_by(before.rsplit(SEPARATORS).next()?, text, value)
}

/// The next word without its quotes, and where it ends with them.
fn argument(text: &str, from: usize) -> Option<(Range<usize>, usize)> {
    let start = after_spaces(text, from);
    let value = value_at(text, start)?;
    let end = value.end + (value.start - start);
    Some((value, end))
}

/// `value` without a line break at its end, if `receiver` takes it for a password.
fn read_by(receiver: &str, text: &str, value: Range<usize>) -> Option<Range<usize>> {
    let password = text[value.clone()].trim_end_matches("\\n");
    let words = || {
        receiver
            .split([' ', '\t', '=', '"', '\''])
            .filter(|it| !it.is_empty())
    };
    let is_sudo = |word: &str| word.rsplit('/').next() == Some("sudo");
    let is_stdin = |it: &str| {
        it == "--stdin" || (it.starts_with('-') && !it.starts_with("--") && it.contains('S'))
    };
    let mut after_sudo = words().skip_while(|word| !is_sudo(word)).skip(1).peekable();
    // Where sudo needs no password, its command gets the text, and that may be a script.
    let is_for_sudo = !password.contains(' ')
        && after_sudo.peek().is_some_and(|it| it.starts_with('-'))
        && after_sudo.any(is_stdin);
    // In `sudo tee -a passwd`, the word names a file.
    let mut commands = words().skip_while(|word| is_sudo(word) || word.starts_with('-'));
    let is_for_reader = commands.next().is_some_and(|it| is_among(READERS, it))
        || words().any(|it| it.starts_with("--") && is_among(READERS, it));
    ((is_for_sudo || is_for_reader) && !password.is_empty())
        .then(|| value.start..value.start + password.len())
}
