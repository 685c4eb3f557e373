//! What the audit log may say of input to a program. A password is told by the prompt that reads
//! it, so input that was typed ahead is held here until it is clear what has read it.

use std::time::{Duration, Instant};

use crate::store::audit::Decision;

/// After a program has taken held input, the prompt that it showed for that has this long to arrive.
const PROMPT_TIME: Duration = Duration::from_secs(1);
/// Past this many, input is recorded at once, and so without its text.
const MAX_HELD: usize = 64;
/// A person who types again after this long has taken over anew.
const TAKEOVER_TIME: Duration = Duration::from_secs(10 * 60);

const KEY_NAMES: [(&str, &str); 13] = [
    ("[A", "Up"),
    ("[B", "Down"),
    ("[C", "Right"),
    ("[D", "Left"),
    ("OA", "Up"),
    ("OB", "Down"),
    ("OC", "Right"),
    ("OD", "Left"),
    ("[Z", "S-Tab"),
    ("[3~", "Delete"),
    ("[5~", "PageUp"),
    ("[6~", "PageDown"),
    ("", "Escape"),
];

#[derive(Default)]
pub(super) struct Transcript {
    held: Vec<Decision>,
    /// Where the log ended when the first of them was typed.
    held_from: u64,
    /// Whether a password was asked for since.
    saw_password_prompt: bool,
    taken_at: Option<Instant>,
    /// A password has been begun. Its other pieces get no records, which would give its length away.
    is_in_password: bool,
    person_typed_at: Option<Instant>,
}

/// Input that is no longer held.
pub(super) struct Released {
    pub(super) records: Vec<Decision>,
    pub(super) from: u64,
    pub(super) saw_password_prompt: bool,
}

impl Transcript {
    /// Whether these keys of the person's are the first of a takeover.
    pub(super) fn saw_person(&mut self, now: Instant) -> bool {
        let last = self.person_typed_at.replace(now);
        last.is_none_or(|last| now - last >= TAKEOVER_TIME)
    }

    pub(super) fn saw_agent(&mut self) {
        self.person_typed_at = None;
    }

    /// Whether `input` goes on with a password that has its record already.
    pub(super) fn continues_password(&mut self, input: &str, is_password: bool) -> bool {
        let is_open = is_password && !input.ends_with(['\r', '\x03', '\x04']);
        std::mem::replace(&mut self.is_in_password, is_open) && is_password
    }

    pub(super) fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    pub(super) fn is_full(&self) -> bool {
        self.held.len() >= MAX_HELD
    }

    pub(super) fn hold(&mut self, record: Decision, log_end: u64) {
        if self.held.is_empty() {
            self.held_from = log_end;
        }
        self.taken_at = None;
        self.held.push(record);
    }

    /// Takes a look at the program. Returns whether it has had the held input for long enough.
    pub(super) fn follow(&mut self, asks_password: bool, is_taken: bool, now: Instant) -> bool {
        self.saw_password_prompt |= asks_password;
        self.taken_at = is_taken.then(|| self.taken_at.unwrap_or(now));
        self.taken_at.is_some_and(|at| now - at >= PROMPT_TIME)
    }

    pub(super) fn release(&mut self) -> Released {
        self.taken_at = None;
        Released {
            records: std::mem::take(&mut self.held),
            from: self.held_from,
            saw_password_prompt: std::mem::take(&mut self.saw_password_prompt),
        }
    }
}

/// Whether all of `input` is for the prompt that is shown now.
pub(super) fn is_one_line(input: &str) -> bool {
    !input.trim_end_matches('\r').contains('\r')
}

/// Whether `input` has only keys that interrupt or end, which can be no part of a password.
pub(super) fn is_signal(input: &str) -> bool {
    (input.chars()).all(|key| matches!(key, '\x03' | '\x04' | '\x1a' | '\x1c'))
}

/// `input` with a name, such as `<C-c>`, for each key that is no text.
pub(super) fn spelt(input: &str) -> String {
    let (mut text, mut rest) = (String::new(), input);
    while let Some(key) = rest.chars().next() {
        rest = &rest[key.len_utf8()..];
        match key {
            '\x1b' => {
                let mut names = KEY_NAMES.iter();
                if let Some((code, name)) = names.find(|(code, _)| rest.starts_with(code)) {
                    rest = &rest[code.len()..];
                    text += &format!("<{name}>");
                }
            }
            '\x7f' => text += "<Backspace>",
            '\n' | '\t' => text.push(key),
            '\0'..' ' => {
                let letter = char::from(key as u8 + b'@').to_ascii_lowercase();
                text += &format!("<C-{letter}>");
            }
            _ => text.push(key),
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_named_and_text_is_kept() {
        assert_eq!(
            spelt("é\x03\x1b[A\x1bOB\x1b:wq\x7f\n"),
            "é<C-c><Up><Down><Escape>:wq<Backspace>\n"
        );
    }

    #[test]
    fn a_takeover_lasts_until_the_agent_acts_or_the_person_rests() {
        let (mut transcript, now) = (Transcript::default(), Instant::now());
        assert!(transcript.saw_person(now) && !transcript.saw_person(now));
        assert!(transcript.saw_person(now + TAKEOVER_TIME));
        transcript.saw_agent();
        assert!(transcript.saw_person(now + TAKEOVER_TIME));
    }
}
