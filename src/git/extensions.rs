//! The extensions of an index that name other things: the shared part of a split index, and objects.

use std::collections::HashSet;

use super::objects::hex;

const WORD_BITS: u64 = 64;

/// The positions below `limit` that are set in the run-length bitmap at the start of `rest`, which moves past it.
pub(super) fn read_bitmap(rest: &mut &[u8], limit: usize) -> Option<HashSet<usize>> {
    let (count, after) = rest.get(4..)?.split_first_chunk()?;
    let (words, after) =
        after.split_at_checked((u32::from_be_bytes(*count) as usize).checked_mul(8)?)?;
    *rest = after.get(4..)?;
    let mut words = words.as_chunks().0.iter().map(|it| u64::from_be_bytes(*it));
    let (mut set, mut at) = (HashSet::new(), 0_u64);
    // A marker has a bit, how many words are full of that bit, and how many follow as they are.
    while let Some(marker) = words.next() {
        let end = at.checked_add((marker >> 1 & 0xffff_ffff) * WORD_BITS)?;
        if marker & 1 == 1 {
            set.extend((at..end.min(limit as u64)).map(|it| it as usize));
        }
        at = end;
        for _ in 0..marker >> 33 {
            let (word, end) = (words.next()?, at.checked_add(WORD_BITS)?);
            let ones = (at..end.min(limit as u64)).filter(|it| word >> (it - at) & 1 == 1);
            set.extend(ones.map(|it| it as usize));
            at = end;
        }
    }
    Some(set)
}

fn take_until<'a>(rest: &mut &'a [u8], end: u8) -> Option<&'a [u8]> {
    let (taken, after) = rest.split_at(memchr::memchr(end, rest)?);
    *rest = &after[1..];
    Some(taken)
}

/// The objects that the cache of trees, or that of resolved conflicts, names. None for other extensions.
pub(super) fn cached_ids(
    signature: &[u8; 4],
    mut rest: &[u8],
    hash_bytes: usize,
) -> Option<Vec<String>> {
    let mut ids = Vec::new();
    while take_until(&mut rest, 0).is_some() {
        let hashes = match signature {
            b"TREE" => usize::from(!take_until(&mut rest, b'\n')?.starts_with(b"-")),
            b"REUC" => (0..3)
                .filter(|_| take_until(&mut rest, 0) != Some(b"0"))
                .count(),
            _ => return None,
        };
        let (all, after) = rest.split_at_checked(hashes * hash_bytes)?;
        ids.extend(all.chunks(hash_bytes).map(hex));
        rest = after;
    }
    Some(ids)
}
