//! The syntax of git's configuration files, as git-config(1) gives it.

use std::fmt::{self, Display};
use std::iter::Peekable;
use std::path::{Path, PathBuf};
use std::str::Chars;

use crate::environment::variable;
use crate::text::expand_home;

type Text<'a> = Peekable<Chars<'a>>;

/// Its section and key are in lower case. It is displayed as a file would have it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Setting {
    pub(crate) section: String,
    pub(crate) subsection: Option<String>,
    pub(crate) key: String,
    /// None for a key that stands alone, which means true.
    pub(crate) value: Option<String>,
}

pub(crate) struct Config(Vec<Setting>);

/// The person's own configuration files, in the order in which git reads them.
pub(crate) fn global_files(home: &Path) -> Vec<PathBuf> {
    let folder = variable("XDG_CONFIG_HOME").map_or_else(|| home.join(".config"), PathBuf::from);
    let usual = || vec![folder.join("git/config"), home.join(".gitconfig")];
    variable("GIT_CONFIG_GLOBAL").map_or_else(usual, |file| vec![file.into()])
}

/// Where git would stop at a syntax error, this reads on, so that no setting is missed.
pub(crate) fn parse_settings(text: &str) -> Vec<Setting> {
    let text = text.replace("\r\n", "\n");
    let mut text = text.chars().peekable();
    let (mut section, mut subsection, mut settings) = (String::new(), None, Vec::new());
    while let Some(&next) = text.peek() {
        if next.is_ascii_alphabetic() {
            let key = name(&mut text);
            while text.next_if(|c| matches!(c, ' ' | '\t')).is_some() {}
            settings.push(Setting {
                section: section.clone(),
                subsection: subsection.clone(),
                key,
                value: text.next_if_eq(&'=').map(|_| value(&mut text)),
            });
            continue;
        }
        match text.next() {
            Some('[') => (section, subsection) = header(&mut text),
            Some('#' | ';') => skip_line(&mut text),
            _ => {}
        }
    }
    settings
}

impl Config {
    pub(crate) fn parse(text: &str) -> Self {
        Self(parse_settings(text))
    }

    pub(super) fn settings(&self) -> &[Setting] {
        &self.0
    }

    /// Every value of `key` in `section` and its subsections, but for empty ones.
    pub(crate) fn values<'a>(&'a self, section: &str, key: &str) -> impl Iterator<Item = &'a str> {
        let meant = (self.0.iter()).filter(move |one| one.section == section && one.key == key);
        meant.filter_map(|one| one.value.as_deref().filter(|value| !value.is_empty()))
    }
}

impl Setting {
    pub(crate) fn include(file: &Path) -> Self {
        Self {
            section: "include".into(),
            subsection: None,
            key: "path".into(),
            value: Some(file.to_string_lossy().into()),
        }
    }

    /// The file that this includes, whatever its condition. `own` is the file that it stands in.
    pub(crate) fn included_file(&self, own: &Path, home: &Path) -> Option<PathBuf> {
        let is_include = matches!(&*self.section, "include" | "includeif") && self.key == "path";
        let path = self
            .value
            .as_ref()
            .filter(|path| is_include && !path.is_empty())?;
        Some(own.parent()?.join(expand_home(path.as_ref(), home)))
    }

    /// Makes an include of the file `own` name `target`, and hold from any other folder.
    pub(crate) fn move_include(&mut self, own: &Path, target: &Path) {
        self.value = Some(target.to_string_lossy().into());
        if let Some((condition, folder)) = self.subsection.as_mut().zip(own.parent())
            && let Some((kind @ ("gitdir" | "gitdir/i"), rest)) = condition.split_once(":./")
        {
            *condition = format!("{kind}:{}/{rest}", folder.display());
        }
    }
}

impl Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let escaped = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"");
        write!(f, "[{}", self.section)?;
        if let Some(subsection) = &self.subsection {
            write!(f, " \"{}\"", escaped(subsection))?;
        }
        write!(f, "]\n\t{}", self.key)?;
        if let Some(value) = &self.value {
            write!(f, " = \"{}\"", escaped(value).replace('\n', r"\n"))?;
        }
        writeln!(f)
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
fn header(text: &mut Text<'_>) -> (String, Option<String>) {
    let (section, mut subsection, mut is_quoted) = (name(text), None::<String>, false);
    while let Some(next) = text.next() {
        match next {
            '\\' => subsection.get_or_insert_default().extend(text.next()),
            '"' => {
                is_quoted = !is_quoted;
                // `[a.b "c"]` is `[a "b.c"]`.
                match &mut subsection {
                    Some(older) if is_quoted => older.push('.'),
                    Some(_) => {}
                    None => subsection = Some(String::new()),
                }
            }
            ']' if !is_quoted => break,
            '\n' => break,
            _ if is_quoted => subsection.get_or_insert_default().push(next),
            // The older form is `[section.subsection]`.
            _ => match &mut subsection {
                None if next == '.' => subsection = Some(String::new()),
                Some(older) if next != ' ' => older.push(next.to_ascii_lowercase()),
                _ => {}
            },
        }
    }
    (section, subsection)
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
