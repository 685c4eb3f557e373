//! The text that stands in for a secret.

use std::ops::Range;

const OPENING: &str = "[hidden:";
const MAX_NAME_BYTES: usize = 128;

/// Where a secret is in a text.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Found<'a> {
    pub(super) range: Range<usize>,
    pub(super) name: &'a str,
}

pub(super) fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.')
}

/// Sorts `found`, and joins those that overlap. The first and longest gives its name.
pub(super) fn merged(mut found: Vec<Found<'_>>) -> Vec<Found<'_>> {
    found.sort_by_key(|one| (one.range.start, std::cmp::Reverse(one.range.end)));
    found.dedup_by(|later, earlier| {
        let overlaps = later.range.start < earlier.range.end;
        if overlaps {
            earlier.range.end = earlier.range.end.max(later.range.end);
        }
        overlaps
    });
    found
}

pub(super) fn push_mask(out: &mut String, name: &str) {
    let characters = name.chars().filter(|&c| is_name_character(c));
    out.push_str(OPENING);
    out.extend(characters.take(MAX_NAME_BYTES));
    out.push(']');
}

/// The `part` of `text`, with a mask for each of `found` that reaches into it. Those are in order,
/// and do not overlap.
pub(crate) fn replace(text: &str, part: Range<usize>, found: &[Found<'_>]) -> String {
    let (mut out, mut at) = (String::with_capacity(part.len()), part.start);
    for Found { range, name } in found {
        if range.end > part.start && range.start < part.end {
            out.push_str(&text[at..range.start.max(at)]);
            push_mask(&mut out, name);
            at = range.end.min(part.end);
        }
    }
    out + &text[at..part.end]
}

/// The first mask in `text`, also one whose brackets are escaped, as for `sed`.
pub(crate) fn first_mask(text: &str) -> Option<&str> {
    text.match_indices(OPENING).find_map(|(start, _)| {
        let name = &text[start + OPENING.len()..];
        let after_name = name.trim_start_matches(is_name_character);
        let rest = after_name.trim_start_matches('\\').strip_prefix(']')?;
        (after_name.len() < name.len()).then(|| &text[start..text.len() - rest.len()])
    })
}
