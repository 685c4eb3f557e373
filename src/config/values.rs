//! Lenient readers for the values and keys of the YAML document.
//!
//! Each check runs inside a serde visitor, because only an error raised there is given its line.

use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeInclusive;

use serde::de::{self, DeserializeSeed, Deserializer, SeqAccess, Visitor};

use crate::text::{excerpt, nearest};

/// Why a scalar was refused; serde adds the key and the line.
#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("`{0}` is not a truth value; write true or false")]
    NotBoolean(String),
    #[error("`{0}` is not a number from {1} to {2}")]
    NotNumber(String, f64, f64),
    #[error("`{0}` is not one of: {1}")]
    NotChoice(String, String),
    #[error("unknown key `{0}`; the nearest valid one is `{1}`")]
    UnknownKey(String, &'static str),
    #[error("`{0}` is given twice; merge the two")]
    Repeated(String),
    #[error(
        "`{0}` is not a pattern; write a name, with * for any text, such as *.example.org or *_TOKEN"
    )]
    NotPattern(String),
    #[error("an entry is empty; remove it")]
    Empty,
    #[error("`{0}` is relative; start it with / or ~")]
    Relative(String),
    #[error("`{0}` has a comma; write several entries as a list, such as [a, b]")]
    Unsplit(String),
}

/// A scalar of any YAML type, as written, passed through a check.
#[derive(Clone, Copy)]
pub(super) struct Scalar<F>(pub(super) F);

impl<'de, T, F: FnOnce(&str) -> Result<T, Refusal>> DeserializeSeed<'de> for Scalar<F> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<T, D::Error> {
        from.deserialize_str(self)
    }
}

impl<T, F: FnOnce(&str) -> Result<T, Refusal>> Visitor<'_> for Scalar<F> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a single value (quote it if it has a colon)")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        self.0(text.trim()).map_err(E::custom)
    }
}

/// A list of scalars, a single one, or nothing.
pub(super) struct List<T, F>(F, PhantomData<T>);

pub(super) fn list<T, F: Fn(&str) -> Result<T, Refusal>>(entry: F) -> List<T, F> {
    List(entry, PhantomData)
}

impl<'de, T, F: Fn(&str) -> Result<T, Refusal>> DeserializeSeed<'de> for List<T, F> {
    type Value = Vec<T>;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Vec<T>, D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de, T, F: Fn(&str) -> Result<T, Refusal>> Visitor<'de> for List<T, F> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list, such as [a, b]")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Vec<T>, E> {
        Ok(Vec::new())
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<T>, E> {
        // As one entry, `reboot, shutdown` would silently deny neither.
        if text.contains(',') {
            return Err(E::custom(Refusal::Unsplit(excerpt(text))));
        }
        Ok(vec![Scalar(&self.0).visit_str(text)?])
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Vec<T>, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(Scalar(&self.0)).transpose()).collect()
    }
}

/// Finds `text` among `valid` whatever its case, and refuses a key that was `seen` before.
pub(super) fn key(
    text: &str,
    valid: &[&'static str],
    seen: &mut Vec<&'static str>,
) -> Result<&'static str, Refusal> {
    let Some(key) = valid.iter().find(|key| key.eq_ignore_ascii_case(text)) else {
        let near = nearest(text, valid).unwrap_or_default();
        return Err(Refusal::UnknownKey(excerpt(text), near));
    };
    if seen.contains(key) {
        return Err(Refusal::Repeated(excerpt(text)));
    }
    seen.push(key);
    Ok(key)
}

pub(super) fn entry(text: &str) -> Result<String, Refusal> {
    if text.is_empty() {
        return Err(Refusal::Empty);
    }
    Ok(text.to_owned())
}

pub(super) fn boolean(text: &str) -> Result<bool, Refusal> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err(Refusal::NotBoolean(excerpt(text))),
    }
}

pub(super) fn number(text: &str, range: RangeInclusive<f64>) -> Result<f64, Refusal> {
    let number = text.parse().ok().filter(|n| range.contains(n));
    number.ok_or_else(|| Refusal::NotNumber(excerpt(text), *range.start(), *range.end()))
}

pub(super) fn choice<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, Refusal> {
    let found = choices
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(text));
    found.map(|(_, value)| *value).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        Refusal::NotChoice(excerpt(text), names.join(", "))
    })
}
