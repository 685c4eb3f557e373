//! No bytes may make the output cleaner panic or hang, let a control character through, or give
//! another text when they come in other chunks and are read in other pages.
//!
//! Run with `cargo +nightly fuzz run cleaner -- -timeout=10`.

#![no_main]

use mcp_wezterm::internals::{Cleaner, LogReader, LogWriter, Scanner, page};

fn text_of(bytes: &[u8], chunk_bytes: usize, page_bytes: usize) -> String {
    let path = std::env::temp_dir().join(format!("mcp-wezterm-fuzz-{}", std::process::id()));
    let mut writer = LogWriter::create(&path, 1 << 30).unwrap();
    let log = LogReader::open(&path).unwrap();
    std::fs::remove_file(path).unwrap();

    let (mut scanner, mut cleaner) = (Scanner::default(), Cleaner::default());
    for chunk in bytes.chunks(chunk_bytes) {
        scanner.feed(chunk, &mut |token| cleaner.feed(token));
        cleaner.drain(|update| writer.update(update));
    }
    scanner.finish(&mut |token| cleaner.feed(token));
    cleaner.finish();
    cleaner.drain(|update| writer.update(update));

    let (mut text, mut unread) = (String::new(), log.kept().unwrap());
    while !unread.is_empty() {
        let next = page(&log, unread.clone(), page_bytes).unwrap();
        assert!(next.end > unread.start);
        text += &next.text;
        unread.start = next.end;
    }
    text
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [chunk, page, bytes @ ..] = data else {
        return;
    };
    let whole = text_of(bytes, usize::MAX, 1 << 24);
    assert!(!whole.contains(|c: char| c.is_control() && c != '\n' && c != '\t'));
    assert_eq!(
        text_of(bytes, usize::from(*chunk) + 1, usize::from(*page) * 4 + 1),
        whole
    );
});
