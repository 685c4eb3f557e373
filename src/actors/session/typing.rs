//! One piece of typed input on its way. At a prompt each command in it is judged and then run as
//! `run_command` would; while a program runs, the input goes to that.

use super::line::{Entered, Line};
use super::view::SessionView;
use super::wait::{Origin, Typed};
use crate::approval::proposal::{Proposal, ProposalKind};
use crate::error::{Code, Error, Result};
use crate::keeper::protocol::InputOptions;
use crate::policy::is_shell;
use crate::store::{Run, Status};

#[derive(Default)]
pub(crate) struct Typing {
    whole: String,
    /// What is still to be typed.
    rest: String,
    /// What will be left once the command that is being judged has started.
    after_command: String,
    typed: Typed,
    commands_run: usize,
    pub(crate) options: InputOptions,
    /// Whether it leaves a command unfinished at the prompt.
    pub(crate) is_unfinished: bool,
}

/// What the actor is to do next for a piece of input.
pub(crate) enum Next {
    Done,
    /// Wait until it is clear whom the rest is for.
    Settle,
    /// Authorize this and run it, and then call [`Typing::started`].
    Run(Proposal),
    /// Authorize this, if any, and write [`Typing::rest`] to the command with this number. Then
    /// call [`Typing::written`].
    Write(Option<Proposal>, u64),
}

impl Typing {
    pub(crate) fn new(input: String, options: InputOptions, line: &mut Line) -> Self {
        Self {
            options,
            rest: line.resume(input.clone()),
            whole: input,
            ..Self::default()
        }
    }

    pub(crate) fn rest(&self) -> &str {
        &self.rest
    }

    pub(crate) fn next(&mut self, line: &mut Line, view: &SessionView) -> Result<Next> {
        let status = &view.status;
        let own_run = status
            .run
            .as_ref()
            .filter(|run| Some(run.number) == self.typed.run);
        self.typed.origin = self.typed.origin.or(own_run.and_then(Origin::of));
        match status.current() {
            None => self.at_prompt(line, view),
            // The command has ended, but is still being stopped, or is handing back unread input.
            Some(run) if run.end.is_some() => Ok(Next::Settle),
            Some(run) => Ok(Next::Write(self.for_program(run, line, view)?, run.number)),
        }
    }

    fn at_prompt(&mut self, line: &mut Line, view: &SessionView) -> Result<Next> {
        let (kind, text, rest) = match line.type_at_prompt(&std::mem::take(&mut self.rest))? {
            Entered::Nothing { is_unfinished } => {
                self.is_unfinished = is_unfinished;
                self.note_origin(view.status.ends[0], &view.status);
                return Ok(Next::Done);
            }
            Entered::Command { text, rest } => (ProposalKind::Command, text, rest),
            // Any profile may exit the shell, as any may call kill_session.
            Entered::Exit => (ProposalKind::NestedInput, "exit".into(), String::new()),
        };
        // Should the person not answer in time, this is what the repeated call goes on with.
        (self.rest, self.after_command) = (format!("{text}\r{rest}"), rest);
        Ok(Next::Run(Proposal {
            kind,
            ..view.propose(text)?
        }))
    }

    /// What has to be judged before the rest may go to `run`.
    fn for_program(&self, run: &Run, line: &Line, view: &SessionView) -> Result<Option<Proposal>> {
        let (status, (lines, unfinished)) = (&view.status, line.preview(run.number, &self.rest));
        // Input may be left for a shell that starts later, unless it is one plain line that a program is
        // waiting for.
        let is_one_line = !self
            .rest
            .strip_suffix('\r')
            .unwrap_or(&self.rest)
            .contains(char::is_control);
        let may_reach_shell = !is_one_line
            || status.waiting.is_none()
            || status.foreground.as_deref().is_none_or(is_shell);
        let (kind, text) = if run.command.is_none() {
            (
                ProposalKind::PersonsProgram,
                format!("{lines}{unfinished}{}", special_keys(&self.rest)),
            )
        } else if may_reach_shell && !lines.is_empty() {
            (ProposalKind::NestedInput, lines)
        } else {
            return Ok(None);
        };
        // Its verdict is recorded before the program has shown it. The keeper's record follows.
        let is_secret = status.secret || kind == ProposalKind::PersonsProgram;
        Ok(Some(Proposal {
            kind,
            is_secret,
            ..view.propose(text)?
        }))
    }

    fn note_origin(&mut self, start: u64, status: &Status) {
        if self.typed.run.is_none() {
            self.typed.origin = Some(Origin {
                start,
                earlier_end: status.output_end,
            });
        }
    }

    pub(crate) fn started(&mut self, run: u64) {
        (self.rest, self.typed.run) = (std::mem::take(&mut self.after_command), Some(run));
        self.commands_run += 1;
    }

    /// The rest went to the command `run` when the log ended at `at`.
    pub(crate) fn written(
        &mut self,
        run: u64,
        at: u64,
        echoed: bool,
        line: &mut Line,
        status: &Status,
    ) {
        let sent = std::mem::take(&mut self.rest);
        line.track(run, line.preview(run, &sent).1);
        self.note_origin(at, status);
        (self.typed.run, self.typed.echo) = (Some(run), if echoed { sent } else { String::new() });
    }

    /// Whether any of it reached the shell or a program.
    pub(crate) fn had_effect(&self) -> bool {
        self.typed.run.is_some()
    }

    pub(crate) fn into_typed(self, note: Option<&'static str>) -> Typed {
        Typed { note, ..self.typed }
    }

    /// The error for the caller. After `confirm_pending`, the repeated call goes on where this one stopped.
    pub(crate) fn fail(self, mut error: Error, line: &mut Line) -> Error {
        if error.code == Code::ConfirmPending {
            line.suspend(self.whole, self.rest);
        } else if self.commands_run > 0 {
            error.message += &format!(
                ". {} earlier command(s) of this input did run; the rest was discarded",
                self.commands_run
            );
        }
        error
    }
}

/// The keys that leave no text behind, which the person has to see too.
pub(crate) fn special_keys(input: &str) -> String {
    let has_special = input.contains(|key: char| key.is_control() && !matches!(key, '\r' | '\t'));
    if has_special {
        format!("\n# as keys: {input}")
    } else {
        String::new()
    }
}
