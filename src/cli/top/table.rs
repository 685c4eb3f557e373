//! What the pages are drawn with. All text reaches the screen through [`cell`] or `wrap`, which make it inert.

use std::ops::Range;

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Constraint, Rect};
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span, Text};
use ratatui::widgets::{Block, Borders, Row, Table, TableState};

use super::changes;
use super::rows::short_time;
use super::survey::Facts;
use crate::clock::Moment;
use crate::text::{clip, inert};

const MAX_CELL_CHARS: usize = 400;

pub(super) fn cell(text: &str) -> Span<'static> {
    inert(&clip(text, MAX_CELL_CHARS)).into()
}

pub(super) fn lines(lines: &[String]) -> Text<'_> {
    lines.iter().map(|line| Line::from(line.as_str())).collect()
}

pub(super) fn age(moment: Moment) -> String {
    short_time(Moment::now().since(moment))
}

/// Draws a rule with `title` at the top of `area`, and returns the rest.
pub(super) fn draw_rule(frame: &mut Frame<'_>, area: Rect, title: &str) -> Rect {
    let block = Block::new()
        .borders(Borders::TOP)
        .title(cell(&format!("{title} ")));
    let inner = block.inner(area);
    frame.render_widget(block, area);
    inner
}

/// Only the rows in sight are made, so a frame costs the same however many there are. The heading counts the others.
pub(super) fn draw_table<const N: usize>(
    frame: &mut Frame<'_>,
    area: Rect,
    columns: [(&str, Constraint); N],
    (selected, count): (Option<usize>, usize),
    row: impl Fn(usize) -> Row<'static>,
) {
    let height = usize::from(area.height).saturating_sub(1);
    let shown = page_of(selected.unwrap_or(0), count, height);
    let hidden = match (shown.start, count - shown.end) {
        (0, 0) => String::new(),
        (0, below) => format!(" ↓{below} more"),
        (above, 0) => format!(" ↑{above} more"),
        (above, below) => format!(" ↑{above} ↓{below} more"),
    };
    let mut state =
        TableState::new().with_selected(selected.and_then(|at| at.checked_sub(shown.start)));
    let table = Table::new(shown.map(row), columns.map(|(_, width)| width))
        .header(Row::new(columns.map(|(heading, _)| heading)).style(Style::new().dim()))
        .highlight_symbol("> ")
        .row_highlight_style(Style::new().reversed());
    frame.render_stateful_widget(table, area, &mut state);
    let sign = Span::styled(hidden, Style::new().fg(Color::Yellow).not_dim().bold());
    frame.render_widget(Line::from(sign).right_aligned(), area);
}

fn page_of(selected: usize, count: usize, height: usize) -> Range<usize> {
    let start = selected
        .saturating_sub(height / 2)
        .min(count.saturating_sub(height));
    start..count.min(start + height)
}

pub(super) fn draw_changes(
    frame: &mut Frame<'_>,
    area: Rect,
    facts: &Facts,
    agent: Option<&str>,
    selected: Option<&str>,
) {
    let all = changes::of_agent(facts, agent);
    let columns = [("AGO", Length(4)), ("COMMAND", Fill(2)), ("FILES", Fill(3))];
    let at = all.iter().position(|it| Some(&*it.about.id) == selected);
    draw_table(frame, area, columns, (at, all.len()), |at| {
        let about = &all[at].about;
        let cells = [
            age(about.started_at),
            about.shown_command(),
            changes::files(facts, all[at]),
        ];
        Row::new(cells.map(|text| cell(&text)))
    });
}
