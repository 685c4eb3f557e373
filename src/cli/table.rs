//! Columns for a person to read.

use std::io::{self, Write};

use crate::text::inert;

pub(super) fn print<const N: usize>(
    headings: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> io::Result<()> {
    print_rows(Some(headings), rows)
}

/// An empty cell is shown as a dash. No cell can act on the terminal.
pub(super) fn print_rows<const N: usize>(
    headings: Option<[&str; N]>,
    rows: impl Iterator<Item = [String; N]>,
) -> io::Result<()> {
    let cell = |text: String| {
        if text.is_empty() {
            "-".into()
        } else {
            inert(&text)
        }
    };
    let rows: Vec<_> = headings
        .into_iter()
        .map(|row| row.map(String::from))
        .chain(rows.map(|row| row.map(cell)))
        .collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    });
    let mut out = io::BufWriter::new(io::stdout().lock());
    for row in &rows {
        for (text, width) in row.iter().zip(widths).take(N - 1) {
            write!(out, "{text:width$}  ")?;
        }
        writeln!(out, "{}", row[N - 1])?;
    }
    out.flush()
}

pub(super) fn or_blank(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
