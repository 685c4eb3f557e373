//! What one job or session does to files, cut into one change for each command.

use std::io;
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, RwLock};
use std::time::Duration;

use rustix::process::Pid;

use super::apply::Undone;
use super::claims::{Activity, Claims, Turn};
use super::format::About;
use super::history::History;
use super::jobs::{Jobs, Owner};
use super::operation::Operation;
use super::plan::{Plan, Request};
use super::recorder::{Caller, Met, Recorder};
use super::site::{EnvFiles, Site};
use super::space::Unsaved;
use super::store::Store;
use super::summary::Summary;

use crate::permissions::Project;
use crate::sys::syscall::Syscall;

/// Up to this many steps, each call first settles the earlier ones. After that only the thread does.
const EAGER_STEPS: usize = 64;
/// While a file stays open, the pause between looks grows from the first to the second.
const PAUSES: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(500));
/// What runs in the background gets a new change after it has changed nothing for this long. The
/// second is for caches, which a dev server writes all day.
const QUIET: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(600));
/// Of the commands that have left files open, only the latest are followed.
const MAX_LINGERING: usize = 16;

#[derive(Default)]
struct Changes {
    /// The running command, or else the last.
    command: Owner,
    jobs: Jobs,
    /// Those that have ended, but whose files are still open.
    lingering: Vec<Arc<Recorder>>,
    /// How many calls have been recorded.
    calls: u64,
    has_thread: bool,
    is_thread_idle: bool,
}

impl Changes {
    fn owners(&self) -> impl Iterator<Item = &Owner> {
        std::iter::once(&self.command).chain(self.jobs.owners())
    }

    /// Takes the changes of the owners that are meant.
    fn take(&mut self, is_meant: impl Fn(&Owner) -> bool) -> Vec<Arc<Recorder>> {
        let all = std::iter::once(&mut self.command).chain(self.jobs.owners_mut());
        let meant = all.filter(|it| is_meant(it));
        meant.filter_map(|it| it.recorder.take()).collect()
    }

    /// Those that have not ended.
    fn open(&self) -> impl Iterator<Item = &Arc<Recorder>> {
        self.owners().flat_map(|it| &it.recorder)
    }

    fn activity(&self, path: &Path) -> Option<Activity> {
        self.open().filter_map(|it| it.activity(path)).max()
    }

    fn owner_of(&mut self, caller: Caller) -> &mut Owner {
        let job = caller.call.and_then(|it| self.jobs.owner_of(it.thread));
        job.unwrap_or(&mut self.command)
    }
}

pub(crate) struct Journal {
    site: Arc<Site>,
    claims: Claims,
    changes: Mutex<Changes>,
    /// Held for reading while a call is recorded, and for writing while its change is ended.
    turn: RwLock<()>,
    wake: Condvar,
}

impl Journal {
    pub(crate) fn open(store: &Store, project: &Project, home: &Path) -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            site: Site::open(store, project, home)?.into(),
            claims: Claims::new(store.project_folder(&project.root)),
            changes: Mutex::default(),
            turn: RwLock::default(),
            wake: Condvar::new(),
        }))
    }

    fn changes(&self) -> MutexGuard<'_, Changes> {
        self.changes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `list` gives the `.env` files that have secrets. Only the first call counts.
    pub(crate) fn follow_env_files(&self, list: impl Fn() -> EnvFiles + Send + Sync + 'static) {
        self.site.env_files.get_or_init(|| Box::new(list));
    }

    /// Whether the file with this inode may be open for appending without having been saved.
    pub(crate) fn is_appended_unsaved(&self, inode: impl FnOnce() -> Option<u64>) -> bool {
        let inodes = self.site.appended();
        !inodes.is_empty() && inode().is_none_or(|it| inodes.contains(&it))
    }

    /// From now on, all that changes is this command's, but for the work of earlier jobs.
    pub(crate) fn begin(&self, about: About) {
        self.switch(|changes| {
            (changes.command.about, changes.command.is_running) = (about, true);
            Vec::from_iter(changes.command.recorder.take())
        });
    }

    /// None if the command has changed nothing. What changes from now on does so in its background.
    pub(crate) fn end(&self) -> Option<Summary> {
        self.switch(|Changes { command, .. }| {
            let was_running = std::mem::take(&mut command.is_running);
            Vec::from_iter(command.recorder.take_if(|_| was_running))
        })
    }

    /// `groups` are the process groups that are left in a shell's session after a command.
    pub(crate) fn note_jobs(&self, groups: &[Pid]) {
        self.switch(|changes| {
            let ended = changes.jobs.update(groups, &changes.command.about);
            ended.into_iter().filter_map(|it| it.recorder).collect()
        });
    }

    /// To be called when no process is left.
    pub(crate) fn close(&self) {
        self.switch(|changes| {
            changes.command.is_running = false;
            changes.take(|_| true)
        });
        for recorder in std::mem::take(&mut self.changes().lingering) {
            recorder.finish(true);
        }
    }

    /// Ends the changes that `take` returns, and gives the summary of the last.
    fn switch(&self, take: impl FnOnce(&mut Changes) -> Vec<Arc<Recorder>>) -> Option<Summary> {
        let _turn = self.turn.write().unwrap_or_else(PoisonError::into_inner);
        let (mut changes, mut summary) = (self.changes(), None);
        for recorder in take(&mut changes) {
            self.wake.notify_all();
            summary = recorder.finish(false);
            self.claims.close(|path| changes.activity(path));
            if !recorder.record().pending.is_empty() {
                changes.lingering.push(recorder);
            }
            if changes.lingering.len() > MAX_LINGERING {
                changes.lingering.remove(0).finish(true);
            }
        }
        summary
    }

    /// To be called for each trapped call, whatever it is about.
    pub(crate) fn note_call(&self, thread: Pid) {
        let _turn = self.turn.read().unwrap_or_else(PoisonError::into_inner);
        let changes = self.changes();
        let of_jobs = changes.jobs.owners().flat_map(|it| &it.recorder);
        for recorder in of_jobs.chain(&changes.lingering) {
            recorder.note_call(thread);
        }
        let small = (changes.command.recorder.as_ref())
            .filter(|it| it.note_call(thread) <= EAGER_STEPS)
            .cloned();
        drop(changes);
        if let Some(recorder) = small {
            recorder.settle_closed();
        }
    }

    /// After an error the call must not go ahead, unless the person allows that: `may_lose`.
    /// `is_current` tells whether the call still leads to the paths of `operation`.
    pub(crate) fn record(
        self: &Arc<Self>,
        operation: Operation<'_>,
        caller: Caller,
        is_current: impl FnOnce() -> bool,
    ) -> Result<Met, Unsaved> {
        let paths = operation
            .paths()
            .map(|path| path.map(|it| self.site.named(it)));
        let turn = self.claims.take(paths, operation.moves_folder());
        let _turn = self.turn.read().unwrap_or_else(PoisonError::into_inner);
        let recorded = match turn {
            Turn::Refused => Ok(Met::Claimed),
            Turn::Shared if !is_current() => Ok(Met::Outdated),
            _ => self.record_in_turn(operation, caller),
        };
        if matches!(recorded, Ok(Met::Claimed | Met::Outdated)) {
            // The thread, which ends the claims, runs as long as there is a change.
            self.recorders(caller);
            self.wake_thread();
        }
        self.claims.note_recorded();
        recorded
    }

    /// Records what the keeper itself does in `work`. No step is settled meanwhile.
    pub(crate) fn carry_out<T>(
        self: &Arc<Self>,
        operation: Operation<'_>,
        may_lose: bool,
        work: impl FnOnce() -> T,
    ) -> Result<T, Unsaved> {
        let _turn = self.turn.write().unwrap_or_else(PoisonError::into_inner);
        let thread = rustix::thread::gettid();
        let caller = Caller {
            call: Some(Syscall { thread, number: -1 }),
            may_lose,
            expects_file: false,
        };
        let done = self.record_in_turn(operation, caller).map(|_| work());
        self.recorders(caller).0.note_call(thread);
        done
    }

    /// Takes back the change `id` of a command that has ended, and records that as the change `about`.
    pub(crate) fn take_back(&self, id: &str, about: About) -> io::Result<Undone> {
        let history = History::of_site(Arc::clone(&self.site))?;
        let _turn = history.lock()?;
        let listed = history.find(id)?.ok_or(io::ErrorKind::NotFound)?;
        let changes = [history.load(&listed)?];
        let plan = Plan::new(&history, &changes, &Request::default());
        plan.apply(about, &mut |_| Ok(())).map_err(io::Error::other)
    }

    fn record_in_turn(
        self: &Arc<Self>,
        operation: Operation<'_>,
        caller: Caller,
    ) -> Result<Met, Unsaved> {
        let (recorder, others) = self.recorders(caller);
        if let Operation::Close(folder) = operation {
            for one in others.iter().chain([&recorder]) {
                one.settle_below(self.site.named(folder));
            }
        }
        let paths = operation.intents(&self.site);
        for other in others {
            paths.iter().for_each(|(path, _)| other.release(path));
        }
        let paths = paths.iter().map(|(path, intent)| (&**path, *intent));
        let recorded = recorder.touch(paths, caller);
        self.wake_thread();
        recorded
    }

    /// That of the caller's change, and those of all other changes that may have its paths open.
    fn recorders(&self, caller: Caller) -> (Arc<Recorder>, Vec<Arc<Recorder>>) {
        let mut changes = self.changes();
        changes.calls += 1;
        let own = changes.owner_of(caller).recorder(&self.site);
        let mut others = changes.lingering.clone();
        others.extend(changes.open().filter(|it| !Arc::ptr_eq(it, &own)).cloned());
        (own, others)
    }

    fn wake_thread(self: &Arc<Self>) {
        let mut changes = self.changes();
        if std::mem::take(&mut changes.is_thread_idle) {
            self.wake.notify_all();
        }
        if !changes.has_thread {
            // Without the thread, all is settled when the command ends.
            let (this, thread) = (Arc::clone(self), std::thread::Builder::new());
            changes.has_thread = thread
                .name("undo".into())
                .spawn(move || this.follow())
                .is_ok();
        }
    }

    /// Settles steps and ends the changes of the background, until none is left to follow.
    fn follow(&self) {
        let mut pause = PAUSES.0;
        loop {
            let mut changes = self.changes();
            if changes.open().next().is_none() && changes.lingering.is_empty() {
                changes.has_thread = false;
                return;
            }
            let calls = changes.calls;
            changes.is_thread_idle = pause > PAUSES.0;
            let waited = self.wake.wait_timeout(changes, pause);
            let (changes, _) = waited.unwrap_or_else(PoisonError::into_inner);
            pause = match changes.calls == calls {
                true => PAUSES.1.min(pause * 2),
                false => PAUSES.0,
            };
            drop(changes);
            self.settle();
            if self.changes().owners().any(has_gone_quiet) {
                self.switch(|changes| changes.take(has_gone_quiet));
            }
        }
    }

    fn settle(&self) {
        let _turn = self.turn.read().unwrap_or_else(PoisonError::into_inner);
        let changes = self.changes();
        let open: Vec<_> = changes.open().cloned().collect();
        let lingering = changes.lingering.clone();
        drop(changes);
        for closed in lingering.iter().filter(|it| it.settle_closed() == 0) {
            closed.finish(true);
            self.changes()
                .lingering
                .retain(|it| !Arc::ptr_eq(it, closed));
        }
        for recorder in &open {
            recorder.settle_closed();
        }
        (self.claims).release_settled(|path| self.changes().activity(path));
        open.iter().for_each(|it| it.prepare_for_links());
    }
}

/// Whether it has a change in the background that is to be ended.
fn has_gone_quiet(owner: &Owner) -> bool {
    let change = owner.recorder.as_ref().filter(|_| !owner.is_running);
    change.zip(owner.touched_at).is_some_and(|(change, at)| {
        let is_cache_only = || change.record().steps.iter().all(|it| it.is_rebuildable);
        at.elapsed() > QUIET.1 || (at.elapsed() > QUIET.0 && !is_cache_only())
    })
}
