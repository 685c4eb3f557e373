//! Where a command's output may hold the echo of a password. `show` leaves those parts out.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Past this many, the last two become one, with all that lies between them.
const MAX_RANGES: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Echoes {
    /// Parts of the log, in order and apart.
    ranges: Vec<Range<u64>>,
    /// From here on, an echo may have come that has not been looked for yet.
    pub(crate) unknown_from: Option<u64>,
}

impl Echoes {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn add(&mut self, range: Range<u64>) {
        let mut all = std::mem::take(&mut self.ranges);
        all.push(range);
        all.sort_by_key(|it| it.start);
        for next in all.into_iter().filter(|it| !it.is_empty()) {
            let is_full = self.ranges.len() == MAX_RANGES;
            match self.ranges.last_mut() {
                Some(last) if next.start <= last.end || is_full => {
                    last.end = last.end.max(next.end)
                }
                _ => self.ranges.push(next),
            }
        }
    }

    /// What is left of `whole`. An echo lies between each two of these, which may be empty.
    pub(crate) fn around(&self, whole: Range<u64>) -> Vec<Range<u64>> {
        let mut all = self.clone();
        all.add(self.unknown_from.unwrap_or(u64::MAX)..u64::MAX);
        let (mut left, mut start) = (Vec::new(), whole.start);
        let is_within = |it: &&Range<u64>| it.start < whole.end && it.end > whole.start;
        for echo in all.ranges.iter().filter(is_within) {
            left.push(start..echo.start.max(start));
            start = echo.end.min(whole.end);
        }
        left.push(start..whole.end);
        left
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_echo_is_left_however_many_there_are() {
        let mut echoes = Echoes::default();
        [20..30, 0..12, 25..35]
            .into_iter()
            .for_each(|it| echoes.add(it));
        echoes.unknown_from = Some(50);
        assert_eq!(echoes.around(10..60), [10..10, 12..20, 35..50, 60..60]);
        let mut echoes = Echoes::default();
        (0..100).for_each(|at| echoes.add(2 * at..2 * at + 1));
        let left = echoes.around(0..200);
        assert_eq!(left.len(), MAX_RANGES + 1);
        assert!(left.into_iter().flatten().all(|at| at % 2 == 1));
    }
}
