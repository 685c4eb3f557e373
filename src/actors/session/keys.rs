//! The `data` and `keys` of `send_input`, as the bytes that a keyboard would send.

use crate::error::{Code, Result};
use crate::keeper::protocol::InputOptions;
use crate::text::excerpt;

const NAMED: &[(&[&str], &str)] = &[
    (&["enter", "return"], "\r"),
    (&["tab"], "\t"),
    (&["s-tab", "btab"], "\x1b[Z"),
    (&["escape", "esc"], "\x1b"),
    (&["space"], " "),
    (&["backspace", "bspace"], "\x7f"),
    (&["insert"], "\x1b[2~"),
    (&["delete"], "\x1b[3~"),
    (&["pageup", "pgup"], "\x1b[5~"),
    (&["pagedown", "pgdn"], "\x1b[6~"),
];
/// These end in this letter, in either of their two forms.
const CURSOR_KEYS: &[(&str, char)] = &[
    ("up", 'A'),
    ("down", 'B'),
    ("right", 'C'),
    ("left", 'D'),
    ("home", 'H'),
    ("end", 'F'),
];
const FUNCTION_KEYS: [&str; 12] = [
    "OP", "OQ", "OR", "OS", "[15~", "[17~", "[18~", "[19~", "[20~", "[21~", "[23~", "[24~",
];

/// Input in both forms, since the form of the arrow keys is up to the program that gets them.
#[derive(Clone, Debug)]
pub(crate) struct Keystrokes {
    normal: String,
    application: String,
    pub(crate) options: InputOptions,
}

impl Keystrokes {
    pub(crate) fn new(data: &str, keys: &[String], paste: Option<bool>) -> Result<Self> {
        let data = data.replace("\r\n", "\r").replace('\n', "\r");
        if paste == Some(true) && data.contains(|c: char| c.is_control() && !"\r\t".contains(c)) {
            return Err(Code::InvalidArgument.because(
                "`data` has a control character, which cannot be pasted. Put it in `keys`, or leave `paste` out",
            ));
        }
        let encode = |application| -> Result<Vec<String>> {
            let bytes = |name: &String| key(name, application).ok_or_else(|| unknown(name));
            keys.iter().map(bytes).collect()
        };
        // Both forms of a key have the same length.
        let (normal, application) = (encode(false)?, encode(true)?);
        Ok(Self {
            options: InputOptions {
                keys: normal.iter().map(String::len).collect(),
                paste,
            },
            normal: data.clone() + &normal.concat(),
            application: data + &application.concat(),
        })
    }

    /// Input that has been through a terminal already.
    pub(crate) fn raw(text: &str) -> Self {
        Self {
            normal: text.into(),
            application: text.into(),
            options: InputOptions::default(),
        }
    }

    pub(crate) fn text(&self, application: bool) -> &str {
        if application {
            &self.application
        } else {
            &self.normal
        }
    }
}

fn unknown(name: &str) -> crate::error::Error {
    Code::InvalidArgument.because(format!(
        "`keys` has `{}`, which is no key. Use Enter, Tab, Escape, Backspace, Delete, Space, Up, Down, Left, Right, Home, End, \
         PageUp, PageDown, F1 to F12, C-x, M-x or one character; text goes in `data`",
        excerpt(name)
    ))
}

fn key(name: &str, application: bool) -> Option<String> {
    if name.chars().count() == 1 {
        return Some(name.replace('\n', "\r"));
    }
    let lower = name.to_ascii_lowercase();
    let after = |prefixes: &[&str]| {
        prefixes
            .iter()
            .find(|prefix| lower.starts_with(**prefix))
            .map(|prefix| &name[prefix.len()..])
    };
    if let Some(rest) =
        after(&["m-", "alt-", "alt+"]).filter(|rest| !rest.contains(['-', '+']) || rest.len() <= 3)
    {
        return key(rest, application).map(|key| format!("\x1b{key}"));
    }
    if let Some(rest) = after(&["c-", "ctrl-", "ctrl+", "^"]) {
        return match rest.to_ascii_uppercase().as_bytes() {
            b"SPACE" => Some("\0".into()),
            &[letter @ b'@'..=b'_'] => Some(char::from(letter & 0x1f).into()),
            _ => None,
        };
    }
    if let Some((_, letter)) = CURSOR_KEYS
        .iter()
        .find(|(own, _)| *own == lower.trim_start_matches("arrow"))
    {
        return Some(format!(
            "\x1b{}{letter}",
            if application { 'O' } else { '[' }
        ));
    }
    if let Some(number) = lower
        .strip_prefix('f')
        .and_then(|number| number.parse::<usize>().ok())
    {
        return FUNCTION_KEYS
            .get(number.checked_sub(1)?)
            .map(|code| format!("\x1b{code}"));
    }
    NAMED
        .iter()
        .find(|(names, _)| names.contains(&lower.as_str()))
        .map(|(_, bytes)| (*bytes).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_follow_the_data() {
        let keys = ["C-c", "ctrl+D", "M-b", "Up", "F5", "q", "enter"].map(String::from);
        let strokes = Keystrokes::new("a\r\nb\n", &keys, None).unwrap();
        assert_eq!(strokes.text(false), "a\rb\r\x03\x04\x1bb\x1b[A\x1b[15~q\r");
        assert!(strokes.text(true).contains("\x1bOA"));
    }

    #[test]
    fn a_word_is_no_key() {
        for name in ["hello", "F13", "C-é", "", "M-M-M-x"] {
            assert_eq!(
                Keystrokes::new("", &[name.into()], None).unwrap_err().code,
                Code::InvalidArgument,
                "{name}"
            );
        }
    }
}
