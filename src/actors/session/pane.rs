//! A session's WezTerm pane, and the opening of it.

use std::sync::{Arc, OnceLock};

use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, Span};

use super::handle::Message;
use super::shared::Shared;
use crate::actors::address::Reply;
use crate::clock::patience;
use crate::error::Result;
use crate::store::{Kind, Pane};
use crate::wezterm::{Caption, Turn, VIEWER_PATIENCE, shown_in};

struct Asker {
    reply: Reply<Pane>,
    span: Span,
}

#[derive(Default)]
enum State {
    /// The status says whether there is a pane.
    #[default]
    Settled,
    AskingWezterm {
        _task: AbortOnDropHandle<()>,
    },
    AwaitingViewer(Pane, Instant),
}

#[derive(Default)]
pub(super) struct SessionPane {
    state: State,
    askers: Vec<Asker>,
    /// Taken by the task that opens the tab, and given up with the answer.
    turn: Arc<OnceLock<Turn>>,
}

impl SessionPane {
    pub(super) fn show(&mut self, reply: Reply<Pane>) {
        self.askers.push(Asker {
            reply,
            span: Span::current(),
        });
    }

    pub(super) fn on_opened(&mut self, outcome: Result<Pane>) {
        match outcome {
            Ok(pane) => {
                self.state = State::AwaitingViewer(pane, Instant::now() + patience(VIEWER_PATIENCE))
            }
            Err(error) => self.answer(&Err(error)),
        }
    }

    pub(super) fn alarm(&self) -> Option<Instant> {
        match self.state {
            State::AwaitingViewer(_, until) => Some(until),
            _ => None,
        }
    }

    pub(super) fn advance(&mut self, shared: &Shared) {
        let Some(first) = self.askers.first() else {
            return;
        };
        if let Some(refusal) = shared.keeper.refusal() {
            return self.answer(&Err(refusal.clone()));
        }
        let (view, wezterm, span) = (
            &shared.view,
            shared.services.wezterm.clone(),
            first.span.clone(),
        );
        let ask = |work| State::AskingWezterm { _task: work };
        self.state = match (&self.state, &view.status.pane, view.check_terminal()) {
            (State::AskingWezterm { .. }, ..) => return,
            (State::AwaitingViewer(pane, _), ..) if view.info.kind == Kind::Job => {
                return self.answer(&Ok(pane.clone()));
            }
            _ if view.info.kind == Kind::Job => {
                let open = async move {
                    Message::PaneOpened(wezterm.open_jobs_pane().await.map(|feed| feed.pane))
                };
                ask(shared.address.tell_later(open.instrument(span)))
            }
            _ if !shared.keeper.is_established() => return,
            (_, _, Err(ended)) => return self.answer(&Err(ended)),
            (_, Some(pane), _) => return self.answer(&Ok(pane.clone())),
            (State::AwaitingViewer(_, until), ..) if *until > Instant::now() => return,
            (State::AwaitingViewer(pane, _), ..) => {
                let pane = pane.clone();
                ask(shared.address.tell_later(async move {
                    Message::PaneOpened(Err(wezterm.give_up_on(pane).await))
                }))
            }
            (State::Settled, ..) => {
                let caption = Caption::of_session(&view.info, &view.status);
                let (folder, turn) = (shared.folder.clone(), Arc::clone(&self.turn));
                let open = async move {
                    let _ = turn.set(Turn::take(&folder).await);
                    Message::PaneOpened(match shown_in(&folder).await {
                        Some(pane) => Ok(pane),
                        None => wezterm.open_tab(folder, caption).await,
                    })
                };
                ask(shared.address.tell_later(open.instrument(span)))
            }
        };
    }

    fn answer(&mut self, outcome: &Result<Pane>) {
        for asker in std::mem::take(self).askers {
            let _ = asker.reply.send(outcome.clone());
        }
    }
}
