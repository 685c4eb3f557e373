//! Which page is shown, what is selected, and what each key does.

use ratatui::termion::event::Key;

use super::answering::Answering;
use super::changes;
use super::rows::{Item, agent_of};
use super::survey::{Facts, key_of};
use super::typed::edit;
use crate::permissions::Grant;
use crate::reason::PersonsReason;
use crate::store::SessionId;
use crate::store::audit::Decision;
use crate::store::questions::Reply;
use crate::text::excerpt;
use crate::undo::Listed;

pub(super) const KEYS: [(&str, &str); 17] = [
    ("↑ ↓ j k", "Select; also PgUp, PgDn, Home and End"),
    ("← → Tab", "Select the agent before, or the next"),
    ("n", "Go to the top, where what needs you is"),
    ("Enter", "Open the question, or attach to the session"),
    ("a", "Attach to the session here; Ctrl-] comes back"),
    ("w", "Jump to its pane in WezTerm"),
    (
        "x",
        "Kill it, or all of the selected agent's; among grants, revoke",
    ),
    (
        "s  S",
        "Stop its agent, or all: end what runs, pause, and say why",
    ),
    ("p  r", "Pause its agent; resume it"),
    ("P  R", "Pause all agents, later ones too; resume all"),
    ("c", "Its agent's changes to files"),
    (
        "v  u",
        "The diff of its newest change, or of the selected one; undo that",
    ),
    ("g", "Grants"),
    ("d", "Recent decisions"),
    ("?", "These keys"),
    ("Esc", "Back"),
    ("q", "Back, or quit"),
];
const SHOWN_COMMAND_CHARS: usize = 32;
const PAGE_ROWS: isize = 10;

#[derive(Debug)]
pub(super) enum Action {
    Quit,
    Attach(SessionId),
    Jump(SessionId),
    Kill(Vec<SessionId>),
    /// One agent, or all.
    Pause(Option<String>),
    Resume(Option<String>),
    Stop(Option<String>, Option<PersonsReason>),
    Answer(String, Reply, Option<PersonsReason>),
    Revoke(String),
    /// Of the change with this id.
    Diff(String),
    Undo(String),
}

#[derive(Default)]
pub(super) enum Page {
    #[default]
    List,
    Question(Box<Answering>),
    Grants(Vec<Grant>),
    /// Newest first.
    Decisions(Vec<Decision>),
    /// Of this agent. The row that is selected is kept by its id, since new ones come in on top.
    Changes(Option<String>, String),
    Keys,
}

/// A stop whose reason is being typed.
pub(super) struct Stopping {
    /// None for all agents.
    pub(super) label: Option<String>,
    pub(super) reason: String,
}

#[derive(Default)]
pub(super) struct View {
    pub(super) page: Page,
    pub(super) items: Vec<Item>,
    /// The selected row of the list, and that of the other pages.
    pub(super) selected: usize,
    pub(super) row: usize,
    /// Until the person has chosen a row, the most urgent one is selected.
    has_chosen: bool,
    /// The bottom line, until the next key.
    pub(super) message: Option<String>,
    /// What `y` would do.
    unconfirmed: Option<Action>,
    pub(super) stopping: Option<Stopping>,
}

impl View {
    pub(super) fn set_items(&mut self, items: Vec<Item>) {
        let chosen = self.item().filter(|_| self.has_chosen);
        let kept = items.iter().position(|item| Some(item) == chosen);
        let nearest = self.selected.min(items.len().saturating_sub(1));
        self.selected = kept.unwrap_or(nearest);
        self.items = items;
    }

    /// The selection stays on its record while new ones come in, unless it is on the newest.
    pub(super) fn set_decisions(&mut self, newest: Vec<Decision>) {
        let chosen = self.decision().filter(|_| self.row > 0).map(key_of);
        let kept = chosen.and_then(|key| newest.iter().position(|it| key_of(it) == key));
        self.row = kept.unwrap_or(self.row.min(newest.len().saturating_sub(1)));
        self.page = Page::Decisions(newest);
    }

    /// The selected record, on the page of decisions.
    pub(super) fn decision(&self) -> Option<&Decision> {
        match &self.page {
            Page::Decisions(all) => all.get(self.row),
            _ => None,
        }
    }

    pub(super) fn open_question(&mut self, id: &str, facts: &Facts) {
        match facts.question(id) {
            Some(open) => self.page = Page::Question(Box::new(Answering::new(open.clone()))),
            None => {
                self.message = Some(format!(
                    "Question {} is no longer open: it was answered or withdrawn, or has expired",
                    excerpt(id)
                ))
            }
        }
    }

    /// Never in place of what a `y` would confirm.
    pub(super) fn report(&mut self, message: String) {
        if self.unconfirmed.is_none() && !message.is_empty() {
            self.message = Some(message);
        }
    }

    pub(super) fn item(&self) -> Option<&Item> {
        self.items.get(self.selected)
    }

    pub(super) fn press(&mut self, key: Key, facts: &Facts) -> Option<Action> {
        self.message = None;
        if let Some(action) = self.unconfirmed.take() {
            return (key == Key::Char('y')).then_some(action);
        }
        if let Some(mut stop) = self.stopping.take() {
            if key == Key::Char('\n') {
                return Some(Action::Stop(
                    stop.label,
                    PersonsReason::from(stop.reason).unless_blank(),
                ));
            }
            edit(&mut stop.reason, key, PersonsReason::MAX_CHARS);
            self.stopping = (!matches!(key, Key::Esc | Key::Ctrl('c'))).then_some(stop);
            return None;
        }
        match (&mut self.page, key) {
            (_, Key::Ctrl('c')) | (Page::List, Key::Char('q')) => return Some(Action::Quit),
            (_, Key::Esc) => self.page = Page::List,
            // Also when it has closed meanwhile: the rest of a word must not act as keys of the list.
            (Page::Question(answering), _) => {
                let (reply, reason) = answering.press(key)?;
                let answer = Action::Answer(answering.question.id.clone(), reply, reason);
                self.page = Page::List;
                return Some(answer);
            }
            (_, Key::Char('q')) => self.page = Page::List,
            (_, Key::Char('g')) => (self.page, self.row) = (Page::Grants(Vec::new()), 0),
            (_, Key::Char('d')) => (self.page, self.row) = (Page::Decisions(Vec::new()), 0),
            (_, Key::Char('?')) => self.page = Page::Keys,
            (_, Key::Up | Key::Char('k')) => self.step(-1, facts),
            (_, Key::Down | Key::Char('j')) => self.step(1, facts),
            (_, Key::PageUp) => self.step(-PAGE_ROWS, facts),
            (_, Key::PageDown) => self.step(PAGE_ROWS, facts),
            (_, Key::Home | Key::Char('n')) => self.step(isize::MIN, facts),
            (_, Key::End) => self.step(isize::MAX, facts),
            (Page::Grants(grants), Key::Char('x')) => {
                let id = grants.get(self.row)?.id.clone();
                self.confirm(format!("Revoke {id}?"), Action::Revoke(id));
            }
            (Page::Changes(_, id), Key::Char(key @ ('\n' | 'v' | 'u'))) => {
                let change = facts.changes.iter().find(|it| it.about.id == *id)?;
                return self.act_on_change(change, key);
            }
            (Page::List, Key::Right | Key::Char('\t')) => {
                self.step_to_agent(self.selected + 1..self.items.len())
            }
            (Page::List, Key::Left | Key::BackTab) => self.step_to_agent((0..self.selected).rev()),
            (Page::List, Key::Char('S')) => self.begin_stop(None),
            (Page::List, Key::Char('P')) => return Some(Action::Pause(None)),
            (Page::List, Key::Char('R')) => {
                self.confirm("Resume all agents?".into(), Action::Resume(None))
            }
            (Page::List, Key::Char(key)) => return self.act_on(&self.item()?.clone(), key, facts),
            _ => {}
        }
        None
    }

    fn act_on_change(&mut self, change: &Listed, key: char) -> Option<Action> {
        let id = change.about.id.clone();
        if key != 'u' {
            return Some(Action::Diff(id));
        }
        let command = excerpt(&crate::text::clip(
            &change.about.command,
            SHOWN_COMMAND_CHARS,
        ));
        self.confirm(format!("Undo `{command}`?"), Action::Undo(id));
        None
    }

    fn step(&mut self, rows: isize, facts: &Facts) {
        if let Page::Changes(agent, id) = &mut self.page {
            let all = changes::of_agent(facts, agent.as_deref());
            let at = all.iter().position(|it| it.about.id == *id).unwrap_or(0);
            let next = all.get(at.saturating_add_signed(rows)).or(all.last());
            *id = next.map(|it| it.about.id.clone()).unwrap_or_default();
        }
        let (at, count) = match &self.page {
            Page::List => (&mut self.selected, self.items.len()),
            Page::Grants(grants) => (&mut self.row, grants.len()),
            Page::Decisions(decisions) => (&mut self.row, decisions.len()),
            Page::Question(_) | Page::Changes(..) | Page::Keys => return,
        };
        *at = at.saturating_add_signed(rows).min(count.saturating_sub(1));
        self.has_chosen = true;
    }

    fn step_to_agent(&mut self, mut places: impl Iterator<Item = usize>) {
        let next = places.find(|&at| matches!(self.items.get(at), Some(Item::Agent(_))));
        (self.selected, self.has_chosen) = (next.unwrap_or(self.selected), true);
    }

    fn begin_stop(&mut self, label: Option<String>) {
        self.stopping = Some(Stopping {
            label,
            reason: String::new(),
        });
    }

    fn act_on(&mut self, item: &Item, key: char, facts: &Facts) -> Option<Action> {
        match (key, item, agent_of(facts, item)) {
            ('\n', Item::Question(id), _) => self.open_question(id, facts),
            ('\n' | 'a', Item::Session(id), _) => return Some(Action::Attach(id.clone())),
            ('w', Item::Session(id), _) => return Some(Action::Jump(id.clone())),
            ('x', Item::Session(id), _) => {
                let name = facts
                    .sessions
                    .get(id)?
                    .about
                    .name
                    .as_deref()
                    .unwrap_or(id.as_str());
                self.confirm(format!("Kill {name}?"), Action::Kill(vec![id.clone()]));
            }
            ('x', Item::Agent(label), _) => {
                let own = facts
                    .sessions
                    .values()
                    .filter(|file| file.about.agent == *label && !file.status.is_ended());
                let ids: Vec<_> = own.map(|file| file.about.id.clone()).collect();
                self.confirm(
                    format!("Kill this agent's {} sessions and jobs?", ids.len()),
                    Action::Kill(ids),
                );
            }
            ('c', _, agent) => {
                let first = changes::of_agent(facts, agent.as_deref())
                    .first()
                    .map(|it| it.about.id.clone());
                self.page = Page::Changes(agent, first.unwrap_or_default());
            }
            ('v' | 'u', ..) => match changes::newest(facts, item) {
                Some(change) => return self.act_on_change(change, key),
                None => self.message = Some("It has changed no file".into()),
            },
            ('s', _, Some(label)) => self.begin_stop(Some(label)),
            ('s', _, None) => self.message = Some("This has no agent. S stops all".into()),
            ('p', _, Some(label)) => return Some(Action::Pause(Some(label))),
            ('r', _, Some(label)) => {
                self.confirm(format!("Resume {label}?"), Action::Resume(Some(label)))
            }
            ('p' | 'r', _, None) => self.message = Some("This has no agent. P pauses all".into()),
            ('\n' | 'a' | 'w' | 'x', ..) => self.message = Some("Select a session for that".into()),
            _ => {}
        }
        None
    }

    fn confirm(&mut self, question: String, action: Action) {
        self.message = Some(format!("{question}  y does it, any other key does not"));
        self.unconfirmed = Some(action);
    }
}
