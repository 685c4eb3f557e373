//! The entries of an index, as gitformat-index(5) gives them: reading, comparing and merging.

use std::collections::{BTreeMap, BTreeSet};

use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};

/// An entry starts with the file's times, numbers, mode, owners and size.
const STAT_BYTES: usize = 40;
const MODE: std::ops::Range<usize> = 24..28;
const SHA1_BYTES: usize = 20;
const SHA256_BYTES: usize = 32;
const HAS_MORE_FLAGS: u16 = 0x4000;
const NAME_LENGTH: u16 = 0x0fff;

/// For each name, all of its entries but for that name. A path in conflict has several.
pub(super) struct Entries<'a> {
    by_name: BTreeMap<Vec<u8>, Vec<&'a [u8]>>,
    hash_bytes: usize,
    /// False if it is split or sparse, so that these entries are not all that it means.
    is_plain: bool,
}

impl<'a> Entries<'a> {
    /// None if it is damaged. The index does not say how long its hashes are.
    pub(super) fn parse(index: &'a [u8]) -> Option<Self> {
        Self::parse_with(index, SHA1_BYTES).or_else(|| Self::parse_with(index, SHA256_BYTES))
    }

    fn parse_with(index: &'a [u8], hash_bytes: usize) -> Option<Self> {
        let (version, rest) = index.strip_prefix(b"DIRC")?.split_first_chunk()?;
        let (count, mut rest) = rest.split_first_chunk()?;
        let (is_compressed, mut name) = (u32::from_be_bytes(*version) == 4, Vec::new());
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for _ in 0..u32::from_be_bytes(*count) {
            let mut at = STAT_BYTES + hash_bytes;
            let flags = u16::from_be_bytes(*rest.get(at..)?.first_chunk()?);
            at += if flags & HAS_MORE_FLAGS == 0 { 2 } else { 4 };
            let (fields, mut dropped) = (rest.get(..at)?, name.len());
            if is_compressed {
                dropped = read_number(rest, &mut at)?;
            }
            name.truncate(name.len().checked_sub(dropped)?);
            let end = at + memchr::memchr(0, rest.get(at..)?)?;
            name.extend_from_slice(&rest[at..end]);
            let length = usize::from(flags & NAME_LENGTH);
            if name.is_empty() || length != name.len().min(NAME_LENGTH.into()) {
                return None;
            }
            by_name.entry(name.clone()).or_default().push(fields);
            rest = rest.get((end + 1).next_multiple_of(if is_compressed { 1 } else { 8 })..)?;
        }
        let mut is_plain = true;
        while rest.len() != hash_bytes {
            let (signature, after) = rest.split_first_chunk::<4>()?;
            let (length, after) = after.split_first_chunk()?;
            // An extension that starts with a capital is only a cache.
            is_plain &= signature[0].is_ascii_uppercase();
            rest = after.get(u32::from_be_bytes(*length) as usize..)?;
        }
        Some(Self {
            by_name,
            hash_bytes,
            is_plain,
        })
    }

    fn plain(index: &'a [u8]) -> Option<Self> {
        Self::parse(index).filter(|entries| entries.is_plain)
    }

    pub(super) fn has(&self, name: &[u8]) -> bool {
        self.by_name.contains_key(name)
    }

    /// Whether both stage the same under `name`, whatever times they have noted for its file.
    fn agrees(&self, other: &Self, name: &[u8]) -> bool {
        let meaning = |all: &Self| {
            let entries = all.by_name.get(name).into_iter().flatten();
            let parts = entries.map(|&fields| (&fields[MODE], &fields[STAT_BYTES..]));
            parts.collect::<Vec<(&'a [u8], &'a [u8])>>()
        };
        meaning(self) == meaning(other)
    }

    fn to_bytes(&self) -> Vec<u8> {
        let all = || {
            self.by_name
                .iter()
                .flat_map(|(name, all)| all.iter().map(move |it| (name, it)))
        };
        let has_more_flags = all().any(|(_, it)| it.len() > STAT_BYTES + self.hash_bytes + 2);
        let mut out = b"DIRC".to_vec();
        out.extend((2 + u32::from(has_more_flags)).to_be_bytes());
        out.extend((all().count() as u32).to_be_bytes());
        for (name, fields) in all() {
            let end = out.len() + (fields.len() + name.len() + 1).next_multiple_of(8);
            out.extend_from_slice(fields);
            out.extend_from_slice(name);
            out.resize(end, 0);
        }
        let hash = match self.hash_bytes {
            SHA1_BYTES => digest(&SHA1_FOR_LEGACY_USE_ONLY, &out),
            _ => digest(&SHA256, &out),
        };
        [&out, hash.as_ref()].concat()
    }
}

/// False also if either cannot be read.
pub(crate) fn has_same_entries(one: &[u8], other: &[u8]) -> bool {
    let both = Entries::plain(one).zip(Entries::plain(other));
    both.is_some_and(|(one, other)| {
        one.by_name.len() == other.by_name.len()
            && one.by_name.keys().all(|it| one.agrees(&other, it))
    })
}

/// `ours`, with what `theirs` stages differently from `base`. None if both have changed one path.
pub(crate) fn merge_indexes(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    let (base, theirs) = (Entries::plain(base)?, Entries::plain(theirs)?);
    let mut ours = Entries::plain(ours).filter(|it| it.hash_bytes == theirs.hash_bytes)?;
    let names: BTreeSet<_> = base.by_name.keys().chain(theirs.by_name.keys()).collect();
    for name in names.into_iter().filter(|name| !base.agrees(&theirs, name)) {
        (ours.agrees(&base, name) || ours.agrees(&theirs, name)).then_some(())?;
        match theirs.by_name.get(name) {
            Some(entries) => ours.by_name.insert(name.clone(), entries.clone()),
            None => ours.by_name.remove(name),
        };
    }
    let is_below_file =
        |name: &Vec<u8>| memchr::memchr_iter(b'/', name).any(|end| ours.has(&name[..end]));
    (!ours.by_name.keys().any(is_below_file)).then(|| ours.to_bytes())
}

/// Seven bits are in each byte, and the eighth says that more follow.
fn read_number(bytes: &[u8], at: &mut usize) -> Option<usize> {
    let mut number = 0_usize;
    loop {
        let byte = *bytes.get(*at)?;
        *at += 1;
        number = number.checked_add(usize::from(byte & 0x7f))?;
        if byte & 0x80 == 0 {
            return Some(number);
        }
        number = number.checked_add(1)?.checked_mul(0x80)?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_that_overflows_is_damage() {
        assert_eq!(read_number(&[0x80, 0x48], &mut 0), Some(200));
        assert_eq!(read_number(&[0xff; 16], &mut 0), None);
    }
}
