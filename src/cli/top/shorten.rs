//! Fitting names into a column, so that they can still be told apart.

/// The start of a label is its client, of which this much says enough.
const HEAD_CHARS: usize = 6;

/// `name` in `width` characters. The gap goes where it hides nothing that tells it from the `others`.
pub(super) fn among(name: &str, others: &[&str], width: usize) -> String {
    let kept = width.saturating_sub(1);
    let cut = |text: &str, head: usize| {
        let chars: Vec<char> = text.chars().collect();
        if chars.len() <= width {
            return text.to_owned();
        }
        let tail = &chars[chars.len() - (kept - head)..];
        chars[..head].iter().chain(&['…']).chain(tail).collect()
    };
    let usual = HEAD_CHARS.min(kept / 2);
    let is_clear = |&head: &usize| {
        let own = cut(name, head);
        (others.iter()).all(|other| *other == name || cut(other, head) != own)
    };
    let mut heads = (usual..=kept).chain(0..usual);
    cut(name, heads.find(is_clear).unwrap_or(usual))
}

/// The last `width` characters.
pub(super) fn end_of(text: &str, width: usize) -> String {
    match text.chars().count().checked_sub(width) {
        Some(over @ 1..) => ['…']
            .into_iter()
            .chain(text.chars().skip(over + 1))
            .collect(),
        _ => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn names_that_differ_anywhere_stay_different() {
        let all = [
            "claude-code@customer-portal",
            "claude-code@customer-portal-2",
            "claude-code@customer-portal-12",
            "claude-code@supplier-portal",
            "claude-desktop@customer-portal",
            "claude-code@a-customer-portal",
            "claude-code@b-customer-portal",
            "codex@app",
        ];
        let short: BTreeSet<_> = all.iter().map(|name| among(name, &all, 22)).collect();
        assert_eq!(short.len(), all.len(), "{short:?}");
        assert!(short.iter().all(|name| name.chars().count() <= 22));
        assert!(short.contains("codex@app"));
        assert_eq!(end_of("/src/app", 5), "…/app");
    }
}
