//! The parts of a log beyond the session's cursor that need not be read: they have been returned
//! already, while something before them was still unread.

use std::ops::Range;

/// Past this the earliest is forgotten, and would be read again.
const MAX_RANGES: usize = 256;

/// The ranges are sorted, and do not overlap.
#[derive(Clone, Debug, Default)]
pub(crate) struct Returned(Vec<Range<u64>>);

impl Returned {
    pub(super) fn add(&mut self, mut new: Range<u64>) {
        if new.is_empty() {
            return;
        }
        self.0.retain(|old| {
            let is_apart = old.end < new.start || new.end < old.start;
            if !is_apart {
                new = new.start.min(old.start)..new.end.max(old.end);
            }
            is_apart
        });
        let place = self.0.partition_point(|old| old.start < new.start);
        self.0.insert(place, new);
        self.0.drain(..self.0.len().saturating_sub(MAX_RANGES));
    }

    pub(super) fn ranges(&self) -> &[Range<u64>] {
        &self.0
    }

    /// The rest of `range`, in pieces.
    pub(super) fn unread(&self, range: Range<u64>) -> Vec<Range<u64>> {
        let starts = [0].into_iter().chain(self.0.iter().map(|old| old.end));
        let ends = self.0.iter().map(|old| old.start).chain([u64::MAX]);
        let gaps = starts.zip(ends);
        gaps.map(|(start, end)| start.max(range.start)..end.min(range.end))
            .filter(|gap| !gap.is_empty())
            .collect()
    }

    pub(super) fn unread_bytes(&self, range: Range<u64>) -> u64 {
        self.unread(range)
            .iter()
            .map(|gap| gap.end - gap.start)
            .sum()
    }

    /// Where reading goes on from `cursor`. What lies before that is forgotten.
    pub(super) fn pass(&mut self, cursor: u64) -> u64 {
        let passed = self.0.partition_point(|old| old.start <= cursor);
        self.0
            .drain(..passed)
            .fold(cursor, |cursor, old| cursor.max(old.end))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_touches_is_joined_and_the_gaps_are_left() {
        let mut returned = Returned::default();
        for range in [30..40, 10..20, 20..25, 50..50] {
            returned.add(range);
        }
        assert_eq!(returned.unread(5..45), [5..10, 25..30, 40..45]);
        assert_eq!(returned.unread_bytes(12..35), 5);
        assert_eq!([9, 10, 26, 41].map(|at| returned.pass(at)), [9, 25, 26, 41]);
        assert!(returned.ranges().is_empty());
    }
}
