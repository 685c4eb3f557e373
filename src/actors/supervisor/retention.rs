//! Which ended sessions and jobs stay listed. Each server archives its own, and those of servers that are gone.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use crate::clock::Moment;
use crate::store::SessionId;
use crate::store::archive::MAX_AGE;

const MAX_ENDED: usize = 256;

const MAX_TOTAL_BYTES: u64 = 1 << 30;
/// Results that this server's agent has yet to read. They are never cleared; new starts are refused instead.
pub(super) const MAX_AWAITED: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub(in crate::actors) struct Ended {
    pub(super) at: Moment,
    pub(super) bytes: u64,
    pub(super) is_read: bool,
}

impl Ended {
    /// `ends` are those of its logs.
    pub(super) fn new(at: Moment, ends: [u64; 2], max_log_bytes: u64, is_read: bool) -> Self {
        let bytes = ends.iter().map(|end| max_log_bytes.min(*end)).sum();
        Self { at, bytes, is_read }
    }
}

#[derive(Default)]
pub(super) struct Retention {
    /// With the order in which they came, since many end within one millisecond.
    kept: HashMap<SessionId, (Ended, u64)>,
    arrivals: u64,
    awaited: HashSet<SessionId>,
}

impl Retention {
    pub(super) fn put(&mut self, id: SessionId, ended: Ended) {
        self.arrivals += 1;
        self.awaited.remove(&id);
        self.kept.insert(id, (ended, self.arrivals));
    }

    /// Keeps it whatever the limits are, until it is put again.
    pub(super) fn hold(&mut self, id: SessionId) {
        self.kept.remove(&id);
        self.awaited.insert(id);
    }

    pub(super) fn awaited(&self) -> usize {
        self.awaited.len()
    }

    pub(super) fn len(&self) -> usize {
        self.kept.len() + self.awaited.len()
    }

    pub(super) fn has(&self, id: &SessionId) -> bool {
        self.kept.contains_key(id) || self.awaited.contains(id)
    }

    pub(super) fn time_to_next_expiry(&self, now: Moment) -> Option<Duration> {
        self.kept
            .values()
            .map(|(ended, _)| ended.at)
            .min()
            .map(|oldest| (oldest + MAX_AGE).since(now))
    }

    /// Takes out what is over a limit: the expired, then those fully read, then the rest, oldest
    /// first. The newest stays, since its result has only just been returned.
    pub(super) fn evict(&mut self, now: Moment) -> Vec<SessionId> {
        let is_expired = |ended: &Ended| now.since(ended.at) >= MAX_AGE;
        let mut bytes: u64 = self.kept.values().map(|(ended, _)| ended.bytes).sum();
        let mut evicted = Vec::new();
        loop {
            let rank = |(ended, arrival): &(Ended, u64)| {
                (
                    !is_expired(ended),
                    *arrival == self.arrivals,
                    !ended.is_read,
                    ended.at,
                    *arrival,
                )
            };
            let Some((id, (ended, _))) = self.kept.iter().min_by_key(|(_, kept)| rank(kept)) else {
                break;
            };
            if !is_expired(ended) && self.kept.len() <= MAX_ENDED && bytes <= MAX_TOTAL_BYTES {
                break;
            }
            bytes -= ended.bytes;
            evicted.push(id.clone());
            self.kept.remove(&evicted[evicted.len() - 1]);
        }
        evicted
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Kind;

    fn add(retention: &mut Retention, second: u64, bytes: u64, is_read: bool) -> SessionId {
        let id = SessionId::new(Kind::Job);
        retention.put(
            id.clone(),
            Ended {
                at: Moment::default() + Duration::from_secs(second),
                bytes,
                is_read,
            },
        );
        id
    }

    #[test]
    fn those_fully_read_go_first() {
        let mut retention = Retention::default();
        let ids: Vec<_> = (0..258)
            .map(|n| add(&mut retention, n, 1, n == 100 || n == 257))
            .collect();
        assert_eq!(
            retention.evict(Moment::default()),
            [ids[100].clone(), ids[0].clone()]
        );
    }

    #[test]
    fn age_and_size_are_limits_too() {
        let mut retention = Retention::default();
        let (old, large) = (
            add(&mut retention, 0, 1, false),
            add(&mut retention, 10, 1 << 30, false),
        );
        let kept = add(&mut retention, 20, 1, false);
        assert_eq!(retention.evict(Moment::default() + MAX_AGE), [old, large]);
        assert!(retention.has(&kept));
    }
}
