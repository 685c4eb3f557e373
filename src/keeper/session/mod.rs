//! A session: a shell on a pseudo-terminal. This file is its event loop.

mod clients;
mod command;
mod dialogue;
mod hush;
mod keys;
mod notices;
mod recover;
mod sampler;
mod shell;
mod stop;
mod terminal;
mod trigger;

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::event::PollFlags;

use super::capture::Capture;
use super::protocol::{Answer, Event, Frame, Request, Role, Spec, Work};
use super::spawn;
use super::wire::Connection;
use crate::clock::Moment;
use crate::error::{Error, Result};
use crate::output::Scanner;
use crate::state::{Status, StatusWriter, Stream};
use crate::sys::signals::Signals;
use crate::sys::{self, processes};
use clients::{Clients, Sender};
use dialogue::{Dialogue, Stage};
use keys::Keys;
use sampler::Sampler;
use shell::Shell;
use stop::Stopping;
use terminal::Terminal;

const READ_BYTES: usize = 16 * 1024;
const MAX_DELAYED_BYTES: usize = 8 * 1024;
/// After the shell's exit, a background process could keep the terminal busy for ever.
const MAX_DRAIN_READS: usize = 64;

struct Session {
    shell: Shell,
    terminal: Terminal,
    scanner: Scanner,
    buffer: Vec<u8>,
    clients: Clients,
    dialogue: Dialogue,
    keys: Keys,
    sampler: Sampler,
    stopping: Option<Stopping>,
    /// A stop that waits for its command to start, and whether it is a timeout.
    stop_at_start: Option<bool>,
    /// Whether the shell is to be started again when it exits.
    respawn: bool,
    has_children: bool,
    idle_ttl: Option<Duration>,
    status: Status,
    /// Holds the status as it was last published.
    status_file: StatusWriter,
    last_change: Instant,
    /// Whether text that is neither prompt nor echo came since the log was last flushed.
    saw_output: bool,
    watched: Option<u64>,
}

/// Returns when the shell and everything that it started have ended.
pub(super) fn serve(spec: Spec, mut server: Connection, signals: &Signals) -> io::Result<()> {
    let folder = spec.folder.clone();
    let mut session = match Session::start(spec) {
        Ok(session) => session,
        Err(error) => {
            server.send(&Event::Reply {
                status: Box::default(),
                answer: Err(error),
            });
            return std::fs::remove_dir_all(folder.path());
        }
    };
    let server = session.clients.add_driver(server);
    session.reply(server, Ok(Answer::Done));
    // What was read together with the order to start would not wake the loop.
    session.take_requests();
    while session.dialogue.stage != Stage::Ended || session.has_children {
        session.turn(signals)?;
    }
    let _ = std::fs::remove_dir_all(folder.scratch());
    let _ = std::fs::remove_dir_all(folder.shell());
    let removed = std::fs::remove_file(folder.socket());
    // The lock goes before the sockets, so that whoever sees those close also finds no keeper.
    drop(session.status_file);
    removed
}

impl Session {
    fn start(spec: Spec) -> Result<Self> {
        let status_file = spawn::register(&spec, Status::default())?;
        let mut capture = Capture::new(spec.folder.log(Stream::Stdout), spec.log_bytes);
        capture
            .create_now()
            .map_err(|cause| Error::storage("create the session's log", &cause))?;
        let clients = Clients::listen(&spec.folder.socket())
            .map_err(|cause| Error::storage("create the session's socket", &cause))?;
        let terminal =
            Terminal::open(capture).map_err(|cause| Error::system("open a terminal", &cause))?;
        let idle_ttl = match spec.work {
            Work::Shell { idle_ttl } => idle_ttl,
            Work::Job { .. } => None,
        };
        Ok(Self {
            shell: Shell::start(spec, &terminal)?,
            terminal,
            scanner: Scanner::default(),
            buffer: Vec::with_capacity(READ_BYTES),
            clients,
            dialogue: Dialogue::new(),
            keys: Keys::default(),
            sampler: Sampler::new(),
            stopping: None,
            stop_at_start: None,
            respawn: false,
            has_children: true,
            idle_ttl,
            status: status_file.content.status.clone(),
            status_file,
            last_change: Instant::now(),
            saw_output: false,
            watched: None,
        })
    }

    fn turn(&mut self, signals: &Signals) -> io::Result<()> {
        let mut interests = vec![(signals.as_fd(), PollFlags::IN)];
        interests.extend(self.terminal.interest());
        let clients_from = interests.len();
        interests.extend(self.clients.interests());
        let ready = sys::wait(&interests, self.next_alarm())?;

        if ready[1..clients_from].iter().any(|ready| !ready.is_empty()) {
            self.read_terminal();
            self.terminal.flush_input();
        }
        if !ready[0].is_empty() {
            self.on_signals(&signals.take());
        }
        self.clients.pump(&ready[clients_from..]);
        let person_typed = self.take_requests();
        self.on_time();
        self.release_keys();
        // In a flood the log is written in large pieces. The sampler's next look ends the delay.
        let only_output = ready
            .iter()
            .enumerate()
            .all(|(index, ready)| ready.is_empty() != (index == 1));
        let may_delay = only_output && self.may_delay_log();
        let ended = self.dialogue.stage == Stage::Ended;
        self.clients
            .update_viewers(&mut self.terminal, ended || person_typed);
        if ended {
            self.clients.dismiss_viewers();
        }
        self.clients.sweep();
        if may_delay {
            return Ok(());
        }
        let grown = self
            .watched
            .take_if(|end| *end != self.terminal.capture.flush())
            .is_some();
        if self.publish() || grown {
            self.clients
                .tell_driver(&Event::Status(Box::new(self.status.clone())));
        }
        Ok(())
    }

    /// Returns whether a person typed.
    fn take_requests(&mut self) -> bool {
        let mut person_typed = false;
        while let Some((sender, frame)) = self.clients.next() {
            match frame {
                Frame::Message(request) => self.on_request(sender, request),
                Frame::Raw(keys) => {
                    self.person_input(&keys);
                    person_typed = true;
                }
            }
        }
        person_typed
    }

    fn may_delay_log(&self) -> bool {
        let is_awaited = self.watched.is_some() || self.status.waiting.is_some();
        self.dialogue.stage == Stage::Running
            && !is_awaited
            && self.sampler.is_about_to_look()
            && self.terminal.capture.cleaner.undrained_bytes() < MAX_DELAYED_BYTES
    }

    /// False when there was nothing to read.
    fn read_terminal(&mut self) -> bool {
        let (mut buffer, mut scanner) = (
            std::mem::take(&mut self.buffer),
            std::mem::take(&mut self.scanner),
        );
        buffer.clear();
        self.terminal.read(&mut buffer);
        scanner.feed(&buffer, &mut |token| self.on_token(token));
        (self.buffer, self.scanner) = (buffer, scanner);
        !self.buffer.is_empty()
    }

    fn drain_terminal(&mut self) {
        for _ in 0..MAX_DRAIN_READS {
            if !self.read_terminal() {
                break;
            }
        }
        std::mem::take(&mut self.scanner).finish(&mut |token| self.on_token(token));
    }

    fn on_signals(&mut self, signals: &[i32]) {
        let (ended, has_children) = processes::reap();
        self.has_children = has_children;
        if let Some(&(_, code)) = ended.iter().find(|(pid, _)| *pid == self.shell.pid) {
            self.on_shell_exit(Some(code));
        }
        if signals.contains(&libc::SIGTERM) {
            self.kill();
        }
    }

    fn on_request(&mut self, sender: Sender, request: Request) {
        let answer = match request {
            Request::Hello { role, .. } => {
                if let Role::Viewer {
                    size: Some(size), ..
                } = role
                {
                    self.terminal.resize(size);
                }
                self.clients.admit(sender, role).map(|()| Answer::Done)
            }
            Request::Sync => {
                self.sample();
                Ok(Answer::Done)
            }
            Request::Screen => {
                self.sample();
                Ok(Answer::Screen(self.terminal.emulator.snapshot()))
            }
            Request::Run { order, after } => self.accept(order, after).map(|()| Answer::Done),
            Request::Input { text, run } => self.agent_input(&text, run),
            Request::Watch([end, _]) => return self.watched = Some(end),
            Request::Stop { run } if run == self.status.run_number() => {
                return self.stop_command(false);
            }
            Request::Kill => return self.kill(),
            Request::HangUp => return self.hang_up(),
            Request::Resize(size) => return self.terminal.resize(size),
            Request::Stop { .. } | Request::Start(_) => return,
        };
        self.reply(sender, answer);
    }

    fn reply(&mut self, sender: Sender, answer: Result<Answer>) {
        if answer.is_ok() {
            self.status.used_at = Moment::now();
        }
        let changed = self.publish();
        let status = Box::new(self.status.clone());
        if changed && !self.clients.is_driver(sender) {
            self.clients.tell_driver(&Event::Status(status.clone()));
        }
        self.clients.tell(sender, &Event::Reply { status, answer });
    }

    fn next_alarm(&self) -> Option<Instant> {
        let alarms = [
            self.dialogue.deadline,
            self.dialogue.patience,
            self.keys.held_until,
            self.sampler.next_look,
            self.stopping
                .as_ref()
                .map(|stopping| stopping.escalation.next_check()),
            self.clients.next_frame_due(&self.terminal),
            self.idle_deadline(),
        ];
        alarms.into_iter().flatten().min()
    }

    fn on_time(&mut self) {
        let now = Instant::now();
        let is_due = |alarm: Option<Instant>| alarm.is_some_and(|alarm| alarm <= now);
        if is_due(self.dialogue.patience) {
            self.on_patience_lost();
        }
        if let Some(timed_out) = self
            .stop_at_start
            .take()
            .or(is_due(self.dialogue.deadline).then_some(true))
        {
            self.stop_command(timed_out);
        }
        if is_due(
            self.stopping
                .as_ref()
                .map(|stopping| stopping.escalation.next_check()),
        ) {
            self.press_stop();
        }
        if is_due(self.sampler.next_look) {
            self.sample();
        }
        if is_due(self.idle_deadline()) {
            self.on_idle();
        }
    }

    /// Completes the status, and stores it if more than the log's end has changed, which it returns.
    fn publish(&mut self) -> bool {
        self.mark_output();
        self.sampler.expire(&mut self.status);
        self.status.phase = self.phase();
        self.status.pane = self.clients.pane();
        self.status.application_keys = self.terminal.emulator.application_keys();
        let stored = &mut self.status_file.content.status;
        (stored.ends, stored.output_end) = (self.status.ends, self.status.output_end);
        let changed = *stored != self.status;
        if changed {
            stored.clone_from(&self.status);
            self.last_change = Instant::now();
            // The driver is told directly; only listings would lag.
            let _ = self.status_file.store();
        }
        changed
    }
}
