//! Drawing the recent decisions, with the selected one in full below them.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::widgets::Row;

use super::answering::wrap;
use super::shorten;
use super::survey::is_expiry;
use super::table::{cell, draw_rule, draw_table, lines};
use crate::store::audit::Decision;
use crate::text::clip;

const DETAIL_ROWS: u16 = 6;
const MAX_LABEL_CHARS: usize = 20;

pub(super) fn draw_decisions(frame: &mut Frame<'_>, area: Rect, all: &[Decision], selected: usize) {
    let [list, below] = Layout::vertical([Fill(1), Length(DETAIL_ROWS)]).areas(area);
    let mut labels: Vec<_> = all.iter().filter_map(|it| it.agent.as_deref()).collect();
    labels.sort_unstable();
    labels.dedup();
    let longest = labels.iter().map(|label| label.len()).max().unwrap_or(0);
    let width = longest.clamp(
        "AGENT".len(),
        MAX_LABEL_CHARS.max(usize::from(area.width) / 4),
    );
    let columns = [
        ("TIME", Length(8)),
        ("AGENT", Length(width as u16)),
        ("OUTCOME (BY)", Length(24)),
        ("EXIT", Length(4)),
        ("COMMAND", Fill(1)),
    ];
    draw_table(frame, list, columns, (Some(selected), all.len()), |at| {
        let it = &all[at];
        let outcome = if is_expiry(it) {
            "expired"
        } else {
            &it.outcome
        };
        let cells = [
            local_time(&it.time),
            shorten::among(it.agent.as_deref().unwrap_or_default(), &labels, width),
            format!("{outcome} ({})", it.decided_by),
            it.exit_code
                .map(|code| code.to_string())
                .unwrap_or_default(),
            subject(it),
        ];
        Row::new(cells.map(|text| cell(&text)))
    });
    if let Some(decision) = all.get(selected) {
        let who = decision.agent.as_deref().unwrap_or("no agent");
        draw_details(frame, below, &format!("{who} {}", decision.id), decision);
    }
}

pub(super) fn draw_details(frame: &mut Frame<'_>, area: Rect, title: &str, decision: &Decision) {
    let inner = draw_rule(frame, area, title);
    let (width, height) = (usize::from(inner.width), usize::from(inner.height));
    let reason = decision
        .reason
        .as_ref()
        .map(|it| format!("Your reason: {it}\n"));
    let text = reason.unwrap_or_default() + &subject(decision);
    frame.render_widget(lines(&wrap(&clip(&text, width * height), width)), inner);
}

fn subject(decision: &Decision) -> String {
    match decision.command.as_str() {
        "" => format!("({})", decision.tool),
        command => command.into(),
    }
}

/// The time of day in the person's zone, or the date if that is not today's.
pub(super) fn local_time(stamp: &str) -> String {
    let Ok(time) = stamp.parse::<Timestamp>() else {
        return stamp.into();
    };
    let [then, now] = [time, Timestamp::now()].map(|time| time.to_zoned(TimeZone::system()));
    let form = if then.date() == now.date() {
        "%H:%M:%S"
    } else {
        "%b %d"
    };
    then.strftime(form).to_string()
}
