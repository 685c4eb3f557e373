//! The question laid out in rows, for a window of a known size.

use super::columns::split_at_column;
use super::prompt::{BAR, Prompt};

const COLUMNS: usize = 80;
/// As many as fit a screen that is 768 pixels high.
const MAX_ROWS: usize = 26;
/// A row that continues a line, of the agent's text or of ours.
const QUOTED_ON: &str = "┆ ";
const INDENT: &str = "        ";
const TOO_SOON: &str = "That yes came too soon after the window opened, and may have been meant for\n\
                        another window. Nothing ran. Please read the question, then answer again.\n";

pub(super) struct Page {
    pub(super) rows: Vec<String>,
}

impl Page {
    pub(super) fn new(prompt: &Prompt, was_too_soon: bool) -> Self {
        let notice = if was_too_soon { TOO_SOON } else { "" };
        // How wide a tab is would be up to the window.
        let text = format!("{notice}{}", prompt.render().replace('\t', "⇥"));
        let mut rows: Vec<_> = text.lines().flat_map(wrap).collect();
        if rows.len() > MAX_ROWS {
            rows.push("END of the question".into());
            let warning = format!(
                "NOT ALL IN SIGHT: {} rows. Scroll down with the wheel or touchpad to END.",
                rows.len() + 1
            );
            rows.insert(0, warning);
        }
        Self { rows }
    }

    pub(super) fn rows_in_sight(&self) -> usize {
        self.rows.len().min(MAX_ROWS)
    }
}

/// If the window wrapped a line, the number of rows would be unknown, and the agent's text could
/// start a row and pass for a fact.
fn wrap(line: &str) -> Vec<String> {
    let is_quoted = line.starts_with(BAR);
    let lead = if is_quoted { QUOTED_ON } else { INDENT };
    let (mut rows, mut rest, mut start) = (Vec::new(), line, "");
    loop {
        let (mut row, beyond) = split_at_column(rest, COLUMNS - start.chars().count());
        if !is_quoted && !beyond.is_empty() {
            let space = row.rfind(' ').filter(|&at| at > COLUMNS / 2);
            row = space.map_or(row, |at| &row[..=at]);
        }
        rows.push(format!("{start}{row}"));
        (rest, start) = (&rest[row.len()..], lead);
        if rest.is_empty() {
            return rows;
        }
    }
}

#[cfg(test)]
mod tests {
    use unicode_width::UnicodeWidthStr;

    use super::*;

    #[test]
    fn a_long_line_goes_on_behind_a_bar_and_loses_nothing() {
        let line = format!("{BAR}{}Why     harmless", "漢".repeat(39));
        let rows = wrap(&line);
        assert_eq!(rows[1], "┆ Why     harmless");
        assert_eq!(rows[0].width(), COLUMNS);
        assert_eq!(rows.concat().replace(QUOTED_ON, ""), line);
    }

    #[test]
    fn the_top_says_when_not_all_is_in_sight_and_why_it_asks_again() {
        for (lines, was_too_soon) in (1..40).flat_map(|lines| [(lines, false), (lines, true)]) {
            let page = Page::new(&Prompt::example(&"ls\n".repeat(lines)), was_too_soon);
            assert_eq!(
                page.rows[0].starts_with("NOT ALL IN SIGHT"),
                page.rows_in_sight() < page.rows.len()
            );
            assert_eq!(page.rows[..2].concat().contains("too soon"), was_too_soon);
        }
    }
}
