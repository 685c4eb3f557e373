//! The supervisor's children, and when a failed one is started again.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use crate::store::SessionId;

const MAX_RESTARTS: usize = 5;
const WINDOW: Duration = Duration::from_secs(60);
const FIRST_DELAY: Duration = Duration::from_millis(5);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::actors) enum Child {
    Policy,
    Confirm,
    Persistence,
    Wezterm,
    Ssh,
    Keepers,
    Session(SessionId),
}

impl Child {
    /// Those that run for as long as the server does.
    pub(super) const LASTING: [Self; 6] = [
        Self::Policy,
        Self::Confirm,
        Self::Persistence,
        Self::Wezterm,
        Self::Ssh,
        Self::Keepers,
    ];

    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Policy => "policy",
            Self::Confirm => "confirm",
            Self::Persistence => "persistence",
            Self::Wezterm => "wezterm",
            Self::Ssh => "ssh",
            Self::Keepers => "keepers",
            Self::Session(_) => "session",
        }
    }
}

#[derive(Default)]
pub(super) struct Failures(VecDeque<Instant>);

impl Failures {
    /// Counts a failure. Returns how long to wait, or None once the actor has failed too often.
    pub(super) fn back_off(&mut self, now: Instant) -> Option<Duration> {
        self.0.retain(|at| now - *at < WINDOW);
        self.0.push_back(now);
        (self.0.len() <= MAX_RESTARTS).then(|| FIRST_DELAY * 4_u32.pow(self.0.len() as u32 - 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_grows_until_the_limit_and_old_failures_are_forgotten() {
        let (mut failures, now) = (Failures::default(), Instant::now());
        let delays: Vec<_> = (0..6)
            .map(|_| failures.back_off(now).map(|delay| delay.as_millis()))
            .collect();
        assert_eq!(
            delays,
            [Some(5), Some(20), Some(80), Some(320), Some(1280), None]
        );
        assert_eq!(failures.back_off(now + WINDOW), Some(FIRST_DELAY));
    }
}
