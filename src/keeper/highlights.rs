//! Which parts of a screen stand out.

use std::ops::Range;

use alacritty_terminal::term::cell::{Cell, Flags};
use alacritty_terminal::vte::ansi::Color;

/// A colour that covers this many rows on a painted screen is a backdrop or a panel.
const PANEL_ROWS: usize = 3;

/// What is behind a cell's text. None is the terminal's own background.
fn paint(cell: &Cell) -> Option<Color> {
    if cell.flags.contains(Flags::INVERSE) {
        return Some(cell.fg);
    }
    Some(cell.bg).filter(|colour| *colour != Cell::default().bg)
}

/// The rows and columns that stand out, from the top left on.
pub(super) fn find(rows: &[&[Cell]]) -> Vec<(usize, Range<usize>)> {
    let cells = || rows.iter().copied().flatten();
    let is_painted = cells().filter_map(paint).count() > cells().count() / 2;
    let is_in_panel = |row: usize, column: usize| {
        let is_same = |other: &&&[Cell]| paint(&other[column]) == paint(&rows[row][column]);
        let above = rows[..row]
            .iter()
            .rev()
            .take(PANEL_ROWS)
            .take_while(is_same);
        let below = rows[row..].iter().take(PANEL_ROWS).take_while(is_same);
        above.count() + below.count() >= PANEL_ROWS
    };
    let mut found: Vec<(usize, Range<usize>)> = Vec::new();
    for (row, cells) in rows.iter().enumerate() {
        let mut columns = 0..0;
        for run in cells.chunk_by(|a, b| paint(a) == paint(b)) {
            columns = columns.end..columns.end + run.len();
            if paint(&run[0]).is_none()
                || (is_painted && columns.clone().any(|column| is_in_panel(row, column)))
            {
                continue;
            }
            match found.last_mut() {
                Some((last_row, last)) if (*last_row, last.end) == (row, columns.start) => {
                    last.end = columns.end;
                }
                _ => found.push((row, columns.clone())),
            }
        }
    }
    found
}
