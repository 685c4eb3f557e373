//! `mcp-wezterm top`: every agent of the state folder on one screen. It sleeps until a key comes or a
//! file changes, and speaks to no server or keeper unless the person acts, so none can hold it up.

mod acts;
mod answering;
mod changes;
mod decisions;
mod draw;
mod list;
mod rows;
mod shorten;
mod survey;
mod table;
mod typed;
mod view;

use std::io::{self, IsTerminal, Stdout};
use std::mem::discriminant;
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use ratatui::Terminal;
use ratatui::backend::TermionBackend;
use ratatui::termion::input::TermRead;
use ratatui::termion::raw::{IntoRawMode, RawTerminal};
use ratatui::termion::screen::{AlternateScreen, IntoAlternateScreen};
use rustix::event::PollFlags;
use rustix::stdio::stdin;

use super::changes::diff;
use super::changes::select::Selection;
use super::person::is_agents_command;
use super::setup::{Failure, Outcome, Setup};
use super::{attach, pager, show};
use crate::clock::Moment;
use crate::error::Code;
use crate::output::tail;
use crate::store::grants;
use crate::store::questions::Watcher;
use crate::store::{SessionId, Stream, audit};
use crate::sys::{self, signals::Signals};
use rows::Item;
use survey::Survey;
use view::{Action, Page, View};

/// Changes are gathered for this long, so that a flood of output costs few frames.
const FRAME_TIME: Duration = Duration::from_millis(100);
/// Times are shown in seconds during their first minute, and then in minutes.
const FAST_TICK: Duration = Duration::from_secs(1);
const SLOW_TICK: Duration = Duration::from_secs(20);
const MINUTE: Duration = Duration::from_secs(60);
const PREVIEW_BYTES: usize = 8 * 1024;
const KEY_BYTES: usize = 4096;

type Screen = Terminal<TermionBackend<AlternateScreen<RawTerminal<Stdout>>>>;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Open on this question, by its id
    #[arg(long, value_name = "ID")]
    question: Option<String>,
}

struct Top<'a> {
    setup: &'a Setup,
    survey: Survey,
    view: View,
    /// Acts that are under way, since a kill or a stopped server can take seconds.
    acts: Vec<JoinHandle<Result<String, Failure>>>,
    changed_at: Instant,
}

pub(super) fn run(setup: &Setup, arguments: &Arguments) -> Outcome {
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        let advice = "`top` needs a terminal (over ssh, use ssh -t). `sessions` and `questions` print the same for a script";
        return Err(Code::InvalidArgument.because(advice).into());
    }
    let signals = Signals::catch(&[libc::SIGWINCH, libc::SIGHUP, libc::SIGTERM, libc::SIGINT])?;
    let mut top = Top {
        setup,
        survey: Survey::new(&setup.state)?,
        view: View::default(),
        acts: Vec::new(),
        changed_at: Instant::now(),
    };
    if let Some(id) = &arguments.question {
        top.view.open_question(id, &top.survey.facts);
    }
    // Without it, as on a full disk, everything else still works.
    let _watcher = (!is_agents_command()).then(|| Watcher::new(&setup.state));
    // Its threads start after the signals are blocked, so they receive none.
    setup.with_telemetry(|| {
        loop {
            let action = top.show(&signals)?;
            // The code that leaves the alternate screen is still in the buffer.
            io::Write::flush(&mut io::stdout())?;
            let outcome = match action {
                Action::Attach(id) => attach::run(setup, id.as_str()),
                Action::Diff(id) => diff::show(setup, &Selection::of(id), pager::Wait::Always),
                Action::Show(id) => show::in_pager(setup, &id),
                _ => break,
            };
            top.view.message = outcome.err().map(|failure| failure.to_string());
        }
        top.acts.into_iter().for_each(|act| drop(act.join()));
        Ok(ExitCode::SUCCESS)
    })
}

impl Top<'_> {
    /// Holds the screen until the person quits, or does something that needs it.
    fn show(&mut self, signals: &Signals) -> io::Result<Action> {
        let output = io::stdout().into_raw_mode()?.into_alternate_screen()?;
        let mut screen = Terminal::new(TermionBackend::new(output))?;
        let mut refresh_at = Some(Instant::now());
        loop {
            if refresh_at.take_if(|at| *at <= Instant::now()).is_some() {
                self.refresh();
            }
            self.draw(&mut screen)?;
            if !self.acts.is_empty() {
                refresh_at.get_or_insert(Instant::now() + FRAME_TIME);
            }
            let mut interests = vec![(stdin(), PollFlags::IN), (signals.as_fd(), PollFlags::IN)];
            interests.extend(
                refresh_at
                    .is_none()
                    .then(|| (self.survey.as_fd(), PollFlags::IN)),
            );
            let tick = if self.changed_at.elapsed() < MINUTE {
                FAST_TICK
            } else {
                SLOW_TICK
            };
            let ready = sys::wait(&interests, refresh_at.or(Some(Instant::now() + tick)))?;
            if signals
                .take()
                .iter()
                .any(|&signal| signal != libc::SIGWINCH)
            {
                return Ok(Action::Quit);
            }
            if ready.get(2).is_some_and(|ready| !ready.is_empty()) {
                refresh_at = Some(Instant::now() + FRAME_TIME);
            } else if self.survey.blind_spot.is_some() && ready.iter().all(PollFlags::is_empty) {
                self.survey.read_everything();
                self.refresh();
            }
            if let Some(action) = (!ready[0].is_empty()).then(|| self.take_keys()).flatten() {
                return Ok(action);
            }
        }
    }

    /// Returns an action that needs the screen given up.
    fn take_keys(&mut self) -> Option<Action> {
        let mut bytes = [0; KEY_BYTES];
        let Ok(length @ 1..) = rustix::io::read(stdin(), &mut bytes) else {
            return Some(Action::Quit);
        };
        for key in bytes[..length].keys().flatten() {
            let page = discriminant(&self.view.page);
            let action = self.view.press(key, &self.survey.facts);
            // The next key may be for a row of the page that this one has opened.
            if page != discriminant(&self.view.page) {
                self.read_page();
            }
            match action {
                Some(
                    action @ (Action::Quit | Action::Attach(_) | Action::Diff(_) | Action::Show(_)),
                ) => {
                    return Some(action);
                }
                Some(action) => {
                    let setup = self.setup.clone();
                    let act =
                        std::thread::Builder::new().spawn(move || acts::perform(&setup, action));
                    match act {
                        Ok(act) => self.acts.push(act),
                        Err(cause) => {
                            self.view.message = Some(format!(
                                "Nothing was done: {cause}. Try the same on the command line"
                            ))
                        }
                    }
                }
                None => {}
            }
        }
        self.read_page();
        None
    }

    fn refresh(&mut self) {
        self.changed_at = Instant::now();
        self.survey.read_changes();
        self.view
            .set_items(rows::arrange(&self.survey.facts, Moment::now()));
        self.read_page();
        for act in self
            .acts
            .extract_if(.., |act| act.is_finished())
            .flat_map(JoinHandle::join)
        {
            self.view
                .report(act.unwrap_or_else(|failure| failure.to_string()));
        }
    }

    fn read_page(&mut self) {
        let state = &self.setup.state;
        let outcome = match &mut self.view.page {
            Page::Grants(shown) => grants::listed(state)
                .map(|all| *shown = all.0)
                .map_err(Failure::from),
            Page::Decisions(_) => audit::read_newest(&state.audit_file())
                .map(|newest| self.view.set_decisions(newest))
                .map_err(Failure::from),
            _ => Ok(()),
        };
        if let Err(failure) = outcome {
            self.view.report(failure.to_string());
        }
    }

    fn draw(&mut self, screen: &mut Screen) -> io::Result<()> {
        let preview = match (&self.view.page, self.view.item()) {
            (Page::List, Some(Item::Session(id))) => self
                .preview(id)
                .unwrap_or_else(|cause| format!("[its log cannot be read: {cause}]")),
            _ => String::new(),
        };
        screen
            .draw(|frame| draw::draw(frame, &mut self.view, &self.survey.facts, &preview))
            .map(drop)
    }

    fn preview(&self, id: &SessionId) -> io::Result<String> {
        let folder = self.setup.state.session(id);
        let file = self.survey.facts.sessions.get(id);
        if file.is_some_and(|file| file.status.full_screen)
            && let Ok(screen) = std::fs::read_to_string(folder.screen())
        {
            return Ok(screen);
        }
        let mut text = String::new();
        for stream in Stream::BOTH {
            let log = folder.reader(stream)?;
            text += &tail(&log, log.kept()?, PREVIEW_BYTES)?.text;
        }
        Ok(text)
    }
}
