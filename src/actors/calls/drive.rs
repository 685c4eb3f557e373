//! The tools that work in a session that exists.

use std::time::Duration;

use serde::Serialize;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::Instrument;

use super::Terminals;
use crate::actors::adopted::CAPTURE_NOTE;
use crate::actors::call::Call;
use crate::actors::session::{Goal, Keystrokes, Output, Reading, SessionHandle, Wait, type_into};
use crate::actors::supervisor::Target;
use crate::error::{Code, Result};
use crate::keeper::protocol::Screen;
use crate::output::Pattern;
use crate::state::{ReportedStatus, SessionId};

/// `wait_for`, `wait_s` and `max_bytes`.
#[derive(Clone)]
pub(crate) struct Waiting {
    pub(crate) pattern: Option<Pattern>,
    pub(crate) time: Option<Duration>,
    pub(crate) max_bytes: usize,
}

impl Waiting {
    fn is_asked(&self) -> bool {
        self.pattern.is_some() || self.time.is_some()
    }

    fn until(self, goal: Goal, until: Instant) -> Wait {
        Wait {
            goal,
            until,
            pattern: self.pattern,
            max_bytes: self.max_bytes,
        }
    }

    pub(super) fn for_command(self, call: &Call) -> Wait {
        let until = call.within(self.time);
        self.until(Goal::Command(call.cancel.clone()), until)
    }

    /// Reads do not wait unless asked.
    fn end(&self, call: &Call) -> Instant {
        if self.is_asked() {
            call.within(self.time)
        } else {
            Instant::now()
        }
    }
}

#[derive(Serialize)]
pub(crate) struct Sent {
    ok: bool,
    #[serde(flatten)]
    output: Option<Output>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
}

#[derive(Serialize)]
pub(crate) struct ScreenResult {
    #[serde(flatten)]
    screen: Screen,
    status: ReportedStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
}

#[derive(Serialize)]
pub(crate) struct Woken {
    session_id: SessionId,
    status: ReportedStatus,
    exit_code: Option<i32>,
    matched: bool,
}

/// A cancelled call's result is thrown away, so its wait must be dropped before it moves a cursor.
async fn unless_cancelled<T>(call: &Call, wait: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome = call.cancel.run_until_cancelled(wait).await;
    outcome.unwrap_or_else(|| Err(Code::Declined.because("the call was cancelled")))
}

impl Terminals {
    pub(crate) async fn run_command(
        &self,
        call: &Call,
        id: &str,
        command: String,
        timeout: Option<Duration>,
        waiting: Waiting,
    ) -> Result<Output> {
        let session = self.hosted(id).await?;
        let context = session.context_for_command(call).await?;
        if context.status.current().is_some() {
            return Err(context.status.busy());
        }
        let cleared = self.gate.clear(call, context.propose(command)?).await?;
        let timeout = timeout.filter(|timeout| !timeout.is_zero());
        session
            .run(
                &cleared,
                timeout,
                context.status.run_number(),
                Some(waiting.for_command(call)),
            )
            .await
    }

    pub(crate) async fn send_input(
        &self,
        call: &Call,
        id: &str,
        keys: Keystrokes,
        waiting: Waiting,
    ) -> Result<Sent> {
        const UNFINISHED: &str = "the command is not complete, so nothing has run: send the rest and a newline, or C-c to discard it";
        let (mut output, mut note) = (None, None);
        match self.locate(id, false).await? {
            Target::Hosted(session) => {
                let input = keys.text(session.context().await?.status.application_keys);
                let (typed, is_unfinished) = type_into(&self.gate, call, &session, input).await?;
                note = is_unfinished.then_some(UNFINISHED);
                if waiting.is_asked() {
                    let until = if is_unfinished && typed.run.is_none() {
                        Instant::now()
                    } else {
                        waiting.end(call)
                    };
                    let output = output.insert(
                        unless_cancelled(
                            call,
                            session.wait(waiting.until(Goal::Typed(typed), until)),
                        )
                        .await?,
                    );
                    note.take()
                        .into_iter()
                        .for_each(|note| output.add_note(note));
                }
            }
            Target::Adopted(pane) => {
                let before = pane.send(&self.gate, call, keys.text(false)).await?;
                if waiting.is_asked() {
                    output = Some(
                        pane.read(
                            &Reading::default(),
                            waiting.pattern.as_ref(),
                            waiting.end(call),
                            &before,
                            waiting.max_bytes,
                        )
                        .await?,
                    );
                }
            }
        }
        Ok(Sent {
            ok: true,
            output,
            note,
        })
    }

    pub(crate) async fn read_output(
        &self,
        call: &Call,
        id: &str,
        reading: Reading,
        waiting: Waiting,
    ) -> Result<Output> {
        let (target, until) = (self.locate(id, false).await?, waiting.end(call));
        let read = async {
            match target {
                Target::Hosted(session) => {
                    session
                        .wait(waiting.until(Goal::Read(reading), until))
                        .await
                }
                Target::Adopted(pane) => {
                    pane.read(
                        &reading,
                        waiting.pattern.as_ref(),
                        until,
                        "",
                        waiting.max_bytes,
                    )
                    .await
                }
            }
        };
        unless_cancelled(call, read).await
    }

    pub(crate) async fn read_screen(&self, id: &str) -> Result<ScreenResult> {
        match self.locate(id, false).await? {
            Target::Hosted(session) => {
                session.context().await?.with_terminal()?;
                let (screen, context) = session.screen().await?;
                Ok(ScreenResult {
                    screen,
                    status: context.status.reported(context.about.kind).0,
                    note: None,
                })
            }
            Target::Adopted(pane) => Ok(ScreenResult {
                screen: pane.screen().await?,
                status: ReportedStatus::Idle,
                note: Some(CAPTURE_NOTE),
            }),
        }
    }

    /// Waits for the first, and then looks once more at all, so that the answer has every one that is ready.
    pub(crate) async fn wait_any(
        &self,
        call: &Call,
        ids: &[String],
        waiting: Waiting,
    ) -> Result<Vec<Woken>> {
        let mut sessions: Vec<SessionHandle> = Vec::new();
        for id in ids {
            let session = self.hosted(id).await?;
            if sessions.iter().all(|other| other.id != session.id) {
                sessions.push(session);
            }
        }
        let peek_all = |until, is_final| {
            let peek = |(index, session): (usize, SessionHandle)| {
                let wait = waiting.clone().until(Goal::Peek { is_final }, until);
                async move { (index, session.wait(wait).await) }.in_current_span()
            };
            sessions
                .iter()
                .cloned()
                .enumerate()
                .map(peek)
                .collect::<JoinSet<_>>()
        };
        let mut waits = peek_all(call.within(waiting.time), false);
        let first = unless_cancelled(call, async {
            Ok(waits.join_next().await.and_then(Result::ok))
        })
        .await?;
        drop(waits);
        let mut peeked = peek_all(Instant::now(), true).join_all().await;
        // The second look may have been cut short before a match that the first one found.
        if let Some((index, Ok(output))) = first.filter(|(_, output)| {
            output
                .as_ref()
                .is_ok_and(|output| output.matched == Some(true))
        }) {
            peeked.retain(|(other, _)| *other != index);
            peeked.push((index, Ok(output)));
        }
        peeked.sort_by_key(|(index, _)| *index);
        let mut woken = Vec::new();
        for (index, output) in peeked {
            let session_id = sessions[index].id.clone();
            let output = output.map_err(|error| {
                error
                    .code
                    .because(format!("session {session_id}: {}", error.message))
            })?;
            let Output {
                status,
                exit_code,
                matched,
                is_settled,
                ..
            } = output;
            woken.extend(is_settled.then(|| Woken {
                session_id,
                status,
                exit_code,
                matched: matched == Some(true),
            }));
        }
        Ok(woken)
    }

    /// An adopted pane is let go of, and stays open.
    pub(crate) async fn kill_session(&self, id: &str) -> Result<()> {
        match self.locate(id, false).await? {
            Target::Hosted(session) => {
                // A host that does not answer is no reason not to end it.
                match session.context().await {
                    Err(error) if error.code != Code::Internal => Err(error),
                    _ => session.kill().await,
                }
            }
            Target::Adopted(pane) => {
                self.supervisor.release(pane.about.id.clone());
                Ok(())
            }
        }
    }
}
