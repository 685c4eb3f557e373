//! The secrets that are known, and where they occur in a text.

use memchr::memmem;

use super::mask::{Found, merged, replace};
use super::values::is_distinctive;

/// Past this many, the oldest is forgotten.
const MAX_SECRETS: usize = 4096;
/// How far before a weak secret its name, or the start of its URL, is looked for.
pub(super) const CONTEXT_BYTES: usize = 256;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Secret {
    pub(super) name: String,
    /// Not empty, and without line breaks.
    pub(super) value: String,
    /// A weak secret is masked only after its own name, and as the password of a URL.
    pub(super) is_weak: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Secrets(pub(super) Vec<Secret>);

impl Secret {
    /// One for each line of `value`, since programs print line breaks in many ways.
    pub(super) fn each_line(name: &str, value: &str) -> Vec<Self> {
        let lines = value.split(['\n', '\r']).map(str::trim);
        let lines = lines.filter(|line| !line.is_empty() && !line.starts_with("-----"));
        let secret = |line: &str| Self {
            name: name.into(),
            value: line.into(),
            is_weak: !is_distinctive(line),
        };
        lines.map(secret).collect()
    }

    /// Whether the value is the secret between these two texts. `after` is None if it is still to come.
    fn fits(&self, before: &str, after: Option<&str>) -> bool {
        if !self.is_weak {
            return true;
        }
        let before =
            &before[before.ceil_char_boundary(before.len().saturating_sub(CONTEXT_BYTES))..];
        let word = before.rsplit(char::is_whitespace).next().unwrap_or(before);
        if word.contains("://") && word.ends_with(':') {
            return after.is_none_or(|after| after.starts_with('@'));
        }
        let goes_on = |c: char| c.is_alphanumeric() || c == '_';
        self.is_named_by(before) && after.is_none_or(|after| !after.starts_with(goes_on))
    }

    /// Whether `before` ends as `NAME=`, `"NAME": "` or `--name ` does.
    fn is_named_by(&self, before: &str) -> bool {
        let (head, separator) = before.split_at(
            before
                .trim_end_matches([' ', '\t', '=', ':', '>', '"', '\'', '`', '\\', ']'])
                .len(),
        );
        // A file of settings has the section on another line.
        let name = self.name.rsplit('.').next().unwrap_or(&self.name);
        let start = head.len().checked_sub(name.len());
        let parts = start.and_then(|start| head.split_at_checked(start));
        parts.is_some_and(|(earlier, last)| {
            last.eq_ignore_ascii_case(name)
                && (separator.contains(['=', ':'])
                    || earlier.ends_with('-') && !separator.is_empty())
        })
    }
}

impl Secrets {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `text`, with `[hidden:NAME]` in the place of each secret.
    pub(crate) fn mask(&self, text: &str) -> String {
        replace(text, 0..text.len(), &self.find(text, true))
    }

    /// Whether more text could make the end of `text` a secret.
    pub(crate) fn may_go_on(&self, text: &str) -> bool {
        self.unfinished(text).is_some()
    }

    pub(super) fn extend(&mut self, secrets: impl IntoIterator<Item = Secret>) {
        for secret in secrets.into_iter().take(MAX_SECRETS) {
            if !self.0.contains(&secret) {
                self.0.push(secret);
            }
        }
        self.0.drain(..self.0.len().saturating_sub(MAX_SECRETS));
    }

    /// Unless `is_whole`, more text may follow, so a weak secret at the very end is not one yet.
    pub(super) fn find(&self, text: &str, is_whole: bool) -> Vec<Found<'_>> {
        let mut found = Vec::new();
        for secret in &self.0 {
            for start in memmem::find_iter(text.as_bytes(), &secret.value) {
                let range = start..start + secret.value.len();
                let is_settled = is_whole || !secret.is_weak || range.end < text.len();
                if is_settled && secret.fits(&text[..start], Some(&text[range.end..])) {
                    let name = &secret.name;
                    found.push(Found { range, name });
                }
            }
        }
        // Where two variables have one value, each line gets its own name.
        for one in &mut found {
            let (before, value) = (&text[..one.range.start], &text[one.range.clone()]);
            let is_own = |secret: &&Secret| secret.value == value && secret.is_named_by(before);
            one.name = self.0.iter().find(is_own).map_or(one.name, |own| &own.name);
        }
        merged(found)
    }

    /// Where the longest end of `text` starts that more text could make a secret.
    pub(super) fn unfinished(&self, text: &str) -> Option<usize> {
        let start_of = |secret: &Secret| {
            let value = secret.value.as_bytes();
            let longest = value.len() - usize::from(!secret.is_weak);
            let from = text.len().saturating_sub(longest);
            let starts = memchr::memchr_iter(value[0], &text.as_bytes()[from..]);
            starts.map(|at| from + at).find(|&at| {
                value.starts_with(&text.as_bytes()[at..]) && secret.fits(&text[..at], None)
            })
        };
        self.0.iter().filter_map(start_of).min()
    }
}
