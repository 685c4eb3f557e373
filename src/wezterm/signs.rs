//! What the person is shown outside a pane's screen: titles, notifications, and the user variables
//! that the Lua module reads.

use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustix::fs::{Mode, OFlags};

use super::cli::Listed;
use super::marks::{DOT, Mark, without_marks};
use super::short_names::short_names;
use crate::background::blocking;
use crate::store::questions::OpenQuestion;
use crate::store::tabs::Card;
use crate::store::{Kind, Phase, SessionInfo, Status};
use crate::text::{clip, excerpt, inert};

const MAX_NOTIFICATION_CHARS: usize = 200;

fn mark_of(status: &Status) -> Mark {
    let is_for_person = status.secret || status.phase == Phase::Starting;
    match &status.run {
        _ if status.waiting.is_some() && is_for_person => Mark::NeedsYou,
        Some(run) if !run.finished => Mark::Running,
        Some(run) if run.outcome().1.is_some_and(|code| code != 0) => Mark::Failed,
        _ => Mark::Idle,
    }
}

/// What a tab says of itself.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Caption {
    pub(super) card: Card,
    mark: Mark,
    /// What tells it from the other tabs.
    short_name: String,
    name: String,
    /// The id of a question that its agent has open.
    question: Option<String>,
}

impl Caption {
    pub(crate) fn of_session(info: &SessionInfo, status: &Status) -> Self {
        let plain = |text: &str| without_marks(&excerpt(text));
        let name = plain(info.name.as_deref().unwrap_or(info.id.as_str()));
        let card = Card {
            since: info.created_at,
            session: Some(info.id.clone()),
            name: info.name.as_deref().or(info.host.as_deref()).map(plain),
            agent: info.agent.as_deref().map(plain),
            is_held: status.held,
        };
        let name = match &info.host {
            Some(host) => format!("{name} on {}", plain(host)),
            None => name,
        };
        Self::alone(card, mark_of(status), name)
    }

    pub(super) fn of_jobs(agent: Option<String>) -> Self {
        let card = Card {
            agent,
            ..Card::default()
        };
        Self::alone(card, Mark::Jobs, "jobs".into())
    }

    fn alone(card: Card, mark: Mark, name: String) -> Self {
        Self {
            short_name: short_names(std::slice::from_ref(&card)).concat(),
            card,
            mark,
            name,
            question: None,
        }
    }

    /// The same tab, beside the tabs of `cards` and with these questions open.
    pub(super) fn among(mut self, cards: &[Card], open: &[OpenQuestion]) -> Self {
        let own = &mut self.card;
        let is_other = |card: &&Card| match &own.session {
            Some(_) => card.session != own.session,
            None => card.session.is_some() || card.agent != own.agent,
        };
        let mut all: Vec<_> = cards.iter().filter(is_other).cloned().collect();
        let asked: Vec<_> = open.iter().filter(|it| it.agent == own.agent).collect();
        // Sessions share a question about a host, so such a one names none of them.
        let is_unplaced = |question: &&&OpenQuestion| {
            let session = &Kind::Session.as_str()[..1];
            (question.session.as_ref()).is_none_or(|id| !id.starts_with(session))
        };
        let unplaced = asked.iter().filter(is_unplaced).count();
        own.is_held &= unplaced > 0;
        let is_asking = if let Some(id) = &own.session {
            own.is_held
                || asked
                    .iter()
                    .any(|it| it.session.as_deref() == Some(id.as_str()))
        } else {
            let is_held = |card: &&Card| card.is_held && card.agent == own.agent;
            unplaced > all.iter().filter(is_held).count()
        };
        if is_asking && self.mark != Mark::NeedsYou {
            self.mark = Mark::Asking;
        }
        self.question = asked.first().map(|question| question.id.clone());
        // Every tab works out all the names from the same list, so they agree.
        all.push(own.clone());
        all.sort_by_cached_key(|card| (card.since, card.session.clone(), card.agent.clone()));
        let mut named = short_names(&all).into_iter().zip(&all);
        if let Some((name, _)) = named.find(|(_, card)| *card == own) {
            self.short_name = name;
        }
        self
    }

    fn subject(&self) -> String {
        let agent = self.card.agent.as_deref().unwrap_or("command line");
        format!("{}{DOT}{agent}", self.name)
    }

    /// A narrow tab loses the end.
    pub(super) fn title(&self) -> String {
        let (mark, subject) = (self.mark.as_str(), self.subject());
        if self.short_name == self.name {
            format!("{mark}{subject}")
        } else {
            format!("{mark}{}{DOT}{subject}", self.short_name)
        }
    }

    /// What the pane prints to title its window, and to call the person if it has come to need them.
    pub(super) fn announcement(&self, before: Option<&Self>) -> String {
        let needs = |caption: &Self| caption.mark == Mark::NeedsYou;
        let agent = self.card.agent.as_deref().unwrap_or(&self.name);
        let mut text = format!("\x1b]0;{}\x07", self.title());
        text += &user_variable("question", self.question.as_deref().unwrap_or_default());
        text += &user_variable("needs_you", if needs(self) { agent } else { "" });
        if needs(self) && !before.is_some_and(needs) {
            text += &notification("A prompt needs you", &self.subject());
        }
        text
    }
}

pub(super) fn notification(title: &'static str, body: &str) -> String {
    // A semicolon would end the text.
    let body = inert(&clip(body, MAX_NOTIFICATION_CHARS)).replace(';', "；");
    // Notification servers read tags as markup.
    let body = body.replace('<', "‹").replace('>', "›");
    format!("\x1b]777;notify;{title};{body}\x07")
}

pub(super) fn user_variable(name: &str, value: &str) -> String {
    let value = STANDARD.encode(value);
    format!("\x1b]1337;SetUserVar=mcp_wezterm_{name}={value}\x07")
}

/// Prints `sequences` in the pane as its program would, and returns whether that worked.
pub(super) async fn print_in(pane: &Listed, sequences: String) -> bool {
    let terminal = pane.tty_name.clone();
    let print = move |path: PathBuf| {
        let flags = OFlags::WRONLY | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        rustix::fs::open(path, flags, Mode::empty()).is_ok_and(|terminal| {
            rustix::termios::isatty(&terminal)
                && rustix::io::write(&terminal, sequences.as_bytes()) == Ok(sequences.len())
        })
    };
    blocking(move || Ok(terminal.is_some_and(print))).await == Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agents_text_cannot_leave_its_notification() {
        let text = notification("Title", "a;<b>\x07\x1b]0;x\u{9c}\n");
        let body = text.strip_prefix("\x1b]777;notify;Title;").unwrap();
        let body = body.strip_suffix('\x07').unwrap();
        assert!(!body.contains(|c: char| c.is_control() || ";<>".contains(c)));
    }
}
