//! A remote's refs, as `git ls-remote --symref` lists them.

use std::collections::BTreeMap;

const SHA1_DIGITS: usize = 40;
const SHA256_DIGITS: usize = 64;

#[derive(Default)]
pub(super) struct Ref {
    pub(super) id: String,
    /// What an annotated tag leads to.
    pub(super) peeled: Option<String>,
    /// The ref that this one stands for, as `HEAD` does.
    pub(super) target: Option<String>,
}

pub(super) struct Refs(pub(super) BTreeMap<String, Ref>);

pub(super) fn is_id(text: &str) -> bool {
    matches!(text.len(), SHA1_DIGITS | SHA256_DIGITS)
        && text
            .bytes()
            .all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
}

impl Refs {
    pub(super) fn parse(listing: &str) -> Self {
        let mut all = BTreeMap::<String, Ref>::new();
        for (value, name) in listing.lines().filter_map(|line| line.split_once('\t')) {
            let tag = name.strip_suffix("^{}");
            let entry = all.entry(tag.unwrap_or(name).into()).or_default();
            match value.strip_prefix("ref: ") {
                Some(target) => entry.target = Some(target.into()),
                None if tag.is_some() => entry.peeled = Some(value.into()),
                None => entry.id = value.into(),
            }
        }
        all.retain(|_, entry| is_id(&entry.id));
        Self(all)
    }

    fn digits(&self) -> usize {
        self.0
            .values()
            .next()
            .map_or(SHA1_DIGITS, |first| first.id.len())
    }

    pub(super) fn object_format(&self) -> &'static str {
        if self.digits() == SHA256_DIGITS {
            "sha256"
        } else {
            "sha1"
        }
    }

    /// The id that stands for a missing ref.
    pub(super) fn no_id(&self) -> String {
        "0".repeat(self.digits())
    }

    /// Names and ids. On a forge, strangers can make other refs, such as those of pull requests.
    pub(super) fn branches_and_tags(&self) -> impl Iterator<Item = (&str, &str)> {
        self.below(&["refs/heads/", "refs/tags/"])
    }

    pub(super) fn below<'a>(
        &'a self,
        starts: &'a [&str],
    ) -> impl Iterator<Item = (&'a str, &'a str)> {
        let all = self.0.iter().map(|(name, entry)| (&**name, &*entry.id));
        all.filter(|(name, _)| starts.iter().any(|start| name.starts_with(start)))
    }
}
