//! What a file says about a list: entries, or a map with `ADD`, `REMOVE` and `ONLY`.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::values::{Refusal, Scalar, key, list};

/// What plain entries do to the list that is already there.
#[derive(Clone, Copy)]
pub(super) enum Plain {
    Adds,
    Replaces,
}

pub(super) struct ListChange<T> {
    only: Option<Vec<T>>,
    add: Vec<T>,
    /// Each with its text as written.
    remove: Vec<(T, String)>,
}

impl<T: Clone + PartialEq> ListChange<T> {
    fn of(plain: Plain, entries: Vec<T>) -> Self {
        let (only, add) = match plain {
            Plain::Adds => (None, entries),
            Plain::Replaces => (Some(entries), Vec::new()),
        };
        let remove = Vec::new();
        Self { only, add, remove }
    }

    /// Returns the entries that were to be removed, but are not in `list`.
    pub(super) fn apply(&self, list: &mut Vec<T>) -> Vec<String> {
        if let Some(only) = &self.only {
            list.clone_from(only);
        }
        list.extend_from_slice(&self.add);
        let absent = self.remove.iter().filter(|(gone, _)| !list.contains(gone));
        let absent = absent.map(|(_, text)| text.clone()).collect();
        list.retain(|entry| self.remove.iter().all(|(gone, _)| gone != entry));
        absent
    }
}

/// Reads a [`ListChange`], and passes each entry through a check.
pub(super) struct ListReader<F>(pub(super) Plain, pub(super) F);

impl<'de, T: Clone + PartialEq, F: Fn(&str) -> Result<T, Refusal>> DeserializeSeed<'de>
    for ListReader<F>
{
    type Value = ListChange<T>;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Self::Value, D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de, T: Clone + PartialEq, F: Fn(&str) -> Result<T, Refusal>> Visitor<'de> for ListReader<F> {
    type Value = ListChange<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list, such as [a, b], or a change, such as {REMOVE: [a]}")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Self::Value, E> {
        Ok(ListChange::of(self.0, Vec::new()))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        Ok(ListChange::of(self.0, list(self.1).visit_str(text)?))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        Ok(ListChange::of(self.0, list(self.1).visit_seq(items)?))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        const KEYS: &[&str] = &["ADD", "REMOVE", "ONLY"];
        let (check, mut seen) = (&self.1, Vec::new());
        let mut change = ListChange::of(Plain::Adds, Vec::new());
        while let Some(key) = map.next_key_seed(Scalar(|k: &str| key(k, KEYS, &mut seen)))? {
            match key {
                "ADD" => change.add = map.next_value_seed(list(check))?,
                "ONLY" => change.only = Some(map.next_value_seed(list(check))?),
                _ => change.remove = map.next_value_seed(list(|t| Ok((check(t)?, t.into()))))?,
            }
        }
        Ok(change)
    }
}
