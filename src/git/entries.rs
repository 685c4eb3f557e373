//! The entries of an index, as gitformat-index(5) gives them: reading, comparing and merging.

use std::collections::{BTreeMap, BTreeSet};

use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};

use super::extensions::{cached_ids, read_bitmap};
use super::objects::hex;

/// An entry starts with the file's times, numbers, mode, owners and size.
const STAT_BYTES: usize = 40;
const MODE: std::ops::Range<usize> = 24..28;
const SHA1_BYTES: usize = 20;
const SHA256_BYTES: usize = 32;
const HAS_MORE_FLAGS: u16 = 0x4000;
const NAME_LENGTH: u16 = 0x0fff;
const STAGE: u16 = 0x3000;
/// Among the further flags: `git add -N` has staged no content.
const IS_ONLY_PLANNED: u8 = 0x20;
const SUBMODULE_MODE: [u8; 4] = 0o160000_u32.to_be_bytes();
/// The extension of a split index.
const LINK: &[u8; 4] = b"link";

/// For each name, all of its entries but for that name. A path in conflict has several.
pub(super) struct Entries<'a> {
    by_name: BTreeMap<Vec<u8>, Vec<&'a [u8]>>,
    hash_bytes: usize,
    /// By their signatures.
    extensions: Vec<(&'a [u8; 4], &'a [u8])>,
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
            if length != name.len().min(NAME_LENGTH.into()) {
                return None;
            }
            by_name.entry(name.clone()).or_default().push(fields);
            rest = rest.get((end + 1).next_multiple_of(if is_compressed { 1 } else { 8 })..)?;
        }
        let mut extensions = Vec::new();
        while rest.len() != hash_bytes {
            let (signature, after) = rest.split_first_chunk::<4>()?;
            let (length, after) = after.split_first_chunk()?;
            let (content, after) = after.split_at_checked(u32::from_be_bytes(*length) as usize)?;
            extensions.push((signature, content));
            rest = after;
        }
        let all = Self {
            by_name,
            hash_bytes,
            extensions,
        };
        // In a split index, an entry that replaces a shared one has no name.
        (!all.has(b"") || all.link().is_some()).then_some(all)
    }

    /// None also if it is split or sparse, so that these entries are not all that it means.
    fn plain(index: &'a [u8]) -> Option<Self> {
        // An extension that starts with a capital is only a cache.
        Self::parse(index)
            .filter(|all| all.extensions.iter().all(|it| it.0[0].is_ascii_uppercase()))
    }

    /// If it is split: the hash of its shared part, and the bitmaps of the entries there that are deleted and replaced.
    fn link(&self) -> Option<(&'a [u8], &'a [u8])> {
        let (_, link) = self.extensions.iter().find(|it| it.0 == LINK)?;
        link.split_at_checked(self.hash_bytes)
    }

    fn shared_part(&self) -> Option<String> {
        let (hash, _) = self
            .link()
            .filter(|it| it.0.iter().any(|&byte| byte != 0))?;
        Some(format!("sharedindex.{}", hex(hash)))
    }

    fn flags(&self, fields: &[u8]) -> u16 {
        let at = STAT_BYTES + self.hash_bytes;
        u16::from_be_bytes([fields[at], fields[at + 1]])
    }

    /// Takes in the entries of the shared part.
    fn join(&mut self, shared: Self) -> Option<()> {
        let (_, mut bitmaps) = self
            .link()
            .filter(|_| shared.hash_bytes == self.hash_bytes)?;
        let count = shared.by_name.values().map(Vec::len).sum();
        let deleted = read_bitmap(&mut bitmaps, count)?;
        let replaced = read_bitmap(&mut bitmaps, count)?;
        let mut replacements = self
            .by_name
            .remove(&b""[..])
            .unwrap_or_default()
            .into_iter();
        let all = shared
            .by_name
            .iter()
            .flat_map(|(name, all)| all.iter().map(move |it| (name, *it)));
        for (position, (name, mut fields)) in all.enumerate() {
            if replaced.contains(&position) {
                fields = replacements.next()?;
            }
            if !deleted.contains(&position) {
                let stage = |fields: &[u8]| shared.flags(fields) & STAGE;
                let own = self.by_name.entry(name.clone()).or_default();
                if let Err(at) = own.binary_search_by_key(&stage(fields), |it| stage(it)) {
                    own.insert(at, fields);
                }
            }
        }
        Some(())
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
            let at = out.len() + STAT_BYTES + self.hash_bytes;
            out.extend_from_slice(fields);
            // An entry that had no name has no length either.
            let flags = self.flags(fields) | name.len().min(NAME_LENGTH.into()) as u16;
            out[at..at + 2].copy_from_slice(&flags.to_be_bytes());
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

/// The name of the file beside a split index that holds its shared part.
pub(crate) fn shared_part(index: &[u8]) -> Option<String> {
    Entries::parse(index)?.shared_part()
}

/// `index`, with its shared part if it is split. `read` gives a file beside it.
pub(crate) fn whole_index(
    index: Vec<u8>,
    read: impl FnOnce(&str) -> Option<Vec<u8>>,
) -> Option<Vec<u8>> {
    let may_be_split = memchr::memmem::find(&index, LINK).is_some();
    let split = may_be_split.then(|| Entries::parse(&index)).flatten();
    let Some(split) = split.filter(|it| it.link().is_some()) else {
        return Some(index);
    };
    let Some(name) = split.shared_part() else {
        return Some(split.to_bytes());
    };
    let (shared, mut whole) = (read(&name)?, split);
    whole.join(Entries::plain(&shared)?)?;
    Some(whole.to_bytes())
}

/// Whether each name lies in the working tree. git checks that when it adds one, but not when it reads
/// them. None if it is an index, and damaged.
pub(crate) fn stays_in_tree(index: &[u8]) -> Option<bool> {
    let leaves = |name: &Vec<u8>| {
        name.starts_with(b"/") || name.split(|&byte| byte == b'/').any(|part| part == b"..")
    };
    let readings = [SHA1_BYTES, SHA256_BYTES].into_iter();
    let readings = readings.filter_map(|bytes| Entries::parse_with(index, bytes));
    let verdicts = readings.map(|all| !all.by_name.keys().any(leaves));
    (verdicts.min()).or((!index.starts_with(b"DIRC")).then_some(true))
}

pub(crate) fn tracked_names(index: &[u8]) -> Option<BTreeSet<Vec<u8>>> {
    Some(Entries::parse(index)?.by_name.into_keys().collect())
}

/// The objects that its entries need. A submodule's commit is in another repository.
pub(crate) fn staged_ids(index: &[u8]) -> Option<Vec<String>> {
    let all = Entries::parse(index)?;
    let end = STAT_BYTES + all.hash_bytes;
    let has_object = |fields: &&&[u8]| {
        fields[MODE] != SUBMODULE_MODE
            && fields
                .get(end + 2)
                .is_none_or(|it| it & IS_ONLY_PLANNED == 0)
    };
    let entries = all.by_name.values().flatten().filter(has_object);
    Some(entries.map(|it| hex(&it[STAT_BYTES..end])).collect())
}

/// The objects that only its caches name.
pub(crate) fn remembered_ids(index: &[u8]) -> Vec<String> {
    let Some(all) = Entries::parse(index) else {
        return Vec::new();
    };
    let each = all
        .extensions
        .iter()
        .filter_map(|it| cached_ids(it.0, it.1, all.hash_bytes));
    each.flatten().collect()
}

pub(crate) fn without_caches(index: &[u8]) -> Option<Vec<u8>> {
    Some(Entries::plain(index)?.to_bytes())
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

/// The names that stand for a repository. `shared` reads a split index's other part. None if it is damaged.
pub(crate) fn submodule_names(
    index: &[u8],
    shared: impl Fn(&str) -> Option<Vec<u8>>,
) -> Option<Vec<Vec<u8>>> {
    let has = |bytes: &[u8]| memchr::memmem::find(index, bytes).is_some();
    // Most have none, and are not taken apart. The length of a `link` starts with a zero.
    if !has(&SUBMODULE_MODE) && !has(b"link\0") {
        return Some(Vec::new());
    }
    let other;
    let mut all = Entries::parse(index)?;
    if let Some(name) = all.shared_part() {
        other = shared(&name)?;
        all.join(Entries::parse(&other)?)?;
    }
    let found = all
        .by_name
        .into_iter()
        .filter(|(_, all)| all.iter().any(|it| it[MODE] == SUBMODULE_MODE));
    Some(found.map(|(name, _)| name).collect())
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
