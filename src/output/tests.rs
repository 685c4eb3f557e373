use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// A finished log of `chunks`, and its end.
fn log_of<'a>(chunks: impl IntoIterator<Item = &'a [u8]>, capacity: u64) -> (LogReader, u64) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("log");
    let mut writer = LogWriter::create(&path, capacity).unwrap();
    let (mut scanner, mut cleaner) = (Scanner::default(), Cleaner::default());
    for chunk in chunks {
        scanner.feed(chunk, &mut |token| cleaner.feed(token));
        cleaner.drain(|update| writer.update(update));
    }
    scanner.finish(&mut |token| cleaner.feed(token));
    cleaner.finish();
    cleaner.drain(|update| writer.update(update));
    let log = LogReader::open(&path).unwrap();
    let end = log.kept().unwrap().end;
    (log, end)
}

fn whole(bytes: &[u8]) -> String {
    let (log, end) = log_of([bytes], 1 << 24);
    page(&log, 0..end, 1 << 24).unwrap().text
}

fn numbers(count: u32) -> String {
    (1..=count).map(|n| format!("{n}\n")).collect()
}

#[test]
fn text_comes_out_as_a_person_would_read_it() {
    let cases: &[(&[u8], &str)] = &[
        (b"a\r\nb\r\r\n", "a\nb\n"),
        (b"\x1b[1;32mok\x1b[0m\x1b(B", "ok"),
        (b"10%\r100%\n", "100%\n"),
        (b"a long line\r\x1b[Kshort\n", "short\n"),
        (b"abcdef\rXY\n", "XYcdef\n"),
        (b"gone\x1b[2K\x1b[1Ghere", "here"),
        (b"N\x08Na\x08a\tb\x07", "Na\tb"),
        (b"a\0b\xffc\xc3", "a\u{fffd}b\u{fffd}c\u{fffd}"),
        (b"\xc2\x9b\xc2\xa9", "©"),
        (b"\x1b]0;title\x07a\x1b]8;;url\x1b\\b\x1bPq\x1b\\c", "abc"),
        (b"\x1b]never ended\nnext\n", "]never ended\nnext\n"),
        (b"\x1b]cut\x1b[31mred", "]cutred"),
        (b"\x1b[1?2mz\x1b\xc3\xa9", "zé"),
        (b"top\x1b[5;1Hbottom", "top\nbottom"),
        (b"\x1b[H\x1b[Jone\n\x1b[1;1H\x1b[0Jtwo\n", "one\ntwo\n"),
        (b"kept\nabc\n\x1b[2A\x1b[Lnew\n", "kept\nabc\nnew\n"),
    ];
    for (printed, expected) in cases {
        assert_eq!(whole(printed), *expected, "{}", printed.escape_ascii());
    }
}

#[test]
fn a_line_that_is_redrawn_comes_again() {
    let (log, end) = log_of([&b"10%"[..], b"\r20%\n"], 1024);
    let first = page(&log, 0..3, 100).unwrap();
    assert_eq!(first.text, "10%");
    assert_eq!(page(&log, first.end..end, 100).unwrap().text, "20%\n");
    assert_eq!(page(&log, 0..end, 100).unwrap().text, "20%\n");
}

#[test]
fn a_block_that_is_redrawn_comes_in_its_last_state() {
    let cases = [
        ("x\na1\nb1\n\x1b[2A\x1b[2Ka2\n\x1b[2Kb2\n", "x\na2\nb2\n"),
        ("a1\nb1\nc1\n\x1b[2A\rb2\x1b[2B\rend\n", "a1\nb2\nc1\nend\n"),
        (
            "x\na\nb\n\x1b[2K\x1b[1A\x1b[2K\x1b[1A\x1b[2K\x1b[Gonly\n",
            "x\nonly\n",
        ),
        ("x\nlong one\nb\n\x1b[2F\x1b[Jc\n", "x\nc\n"),
        ("x\n\x1b7a1\nb1\n\x1b8a2\nb2\n", "x\na2\nb2\n"),
        ("x\n\x1b[Ha1\nb1\x1b[Ha2\x1b[2;2H2\n", "x\na2\nb2\n"),
        ("\x1b[H\x1b[2Jone\n\x1b[H\x1b[2Jtwo\n", "one\ntwo\n"),
        ("kept\n\x1b[3Aa\n", "a\n\nkept"),
        ("日本\n\x1bM\x1b[2C語\n", "日語\n"),
        ("\x1b(0lqk\x1b(Blqk\x1b)0\x0ex\x0fx", "┌─┐lqk│x"),
    ];
    for (printed, expected) in cases {
        assert_eq!(whole(printed.as_bytes()), expected, "{printed:?}");
        let (log, end) = log_of(printed.as_bytes().chunks(1), 1024);
        assert_eq!(page(&log, 0..end, 1024).unwrap().text, expected);
    }
}

#[test]
fn a_frame_that_changes_nothing_adds_nothing() {
    let frame = &b"\x1b[2A\x1b[2Ka\n\x1b[2Kb\n"[..];
    assert_eq!(log_of([&b"a\nb\n"[..], frame, frame], 1024).1, 4);
}

#[test]
fn going_up_counts_the_rows_of_a_wrapped_line() {
    let long = "w".repeat(1500);
    let printed = format!("kept\n{long}1\n\x1b[2A\x1b[J{long}2\n");
    assert_eq!(whole(printed.as_bytes()), format!("kept\n{long}2\n"));
}

#[test]
fn the_marker_shows_the_omitted_errors_within_the_budget() {
    let before = numbers(60_000);
    let text = format!("{before}a.c:1: error: bad\n{}", numbers(5000));
    let (log, end) = log_of([text.as_bytes()], 1 << 20);
    let cut = head_and_tail(&log, 0..end, 1000, "").unwrap().text;
    let shown = format!(
        "like an error …]\n[cursor={}] a.c:1: error: bad\n",
        before.len()
    );
    assert!(cut.len() <= 1000 && cut.contains(&shown), "{cut}");
}

#[test]
fn the_ring_keeps_the_newest_bytes_and_counts_the_rest() {
    let text = numbers(20_000);
    let (log, end) = log_of(text.as_bytes().chunks(777), 4096);
    let kept = page(&log, 0..end, 1 << 20).unwrap();
    assert!(kept.text.len() > 3000 && text.ends_with(&kept.text));
    assert_eq!(kept.dropped_bytes as usize + kept.text.len(), text.len());
}

#[test]
fn head_and_tail_account_for_every_byte() {
    let text = numbers(5000);
    let (log, end) = log_of([text.as_bytes()], 1 << 20);
    let cut = head_and_tail(&log, 0..end, 1000, "").unwrap();
    let (head, rest) = cut.text.split_once("[…").unwrap();
    let (marker, last) = rest.split_once("…]\n").unwrap();
    assert!(cut.text.len() <= 1000 && text.starts_with(head) && text.ends_with(last));
    assert!(marker.contains(&format!("cursor={} ", head.len())));
    assert_eq!(
        head.len() + cut.omitted_bytes as usize + last.len(),
        text.len()
    );
}

#[test]
fn grep_shows_context_and_pages_on() {
    let (log, end) = log_of([numbers(30).as_bytes()], 1024);
    let tens = Pattern::new("0$", Default::default()).unwrap();
    let found = grep(&log, 0..end, &tens, 1, 1000).unwrap();
    assert_eq!(found.text, "9\n10\n11\n--\n19\n20\n21\n--\n29\n30\n");
    let first = grep(&log, 0..end, &tens, 0, 7).unwrap();
    let second = grep(&log, first.end..end, &tens, 0, 7).unwrap();
    assert_eq!((&*first.text, &*second.text), ("10\n20\n", "30\n"));
}

#[test]
fn a_wait_skips_the_echo_and_sees_unfinished_lines() {
    let (log, end) = log_of([&b"say 42\n4"[..], b"2\n>>> "], 1024);
    let search = |pattern, upto| {
        let mut matcher = Matcher::new(
            Pattern::new(pattern, Default::default()).unwrap(),
            0,
            "say 42\r",
        );
        matcher.step(&log, upto).unwrap()
    };
    assert_eq!(search("42", 6), None);
    assert_eq!(search("42", end), Some(10));
    assert_eq!(search(">>> $", end), Some(end));
    assert_eq!(search("^$", end), None);
}

fn printed() -> impl Strategy<Value = Vec<u8>> {
    let fixed = [
        "\n",
        "\r",
        "\r\n",
        "\x08",
        "é",
        "日本",
        "🦀",
        "\x1b[K",
        "\x1b[2K",
        "\x1b[3D",
        "\x1b[5C",
        "\x1b[31m",
        "\x1b[2A",
        "\x1b[B",
        "\x1b[H",
        "\x1b[J",
        "\x1b7",
        "\x1b8",
        "\x1b]0;t\x07",
        "\x1b]",
        "\x1b\\",
        "\x1b",
    ];
    let piece = prop_oneof![
        20 => prop::sample::select(fixed.to_vec()).prop_map(Vec::from),
        10 => "[a-z ]{1,12}".prop_map(Vec::from),
        4 => prop::collection::vec(any::<u8>(), 1..4),
        1 => (5000..9000_usize).prop_map(|length| vec![b'x'; length]),
    ];
    prop::collection::vec(piece, 0..80).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn neither_chunks_nor_pages_change_the_text(
        bytes in printed(),
        cuts in prop::collection::vec(prop_oneof![1..9_usize, 1..3000_usize], 1..9),
        page_bytes in prop_oneof![4..40_usize, 40..30_000_usize],
    ) {
        let (mut rest, mut sizes) = (bytes.as_slice(), cuts.iter().cycle());
        let chunks = std::iter::from_fn(|| {
            let size = rest.len().min(*sizes.next()?);
            rest.split_off(..size).filter(|chunk| !chunk.is_empty())
        });
        let (log, end) = log_of(chunks, 1 << 28);
        let (mut text, mut cursor) = (String::new(), 0);
        while cursor < end {
            let next = page(&log, cursor..end, page_bytes).unwrap();
            prop_assert!(next.end > cursor && next.text.len() <= page_bytes);
            text.push_str(&next.text);
            cursor = next.end;
        }
        prop_assert!(!text.contains(|c: char| c.is_control() && c != '\n' && c != '\t'));
        prop_assert_eq!(text, whole(&bytes));
    }
}
