//! Finds secrets on a screen, whose edges cut them.

use std::collections::HashMap;

use unicode_width::UnicodeWidthStr;

use super::known::Secrets;
use super::mask::{Found, merged, replace};
use super::values::looks_random;

/// A piece of a random secret that is this long counts as the secret. The rest may have scrolled
/// off, or stand behind an editor's line number.
const PIECE_BYTES: usize = 12;

impl Secrets {
    /// The secrets in each row of a screen. A full row is taken to go on in the next.
    pub(crate) fn find_in_rows(&self, rows: &[&str], columns: usize) -> Vec<Vec<Found<'_>>> {
        if self.is_empty() {
            return vec![Vec::new(); rows.len()];
        }
        let (mut text, mut places) = (String::new(), Vec::new());
        for row in rows {
            places.push(text.len()..text.len() + row.len());
            text.push_str(row);
            text.extend((row.width() < columns).then_some('\n'));
        }
        let found = merged([self.find(&text, true), self.find_pieces(&text)].concat());
        let in_row = |row: std::ops::Range<usize>| {
            let parts = found.iter().filter_map(|Found { range, name }| {
                let (start, end) = (range.start.max(row.start), range.end.min(row.end));
                let range = (start < end).then(|| start - row.start..end - row.start)?;
                Some(Found { range, name })
            });
            parts.collect()
        };
        places.into_iter().map(in_row).collect()
    }

    /// As [`Secrets::mask`], for the text of a screen that is `columns` wide.
    pub(crate) fn mask_screen(&self, text: &str, columns: usize) -> String {
        let rows: Vec<_> = text.split('\n').collect();
        replace_in_rows(&rows, &self.find_in_rows(&rows, columns))
    }

    fn find_pieces(&self, text: &str) -> Vec<Found<'_>> {
        let random = self.0.iter().filter(|secret| looks_random(&secret.value));
        let pieces: HashMap<_, _> = random
            .flat_map(|secret| {
                let pieces = secret.value.as_bytes().windows(PIECE_BYTES);
                let pieces = pieces.filter(|piece| piece.is_ascii());
                pieces.map(|piece| (piece, secret.name.as_str()))
            })
            .collect();
        let windows = text.as_bytes().windows(PIECE_BYTES).enumerate();
        let found = windows.filter_map(|(start, window)| {
            let (range, name) = (start..start + PIECE_BYTES, *pieces.get(window)?);
            Some(Found { range, name })
        });
        found.collect()
    }
}

/// The rows as one text, with masks for what [`Secrets::find_in_rows`] has found in them.
pub(crate) fn replace_in_rows(rows: &[&str], found: &[Vec<Found<'_>>]) -> String {
    let masked = (rows.iter().zip(found)).map(|(row, found)| replace(row, 0..row.len(), found));
    masked.collect::<Vec<_>>().join("\n")
}
