//! Carrying the sandbox's questions to the driver, and its answers back.

use super::state::Session;
use crate::keeper::protocol::Event;
use crate::sandbox::Questions;

impl Session {
    pub(super) fn questions(&self) -> Option<&Questions> {
        Some(self.shell.sandbox.as_ref()?.questions())
    }

    pub(super) fn with_questions(&self, act: impl FnOnce(&Questions)) {
        if let Some(questions) = self.questions() {
            act(questions);
        }
    }

    pub(super) fn pass_on_questions(&mut self) {
        if !self.clients.has_driver() {
            self.with_questions(|questions| questions.set_server(false));
        }
        let notices = self.questions().map(Questions::take_notices);
        for notice in notices.into_iter().flatten() {
            self.clients.tell_driver(&Event::Question(notice));
        }
    }
}
