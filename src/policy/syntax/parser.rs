//! Runs tree-sitter with its work bounded.

use std::cell::{Cell, RefCell};
use std::ops::ControlFlow;
use std::time::Duration;

use tree_sitter::{ParseOptions, ParseState, Parser, Tree};

use super::super::limits::TooLarge;
use crate::sys::resources::{resident_bytes, thread_time};

/// The scanner can look ahead without reporting progress. Small chunks make that countable.
const CHUNK_BYTES: usize = 256;
const BASE_CHUNKS: usize = 4096;
const READS_PER_CHUNK: usize = 64;
/// tree-sitter reports progress once per 100 operations, and a byte takes under 10 of them.
const BYTES_PER_REPORT: usize = 4;
const BASE_REPORTS: usize = 1000;
/// The memory for a tree and what is made from it grows with the reports. This is enough for 1 MiB
/// of commands of three short words.
const MAX_REPORTS: usize = 15_000;
/// Recovering from errors takes more than that, so memory is also looked at, once in so many reports.
const MAX_TREE_BYTES: u64 = 100 << 20;
const REPORTS_PER_LOOK: usize = 256;
/// One step of error recovery can cost as much as the text is long, so only processor time bounds it.
const BASE_TIME: Duration = Duration::from_secs(1);
const TIME_PER_BYTE: Duration = Duration::from_micros(8);

/// The grammar is ambiguous on pipelines: a long one that ends in an error takes quadratic memory
/// in a single step, which no callback can stop. So it is shown only this many pipes.
const MAX_PIPES: usize = 256;

thread_local! {
    static PARSER: RefCell<Parser> = RefCell::new(new_parser());
}

fn new_parser() -> Parser {
    let mut parser = Parser::new();
    parser
        .set_language(&tree_sitter_bash::LANGUAGE.into())
        .expect("Cargo.lock pins a grammar that this tree-sitter can load");
    parser
}

/// To a shell, CR, form feed and all that is not ASCII are ordinary letters of a word. The grammar
/// takes some for white space, and its scanner passes others to `isdigit`, which is undefined.
fn mask(byte: u8) -> u8 {
    match byte {
        b'\t' | b'\n' | b' '..=b'~' => byte,
        _ => b'.',
    }
}

/// Shows further pipes as `;`, and `|&` as `&&`. The reader takes operators from the real text.
fn mask_surplus_pipes(masked: &mut [u8]) {
    let mut pipes = 0;
    for index in 1..masked.len() - 1 {
        let (before, after) = (masked[index - 1], masked[index + 1]);
        if masked[index] != b'|' || before == b'>' {
            continue;
        }
        // `||` is no pipe, but in `|||` one of the three is.
        let pair = (before == b'|') != (after == b'|') && !masked[..index].ends_with(b"||");
        pipes += usize::from(!pair);
        if !pair && pipes > MAX_PIPES {
            masked[index] = if after == b'&' { b'&' } else { b';' };
        }
    }
}

pub fn parse(text: &str) -> Result<Tree, TooLarge> {
    // The grammar reads several constructs correctly only when a newline ends them.
    let mut masked: Vec<u8> = text.bytes().map(mask).chain([b'\n']).collect();
    mask_surplus_pipes(&mut masked);
    let chunks = Cell::new(BASE_CHUNKS + masked.len() / CHUNK_BYTES * READS_PER_CHUNK);
    let mut reports = MAX_REPORTS.min(BASE_REPORTS + masked.len() / BYTES_PER_REPORT);
    let (mut looks, mut memory_before) = ((1..=REPORTS_PER_LOOK).cycle(), None);
    let deadline = thread_time() + BASE_TIME + TIME_PER_BYTE * masked.len() as u32;

    let mut read = |offset: usize, _| {
        chunks.set(chunks.get().saturating_sub(1));
        let end = masked.len().min(offset + CHUNK_BYTES);
        let chunk = masked.get(offset..end).filter(|_| chunks.get() > 0);
        chunk.unwrap_or_default()
    };
    let mut progress = |_: &ParseState| {
        let memory = (looks.next() == Some(REPORTS_PER_LOOK)).then(resident_bytes);
        let is_huge =
            memory.is_some_and(|now| now > *memory_before.get_or_insert(now) + MAX_TREE_BYTES);
        reports = reports.saturating_sub(1);
        if reports == 0 || is_huge || chunks.get() == 0 || thread_time() > deadline {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    };
    PARSER.with_borrow_mut(|parser| {
        let options = ParseOptions::new().progress_callback(&mut progress);
        let tree = parser.parse_with_options(&mut read, None, Some(options));
        let tree = tree.filter(|_| chunks.get() > 0);
        // A failed parse leaves state in the scanner that `Parser::reset` does not clear.
        if tree
            .as_ref()
            .is_none_or(|tree| tree.root_node().has_error())
        {
            *parser = new_parser();
        }
        tree.ok_or(TooLarge::Work)
    })
}
