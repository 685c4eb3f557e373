//! Drawing the main list, with what is known of the selected row below it.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Style};
use ratatui::widgets::Row;

use super::answering::wrap;
use super::decisions::{draw_details, local_time};
use super::rows::{self, Item, Shown, State, agent_of, since, state_text};
use super::survey::Facts;
use super::table::{age, cell, draw_changes, draw_rule, draw_table, lines};
use super::view::View;
use super::{changes, shorten};
use crate::clock::Moment;
use crate::store::{SessionId, StatusFile};
use crate::text::clip;

/// The least that is left below the list, with its rule.
const PREVIEW_ROWS: usize = 6;
const NAME_CHARS: usize = 12;
const PROFILE_CHARS: usize = 9;
/// The selection's mark, NAME, STATE, FOR and the gaps.
const FIXED_CHARS: usize = 2 + NAME_CHARS + 11 + 3 + 5;
/// Labels are shortened, and then profiles left out, to keep this much for commands.
const COMMAND_CHARS: usize = 24;
const MIN_LABEL_CHARS: usize = 12;

#[derive(Default)]
struct Cells {
    agent: String,
    name: String,
    state: String,
    time: String,
    profile: String,
    command: String,
    style: Style,
}

/// `preview` is the newest output of the selected session.
pub(super) fn draw_list(
    frame: &mut Frame<'_>,
    area: Rect,
    view: &View,
    facts: &Facts,
    preview: &str,
) {
    let Some(selected) = view.item() else {
        return frame.render_widget(
            "No agent is running on this state folder. This view shows them as they start.",
            area,
        );
    };
    let (width, height) = (usize::from(area.width), usize::from(area.height));
    let shown = rows::fold(
        &view.items,
        view.selected,
        height.saturating_sub(PREVIEW_ROWS + 1),
    );
    // Seeing every agent is worth more than the changes of one.
    let kept = if matches!(selected, Item::Agent(_)) {
        1
    } else {
        PREVIEW_ROWS
    };
    let list_rows = (shown.len() + 2).min(height.saturating_sub(kept).max(height / 2));
    let [list, below] = Layout::vertical([Length(list_rows as u16), Fill(1)]).areas(area);

    let mut labels: Vec<_> = view
        .items
        .iter()
        .filter_map(|item| agent_of(facts, item))
        .collect();
    labels.sort_unstable();
    labels.dedup();
    let labels: Vec<_> = labels.iter().map(String::as_str).collect();
    let longest = labels.iter().map(|label| label.len()).max().unwrap_or(0);
    let spare = width.saturating_sub(FIXED_CHARS + COMMAND_CHARS);
    let label_width = longest.min(spare).max(MIN_LABEL_CHARS);
    let profile_width = if label_width + PROFILE_CHARS <= spare {
        PROFILE_CHARS
    } else {
        0
    };
    let command_width = width.saturating_sub(FIXED_CHARS + label_width + profile_width);
    let columns = [
        ("AGENT", Length(label_width as u16)),
        ("NAME", Length(NAME_CHARS as u16)),
        ("STATE", Length(11)),
        ("FOR", Length(3)),
        ("PROFILE", Length(profile_width as u16)),
        ("COMMAND", Fill(1)),
    ];
    let at = shown.iter().position(|row| row.at == view.selected);
    draw_table(frame, list, columns, (at, shown.len()), |at| {
        let it = cells(&shown[at], &view.items, facts, command_width).unwrap_or_default();
        let agent = shorten::among(&it.agent, &labels, label_width);
        Row::new(
            [agent, it.name, it.state, it.time, it.profile, it.command].map(|text| cell(&text)),
        )
        .style(it.style)
    });
    draw_below(frame, below, selected, facts, preview);
}

fn draw_below(
    frame: &mut Frame<'_>,
    area: Rect,
    selected: &Item,
    facts: &Facts,
    preview: &str,
) -> Option<()> {
    let (width, height) = (
        area.width.into(),
        usize::from(area.height).saturating_sub(1),
    );
    let (title, text) = match selected {
        Item::Question(id) => {
            let start = clip(&facts.question(id)?.text, width * height);
            (
                "Enter shows the whole question, and lets you answer".into(),
                wrap(&start, width),
            )
        }
        Item::Expired(key) => {
            let record = facts.expired.get(key)?;
            let title = format!(
                "Nobody answered this question, so it expired at {}",
                local_time(&record.time)
            );
            draw_details(frame, area, &title, record);
            return None;
        }
        Item::Agent(label) => {
            let name = label.as_deref().unwrap_or("No agent");
            let reason = facts
                .paused
                .get(name)
                .and_then(|pause| pause.reason.as_ref());
            let title = match reason {
                Some(reason) => format!("{name}, stopped with {reason}"),
                None => format!("{name}: its changes to files"),
            };
            let inner = draw_rule(frame, area, &title);
            draw_changes(frame, inner, facts, label.as_deref(), None);
            return None;
        }
        Item::Session(id) => {
            let file = facts.sessions.get(id)?;
            let mut text = wrap(preview, width);
            if let Some(failure) = &file.status.failure {
                text.extend(wrap(&format!("[{}]", failure.message), width));
            }
            text.drain(..text.len().saturating_sub(height));
            (place(file), text)
        }
    };
    let inner = draw_rule(frame, area, &title);
    frame.render_widget(lines(&text), inner);
    None
}

fn place(file: &StatusFile) -> String {
    let host = file.about.host.as_ref().map(|host| format!(" on {host}"));
    let folder = file.status.cwd.as_ref().map(|cwd| format!(" in {cwd}"));
    let (kind, id, profile) = (
        file.about.kind.as_str(),
        &file.about.id,
        &file.about.profile,
    );
    format!(
        "{kind} {id} ({profile}){}{}",
        host.unwrap_or_default(),
        folder.unwrap_or_default()
    )
}

fn cells(row: &Shown, items: &[Item], facts: &Facts, command_width: usize) -> Option<Cells> {
    let plain = Style::new();
    let mut cells = match &items[row.at] {
        Item::Question(id) => {
            let open = facts.question(id)?;
            Cells {
                name: name_of(facts, open.session.as_deref(), NAME_CHARS),
                state: "question".into(),
                time: age(open.asked_at),
                profile: open.profile.clone(),
                command: open.summary.clone(),
                style: plain.fg(Color::Yellow).bold(),
                ..Cells::default()
            }
        }
        Item::Expired(key) => {
            let record = facts.expired.get(key)?;
            Cells {
                name: name_of(facts, record.session.as_deref(), NAME_CHARS),
                state: "expired".into(),
                time: age(Moment::parse(&record.time)?),
                profile: record.profile.clone(),
                command: record.command.clone(),
                style: plain.fg(Color::Magenta),
                ..Cells::default()
            }
        }
        Item::Session(id) => session_cells(facts.sessions.get(id)?, facts, NAME_CHARS),
        Item::Agent(label) => {
            let folded = &items[row.at + 1..][..row.folded];
            return Some(agent_cells(label.as_deref(), folded, facts, command_width));
        }
    };
    // An urgent row stands above the agents, so it names its own.
    if row.is_urgent {
        cells.agent = agent_of(facts, &items[row.at]).unwrap_or_default();
    }
    Some(cells)
}

/// A row that stands for `folded` ones too shows the first of those, and counts the others.
fn agent_cells(label: Option<&str>, folded: &[Item], facts: &Facts, command_width: usize) -> Cells {
    let live = facts
        .agents
        .iter()
        .find(|agent| Some(&*agent.label) == label);
    let first = match folded.first() {
        Some(Item::Session(id)) => facts.sessions.get(id),
        _ => None,
    };
    let mut cells = match first {
        Some(file) => {
            let more = if folded.len() > 1 {
                format!(" +{}", folded.len() - 1)
            } else {
                String::new()
            };
            let mut cells = session_cells(file, facts, NAME_CHARS.saturating_sub(more.len()));
            cells.name += &more;
            cells
        }
        None => Cells {
            name: label
                .and_then(|_| changes::total(facts, label))
                .unwrap_or_default(),
            command: shorten::end_of(
                live.and_then(|agent| agent.project.as_deref())
                    .unwrap_or_default(),
                command_width,
            ),
            style: Style::new().fg(Color::Cyan).bold(),
            ..Cells::default()
        },
    };
    cells.agent = label.unwrap_or("(no agent)").into();
    let state = match (label.and_then(|label| facts.paused.get(label)), live) {
        (Some(pause), _) if pause.is_stop => "STOPPED",
        (Some(_), _) => "PAUSED",
        (None, None) if label.is_some() => "gone",
        (None, Some(agent)) if agent.is_new => "no call yet",
        _ => return cells,
    };
    Cells {
        state: state.into(),
        ..cells
    }
}

fn session_cells(file: &StatusFile, facts: &Facts, name_width: usize) -> Cells {
    let plain = Style::new();
    let command = (file.status.run.as_ref()).map_or("", |run| {
        run.command.as_deref().unwrap_or("(typed by a person)")
    });
    Cells {
        agent: String::new(),
        name: name_of(facts, Some(file.about.id.as_str()), name_width),
        state: state_text(file),
        time: age(since(file)),
        profile: file.about.profile.clone(),
        command: command.into(),
        style: match State::of(file) {
            State::Password | State::Prompt => plain.fg(Color::Yellow),
            State::Failed => plain.fg(Color::Red),
            State::Running => plain.fg(Color::Green),
            State::Idle => plain,
            State::Ended => plain.dim(),
        },
    }
}

/// What a session is called, as told from the others of its agent.
fn name_of(facts: &Facts, id: Option<&str>, width: usize) -> String {
    let id = id.unwrap_or_default();
    let file = SessionId::try_from(id.to_owned())
        .ok()
        .and_then(|id| facts.sessions.get(&id));
    let Some((file, name)) = file.and_then(|file| Some((file, file.about.name.as_ref()?))) else {
        return shorten::among(id, &[], width);
    };
    let siblings = facts
        .sessions
        .values()
        .filter(|it| it.about.agent == file.about.agent);
    let names: Vec<_> = siblings.filter_map(|it| it.about.name.as_deref()).collect();
    shorten::among(name, &names, width)
}
