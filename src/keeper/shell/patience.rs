//! How long a program has to be quiet before it counts as waiting for input.
//!
//! One that is blocked in a read can do nothing else. One that only listens, as every event loop with
//! an open stdin does, may be at work: the less it looks like a prompt, the longer it has to be quiet.

use std::time::Duration;

use super::terminal::Mode;
use crate::output::asks;
use crate::sys::waiting::Reading;

/// The quiet after which a program has finished drawing.
const SETTLING: Duration = Duration::from_millis(30);
/// Longer than the steps of a spinner.
const ANIMATION: Duration = Duration::from_millis(150);
/// Where only the screen can be seen, as on a remote host.
const UNSEEN: Duration = Duration::from_millis(250);
const UNLIKELY_PROMPT: Duration = Duration::from_secs(1);
const NO_PROMPT: Duration = Duration::from_secs(5);
/// For a program to show that it has had its input.
const REACTION: Duration = Duration::from_millis(300);
/// Timers up to these lengths are waited out: after an escape, and on a full screen.
pub(super) const ESCAPE_TIME: Duration = Duration::from_secs(1);
const SHORT_TIMER: Duration = Duration::from_millis(250);
pub(super) const SLACK: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
pub(super) struct Signs<'a> {
    pub(super) reading: Reading,
    pub(super) is_relayed: bool,
    pub(super) has_readline: bool,
    pub(super) mode: Mode,
    pub(super) is_full_screen: bool,
    pub(super) hides_cursor: bool,
    /// The cursor's line.
    pub(super) line: &'a str,
    /// Whether this program has waited before.
    pub(super) is_interactive: bool,
    /// Whether nothing has been printed since the last input, and whether that was an escape.
    pub(super) awaits_reaction: bool,
    pub(super) after_escape: bool,
}

impl Signs<'_> {
    /// None if it does not wait, however quiet it is.
    pub(super) fn quiet_needed(&self) -> Option<Duration> {
        let timer = match self.reading {
            Reading::No => return None,
            Reading::Blocked if self.is_relayed => return Some(SETTLING),
            Reading::Blocked => return Some(Duration::ZERO),
            Reading::Unknown => {
                let has_prompt = self.is_full_screen || (asks(self.line) && !self.awaits_reaction);
                return has_prompt.then_some(UNSEEN);
            }
            Reading::Listening(timer) => timer,
        };
        let longest = match (self.after_escape, self.is_full_screen) {
            (true, _) => ESCAPE_TIME,
            (false, true) => SHORT_TIMER,
            (false, false) => Duration::ZERO,
        };
        let timer = timer
            .filter(|time| *time <= longest)
            .map(|time| time + SLACK);
        let reaction = self.awaits_reaction.then_some(REACTION);
        Some(self.for_prompt()).max(timer).max(reaction)
    }

    fn for_prompt(&self) -> Duration {
        let is_blank = self.line.trim().is_empty();
        match self.mode {
            _ if self.is_full_screen => SETTLING,
            Mode::Keys if self.has_readline && !is_blank => Duration::ZERO,
            Mode::Keys if self.hides_cursor => ANIMATION,
            Mode::Keys if !is_blank => SETTLING,
            Mode::Keys if self.is_interactive => ANIMATION,
            Mode::Raw if self.is_relayed && asks(self.line) => SETTLING,
            Mode::Raw if asks(self.line) || self.hides_cursor => UNSEEN,
            _ if is_blank => NO_PROMPT,
            Mode::Lines if asks(self.line) => SETTLING,
            _ => UNLIKELY_PROMPT,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_less_it_looks_like_a_prompt_the_longer_it_has_to_be_quiet() {
        let listener = Signs {
            reading: Reading::Listening(None),
            is_relayed: false,
            has_readline: false,
            mode: Mode::Lines,
            is_full_screen: false,
            hides_cursor: false,
            line: "",
            is_interactive: false,
            awaits_reaction: false,
            after_escape: false,
        };
        let timer = Reading::Listening(Some(ESCAPE_TIME));
        let cases = [
            (listener, Some(NO_PROMPT)),
            (
                Signs {
                    line: "Name: ",
                    ..listener
                },
                Some(SETTLING),
            ),
            (
                Signs {
                    line: "Working",
                    ..listener
                },
                Some(UNLIKELY_PROMPT),
            ),
            (
                Signs {
                    mode: Mode::Keys,
                    ..listener
                },
                Some(NO_PROMPT),
            ),
            (
                Signs {
                    mode: Mode::Keys,
                    hides_cursor: true,
                    ..listener
                },
                Some(ANIMATION),
            ),
            (
                Signs {
                    reading: Reading::No,
                    line: "Name: ",
                    ..listener
                },
                None,
            ),
            (
                Signs {
                    reading: Reading::Blocked,
                    ..listener
                },
                Some(Duration::ZERO),
            ),
            (
                Signs {
                    reading: Reading::Unknown,
                    ..listener
                },
                None,
            ),
            (
                Signs {
                    reading: Reading::Unknown,
                    line: "[Y/n] ",
                    ..listener
                },
                Some(UNSEEN),
            ),
            (
                Signs {
                    is_full_screen: true,
                    awaits_reaction: true,
                    ..listener
                },
                Some(REACTION),
            ),
            (
                Signs {
                    is_full_screen: true,
                    reading: timer,
                    ..listener
                },
                Some(SETTLING),
            ),
            (
                Signs {
                    is_full_screen: true,
                    reading: timer,
                    after_escape: true,
                    ..listener
                },
                Some(ESCAPE_TIME + SLACK),
            ),
        ];
        for (index, (signs, expected)) in cases.into_iter().enumerate() {
            assert_eq!(signs.quiet_needed(), expected, "{index}");
        }
    }
}
