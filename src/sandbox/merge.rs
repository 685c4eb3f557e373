//! Carries a command's edit of a settings file over to the person's newer version of it.

use std::ops::Range;

/// The lines of a text that were replaced, from the first changed one to the last.
struct Edit<'a> {
    old: Range<usize>,
    new: Vec<&'a str>,
}

impl<'a> Edit<'a> {
    fn between(base: &[&str], changed: &'a str) -> Self {
        let changed: Vec<_> = changed.lines().collect();
        let is_same = |(old, new): &(&&str, &&str)| old == new;
        let start = base.iter().zip(&changed).take_while(is_same).count();
        let from_end = base[start..]
            .iter()
            .rev()
            .zip(changed[start..].iter().rev());
        let kept = from_end.take_while(is_same).count();
        Self {
            old: start..base.len() - kept,
            new: changed[start..changed.len() - kept].to_vec(),
        }
    }

    /// The names of its settings, and the headings of its sections.
    fn keys(&self) -> impl Iterator<Item = &str> {
        let lines = self.new.iter();
        lines.filter_map(|line| line.split(['=', ' ', '\t']).find(|word| !word.is_empty()))
    }

    fn opens_section(&self) -> bool {
        self.keys().any(|key| key.starts_with('['))
    }
}

/// `base` with the changes of both others. None if those touch the same lines or settings.
pub(super) fn merged(base: &str, ours: &str, theirs: &str) -> Option<String> {
    if ours == base || ours == theirs {
        return Some(theirs.into());
    }
    let base: Vec<_> = base.lines().collect();
    let mut edits = [ours, theirs].map(|text| Edit::between(&base, text));
    // Of two additions at one place, the one that continues the section above comes first.
    let continues = |edit: &Edit<'_>| edit.keys().next().is_some_and(|key| !key.starts_with('['));
    edits.sort_by_key(|edit| {
        (
            edit.old.start,
            edit.old.end,
            !continues(edit),
            edit.opens_section(),
        )
    });
    let [first, second] = &edits;
    let shares_key = first
        .keys()
        .any(|key| second.keys().any(|other| key == other));
    let changes_section =
        first.old.end == second.old.start && first.opens_section() && continues(second);
    if first.old.end > second.old.start || shares_key || changes_section {
        return None;
    }
    let parts = [
        &base[..first.old.start],
        &first.new,
        &base[first.old.end..second.old.start],
        &second.new,
        &base[second.old.end..],
    ];
    Some(
        parts
            .concat()
            .iter()
            .flat_map(|line| [line, "\n"])
            .collect(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edits_of_different_settings_are_joined_and_others_are_not() {
        for (base, ours, theirs, expected) in [
            ("a=1\n", "a=1\nb=2\n", "a=3\n", Some("a=3\nb=2\n")),
            ("a=1\nb=2\n", "b=2\n", "a=1\nb=2\nc=3", Some("b=2\nc=3\n")),
            (
                "[s]\n",
                "[s]\n[t]\na=1\n",
                "[s]\nb=2\n",
                Some("[s]\nb=2\n[t]\na=1\n"),
            ),
            ("", "a=1\n", "b=2\n", Some("a=1\nb=2\n")),
            ("a=1\n", "a=2\n", "a=3\n", None),
            ("a=1\n", "a=1\nb=2\n", "b = 3\na=1\n", None),
            ("", "[s]\na=1\n", "[s]\nb=2\n", None),
        ] {
            assert_eq!(merged(base, ours, theirs).as_deref(), expected, "{ours}");
        }
    }
}
