//! Where a command's words start and end.

use std::ops::Range;

const MAX_VALUE_BYTES: usize = 8192;

pub(super) fn after_spaces(text: &str, at: usize) -> usize {
    text.len() - text[at..].trim_start_matches([' ', '\t']).len()
}

/// The word that starts at `start`, or what is between its quotes.
pub(super) fn value_at(text: &str, start: usize) -> Option<Range<usize>> {
    let rest = &text[start..text.floor_char_boundary(start + MAX_VALUE_BYTES)];
    let quote = ["\"", "'", "\\\""]
        .into_iter()
        .find(|q| rest.starts_with(q));
    let range = match quote {
        Some(quote) => {
            let (start, inner) = (start + quote.len(), &rest[quote.len()..]);
            // In `grep "TOKEN=" a; echo "b"`, the quote closes a word and opens none.
            if inner.starts_with([' ', ';', '|', ')']) {
                return None;
            }
            start..start + inner.find(quote)?
        }
        None => {
            let ends = |c: char| c.is_whitespace() || "\"';&|<>()".contains(c);
            let word = rest.split(ends).next()?;
            start..start + word.trim_end_matches(['\\', ',']).len()
        }
    };
    (!range.is_empty()).then_some(range)
}
