//! The syntax of git's configuration files, as git-config(1) gives it.

use std::iter::Peekable;
use std::str::Chars;

type Text<'a> = Peekable<Chars<'a>>;

/// The section, the key and the value of each setting. Sections and keys are in lower case, and
/// subsections are left out.
pub(crate) struct Config(Vec<(String, String, String)>);

impl Config {
    /// Where git would stop at a syntax error, this reads on, so that no setting is missed.
    pub(crate) fn parse(text: &str) -> Self {
        let text = text.replace("\r\n", "\n");
        let mut text = text.chars().peekable();
        let (mut section, mut settings) = (String::new(), Vec::new());
        while let Some(&next) = text.peek() {
            if next.is_ascii_alphabetic() {
                let key = name(&mut text);
                while text.next_if(|c| matches!(c, ' ' | '\t')).is_some() {}
                if text.next_if_eq(&'=').is_some() {
                    settings.push((section.clone(), key, value(&mut text)));
                }
                continue;
            }
            match text.next() {
                Some('[') => section = header(&mut text),
                Some('#' | ';') => skip_line(&mut text),
                _ => {}
            }
        }
        Self(settings)
    }

    /// Every value of `key` in `section` and its subsections, but for empty ones.
    pub(crate) fn values<'a>(&'a self, section: &str, key: &str) -> impl Iterator<Item = &'a str> {
        let settings = self.0.iter();
        settings
            .filter(move |(s, k, value)| s == section && k == key && !value.is_empty())
            .map(|(_, _, value)| value.as_str())
    }
}

fn name(text: &mut Text<'_>) -> String {
    let letters = std::iter::from_fn(|| text.next_if(|c| c.is_ascii_alphanumeric() || *c == '-'));
    letters.map(|c| c.to_ascii_lowercase()).collect()
}

fn skip_line(text: &mut Text<'_>) {
    text.find(|&c| c == '\n');
}

/// Reads up to the `]`, which may also stand inside the quotes of a subsection.
fn header(text: &mut Text<'_>) -> String {
    let (section, mut is_quoted) = (name(text), false);
    while let Some(next) = text.next() {
        match next {
            '\\' => drop(text.next()),
            '"' => is_quoted = !is_quoted,
            ']' if !is_quoted => break,
            '\n' => break,
            _ => {}
        }
    }
    section
}

fn value(text: &mut Text<'_>) -> String {
    // `end` is the length of the value without the unquoted spaces after it.
    let (mut value, mut end, mut is_quoted) = (String::new(), 0, false);
    while let Some(next) = text.next().filter(|&c| c != '\n') {
        match next {
            '#' | ';' if !is_quoted => {
                skip_line(text);
                break;
            }
            ' ' | '\t' if !is_quoted => {
                value.extend((!value.is_empty()).then_some(next));
                continue;
            }
            '"' => is_quoted = !is_quoted,
            '\\' => value.extend(text.next().and_then(|escaped| match escaped {
                '\n' => None,
                'n' => Some('\n'),
                't' => Some('\t'),
                'b' => Some('\u{8}'),
                other => Some(other),
            })),
            other => value.push(other),
        }
        end = value.len();
    }
    value.truncate(end);
    value
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_git_reads_them() {
        for (text, expected) in [
            ("[core]\n\thooksPath = a b  # why\n", &["a b"][..]),
            ("\u{feff}[Core] HOOKSPATH=a\r\nhookspath = b", &["a", "b"]),
            ("[core]\nhookspath = \" a#\"b\\\"\\\\", &[" a#b\"\\"]),
            ("[core]\nhookspath = a\\\n/b", &["a/b"]),
            ("[core \"x]\\\"\"]\nbare\nhookspath = a", &["a"]),
            (
                "[core]\n; hookspath = a\nhookspath =\n[x]\nhookspath = b",
                &[],
            ),
            ("[core]\npager = x \\\nhookspath = a", &[]),
        ] {
            let config = Config::parse(text);
            let found: Vec<_> = config.values("core", "hookspath").collect();
            assert_eq!(found, expected, "{text:?}");
        }
    }
}
