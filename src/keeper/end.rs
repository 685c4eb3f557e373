//! Ending a session, or what runs in it, from outside, with or without a connection to its keeper.

use std::io;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::store::reserve::with_room;
use crate::store::{Intervention, SessionFolder, StateFolder, StatusFile};
use crate::sys::identity::Process;

/// A keeper gives up on a process that will not die well before this.
const PATIENCE: Duration = Duration::from_secs(8);
const RECHECK: Duration = Duration::from_millis(2);
const OUT_OF_SIGHT: &str =
    "it runs in another PID namespace, or as another user. End it from where its server ran";

/// Sent before TERM, which alone means that the system is shutting down. It also has a keeper read its notice.
pub(super) const ON_REQUEST: Signal = Signal::URG;

/// The ending of one session, taken a step at a time, so that it needs no thread of its own.
pub(crate) struct Ending {
    folder: SessionFolder,
    began: Instant,
    /// When the keeper is to be signalled.
    signal_at: Option<Instant>,
}

impl Ending {
    /// The keeper is signalled after `delay`, which leaves time for a request to do the work
    /// instead. A signal also reaches a stopped keeper.
    pub(crate) fn new(folder: SessionFolder, delay: Duration) -> Self {
        let began = Instant::now();
        Self {
            folder,
            began,
            signal_at: Some(began + delay),
        }
    }

    /// Whether everything that the session started is gone.
    pub(crate) fn step(&mut self) -> io::Result<bool> {
        let folder = &self.folder;
        let probe = StatusFile::probe(folder)?;
        let mut orphans = 0;
        if probe.lost_keeper {
            let marker = probe.file.about.id.marker();
            let kill = |orphan: &Process| orphan.signal(Signal::KILL);
            orphans = Process::marked(&marker).inspect(kill).count();
        }
        if !probe.has_keeper && orphans == 0 {
            return Ok(true);
        }
        if self.began.elapsed() > PATIENCE {
            return Err(io::Error::other("its processes are still there after 8 s"));
        }
        if probe.has_keeper && self.signal_at.take_if(|at| *at <= Instant::now()).is_some() {
            match Process::holding_lock(&folder.status_file(), probe.file.pid) {
                Some(keeper) => ask_to_end(&keeper),
                None if StatusFile::probe(folder)?.has_keeper => {
                    return Err(io::Error::other(OUT_OF_SIGHT));
                }
                None => {}
            }
        }
        Ok(false)
    }

    pub(crate) fn finish(mut self) -> io::Result<()> {
        while !self.step()? {
            std::thread::sleep(RECHECK);
        }
        Ok(())
    }
}

/// The person's stop of what runs in a session, which leaves its shell.
pub(crate) struct Halting {
    folder: SessionFolder,
    keeper: Process,
    began: Instant,
}

impl Halting {
    pub(crate) fn begin(
        state: &StateFolder,
        session: &StatusFile,
        notice: &Intervention,
    ) -> io::Result<Self> {
        let folder = state.session(&session.about.id);
        let keeper = Process::holding_lock(&folder.status_file(), session.pid)
            .ok_or_else(|| io::Error::other(OUT_OF_SIGHT))?;
        with_room(state, || notice.post(&folder))?;
        keeper.signal(ON_REQUEST);
        Ok(Self {
            folder,
            keeper,
            began: Instant::now(),
        })
    }

    /// Whether the keeper has done it in time.
    pub(crate) fn finish(self) -> bool {
        let is_done = || Intervention::posted(&self.folder).is_none() || !self.keeper.is_running();
        while !is_done() && self.began.elapsed() < PATIENCE {
            std::thread::sleep(RECHECK);
        }
        let is_done = is_done();
        Intervention::take_down(&self.folder);
        is_done
    }
}

fn ask_to_end(keeper: &Process) {
    keeper.signal(ON_REQUEST);
    keeper.signal(Signal::TERM);
}

/// For a keeper whose folder is gone.
pub(crate) fn end_stray(keeper: &Process) -> io::Result<()> {
    let began = Instant::now();
    ask_to_end(keeper);
    while keeper.is_running() {
        if began.elapsed() > PATIENCE {
            return Err(io::Error::other("its processes are still there after 8 s"));
        }
        std::thread::sleep(RECHECK);
    }
    Ok(())
}
