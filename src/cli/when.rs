//! Times as a person types and reads them, which is in their own time zone.

use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp, civil};

/// The help of `--since`.
pub(super) const SINCE: &str = "Only from this long ago (10m, 2h, 3d), or this time (2026-01-31, 2026-01-31T09:00; local time unless it has a zone)";

pub(super) fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let ago = || {
        let length = text
            .parse::<Span>()
            .ok()?
            .to_duration(SpanRelativeTo::days_are_24_hours())
            .ok()?;
        Timestamp::now().checked_sub(length.abs()).ok()
    };
    let in_own_zone = || {
        TimeZone::system()
            .to_timestamp(text.parse::<civil::DateTime>().ok()?)
            .ok()
    };
    (text.parse().ok().or_else(ago).or_else(in_own_zone))
        .ok_or("give a length of time such as 10m, or a time such as 2026-01-31T09:00")
}

/// Whether a stored time is `since` or later.
pub(super) fn is_since(stored: &str, since: Timestamp) -> bool {
    stored.parse::<Timestamp>().is_ok_and(|time| time >= since)
}

/// A stored time, for a table. [`moment`] reads it back. What is not a time stays as it is.
pub(super) fn local(stored: &str) -> String {
    in_format(stored, "%Y-%m-%d %H:%M:%S")
}

/// The same with its offset, for text that may be read in another time zone.
pub(super) fn local_with_offset(stored: &str) -> String {
    in_format(stored, "%Y-%m-%d %H:%M:%S%:z")
}

fn in_format(stored: &str, format: &str) -> String {
    match stored.parse::<Timestamp>() {
        Ok(time) => time
            .to_zoned(TimeZone::system())
            .strftime(format)
            .to_string(),
        Err(_) => stored.into(),
    }
}
