//! Drawing. All text reaches the screen through [`cell`] or [`wrap`], which make it inert.

use std::ops::Range;

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span, Text};
use ratatui::widgets::{Block, Borders, Row, Table, TableState};

use super::answering::{Answering, wrap};
use super::changes;
use super::rows::{Item, State, short_time, since, state_text};
use super::survey::Facts;
use super::view::{KEYS, Page, View};
use crate::cli::audit::row as decision_row;
use crate::cli::grants::row as grant_row;
use crate::clock::Moment;
use crate::store::StatusFile;
use crate::text::{clip, inert};

const MAX_CELL_CHARS: usize = 400;
const LIST_HINT: &str =
    "Enter open  c changes  v diff  u undo  x kill  p pause  d decisions  ? keys";

fn cell(text: &str) -> Span<'static> {
    inert(&clip(text, MAX_CELL_CHARS)).into()
}

fn lines(lines: &[String]) -> Text<'_> {
    lines.iter().map(|line| Line::from(line.as_str())).collect()
}

/// `preview` is the newest output of the selected session.
pub(super) fn draw(frame: &mut Frame<'_>, view: &mut View, facts: &Facts, preview: &str) {
    let [top, body, bottom] = Layout::vertical([Length(1), Fill(1), Length(1)]).areas(frame.area());
    frame.render_widget(Line::from(summary(facts)).style(Style::new().bold()), top);
    let hint = match &mut view.page {
        Page::List => {
            draw_list(frame, body, view, facts, preview);
            LIST_HINT.into()
        }
        Page::Question(answering) => draw_question(frame, body, answering, facts),
        Page::Grants(all) => {
            let columns = [
                ("ID", Length(10)),
                ("PROFILE", Length(10)),
                ("PROJECT", Fill(1)),
                ("ALLOWS", Fill(1)),
            ];
            draw_table(frame, body, columns, (Some(view.row), all.len()), |at| {
                let [id, _, profile, host, project, allows] = grant_row(all[at].clone());
                Row::new([id, profile, host + &project, allows].map(|text| cell(&text)))
            });
            "x revoke   Esc back".into()
        }
        Page::Decisions(all) => {
            let columns = [
                ("AGO", Length(4)),
                ("AGENT", Length(20)),
                ("OUTCOME (BY)", Length(24)),
                ("EXIT", Length(4)),
                ("COMMAND", Fill(1)),
            ];
            draw_table(frame, body, columns, (Some(view.row), all.len()), |at| {
                let [time, _, agent, .., outcome, exit, command] = decision_row(all[at].clone());
                let moment = time
                    .parse::<jiff::Timestamp>()
                    .map(std::time::SystemTime::from);
                let ago = moment.map_or(time, |moment| age(moment.into()));
                Row::new([ago, agent, outcome, exit, command].map(|text| cell(&text)))
            });
            "`mcp-wezterm audit` has them all   Esc back".into()
        }
        Page::Changes(agent, id) => {
            draw_changes(frame, body, facts, agent.as_deref(), Some(id));
            "Enter diff   u undo   Esc back".into()
        }
        Page::Keys => {
            let rows = KEYS.map(|(key, what)| Row::new([key, what]));
            frame.render_widget(Table::new(rows, [Length(9), Fill(1)]), body);
            "Esc back".into()
        }
    };
    let line = Line::from(cell(view.message.as_ref().unwrap_or(&hint)));
    frame.render_widget(line.style(Style::new().reversed()), bottom);
}

fn summary(facts: &Facts) -> String {
    let live = || {
        facts
            .sessions
            .values()
            .filter(|file| !file.status.is_ended())
    };
    format!(
        "mcp-wezterm   agents: {}   sessions and jobs: {}   running: {}   questions: {}{}",
        facts.agents.len(),
        live().count(),
        live()
            .filter(|file| file.status.current().is_some())
            .count(),
        facts.questions.len(),
        if facts.are_all_paused {
            "   ALL PAUSED"
        } else {
            ""
        }
    )
}

fn age(moment: Moment) -> String {
    short_time(Moment::now().since(moment))
}

/// Only the rows in sight are made, so a frame costs the same however many there are.
fn draw_table<const N: usize>(
    frame: &mut Frame<'_>,
    area: Rect,
    columns: [(&str, Constraint); N],
    (selected, count): (Option<usize>, usize),
    row: impl Fn(usize) -> Row<'static>,
) {
    let shown = page_of(
        selected.unwrap_or(0),
        count,
        usize::from(area.height).saturating_sub(1),
    );
    let mut state =
        TableState::new().with_selected(selected.and_then(|at| at.checked_sub(shown.start)));
    let table = Table::new(shown.map(row), columns.map(|(_, width)| width))
        .header(Row::new(columns.map(|(heading, _)| heading)).style(Style::new().dim()))
        .highlight_symbol("> ")
        .row_highlight_style(Style::new().reversed());
    frame.render_stateful_widget(table, area, &mut state);
}

fn draw_changes(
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

fn page_of(selected: usize, count: usize, height: usize) -> Range<usize> {
    let start = selected
        .saturating_sub(height / 2)
        .min(count.saturating_sub(height));
    start..count.min(start + height)
}

fn draw_list(frame: &mut Frame<'_>, area: Rect, view: &View, facts: &Facts, preview: &str) {
    let Some(selected) = view.item() else {
        return frame.render_widget(
            "No agent is running on this state folder. This view shows them as they start.",
            area,
        );
    };
    let wanted = u16::try_from(view.items.len() + 2).unwrap_or(u16::MAX);
    let [list, below] =
        Layout::vertical([Length(wanted.min(area.height / 2 + 1)), Fill(1)]).areas(area);
    let narrow = area.width < 100;
    let columns = [
        ("AGENT", Length(if narrow { 17 } else { 24 })),
        ("NAME", Length(12)),
        ("STATE", Length(10)),
        ("FOR", Length(3)),
        ("PROFILE", Length(9)),
        ("COMMAND", Fill(1)),
    ];
    let first_agent = view
        .items
        .iter()
        .position(|item| matches!(item, Item::Agent(_)));
    draw_table(
        frame,
        list,
        columns,
        (Some(view.selected), view.items.len()),
        |at| list_row(&view.items[at], Some(at) < first_agent, facts).unwrap_or_default(),
    );
    let (width, height) = (
        below.width.into(),
        usize::from(below.height).saturating_sub(1),
    );
    let (title, text) = match selected {
        Item::Question(id) => {
            let question = facts.questions.iter().find(|open| open.id == *id);
            let start = question
                .map(|open| clip(&open.text, width * height))
                .unwrap_or_default();
            (
                "Enter shows the whole question, and lets you answer".into(),
                wrap(&start, width),
            )
        }
        Item::Agent(label) => {
            let block = Block::new()
                .borders(Borders::TOP)
                .title("Its changes to files ");
            draw_changes(frame, block.inner(below), facts, label.as_deref(), None);
            return frame.render_widget(block, below);
        }
        Item::Session(id) => {
            let mut text = wrap(preview, width);
            text.drain(..text.len().saturating_sub(height));
            (facts.sessions.get(id).map(place).unwrap_or_default(), text)
        }
    };
    let block = Block::new().borders(Borders::TOP).title(cell(&title));
    frame.render_widget(lines(&text), block.inner(below));
    frame.render_widget(block, below);
}

fn place(file: &StatusFile) -> String {
    let host = file.about.host.as_ref().map(|host| format!(" on {host}"));
    let folder = file.status.cwd.as_ref().map(|cwd| format!(" in {cwd}"));
    let (kind, id) = (file.about.kind.as_str(), &file.about.id);
    format!(
        "{kind} {id}{}{} ",
        host.unwrap_or_default(),
        folder.unwrap_or_default()
    )
}

/// An urgent row stands above the agents, so it names its own.
fn list_row(item: &Item, is_urgent: bool, facts: &Facts) -> Option<Row<'static>> {
    let row = |cells: [&str; 6], style: Style| Some(Row::new(cells.map(cell)).style(style));
    let plain = Style::new();
    match item {
        Item::Question(id) => {
            let open = facts.questions.iter().find(|open| open.id == *id)?;
            let [agent, session] =
                [&open.agent, &open.session].map(|text| text.as_deref().unwrap_or_default());
            row(
                [
                    agent,
                    session,
                    "question",
                    &age(open.asked_at),
                    &open.profile,
                    &open.summary,
                ],
                plain.fg(Color::Yellow).bold(),
            )
        }
        Item::Agent(None) => row(["(no agent)", "", "", "", "", ""], plain.bold()),
        Item::Agent(Some(label)) => {
            let live = facts.agents.iter().find(|agent| agent.label == *label);
            let state = match live {
                _ if facts.paused.contains(label) => "PAUSED",
                Some(_) => "",
                None => "gone",
            };
            let project = live.and_then(|agent| agent.project.as_deref());
            let changed = changes::total(facts, Some(label)).unwrap_or_default();
            row(
                [label, &changed, state, "", "", project.unwrap_or_default()],
                plain.fg(Color::Cyan).bold(),
            )
        }
        Item::Session(id) => {
            let file = facts.sessions.get(id)?;
            let (about, run) = (&file.about, file.status.run.as_ref());
            let agent = about
                .agent
                .as_deref()
                .filter(|_| is_urgent)
                .unwrap_or_default();
            let command = run.map_or("", |run| {
                run.command.as_deref().unwrap_or("(typed by a person)")
            });
            let style = match State::of(file) {
                State::Password | State::Prompt => plain.fg(Color::Yellow),
                State::Failed => plain.fg(Color::Red),
                State::Running => plain.fg(Color::Green),
                State::Idle => plain,
                State::Ended => plain.dim(),
            };
            let name = about.name.as_deref().unwrap_or(id.as_str());
            row(
                [
                    agent,
                    name,
                    &state_text(file),
                    &age(since(file)),
                    &about.profile,
                    command,
                ],
                style,
            )
        }
    }
}

/// Returns the bottom line.
fn draw_question(
    frame: &mut Frame<'_>,
    area: Rect,
    answering: &mut Answering,
    facts: &Facts,
) -> String {
    let id = &answering.question.id;
    let Some(open) = facts.questions.iter().find(|open| open.id == *id) else {
        frame.render_widget(
            "This question was answered elsewhere, or has expired.",
            area,
        );
        return "Esc back".into();
    };
    let title = format!(
        "From {}, open for another {} ",
        open.agent.as_deref().unwrap_or("mcp-wezterm exec"),
        short_time(open.expires_at.since(Moment::now()))
    );
    let block = Block::new().borders(Borders::TOP).title(cell(&title));
    let inner = block.inner(area);
    frame.render_widget(block, area);
    frame.render_widget(
        lines(answering.show(inner.width.into(), inner.height.into())),
        inner,
    );
    let words: Vec<_> = answering.offers().map(|(word, _)| word).collect();
    let more = match answering.unseen_lines() {
        0 => String::new(),
        count => format!("{count} more lines: Space shows them. "),
    };
    format!(
        "{more}Esc, or type {} and Enter: {}",
        words.join(" | "),
        answering.typed
    )
}
