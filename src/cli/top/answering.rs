//! A question on the screen. It is approved by typing a whole word, once all of it has been in sight,
//! so that no stray key can do it.

use std::time::Duration;

use ratatui::termion::event::Key;
use unicode_width::UnicodeWidthChar;

use super::typed::edit;
use crate::clock::Moment;
use crate::reason::PersonsReason;
use crate::store::questions::{OpenQuestion, Reply};
use crate::text::inert_lines;

const DENY: &str = "deny";
const MAX_TYPED_CHARS: usize = DENY.len() + 1 + PersonsReason::MAX_CHARS;
/// The listed deadline and the server's own differ by less.
const CLOCK_SLACK: Duration = Duration::from_millis(100);

pub(super) struct Answering {
    pub(super) question: OpenQuestion,
    pub(super) typed: String,
    /// The text, cut to the screen's width.
    lines: Vec<String>,
    size: (usize, usize),
    first_shown: usize,
    /// How many lines, from the first on, have been on the screen.
    seen: usize,
    /// What became of it, once it is no longer open.
    fate: Option<&'static str>,
}

impl Answering {
    pub(super) fn new(question: OpenQuestion) -> Self {
        Self {
            question,
            typed: String::new(),
            lines: Vec::new(),
            size: (0, 0),
            first_shown: 0,
            seen: 0,
            fate: None,
        }
    }

    /// Takes the question as it is listed now, and says what became of it if it is not.
    pub(super) fn follow(&mut self, listed: Option<&OpenQuestion>) -> Option<&'static str> {
        if let Some(listed) = listed {
            (self.question.expires_at, self.fate) = (listed.expires_at, None);
            return None;
        }
        Some(
            self.fate
                .get_or_insert(if self.question.expires_at <= Moment::now() + CLOCK_SLACK {
                    "This question has expired, since nobody answered it in time."
                } else {
                    "This question was answered elsewhere, or withdrawn."
                }),
        )
    }

    /// What follows `deny` and a space.
    pub(super) fn typed_reason(&self) -> Option<&str> {
        self.typed.strip_prefix(DENY)?.strip_prefix(' ')
    }

    /// The lines to draw now, which then count as seen.
    pub(super) fn show(&mut self, width: usize, height: usize) -> &[String] {
        if std::mem::replace(&mut self.size, (width, height)).0 != width {
            self.lines = wrap(&self.question.text, width);
            (self.first_shown, self.seen) = (0, 0);
        }
        // Keys that arrive between two frames cannot scroll past lines that were never drawn.
        let last_page = self.lines.len().saturating_sub(height);
        self.first_shown = self.first_shown.min(last_page).min(self.seen);
        let end = (self.first_shown + height).min(self.lines.len());
        self.seen = self.seen.max(end);
        &self.lines[self.first_shown..end]
    }

    pub(super) fn unseen_lines(&self) -> usize {
        self.lines.len() - self.seen
    }

    pub(super) fn offers(&self) -> impl Iterator<Item = (&'static str, Reply)> {
        let is_read = self.seen > 0 && self.unseen_lines() == 0;
        [
            (is_read, ("once", Reply::Once)),
            (
                is_read && self.question.offers_always,
                ("always", Reply::Always),
            ),
            (
                is_read && self.question.offers_remember,
                ("remember", Reply::Remember),
            ),
            (true, (DENY, Reply::Deny)),
        ]
        .into_iter()
        .filter_map(|(is_offered, offer)| is_offered.then_some(offer))
    }

    pub(super) fn press(&mut self, key: Key) -> Option<(Reply, Option<PersonsReason>)> {
        let page = self.size.1;
        match key {
            Key::Char('\n') => {
                let reason = self
                    .typed_reason()
                    .map(|text| PersonsReason::from(text.to_owned()));
                let typed = std::mem::take(&mut self.typed);
                if let Some(reason) = reason {
                    return Some((Reply::Deny, reason.unless_blank()));
                }
                return self
                    .offers()
                    .find(|(word, _)| *word == typed)
                    .map(|(_, reply)| (reply, None));
            }
            Key::Down => self.first_shown += 1,
            Key::Up => self.first_shown = self.first_shown.saturating_sub(1),
            Key::PageDown => self.first_shown += page,
            Key::Char(' ') if !self.typed.starts_with(DENY) => self.first_shown += page,
            Key::PageUp => self.first_shown = self.first_shown.saturating_sub(page),
            key => edit(&mut self.typed, key, MAX_TYPED_CHARS),
        }
        None
    }
}

/// `text`, made inert, in lines of at most `width` columns. No character is left out.
pub(super) fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for line in inert_lines(text.trim_end())
        .replace('\t', "    ")
        .split('\n')
    {
        let (mut piece, mut used) = (String::new(), 0);
        for c in line.chars() {
            let columns = c.width().unwrap_or(0);
            if used + columns > width {
                lines.push(std::mem::take(&mut piece));
                used = 0;
            }
            piece.push(c);
            used += columns;
        }
        lines.push(piece);
    }
    lines
}
