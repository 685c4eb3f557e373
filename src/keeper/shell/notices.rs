//! What shells say about background jobs, and ssh about channels, which is no part of a command's output.

use std::ops::{Range, RangeInclusive};

/// Whether every whole line of `text` is such as `[1]+  Done  …`.
pub(super) fn are_job_notices(text: &[u8]) -> bool {
    let mut lines = text
        .split_inclusive(|&byte| byte == b'\n')
        .filter(|line| line.ends_with(b"\n"));
    lines.all(|line| matches!(line.trim_ascii(), [] | [b'[', b'0'..=b'9', b']', ..]))
}

/// Finds zsh's `[4] 25102`, which it writes straight to the terminal when it starts a job. A line
/// that only looks the same does not have one of `new_pids`, the ids given out since the command began.
pub(super) fn find_job_start(
    text: &[u8],
    new_pids: impl Fn() -> RangeInclusive<u32>,
) -> Option<Range<usize>> {
    memchr::memchr_iter(b'[', text).find_map(|start| {
        let length = text[start..]
            .iter()
            .position(|byte| !b"[] 0123456789".contains(byte))?;
        let (job, pids) = str::from_utf8(&text[start + 1..start + length])
            .ok()?
            .split_once("] ")?;
        let is_new = |pid: &str| pid.parse().is_ok_and(|pid| new_pids().contains(&pid));
        let is_notice = text[start + length..].starts_with(b"\r\n")
            && job.parse::<u16>().is_ok()
            && pids.split(' ').all(is_new);
        is_notice.then_some(start..start + length + 2)
    })
}

/// Finds what ssh prints when a host that allows one session refuses the channel for a stop, which
/// then logs in by itself.
pub(super) fn find_refused_channel(text: &[u8]) -> Option<Range<usize>> {
    let middle = memchr::memmem::find(text, b": open failed: ")?;
    let start = memchr::memmem::rfind(&text[..middle], b"channel ")?;
    let end = middle + memchr::memchr(b'\n', &text[middle..])? + 1;
    let number = &text[start + b"channel ".len()..middle];
    number.iter().all(u8::is_ascii_digit).then_some(start..end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_line_with_new_process_ids_is_a_jobs_start() {
        assert_eq!(
            find_job_start(b"a[4] 501 502\r\nb", || 500..=510),
            Some(1..14)
        );
        for text in ["[1] 42\r\n", "[1] 501 x\r\n", "[] 501\r\n", "[1] 501"] {
            assert_eq!(
                find_job_start(text.as_bytes(), || 500..=510),
                None,
                "{text}"
            );
        }
    }
}
