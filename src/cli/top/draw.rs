//! Drawing a frame: the summary, the page, and the bottom line.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Line;
use ratatui::widgets::{Paragraph, Row, Table, Wrap};

use super::answering::Answering;
use super::decisions::draw_decisions;
use super::list::draw_list;
use super::rows::short_time;
use super::survey::Facts;
use super::table::{cell, draw_changes, draw_rule, draw_table, lines};
use super::typed::prompted;
use super::view::{KEYS, Page, View};
use crate::cli::grants::row as grant_row;
use crate::clock::Moment;
use crate::store::Kind;

const MAX_MESSAGE_ROWS: usize = 3;
const LIST_HINT: &str =
    "Enter open  s stop  p pause  x kill  c changes  u undo  d decisions  ? keys";

/// `preview` is the newest output of the selected session.
pub(super) fn draw(frame: &mut Frame<'_>, view: &mut View, facts: &Facts, preview: &str) {
    let width = usize::from(frame.area().width).max(1);
    let message = view
        .message
        .as_deref()
        .filter(|_| view.stopping.is_none())
        .map(cell);
    let message_rows = message
        .as_ref()
        .map_or(1, |text| text.width().div_ceil(width));
    let bottom_rows = message_rows.clamp(1, MAX_MESSAGE_ROWS) as u16;
    let [top, body, bottom] =
        Layout::vertical([Length(1), Fill(1), Length(bottom_rows)]).areas(frame.area());
    frame.render_widget(
        Line::from(summary(facts, width)).style(Style::new().bold()),
        top,
    );
    let hint = match &mut view.page {
        Page::List => {
            draw_list(frame, body, view, facts, preview);
            match &view.stopping {
                Some(stop) => {
                    let who = stop.label.as_deref().unwrap_or("all agents");
                    prompted(&format!("Enter stops {who}. Reason: "), &stop.reason, width)
                }
                None => LIST_HINT.into(),
            }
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
            draw_decisions(frame, body, all, view.row);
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
    let line = Paragraph::new(message.unwrap_or_else(|| cell(&hint))).wrap(Wrap { trim: false });
    frame.render_widget(line.style(Style::new().reversed()), bottom);
}

fn summary(facts: &Facts, width: usize) -> String {
    let live = || {
        facts
            .sessions
            .values()
            .filter(|file| !file.status.is_ended())
    };
    let mut text = format!(
        "{}agents: {}  sessions: {}  running: {}  questions: {}",
        if facts.are_all_paused {
            "ALL PAUSED  "
        } else {
            ""
        },
        facts.agents.len(),
        live()
            .filter(|file| file.about.kind == Kind::Session)
            .count(),
        live()
            .filter(|file| file.status.current().is_some())
            .count(),
        facts.questions.len(),
    );
    if !facts.expired.is_empty() {
        text += &format!("  expired: {}", facts.expired.len());
    }
    let named = format!("mcp-wezterm  {text}");
    if named.len() <= width { named } else { text }
}

/// Returns the bottom line.
fn draw_question(
    frame: &mut Frame<'_>,
    area: Rect,
    answering: &mut Answering,
    facts: &Facts,
) -> String {
    if let Some(fate) = answering.follow(facts.question(&answering.question.id)) {
        frame.render_widget(fate, area);
        return "Esc back".into();
    }
    let open = &answering.question;
    let title = format!(
        "From {}, open for another {}",
        open.agent.as_deref().unwrap_or("mcp-wezterm exec"),
        short_time(open.expires_at.since(Moment::now()))
    );
    let inner = draw_rule(frame, area, &title);
    let width = inner.width.into();
    frame.render_widget(lines(answering.show(width, inner.height.into())), inner);
    if let Some(reason) = answering.typed_reason() {
        return prompted("Enter denies. Your reason for the agent: ", reason, width);
    }
    let words: Vec<_> = answering.offers().map(|(word, _)| word).collect();
    let more = match answering.unseen_lines() {
        0 => String::new(),
        count => format!("{count} more lines: Space shows them. "),
    };
    let prompt = format!("{more}Esc, or type {} [why] and Enter: ", words.join(" | "));
    prompted(&prompt, &answering.typed, width)
}
