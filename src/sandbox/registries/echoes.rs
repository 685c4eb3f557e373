//! Keeps a login out of the registry's answers. Stars take its place, so lengths stay the same.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use memchr::memmem::Finder;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::login::Login;

/// Anything shorter would also be found in packages, by chance.
const MIN_BYTES: usize = 8;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

pub(in crate::sandbox) struct Echoes {
    spellings: Vec<Finder<'static>>,
    /// The end of the body so far, in which an echo may begin: as it came, and as it will be passed on.
    held: (Vec<u8>, Vec<u8>),
}

/// The part of `text` in base64 that does not depend on what is around it, after `offset` other bytes.
fn within_base64(text: &str, offset: usize) -> String {
    let whole = STANDARD_NO_PAD.encode([&vec![0; offset], text.as_bytes()].concat());
    let range = (offset * 8).div_ceil(6)..(offset + text.len()) * 8 / 6;
    whole.get(range).unwrap_or_default().into()
}

fn spellings(text: &str) -> Vec<String> {
    let json = text.replace('\\', "\\\\").replace('"', "\\\"");
    let html = text
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    let mut all = vec![
        text.into(),
        utf8_percent_encode(text, RESERVED).to_string(),
        json.replace('/', "\\/"),
        json,
        html.replace('"', "&quot;"),
    ];
    all.extend((0..3).map(|offset| within_base64(text, offset)));
    all
}

impl Echoes {
    pub(in crate::sandbox) fn of(login: &Login) -> Self {
        Self::of_secrets(login.secret.parts.iter().map(String::as_str))
    }

    pub(in crate::sandbox) fn of_secrets<'a>(secrets: impl Iterator<Item = &'a str>) -> Self {
        let parts = secrets.map(|part| part.trim_end_matches('='));
        let mut all: Vec<_> = parts
            .filter(|part| part.len() >= MIN_BYTES)
            .flat_map(spellings)
            .collect();
        all.sort();
        all.dedup();
        Self {
            spellings: all
                .iter()
                .map(|text| Finder::new(text).into_owned())
                .collect(),
            held: Default::default(),
        }
    }

    fn cover(&self, original: &[u8], shown: &mut [u8]) {
        for spelling in &self.spellings {
            for at in spelling.find_iter(original) {
                shown[at..][..spelling.needle().len()].fill(b'*');
            }
        }
    }

    /// For a text that is whole, such as a header.
    pub(in crate::sandbox) fn masked(&self, text: &[u8]) -> Vec<u8> {
        let mut shown = text.to_vec();
        self.cover(text, &mut shown);
        shown
    }

    /// Takes the next part of a body, and returns what can be passed on.
    pub(in crate::sandbox) fn feed(&mut self, part: &[u8]) -> Vec<u8> {
        let (mut original, mut shown) = std::mem::take(&mut self.held);
        original.extend_from_slice(part);
        shown.extend_from_slice(part);
        self.cover(&original, &mut shown);
        let longest = self.spellings.iter().map(|one| one.needle().len()).max();
        let safe = original.len().saturating_sub(longest.unwrap_or(0));
        self.held = (original.split_off(safe), shown.split_off(safe));
        shown
    }

    /// The rest, once the body has ended.
    pub(in crate::sandbox) fn finish(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.held).1
    }
}
