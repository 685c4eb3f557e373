//! Putting a question to the person: in the client, in a dialog or in a terminal.

use std::sync::Arc;

use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::actor::{ConfirmActor, LOOK_TIME};
use super::handle::Message;
use super::question::{Question, Ruling, State};
use crate::approval::{Answer, Elicitation, zenity};
use crate::background::blocking;
use crate::config::ConfirmMethod;
use crate::random;
use crate::store::{StateFolder, questions};

const NO_TOP: &str = "no terminal is watching (the person can open `mcp-wezterm top`)";

impl ConfirmActor {
    pub(super) fn open(&self, question: &mut Question) {
        if question.opened.is_none() {
            question.expires = Instant::now() + self.timeout;
            question.note_queue_time();
        }
        question.opened = Some(Instant::now());
        let (prompt, address) = (Arc::clone(&question.prompt), self.address.clone());
        let ask_client = match (question.methods.front(), &question.elicitation) {
            (None, _) => return question.try_next_method("CONFIRM_METHOD is empty".into()),
            (Some(ConfirmMethod::Terminal), _) => return self.open_in_terminal(question),
            (Some(ConfirmMethod::Zenity), _) => None,
            (_, Elicitation::Request(ask)) => Some(Arc::clone(ask)),
            (_, Elicitation::Unsupported) => {
                return question.try_next_method(
                    "the client does not support elicitation (use one that does, or zenity)".into(),
                );
            }
            (_, Elicitation::Retry { .. }) => {
                let id = random::secret();
                let _ = question
                    .callers
                    .pop_back()
                    .map(|caller| caller.reply.send(Ok(Ruling::AskByRetry(id.clone()))));
                return question.state = State::AwaitsRetry(id);
            }
        };
        let (state, agent) = (self.state.clone(), self.agent.label());
        let task = tokio::spawn(async move {
            let answer = match ask_client {
                Some(client) => client.ask(Arc::clone(&prompt)).await,
                None => {
                    let _turn = dialog_turn(&state).await;
                    address.tell(Message::Shown(Arc::clone(&prompt)));
                    zenity::ask(&prompt, agent.as_deref()).await
                }
            };
            address.tell(Message::Answered(prompt, answer));
        });
        question.state = State::Open {
            _task: AbortOnDropHandle::new(task),
        };
    }

    /// The question is listed anyway, so this only makes sure that somebody is looking. It stays
    /// open if they then leave.
    fn open_in_terminal(&self, question: &mut Question) {
        if let Some(obstacle) = question.listing_failure.clone() {
            return question.try_next_method(obstacle);
        }
        let (state, prompt) = (self.state.clone(), Arc::clone(&question.prompt));
        let look = async move {
            if blocking(move || Ok(questions::is_watched(&state))).await == Ok(true) {
                std::future::pending::<()>().await;
            }
            Message::Answered(prompt, Answer::Unavailable(NO_TOP.into()))
        };
        question.state = State::Open {
            _task: self.address.tell_later(look),
        };
    }
}

/// Waits until no other server shows a dialog. Two dialogs would lie on each other, and a double
/// click would answer both.
async fn dialog_turn(state: &StateFolder) -> Option<std::fs::File> {
    loop {
        let state = state.clone();
        match blocking(move || Ok(questions::take_dialog(&state))).await {
            Ok(Ok(None)) => tokio::time::sleep(LOOK_TIME).await,
            taken => return taken.ok()?.ok()?,
        }
    }
}
