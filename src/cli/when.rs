//! The `WHEN` of `--since`.

use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp, civil};

pub(super) fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let ago = || {
        let length = text
            .parse::<Span>()
            .ok()?
            .to_duration(SpanRelativeTo::days_are_24_hours())
            .ok()?;
        Timestamp::now().checked_sub(length.abs()).ok()
    };
    let in_utc = || {
        TimeZone::UTC
            .to_timestamp(text.parse::<civil::DateTime>().ok()?)
            .ok()
    };
    (text.parse().ok().or_else(ago).or_else(in_utc))
        .ok_or("give a length of time such as 10m, or a time such as 2026-01-31T09:00Z")
}
