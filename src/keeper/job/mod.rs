//! One `exec_once`: bash, or ssh, on pipes.

mod channel;
mod launch;
mod memory;
mod pipe;

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use channel::Spare;
use launch::Lifeline;
use memory::MemoryKills;
use pipe::Pipe;
use rustix::event::PollFlags;
use rustix::process::{Pid, Signal};

use super::duties::{Duties, refuse_start};
use super::end::ON_REQUEST;
use super::marks::Mark;
use super::protocol::{Answer, Event, FIRST_ID, Numbered, Request, Spec, Work, unknown_request};
use super::wire::Connection;
use super::{changes, records, secrets, spawn};
use crate::clock::{Moment, patience};
use crate::error::{Code, Error};
use crate::sandbox::Questions;
use crate::sandbox::Sandbox;
use crate::secrets::SharedFinder;
use crate::ssh::script;
use crate::store::{Intervention, Phase, Status, StatusWriter, pauses};
use crate::sys;
use crate::sys::processes::{self, Escalation};
use crate::sys::signals::Signals;

/// How long after its exit a command's helpers, such as `> >(tee x)`, get to close its output.
const STRAGGLER_PATIENCE: Duration = Duration::from_millis(50);
/// The far side takes a second from TERM to KILL.
const REMOTE_STOP_TIME: Duration = Duration::from_millis(1500);
const LOWER_AFTER: Duration = Duration::from_millis(200);
const TERMINATED: i32 = 128 + libc::SIGTERM;

/// What a keeper keeps from one job for the next.
#[derive(Default)]
pub(super) struct Kept {
    channel: Option<Spare>,
    pub(super) sandbox: Option<Sandbox>,
    finder: SharedFinder,
}

struct Job {
    spec: Spec,
    sandbox: Option<Sandbox>,
    finder: SharedFinder,
    status_file: StatusWriter,
    pid: Pid,
    pipes: [Pipe; 2],
    /// Remote jobs only, until they are stopped.
    lifeline: Option<Lifeline>,
    deadline: Option<Instant>,
    /// When the process ended, and its code.
    exited: Option<(Instant, i32)>,
    duties: Duties,
    stopping: Option<Escalation>,
    /// It has exited, and its changes to protected files wait for the person.
    is_settling: bool,
    /// When its scheduling group is to get a lower priority. A short job is spared that.
    lower_at: Option<Instant>,
    /// None for a remote job.
    memory_kills: Option<MemoryKills>,
}

/// Returns when the job and all that it left in the background are over. Until then their output is
/// still read, since closing the pipes would kill them.
pub(super) fn serve(
    spec: Spec,
    server: &mut Connection,
    signals: &Signals,
    kept: &mut Kept,
) -> io::Result<()> {
    let folder = spec.folder.clone();
    let mut job = match Job::launch(spec, kept) {
        Ok(job) => job,
        Err(error) => {
            refuse_start(&folder, server, error);
            server.send(&Event::Free);
            return Ok(());
        }
    };
    job.reply(server, FIRST_ID, Ok(Answer::Done));
    // What was read together with the `Start` request would not wake the loop.
    job.take_requests(server);
    while !job.is_over() {
        job.turn(server, signals)?;
    }
    changes::close(job.sandbox.as_ref());
    let went_well = job.stopping.is_none() && job.status_file.content.status.failure.is_none();
    let route = job.spec.route.take();
    if let Some(sandbox) = job.sandbox.take() {
        kept.sandbox = Some(sandbox);
        let _ = std::fs::remove_dir_all(folder.scratch());
    }
    // Release the status file's lock before `Free`: while it is held, this process counts as the job's keeper.
    drop(job);
    server.send(&Event::Free);
    kept.channel = route
        .filter(|route| went_well && !route.is_borrowed && server.is_open())
        .and_then(Spare::open);
    Ok(())
}

impl Job {
    fn launch(spec: Spec, kept: &mut Kept) -> Result<Self, Error> {
        let Work::Job { order, stdin } = &spec.work else {
            return Err(Code::Internal.because("a session was sent to a job's keeper. Try again"));
        };
        let (mut run, deadline) = spawn::new_run(order, 1);
        run.start = Some(0);
        let status = Status {
            phase: Phase::Running,
            run: Some(run.clone()),
            ..Status::default()
        };
        // This comes first, so that nothing runs which could not be listed or ended.
        let status_file = spawn::register(&spec, status)?;
        // The server has looked too, but a `stop` since then could not find this job.
        pauses::check_free(&spec.disk.state, spec.about.agent.as_deref())?;
        let sandbox = spawn::sandbox(
            &spec,
            None,
            kept.sandbox.take_if(|_| spec.confinement.is_some()),
        )?;
        let (stdin, spare) = (stdin.as_deref(), kept.channel.take());
        let (finder, command) = (&kept.finder, &order.command);
        changes::begin(sandbox.as_ref(), &spec.about, &run, Some(&order.shown));
        secrets::begin(finder, &spec, sandbox.as_ref());
        secrets::expect(finder, &spec, spec.cwd.as_deref(), command);
        let launched = launch::launch(&spec, command, stdin, spare, sandbox.as_ref(), finder)?;
        // While bash starts up, this costs the caller little.
        finder.lock().search();
        Ok(Self {
            memory_kills: spec.route.is_none().then(MemoryKills::so_far).flatten(),
            spec,
            sandbox,
            finder: finder.clone(),
            status_file,
            pid: launched.pid,
            pipes: launched.pipes,
            lifeline: launched.lifeline,
            deadline,
            exited: None,
            duties: Duties::default(),
            stopping: None,
            is_settling: false,
            lower_at: Some(Instant::now() + LOWER_AFTER),
        })
    }

    fn status(&mut self) -> &mut Status {
        &mut self.status_file.content.status
    }

    fn is_finished(&self) -> bool {
        self.status_file.content.status.is_ended()
    }

    fn is_over(&self) -> bool {
        self.is_finished()
            && (self.duties.is_childless
                || self.stopping.as_ref().is_some_and(Escalation::has_given_up))
    }

    fn turn(&mut self, server: &mut Connection, signals: &Signals) -> io::Result<()> {
        let mut interests = vec![(signals.as_fd(), PollFlags::IN)];
        interests.extend(server.is_open().then(|| server.interest()));
        let pipes_from = interests.len();
        interests.extend(self.pipes.iter().filter_map(Pipe::interest));
        interests.extend(self.lifeline.as_ref().and_then(Lifeline::interest));
        interests.extend(self.questions().map(|asked| (asked.as_fd(), PollFlags::IN)));
        let flushes = self.pipes.iter().filter_map(Pipe::flush_due);
        let ready = sys::wait(&interests, flushes.chain(self.next_alarm()).min())?;

        let open = self.pipes.iter_mut().filter(|pipe| pipe.is_open());
        for (pipe, _) in open
            .zip(&ready[pipes_from..])
            .filter(|(_, ready)| !ready.is_empty())
        {
            pipe.read();
        }
        if let Some(lifeline) = &mut self.lifeline {
            lifeline.flush();
        }
        if !ready[0].is_empty() {
            self.on_signals(&signals.take());
        }
        if server.is_open() {
            server.pump(ready[1]);
        }
        self.take_requests(server);
        self.on_time();
        self.report(server);
        if let Some(questions) = self.questions() {
            if !server.is_open() {
                questions.set_server(false);
            }
            for notice in questions.take_notices() {
                server.send(&Event::Question(notice));
            }
        }
        Ok(())
    }

    fn settle_edits(&self) -> bool {
        self.sandbox.as_ref().is_some_and(Sandbox::settle_edits)
    }

    fn questions(&self) -> Option<&Questions> {
        self.sandbox.as_ref().map(Sandbox::questions)
    }

    fn take_requests(&mut self, server: &mut Connection) {
        while let Some(request) = server.next_request() {
            self.on_request(request, server);
        }
        if !server.is_open() && !self.is_finished() {
            self.kill();
        }
    }

    fn next_alarm(&self) -> Option<Instant> {
        match (&self.stopping, self.exited) {
            (Some(stopping), _) => Some(stopping.next_check()),
            _ if self.is_finished() => None,
            // The bell may have rung, and been heard, since `report` asked.
            _ if self.is_settling => (!self.settle_edits()).then(Instant::now),
            (None, Some((at, _))) => Some(at + STRAGGLER_PATIENCE),
            (None, None) => self.deadline.into_iter().chain(self.lower_at).min(),
        }
    }

    fn on_signals(&mut self, signals: &[i32]) {
        if let Some(code) = self.duties.on_signals(signals, self.pid) {
            self.exited = Some((Instant::now(), code));
        }
        if self.exited.is_some() {
            self.pipes.iter_mut().for_each(Pipe::drain);
        }
        if signals.contains(&ON_REQUEST.as_raw())
            && let Some(notice) = Intervention::posted(&self.spec.folder)
        {
            self.status().intervene(notice);
            self.kill();
        }
        if signals.contains(&libc::SIGTERM) {
            if !self.duties.is_killed_on_request && self.stopping.is_none() {
                self.status().interrupt();
            }
            self.kill();
        }
    }

    fn on_request(&mut self, Numbered { id, request }: Numbered, server: &mut Connection) {
        match request {
            Request::Sync => {
                self.status().used_at = Moment::now();
                self.reply(server, id, Ok(Answer::Done));
            }
            Request::Watch(ends) => self.duties.watched = Some(ends),
            Request::Stop { .. } if self.is_finished() => {}
            Request::Stop { .. } => self.stop(),
            Request::Ruled { id, ruling } => {
                if let Some(questions) = self.questions() {
                    questions.answer(id, ruling);
                }
            }
            Request::Kill => self.kill(),
            _ => self.reply(server, id, Err(unknown_request())),
        }
    }

    fn reply(&mut self, server: &mut Connection, id: u64, answer: Result<Answer, Error>) {
        self.flush();
        let status = Box::new(self.status().clone());
        server.send(&Event::Reply { id, status, answer });
    }

    fn flush(&mut self) {
        let ends = self.pipes.each_mut().map(Pipe::flush);
        let status = self.status();
        if std::mem::replace(&mut status.ends, ends) != ends {
            status.output_at = Some(Moment::now());
        }
    }

    fn kill(&mut self) {
        let status = &mut self.status_file.content.status;
        status.killed |= !status.is_ended();
        self.stop();
    }

    fn stop(&mut self) {
        if self.stopping.is_some() {
            return;
        }
        if self.lifeline.take().is_some() {
            self.stopping = Some(Escalation::after(patience(REMOTE_STOP_TIME)));
            return;
        }
        let mut victims = processes::descendants();
        // A script that traps TERM would go on to its next command. Scripts do not trap VTALRM, and bash still
        // runs the EXIT trap for it. It is sent only if bash has not exec'd the last program.
        if self.exited.is_none()
            && processes::arguments(self.pid)
                .get(1)
                .is_some_and(|a| a == launch::NO_RC)
        {
            processes::signal(&[self.pid], Signal::VTALARM);
            // A second signal would end bash in the middle of that trap.
            victims.retain(|&pid| pid != self.pid);
        }
        self.stopping = Some(Escalation::begin(&victims));
    }

    fn on_time(&mut self) {
        let now = Instant::now();
        if self.lower_at.take_if(|at| *at <= now).is_some()
            && self.exited.is_none()
            && !self.duties.lower_priority(self.pid)
        {
            self.lower_at = Some(now + LOWER_AFTER);
        }
        let expired = self.deadline.is_some_and(|deadline| deadline <= now);
        if expired && self.exited.is_none() && self.stopping.is_none() && !self.is_finished() {
            self.status().update_run(|run| run.timed_out = true);
            self.stop();
        }
        if let Some(stopping) = self
            .stopping
            .as_mut()
            .filter(|s| s.next_check() <= Instant::now())
        {
            stopping.kill_if_overdue(&processes::descendants());
        }
    }

    fn is_complete(&self) -> bool {
        if let Some(stopping) = &self.stopping {
            return self.duties.is_childless || stopping.has_given_up();
        }
        let closed = !self.pipes.iter().any(Pipe::is_open);
        let exited = self
            .exited
            .is_some_and(|(at, _)| closed || at.elapsed() >= STRAGGLER_PATIENCE);
        exited
            || self
                .pipes
                .iter()
                .all(|pipe| pipe.last_mark().is_some_and(|mark| *mark != Mark::Start))
    }

    fn report(&mut self, server: &mut Connection) {
        let is_due = !self.is_finished() && self.is_complete();
        self.is_settling = is_due && self.stopping.is_none() && self.settle_edits();
        let finishing = is_due && !self.is_settling;
        if finishing {
            self.pipes.iter_mut().for_each(Pipe::finish);
            self.finish();
        }
        let before = self.status_file.content.status.ends;
        self.flush();
        let status = &mut self.status_file.content.status;
        let grown = status.ends != before && status.is_ended();
        if finishing {
            let end = status.ends[0];
            status.update_run(|run| run.end = Some(end));
            status.has_leftovers = !self.duties.is_childless && self.spec.route.is_none();
            spawn::conclude(self.sandbox.as_ref(), status, &self.spec, &self.finder);
            if status.link_dropped {
                records::dropped_link(&self.spec, &self.spec.about, status.run.as_ref());
            }
            if !server.is_open() {
                records::exit(&self.spec, status);
            }
        }
        let is_cleared = self.duties.is_childless && std::mem::take(&mut status.has_leftovers);
        // Before the result goes out, since the next command may go to another keeper.
        if (finishing && self.duties.is_childless) || is_cleared {
            self.sandbox.iter().for_each(Sandbox::release_leases);
        }
        if finishing || grown || is_cleared {
            // Nothing depends on the status file while the server lives.
            let _ = self.status_file.store();
        }
        let has_changed = finishing || self.is_over();
        if let Some(event) = self
            .duties
            .report(&self.status_file.content.status, has_changed)
        {
            server.send(&event);
        }
    }

    fn finish(&mut self) {
        let outcome = match self.outcome() {
            _ if self.stopping.is_some() => Ok(TERMINATED),
            outcome => outcome,
        };
        let link_dropped = outcome.is_err() && self.may_have_begun();
        let status = &mut self.status_file.content.status;
        (status.phase, status.used_at) = (Phase::Ended, Moment::now());
        (status.exit_code, status.failure) = (outcome.clone().ok(), outcome.err());
        status.link_dropped = link_dropped;
        let Some(run) = &mut status.run else { return };
        (run.finished, run.exit_code) = (true, status.exit_code);
        if self.stopping.as_ref().is_some_and(Escalation::has_given_up) {
            run.note = Some(processes::GAVE_UP_NOTE.into());
        } else if self.spec.route.is_some()
            && self.stopping.as_ref().is_some_and(Escalation::is_overdue)
        {
            run.note = Some("the remote host did not confirm the stop; its processes end when it notices the closed link".into());
        } else if self.stopping.is_none() {
            run.note = self
                .memory_kills
                .zip(run.exit_code)
                .and_then(|(kills, code)| kills.explain(code));
        }
    }

    /// Of a remote command. Its first mark can be lost with the link.
    fn may_have_begun(&self) -> bool {
        match self.pipes[0].last_mark() {
            Some(mark) => !matches!(mark, Mark::CannotStart(_)),
            None => self.exited.is_none_or(|(_, code)| {
                crate::ssh::may_have_delivered(code, &self.pipes[1].last_text())
            }),
        }
    }

    fn outcome(&self) -> Result<i32, Error> {
        let Some(route) = &self.spec.route else {
            return Ok(self.exited.map_or(TERMINATED, |(_, code)| code));
        };
        let errors = &self.pipes[1];
        match self.pipes[0].last_mark() {
            Some(Mark::Done {
                code: Some(code), ..
            }) => Ok(*code),
            Some(Mark::CannotStart(cause)) => Err(script::refusal(cause, self.spec.cwd.as_deref())),
            Some(_) => {
                let what = format!(
                    "the link broke while the command ran, so it may have run in part; read_output has its output under {}",
                    self.spec.about.id
                );
                Err(route.failure(&what, &errors.last_text()))
            }
            None => {
                let what = match self.may_have_begun() {
                    true => {
                        "the link broke before any word of the command came back, so it may have run, in whole or in part"
                    }
                    false => "the command did not start",
                };
                Err(route.failure(what, &errors.last_text()))
            }
        }
    }
}
