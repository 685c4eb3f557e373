//! One caller's wait: which text it is about, and what ends it.

use std::time::Duration;

use tokio::time::Instant;

use super::result::Reading;
use super::returned::Returned;
use super::search::Search;
use super::view::SessionView;
use crate::approval::Call;
use crate::keeper::protocol::Screen;
use crate::output::{Matcher, Pattern};
use crate::store::{Kind, Phase, Run, Status, Stream};

/// How long past its time a wait still searches. A flood could keep the search behind for ever.
const SEARCH_OVERTIME: Duration = Duration::from_millis(200);

/// `wait_for`, `wait_s` and `max_bytes`.
#[derive(Clone, Debug, Default)]
pub(crate) struct WaitOptions {
    pub(crate) pattern: Option<Pattern>,
    pub(crate) time: Option<Duration>,
    pub(crate) max_bytes: usize,
    /// For a client that cuts results by lines.
    pub(crate) max_lines: Option<usize>,
}

impl WaitOptions {
    pub(crate) fn is_asked(&self) -> bool {
        self.pattern.is_some() || self.time.is_some()
    }

    /// The end of a wait that starts now. Reading and typing do not wait unless asked.
    pub(crate) fn end(&self, goal: &Goal, call: &Call) -> Instant {
        match goal {
            Goal::Read(_) | Goal::Typed(_) if !self.is_asked() => Instant::now(),
            _ => call.within(self.time),
        }
    }
}

#[derive(Debug)]
pub(crate) enum Goal {
    /// The output of the command that has just been started. Cancelling stops that command.
    Command,
    /// What follows typed input.
    Typed(Typed),
    Read(Reading),
    /// As a read, but only the status is wanted. Only the final one reaches the agent.
    Peek {
        is_final: bool,
    },
    /// All that is unread, as head and tail.
    Collect,
    /// The screen, once it has settled or matches.
    Screen,
    /// The shell's first prompt, or a question before it.
    FirstPrompt,
}

/// Where input went.
#[derive(Clone, Debug, Default)]
pub(crate) struct Typed {
    /// The last command that it started or went to.
    pub(super) run: Option<u64>,
    /// None until its first command has started.
    pub(super) origin: Option<Origin>,
    pub(super) echo: String,
    /// For the result.
    pub(super) note: Option<&'static str>,
}

/// Where some text starts in the log.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Origin {
    pub(super) start: u64,
    /// The end of the output before it. Only prompts and echo lie in between.
    pub(super) earlier_end: u64,
}

impl Origin {
    pub(super) fn of(run: &Run) -> Option<Self> {
        Some(Self {
            start: run.start?,
            earlier_end: run.earlier_output_end,
        })
    }
}

/// What the actor is to do for a wait.
#[derive(Debug)]
pub(crate) enum Next {
    Nothing,
    /// Ask the keeper for its status, and then call [`Wait::refreshed`].
    Refresh,
    /// Take a step on another thread, and then call [`Wait::searched`].
    Search(Search),
    /// Ask the keeper for the screen, and then call [`Wait::saw_screen`].
    Screen,
    Answer,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// The keeper reports a command's end by itself, but its output only when asked.
    NeedsStatus,
    Refreshing,
    Open,
    /// The time is up, and the last status has been asked for.
    Expiring,
    Expired,
}

pub(crate) struct Wait {
    pub(crate) goal: Goal,
    pub(super) options: WaitOptions,
    until: Instant,
    stage: Stage,
    /// The command whose end ends the wait, as last seen.
    pub(crate) run: Option<Run>,
    /// Whether the session was still starting at some time during the wait.
    saw_start: bool,
    /// None while a step of the search runs on another thread.
    search: Option<Search>,
    pub(super) screen: Option<Screen>,
    screen_state: ScreenState,
}

#[derive(Clone, Copy, PartialEq)]
enum ScreenState {
    Unasked,
    Asked {
        is_last: bool,
    },
    /// The screen was taken at this [`Status::progress`]. The last one is accepted even if stale, so that a
    /// program which never stops drawing cannot delay the result.
    Known {
        at: [u64; 2],
        is_last: bool,
    },
}

impl Wait {
    pub(crate) fn new(
        goal: Goal,
        options: WaitOptions,
        until: Instant,
        view: &SessionView,
    ) -> Self {
        let (run, stage) = match &goal {
            Goal::Typed(typed) => (
                view.status
                    .run
                    .clone()
                    .filter(|run| Some(run.number) == typed.run),
                Stage::Open,
            ),
            Goal::Command | Goal::FirstPrompt => (None, Stage::Open),
            Goal::Read(_) | Goal::Peek { .. } | Goal::Collect | Goal::Screen => {
                (None, Stage::NeedsStatus)
            }
        };
        let mut wait = Self {
            goal,
            options,
            until,
            stage,
            run,
            saw_start: false,
            search: Some(Search::default()),
            screen: None,
            screen_state: ScreenState::Unasked,
        };
        wait.follow(view);
        wait
    }

    /// To be called for every new status, so that the wait keeps to its own command.
    pub(crate) fn follow(&mut self, view: &SessionView) {
        let (status, is_command) = (&view.status, matches!(self.goal, Goal::Command));
        // A new command is then input that the last one left unread, and so is waited for too.
        if view.is_retyping && !is_command {
            let origin = self.origin(Stream::Stdout, view);
            if let Goal::Typed(typed) = &mut self.goal {
                typed.origin = origin;
            }
            return self.run.clone_from(&status.run);
        }
        match (&self.run, &status.run) {
            (Some(own), Some(new)) if own.number != new.number => {}
            (None, _) if status.current().is_none() && !is_command => {}
            _ => self.run.clone_from(&status.run),
        }
    }

    /// `is_known` is false until the keeper has reported its first status.
    pub(crate) fn next(&mut self, view: &SessionView, is_known: bool) -> Next {
        let now = Instant::now();
        match self.stage {
            _ if matches!(self.screen_state, ScreenState::Asked { .. }) => return Next::Nothing,
            Stage::Refreshing | Stage::Expiring => return Next::Nothing,
            Stage::NeedsStatus | Stage::Open if self.until <= now => {
                self.stage = Stage::Expiring;
                return Next::Refresh;
            }
            Stage::NeedsStatus => {
                self.stage = Stage::Refreshing;
                return Next::Refresh;
            }
            Stage::Open if !is_known => return Next::Nothing,
            Stage::Open | Stage::Expired => {}
        }
        let has_asked = view.status.waiting.is_some() || view.reported_prompt > 0;
        self.saw_start |= view.status.phase == Phase::Starting && has_asked;
        let Some(mut search) = self.search.take() else {
            return Next::Nothing;
        };
        let is_first_step = search.limits == [0; 2];
        self.aim(&mut search, view);
        if search.is_behind() && (is_first_step || now < self.until + SEARCH_OVERTIME) {
            return Next::Search(search);
        }
        self.search = Some(search);
        let is_over = self.stage == Stage::Expired || self.is_settled(view);
        if self.needs_screen(view, is_over) {
            self.screen_state = ScreenState::Asked { is_last: is_over };
            return Next::Screen;
        }
        if is_over { Next::Answer } else { Next::Nothing }
    }

    /// Whether the wait is about the screen, as things stand.
    pub(super) fn is_about_screen(&self, status: &Status) -> bool {
        let is_own = self.run.as_ref().is_some_and(|run| !run.finished);
        !status.is_ended()
            && match &self.goal {
                Goal::Screen => true,
                Goal::Read(reading) if reading.cursor.is_some() || reading.grep.is_some() => false,
                Goal::Peek { .. } if self.options.pattern.is_none() => false,
                Goal::FirstPrompt => false,
                _ => status.full_screen && is_own,
            }
    }

    fn needs_screen(&self, view: &SessionView, is_over: bool) -> bool {
        let is_fresh = match self.screen_state {
            ScreenState::Known { at, is_last } => {
                at == view.status.progress() || (is_last && is_over)
            }
            _ => false,
        };
        self.is_about_screen(&view.status)
            && (is_over || self.options.pattern.is_some())
            && !is_fresh
            && !self.is_matched_on_screen()
    }

    /// None when the session ended first.
    pub(crate) fn saw_screen(&mut self, screen: Option<Screen>, status: &Status) {
        let is_last = self.screen_state == ScreenState::Asked { is_last: true };
        let at = status.progress();
        self.screen_state = ScreenState::Known { at, is_last };
        self.screen = screen.filter(|_| self.is_about_screen(status));
        let current = self.screen.as_ref().filter(|screen| !screen.is_stale);
        if let Some(search) = &mut self.search {
            let text = current.map(|screen| screen.screen.clone());
            search.screen = self.options.pattern.clone().zip(text);
        }
    }

    fn is_matched_on_screen(&self) -> bool {
        self.search
            .as_ref()
            .is_some_and(|search| search.is_on_screen)
    }

    pub(super) fn is_matched(&self) -> bool {
        self.matched().is_some() || self.is_matched_on_screen()
    }

    pub(crate) fn refreshed(&mut self) {
        self.stage = if self.stage == Stage::Expiring {
            Stage::Expired
        } else {
            Stage::Open
        };
    }

    pub(crate) fn searched(&mut self, search: Search) {
        self.search = Some(search);
    }

    /// When it has to be looked at, if nothing happens before.
    pub(crate) fn alarm(&self) -> Option<Instant> {
        let is_asking = matches!(self.screen_state, ScreenState::Asked { .. });
        (self.stage == Stage::Open && !is_asking).then_some(self.until)
    }

    /// Whether it has searched all that is known, and so needs to hear of more output.
    pub(crate) fn wants_output(&self) -> bool {
        self.options.pattern.is_some() && self.stage == Stage::Open && self.search.is_some()
    }

    /// The stream and the end of the line that matched.
    pub(super) fn matched(&self) -> Option<(Stream, u64)> {
        self.search.as_ref()?.found
    }

    fn aim(&self, search: &mut Search, view: &SessionView) {
        let is_about_log = !matches!(self.goal, Goal::Screen);
        let Some(pattern) = self.options.pattern.as_ref().filter(|_| is_about_log) else {
            return;
        };
        if search.matchers.is_empty() {
            let echo = if let Goal::Typed(typed) = &self.goal {
                &typed.echo
            } else {
                ""
            };
            let matcher = |&stream| {
                let start = self.origin(stream, view)?.start;
                Some((stream, Matcher::new(pattern.clone(), start, echo)))
            };
            search.matchers = self.streams(view).iter().filter_map(matcher).collect();
        }
        search.limits = Stream::BOTH.map(|stream| self.limit(stream, &view.status));
        let agents_last = view.status.run.as_ref().filter(|run| run.command.is_some());
        let echo = agents_last
            .and_then(Origin::of)
            .map(|origin| origin.earlier_end..origin.start);
        let mut skipped = self.returned(view);
        skipped.add(echo.unwrap_or_default());
        search.skipped = skipped.ranges().into();
    }

    /// What a wait that starts at the session's cursor passes over.
    pub(super) fn returned(&self, view: &SessionView) -> Returned {
        match &self.goal {
            Goal::Read(Reading {
                cursor: None,
                grep: None,
                ..
            })
            | Goal::Peek { .. }
            | Goal::Collect => view.returned.clone(),
            _ => Returned::default(),
        }
    }

    pub(super) fn streams(&self, view: &SessionView) -> &'static [Stream] {
        match &self.goal {
            Goal::Read(reading) if reading.stream == Some(Stream::Stderr) => &[Stream::Stderr],
            Goal::Read(reading) if reading.stream.is_some() || reading.cursor.is_some() => {
                &[Stream::Stdout]
            }
            _ if view.info.kind == Kind::Job => &Stream::BOTH,
            _ => &[Stream::Stdout],
        }
    }

    /// Where the text that this wait is about starts.
    pub(super) fn origin(&self, stream: Stream, view: &SessionView) -> Option<Origin> {
        let of_run = || self.run.as_ref().and_then(Origin::of);
        let at = |start| {
            Some(Origin {
                start,
                earlier_end: 0,
            })
        };
        match &self.goal {
            Goal::Command if stream == Stream::Stderr => at(0),
            Goal::Command => of_run(),
            Goal::Typed(typed) => typed.origin.or_else(of_run),
            Goal::Read(Reading {
                cursor: Some(cursor),
                ..
            }) => at(*cursor),
            _ => at(view.cursors[stream as usize]),
        }
    }

    /// Where that text ends so far.
    pub(super) fn limit(&self, stream: Stream, status: &Status) -> u64 {
        let is_own =
            stream == Stream::Stdout && matches!(self.goal, Goal::Command | Goal::Typed(_));
        let own_end = self.run.as_ref().and_then(|run| run.end);
        own_end
            .filter(|_| is_own)
            .unwrap_or(status.ends[stream as usize])
    }

    /// Whether something other than the time has ended the wait.
    pub(super) fn is_settled(&self, view: &SessionView) -> bool {
        let status = &view.status;
        if self.is_matched() || self.options.pattern.as_ref().is_some_and(Pattern::is_spent) {
            return true;
        }
        if view.is_retyping && !matches!(self.goal, Goal::Command | Goal::FirstPrompt) {
            return false;
        }
        let has_pattern = self.options.pattern.is_some();
        let newly_waiting = !has_pattern
            && status
                .waiting
                .is_some_and(|prompt| prompt > view.reported_prompt);
        let unreported = view
            .last_finished_run()
            .is_some_and(|run| run > view.reported_run);
        let at_rest = !has_pattern && status.current().is_none();
        let has_started = at_rest && self.saw_start && status.phase == Phase::Prompt;
        let is_news = newly_waiting || unreported || has_started;
        status.is_ended()
            || self.run.as_ref().is_some_and(|run| run.finished)
            || match &self.goal {
                Goal::Command => !has_pattern && status.waiting.is_some(),
                Goal::Typed(typed) => newly_waiting || (typed.run.is_none() && !has_pattern),
                Goal::Read(_) => is_news || (at_rest && status.output_end > view.cursors[0]),
                Goal::Peek { .. } => is_news || (at_rest && view.last_finished_run().is_some()),
                Goal::Collect => true,
                Goal::Screen => at_rest || (!has_pattern && status.waiting.is_some()),
                Goal::FirstPrompt => wants_input(status),
            }
    }
}

/// Whether the shell or a program is ready for keys.
pub(crate) fn wants_input(status: &Status) -> bool {
    status.waiting.is_some() || status.phase == Phase::Prompt
}
