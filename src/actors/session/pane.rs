//! A session's WezTerm pane: opening it, bringing it forward, and closing it with the session.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tracing::{Instrument, Span};

use super::{Message, Session, SessionActor};
use crate::actors::address::{Reply, blocking};
use crate::error::{Error, Result};
use crate::keeper::end_session;
use crate::keeper::protocol::Request;
use crate::state::{Kind, Pane};
use crate::wezterm::Instance;

/// WezTerm reports success even when it cannot run the viewer.
const VIEWER_PATIENCE: Duration = Duration::from_secs(5);
/// A job's host goes on to other jobs, so it is signalled only if it ignores the request.
const JOB_SIGNAL_DELAY: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct PaneState {
    /// Who waits for the pane that is being opened, and whether to activate it for them.
    waiting: Vec<(bool, Reply<Pane>, Span)>,
    /// What WezTerm said, and until when its viewer may take to connect.
    opened: Option<(Result<Pane>, Instant)>,
}

impl PaneState {
    pub(super) fn on_opened(&mut self, outcome: Result<Pane>) {
        self.opened = Some((outcome, Instant::now() + VIEWER_PATIENCE));
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.opened.as_ref().map(|(_, deadline)| *deadline)
    }
}

fn hand_over(pane: Pane, activate: bool, reply: Reply<Pane>, span: Span) {
    let work = async move {
        if activate {
            Instance::of(&pane).await?.activate(pane.id).await?;
        }
        Ok(pane)
    };
    tokio::spawn(async move { drop(reply.send(work.instrument(span).await)) });
}

impl SessionActor {
    pub(super) fn show(&self, activate: bool, reply: Reply<Pane>, session: &mut Session) {
        if let Some(pane) = session.status.pane.clone() {
            return hand_over(pane, activate, reply, Span::current());
        }
        if session.pane.waiting.is_empty() {
            let (wezterm, address) = (Arc::clone(&self.wezterm), self.handle.address.clone());
            let name = self
                .about
                .name
                .clone()
                .unwrap_or_else(|| self.about.id.to_string());
            let title = self
                .about
                .host
                .as_ref()
                .map_or(name.clone(), |host| format!("{name} on {host}"));
            let arguments = ["session-pane".into(), self.folder.path().into()];
            let open = async move {
                address.tell(Message::PaneOpened(
                    wezterm.open_tab(&title, &arguments).await,
                ))
            };
            tokio::spawn(open.in_current_span());
        }
        session
            .pane
            .waiting
            .push((activate, reply, Span::current()));
    }

    pub(super) fn serve_pane(&self, session: &mut Session) {
        let outcome = match (&session.pane.opened, &session.status.pane) {
            (None, _) => return,
            (Some((Err(error), _)), _) => Err(error.clone()),
            (Some(_), Some(pane)) => Ok(pane.clone()),
            _ if session.status.is_ended() => Err(self.context(session).ended()),
            (Some((_, deadline)), None) if *deadline > Instant::now() => return,
            (Some((Ok(pane), _)), None) => {
                let (wezterm, address, pane) = (
                    Arc::clone(&self.wezterm),
                    self.handle.address.clone(),
                    pane.clone(),
                );
                tokio::spawn(async move {
                    address.tell(Message::PaneOpened(Err(wezterm.give_up_on(&pane).await)))
                });
                return session.pane.opened = None;
            }
        };
        for (activate, reply, span) in std::mem::take(&mut session.pane).waiting {
            match outcome.clone() {
                Ok(pane) => hand_over(pane, activate, reply, span),
                Err(error) => drop(reply.send(Err(error))),
            }
        }
    }

    pub(super) fn kill(&self, reply: Reply<()>, session: &Session) {
        if let Some(refusal) = &session.refusal {
            return drop(reply.send(Err(refusal.clone())));
        }
        let asked = session
            .link
            .as_ref()
            .is_some_and(|link| self.about.kind == Kind::Job && link.send(&Request::Kill).is_ok());
        let delay = if asked {
            JOB_SIGNAL_DELAY
        } else {
            Duration::ZERO
        };
        let pane = session.status.pane.clone();
        let (folder, handle) = (self.folder.clone(), self.handle.clone());
        let work = async move {
            blocking(move || {
                end_session(&folder, delay)
                    .map_err(|cause| Error::system("end the session", &cause))
            })
            .await?;
            // The viewer exits by itself and takes its pane along, unless it is stopped.
            if let Some(pane) = pane
                && let Ok(wezterm) = Instance::of(&pane).await
            {
                let _ = wezterm.kill(pane.id).await;
            }
            // Once this is answered, the actor has probe the end too.
            let _ = handle.fresh_context().await;
            Ok(())
        };
        tokio::spawn(async move { drop(reply.send(work.await)) }.in_current_span());
    }

    /// A job's processes have no terminal to hang up when their host dies.
    pub(super) fn clear_orphans(&self) {
        let folder = self.folder.clone();
        if self.about.kind == Kind::Job {
            tokio::task::spawn_blocking(move || end_session(&folder, JOB_SIGNAL_DELAY));
        }
    }
}
