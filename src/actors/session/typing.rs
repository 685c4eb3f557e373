//! Typed input. At a prompt each command is judged and then run as `run_command` would; while a
//! program runs, the input goes to that.

use std::time::Duration;

use tokio::time::timeout_at;

use super::handle::earlier_input;
use super::line::Entered;
use super::wait::Typed;
use super::{Context, SessionHandle};
use crate::actors::authorizer::Authorizer;
use crate::actors::call::Call;
use crate::actors::policy::{Proposal, ProposalKind};
use crate::error::{Code, Result};
use crate::keeper::protocol::Answer;
use crate::policy::is_shell;
use crate::text::excerpt;

/// After starting a command, the input behind it is kept back this long to see whom it is for: the
/// next prompt, or the command. After that it is typed ahead, and comes back if it stays unread.
const SETTLE_TIME: Duration = Duration::from_millis(500);

struct Typist<'a> {
    gate: &'a Authorizer,
    call: &'a Call,
    session: &'a SessionHandle,
    /// What is still to be typed.
    rest: String,
    typed: Typed,
    commands_run: usize,
    is_unfinished: bool,
}

/// Returns where the input went, and whether it leaves a command unfinished at the prompt.
pub(in crate::actors) async fn type_into(
    gate: &Authorizer,
    call: &Call,
    session: &SessionHandle,
    input: &str,
) -> Result<(Typed, bool)> {
    let _turn = timeout_at(call.deadline, session.turn.lock())
        .await
        .map_err(|_| earlier_input())?;
    let whole = input.to_owned();
    let rest = session.with_line(move |line| line.resume(whole)).await?;
    let mut typist = Typist {
        gate,
        call,
        session,
        rest,
        typed: Typed::default(),
        commands_run: 0,
        is_unfinished: false,
    };
    match typist.type_all().await {
        Ok(()) => Ok((typist.typed, typist.is_unfinished)),
        Err(mut error) => {
            if error.code == Code::ConfirmPending {
                let (input, rest) = (input.to_owned(), typist.rest);
                session
                    .with_line(move |line| line.suspend(input, rest))
                    .await?;
            } else if typist.commands_run > 0 {
                error.message += &format!(
                    ". {} earlier command(s) of this input did run; the rest was discarded",
                    typist.commands_run
                );
            }
            Err(error)
        }
    }
}

/// Input that a program left unread is typed again at the prompt, where it is judged.
pub(super) async fn type_unread(gate: Authorizer, session: SessionHandle, text: String) {
    let call = Call::own("typed ahead", gate.config.max_wait, None);
    let refusal = type_into(&gate, &call, &session, &text).await.err();
    session.retyped(refusal.map(|error| {
        format!(
            "input that was typed ahead (`{}`) did not run: {error}",
            excerpt(&text)
        )
    }));
}

impl Typist<'_> {
    async fn type_all(&mut self) -> Result<()> {
        loop {
            let context = self.session.started_context(self.call).await?;
            let status = &context.status;
            if let Some(run) = status
                .run
                .as_ref()
                .filter(|run| self.typed.from.is_none() && Some(run.number) == self.typed.run)
            {
                self.typed.from = run.start.map(|start| (start, run.earlier_output_end));
            }
            match status.current() {
                _ if self.rest.is_empty() => {}
                None => self.at_prompt(&context).await?,
                // The command is over, but for being stopped or handing back its input.
                Some(run) if run.end.is_some() => self.settle().await?,
                Some(run) => {
                    self.for_program(&context, run.number, run.command.is_none())
                        .await?
                }
            }
            if self.rest.is_empty() {
                if self.typed.run.is_none() {
                    self.typed.from = Some((status.ends[0], status.output_end));
                }
                return Ok(());
            }
        }
    }

    async fn settle(&self) -> Result<()> {
        if self.call.deadline.elapsed() > Duration::ZERO {
            return Err(Code::Busy.because(
                "the session did not get ready for the rest of the input in time. Send it again",
            ));
        }
        self.session
            .settle(self.call.within(Some(SETTLE_TIME)))
            .await
            .map(drop)
    }

    async fn at_prompt(&mut self, context: &Context) -> Result<()> {
        let input = std::mem::take(&mut self.rest);
        let (proposal, rest) = match self
            .session
            .with_line(move |line| line.type_at_prompt(&input))
            .await??
        {
            Entered::Nothing { is_unfinished } => {
                self.is_unfinished = is_unfinished;
                return Ok(());
            }
            Entered::Command { text, rest } => (context.propose(text)?, rest),
            // Leaving is open to any profile, as kill_session is.
            Entered::Exit => (
                Proposal {
                    kind: ProposalKind::NestedInput,
                    ..context.propose("exit".into())?
                },
                String::new(),
            ),
        };
        // Should the person not answer in time, this is what the repeated call goes on with.
        self.rest = format!("{}\r{rest}", proposal.text);
        let cleared = self.gate.clear(self.call, proposal).await?;
        let after = context.status.run_number();
        self.session.run(&cleared, None, after, None).await?;
        (self.rest, self.typed.run) = (rest, Some(after + 1));
        self.commands_run += 1;
        if self.rest.is_empty() {
            Ok(())
        } else {
            self.settle().await
        }
    }

    async fn for_program(&mut self, context: &Context, run: u64, is_persons: bool) -> Result<()> {
        let (status, input) = (&context.status, self.rest.clone());
        let (lines, unfinished) = self
            .session
            .with_line(move |line| line.preview(run, &input))
            .await?;
        // Only one plain line that a program is waiting for is sure not to be left to a shell that starts later.
        let is_one_line = !self
            .rest
            .strip_suffix('\r')
            .unwrap_or(&self.rest)
            .contains(char::is_control);
        let may_reach_shell = !is_one_line
            || status.waiting.is_none()
            || status.foreground.as_deref().is_none_or(is_shell);
        let judged = if is_persons {
            Some((
                ProposalKind::PersonsProgram,
                format!("{lines}{unfinished}{}", special_keys(&self.rest)),
            ))
        } else {
            (may_reach_shell && !lines.is_empty()).then_some((ProposalKind::NestedInput, lines))
        };
        if let Some((kind, text)) = judged {
            self.gate
                .clear(
                    self.call,
                    Proposal {
                        kind,
                        is_secret: status.secret,
                        ..context.propose(text)?
                    },
                )
                .await?;
        }
        let (Answer::Written { at, echoed }, status) =
            self.session.input(self.rest.clone(), run).await?
        else {
            return self.settle().await;
        };
        self.session
            .with_line(move |line| line.track(run, unfinished))
            .await?;
        let sent = std::mem::take(&mut self.rest);
        if self.typed.run.is_none() {
            self.typed.from = Some((at, status.output_end));
        }
        (self.typed.run, self.typed.echo) = (Some(run), if echoed { sent } else { String::new() });
        Ok(())
    }
}

/// The keys that leave no text behind, which the person has to see too.
pub(in crate::actors) fn special_keys(input: &str) -> String {
    let has_special = input.contains(|key: char| key.is_control() && !matches!(key, '\r' | '\t'));
    if has_special {
        format!("\n# as keys: {input}")
    } else {
        String::new()
    }
}
