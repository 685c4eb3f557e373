//! Finding the lines that look like errors in text that a result leaves out.

use std::io;
use std::ops::Range;
use std::sync::LazyLock;

use memchr::{memchr2, memrchr2};
use regex::bytes::{Regex, RegexBuilder};

use super::log::LogReader;

const MAX_SHOWN_LINES: usize = 5;
const MAX_SHOWN_LINE_BYTES: usize = 240;
const STEP_BYTES: usize = 256 * 1024;

fn compile(pattern: &str) -> Regex {
    let compiled = RegexBuilder::new(pattern).unicode(false).build();
    compiled.expect("the pattern is a constant")
}

/// Quick to search for, and in every line that [`ERROR`] matches.
static HINT: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        "rror|RROR|ERR|[Ff]ail|FAIL|[Ff]atal|FATAL|anic|xception|raceback| fault|ndefined ref|not ok",
    )
});
/// A word such as `error`, unless it is part of a name, a path or an option.
static ERROR: LazyLock<Regex> = LazyLock::new(|| {
    let words = "(?i:errors?|fatal|fail|failed|failures?|panic|panicked|exception|traceback)|ERR";
    let phrases = r"[a-zA-Z](Error|Exception)(:|$)|Segmentation fault|undefined reference|^not ok ";
    compile(&format!(
        r"(^|[^\w/.=-])({words})($|[^\w/.-]|\.($|\W))|{phrases}"
    ))
});
/// What speaks of errors to say that there are none.
static ALL_CLEAR: LazyLock<Regex> = LazyLock::new(|| {
    let none = r"(?i:\b(0|no) (errors?|fail\w*)|\b(errors?|fail\w*) ?[:=] ?0($|[,;)]| \w+=))";
    compile(&format!(r"{none}|^.*(\.\.\. ok$| PASSED\b)"))
});

#[derive(Debug, Default)]
pub(super) struct ErrorLines {
    pub(super) count: u64,
    /// The first few, each with its offset in the log.
    pub(super) first: Vec<(u64, String)>,
}

/// Where in `line` it looks like an error.
fn error_in(line: &[u8]) -> Option<usize> {
    let found = ERROR.find(line)?.start();
    let rest = ALL_CLEAR.replace_all(line, b" ");
    ERROR.is_match(&rest).then_some(found)
}

pub(super) fn find(log: &LogReader, mut range: Range<u64>) -> io::Result<ErrorLines> {
    let mut errors = ErrorLines::default();
    while !range.is_empty() {
        let (from, mut bytes) = log.read(range.clone(), STEP_BYTES)?;
        if let Some(end) = memrchr2(b'\n', b'\r', &bytes).filter(|_| bytes.len() > STEP_BYTES / 2) {
            bytes.truncate(end + 1);
        }
        errors.search(&bytes, from);
        range.start = (from + bytes.len() as u64).max(range.start + 1);
    }
    Ok(errors)
}

impl ErrorLines {
    fn search(&mut self, bytes: &[u8], offset: u64) {
        let mut next = 0;
        while let Some(hint) = HINT.find_at(bytes, next).map(|found| found.start()) {
            let start = memrchr2(b'\n', b'\r', &bytes[..hint]).map_or(0, |at| at + 1);
            next = memchr2(b'\n', b'\r', &bytes[hint..]).map_or(bytes.len(), |at| hint + at);
            let (line, is_superseded) = (&bytes[start..next], bytes.get(next) == Some(&b'\r'));
            let Some(at) = error_in(line).filter(|_| !is_superseded) else {
                continue;
            };
            self.count += 1;
            if self.first.len() < MAX_SHOWN_LINES {
                let skipped = at
                    .saturating_sub(MAX_SHOWN_LINE_BYTES / 2)
                    .min(line.len().saturating_sub(MAX_SHOWN_LINE_BYTES));
                let shown = &line[skipped..line.len().min(skipped + MAX_SHOWN_LINE_BYTES)];
                let text = shown.utf8_chunks().map(|chunk| chunk.valid()).collect();
                self.first.push((offset + start as u64, text));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_are_told_from_names_and_from_all_clears() {
        for (line, count) in [
            ("src/a.c:3:1: error: expected ';'", 1),
            ("error[E0308]: mismatched types", 1),
            ("make: *** [Makefile:2: all] Error 1", 1),
            ("[ERROR] Failed to execute goal", 1),
            ("npm ERR! code 1", 1),
            ("FAILED tests/test_a.py::test_b - assert 1 == 2", 1),
            ("--- FAIL: TestSum (0.00s)", 1),
            ("ValueError: bad", 1),
            ("thread 'main' panicked at src/main.rs:2:5:", 1),
            ("a.o: undefined reference to `f'", 1),
            ("0 errors, 2 failed", 1),
            ("Build failed.", 1),
            ("cc -Werror -Wno-error=x -c error.c -o out/error/a.o", 0),
            ("   Compiling thiserror v2.0.1, error-chain v0.12", 0),
            ("test error::tests::fail ... ok", 0),
            ("test result: ok. 3 passed; 0 failed", 0),
            ("Tests run: 4, Failures: 0, Errors: 0", 0),
            ("error: was redrawn\rfine", 0),
        ] {
            let mut errors = ErrorLines::default();
            errors.search(format!("first\n{line}\nlast\n").as_bytes(), 0);
            assert_eq!(errors.count, count, "{line}");
            assert!(errors.first.iter().all(|found| *found == (6, line.into())));
        }
    }
}
