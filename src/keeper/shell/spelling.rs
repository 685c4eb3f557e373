//! Dividing input into text and keys, and the names that keys have in the audit log.

const KEY_NAMES: [(&str, &str); 18] = [
    ("[A", "Up"),
    ("[B", "Down"),
    ("[C", "Right"),
    ("[D", "Left"),
    ("[H", "Home"),
    ("[F", "End"),
    ("OA", "Up"),
    ("OB", "Down"),
    ("OC", "Right"),
    ("OD", "Left"),
    ("OH", "Home"),
    ("OF", "End"),
    ("[Z", "S-Tab"),
    ("[3~", "Delete"),
    ("[5~", "PageUp"),
    ("[6~", "PageDown"),
    // The two ends of a paste.
    ("[200~", ""),
    ("[201~", ""),
];

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Stroke<'a> {
    Text(&'a str),
    Backspace,
    Key(Key),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Key {
    Enter,
    /// One that interrupts a program or ends its input.
    Signal(String),
    Other(String),
}

impl Key {
    pub(super) fn name(&self) -> &str {
        match self {
            Self::Enter => "\n",
            Self::Signal(name) | Self::Other(name) => name,
        }
    }
}

pub(super) fn strokes(mut input: &str) -> impl Iterator<Item = Stroke<'_>> {
    let next = move || {
        let is_key = |it: char| it.is_ascii_control() && it != '\t';
        let (text, rest) = input.split_at(input.find(is_key).unwrap_or(input.len()));
        if !text.is_empty() {
            input = rest;
            return Some(Some(Stroke::Text(text)));
        }
        let key = *input.as_bytes().first()?;
        input = &input[1..];
        let control = || format!("<C-{}>", char::from(key + b'@').to_ascii_lowercase());
        Some(Some(Stroke::Key(match key {
            b'\r' | b'\n' => Key::Enter,
            0x7f | 0x08 => return Some(Some(Stroke::Backspace)),
            0x03 | 0x04 | 0x1a | 0x1c => Key::Signal(control()),
            0x1b => match KEY_NAMES.iter().find(|(code, _)| input.starts_with(code)) {
                Some((code, name)) => {
                    input = &input[code.len()..];
                    if name.is_empty() {
                        return Some(None);
                    }
                    Key::Other(format!("<{name}>"))
                }
                None => Key::Other("<Escape>".into()),
            },
            _ => Key::Other(control()),
        })))
    };
    std::iter::from_fn(next).flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_named_and_text_is_kept() {
        let spelt =
            strokes("é\t\x03\x1b[A\x1bOB\x1b:wq\x7f\x1b[200~a\x1b[201~\r").map(|it| match it {
                Stroke::Text(text) => text.into(),
                Stroke::Backspace => "⌫".into(),
                Stroke::Key(key) => key.name().to_owned(),
            });
        assert_eq!(
            spelt.collect::<String>(),
            "é\t<C-c><Up><Down><Escape>:wq⌫a\n"
        );
    }
}
