//! What one job or session does to files, cut into one change for each command.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, RwLock};
use std::time::{Duration, Instant};

use rustix::process::Pid;

use super::apply::Undone;
use super::claims::Claims;
use super::format::{About, Author};
use super::history::History;
use super::plan::{Plan, Request};
use super::recorder::{Caller, Intent, Met, Recorder};
use super::site::{EnvFiles, Site};
use super::space::Unsaved;
use super::store::Store;
use super::summary::Summary;
use super::tree::Tree;
use crate::clock::Moment;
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

/// What a call is about to do. The paths are absolute, and have no symlinks in them.
#[derive(Clone, Copy)]
pub(crate) enum Operation<'a> {
    /// Opens it for writing, or truncates it.
    Write(&'a Path),
    /// Opens it for writing at its end only.
    Append(&'a Path),
    /// Makes something where nothing is.
    Make(&'a Path),
    SetMode(&'a Path),
    /// Sets a folder's mode so that its owner cannot look into it.
    Close(&'a Path),
    Remove(&'a Path),
    Rename {
        /// Each is None if it lies outside the folders that undo covers.
        from: Option<&'a Path>,
        to: Option<&'a Path>,
        /// If a folder is renamed: a path by which the keeper can list it.
        folder: Option<&'a Path>,
        /// What is at `to` is moved away too, by another operation.
        swaps: bool,
    },
}

impl<'a> Operation<'a> {
    fn paths(self) -> [Option<&'a Path>; 2] {
        match self {
            Self::Write(path)
            | Self::Append(path)
            | Self::Make(path)
            | Self::SetMode(path)
            | Self::Close(path)
            | Self::Remove(path) => [Some(path), None],
            Self::Rename { from, to, .. } => [from, to],
        }
    }
}

#[derive(Default)]
struct Changes {
    /// The running command, or else the last.
    about: About,
    is_running: bool,
    current: Option<Arc<Recorder>>,
    touched_at: Option<Instant>,
    /// Those that have ended, but whose files are still open.
    lingering: Vec<Arc<Recorder>>,
    has_thread: bool,
    is_thread_idle: bool,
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

    /// From now on, all that changes is this command's.
    pub(crate) fn begin(&self, about: About) {
        self.switch(
            |_| true,
            |changes| (changes.about, changes.is_running) = (about, true),
        );
    }

    /// None if the command has changed nothing. What changes from now on does so in its background.
    pub(crate) fn end(&self) -> Option<Summary> {
        self.switch(
            |changes| changes.is_running,
            |changes| changes.is_running = false,
        )
    }

    /// To be called when no process is left.
    pub(crate) fn close(&self) {
        self.switch(|_| true, |changes| changes.is_running = false);
        for recorder in std::mem::take(&mut self.changes().lingering) {
            recorder.finish(true);
        }
    }

    /// Ends the current change if `is_due`.
    fn switch(
        &self,
        is_due: impl FnOnce(&Changes) -> bool,
        next: impl FnOnce(&mut Changes),
    ) -> Option<Summary> {
        let _turn = self.turn.write().unwrap_or_else(PoisonError::into_inner);
        let mut changes = self.changes();
        is_due(&changes).then(|| next(&mut changes))?;
        self.wake.notify_all();
        let recorder = changes.current.take()?;
        let summary = recorder.finish(false);
        self.claims.release_all();
        if !recorder.record().pending.is_empty() {
            changes.lingering.push(recorder);
        }
        if changes.lingering.len() > MAX_LINGERING {
            changes.lingering.remove(0).finish(true);
        }
        summary
    }

    /// To be called for each trapped call, whatever it is about.
    pub(crate) fn note_call(&self, thread: Pid) {
        let _turn = self.turn.read().unwrap_or_else(PoisonError::into_inner);
        let changes = self.changes();
        for recorder in &changes.lingering {
            recorder.note_call(thread);
        }
        let small = (changes.current.as_ref())
            .filter(|it| it.note_call(thread) <= EAGER_STEPS)
            .cloned();
        drop(changes);
        if let Some(recorder) = small {
            recorder.settle_closed();
        }
    }

    /// After an error the call must not go ahead, unless the person allows that: `may_lose`.
    pub(crate) fn record(
        self: &Arc<Self>,
        operation: Operation<'_>,
        caller: Caller,
    ) -> Result<Met, Unsaved> {
        let paths = operation
            .paths()
            .map(|path| path.map(|it| self.site.named(it)));
        let operation = match (self.claims.take(paths), operation) {
            // The other command may have put something there.
            (true, Operation::Make(path)) => Operation::Write(path),
            _ => operation,
        };
        let _turn = self.turn.read().unwrap_or_else(PoisonError::into_inner);
        let recorded = self.record_in_turn(operation, caller);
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
        self.current().0.note_call(thread);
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
        let (recorder, lingering) = self.current();
        if let Operation::Close(folder) = operation {
            recorder.settle_below(self.site.named(folder));
        }
        let paths = self.intents(operation);
        for earlier in lingering {
            paths.iter().for_each(|(path, _)| earlier.release(path));
        }
        let paths = paths.iter().map(|(path, intent)| (&**path, *intent));
        let recorded = recorder.touch(paths, caller);
        self.wake_thread();
        recorded
    }

    fn current(&self) -> (Arc<Recorder>, Vec<Arc<Recorder>>) {
        let mut changes = self.changes();
        let Changes {
            about,
            is_running,
            current,
            ..
        } = &mut *changes;
        let recorder = current.get_or_insert_with(|| {
            let about = match is_running {
                true => about.clone(),
                false => About {
                    id: crate::random::command_id(),
                    started_at: Moment::now(),
                    author: match about.author {
                        Author::Person => Author::Person,
                        _ => Author::Background,
                    },
                    ..about.clone()
                },
            };
            Recorder::new(Arc::clone(&self.site), about).into()
        });
        let recorder = Arc::clone(recorder);
        changes.touched_at = Some(Instant::now());
        (recorder, changes.lingering.clone())
    }

    fn intents(&self, operation: Operation<'_>) -> Vec<(PathBuf, Intent)> {
        let named = |path| self.site.named(path).to_owned();
        let (from, to, folder, swaps) = match operation {
            Operation::Write(path) => return vec![(named(path), Intent::Overwrite)],
            Operation::Append(path) => return vec![(named(path), Intent::Append)],
            Operation::Make(path) => return vec![(named(path), Intent::Create)],
            Operation::Remove(path) => return vec![(named(path), Intent::Discard)],
            Operation::SetMode(path) | Operation::Close(path) => {
                return vec![(named(path), Intent::SetMode)];
            }
            Operation::Rename {
                from,
                to,
                folder,
                swaps,
            } => (from.map(named), to.map(named), folder, swaps),
        };
        let keeps = |is_kept| {
            if is_kept {
                Intent::Keep
            } else {
                Intent::Discard
            }
        };
        let leaving = keeps(to.is_some());
        let mut paths: Vec<_> = from.iter().map(|from| (from.clone(), leaving)).collect();
        paths.extend(to.iter().map(|to| (to.clone(), keeps(swaps))));
        if let Some(Ok(folder)) = folder.map(Tree::open) {
            folder.walk(|inside, _| {
                paths.extend(from.iter().map(|from| (from.join(inside), leaving)));
                paths.extend(to.iter().map(|to| (to.join(inside), Intent::Keep)));
                true
            });
        }
        paths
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
            if changes.current.is_none() && changes.lingering.is_empty() {
                changes.has_thread = false;
                return;
            }
            let touched_at = changes.touched_at;
            changes.is_thread_idle = pause > PAUSES.0;
            let waited = self.wake.wait_timeout(changes, pause);
            let (changes, _) = waited.unwrap_or_else(PoisonError::into_inner);
            pause = match changes.touched_at == touched_at {
                true => PAUSES.1.min(pause * 2),
                false => PAUSES.0,
            };
            drop(changes);
            if self.settle() {
                self.switch(|changes| !changes.is_running, |_| {});
            }
        }
    }

    /// True if the change of the background is to be ended.
    fn settle(&self) -> bool {
        let _turn = self.turn.read().unwrap_or_else(PoisonError::into_inner);
        let changes = self.changes();
        let (current, lingering) = (changes.current.clone(), changes.lingering.clone());
        let quiet_for = changes
            .touched_at
            .filter(|_| !changes.is_running)
            .map(|at| at.elapsed());
        drop(changes);
        for closed in lingering.iter().filter(|it| it.settle_closed() == 0) {
            closed.finish(true);
            self.changes()
                .lingering
                .retain(|it| !Arc::ptr_eq(it, closed));
        }
        let Some(current) = current else {
            return false;
        };
        current.settle_closed();
        self.claims.release_settled(|path| current.is_pending(path));
        current.prepare_for_links();
        let is_cache_only = || current.record().steps.iter().all(|it| it.is_rebuildable);
        quiet_for.is_some_and(|time| time > QUIET.1 || (time > QUIET.0 && !is_cache_only()))
    }
}
