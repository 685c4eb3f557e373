//! Records one change: before a call touches a path, it notes what is there, and saves what would be lost.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::process::RawPid;

use super::claims::Activity;
use super::format::{About, Header, Line};
use super::git_notes::GitNotes;
use super::git_paths::GitFile;
use super::lock::lock_soon;
use super::owned::Owned;
use super::rebuildable::Rebuildable;
use super::shelves::Shelves;
use super::site::Site;
use super::source::Source;
use super::space::{Allowance, Shortage, Unsaved};
use super::state::{FileState, State, Step, step_time};
use super::summary::shown;
use super::tree::Found;
use crate::sys::syscall::Syscall;

/// Each takes about 400 bytes of the keeper's memory.
const MAX_STEPS: usize = 500_000;
/// What the folders and the two files of a change take on the disk, at the least.
const OVERHEAD_BYTES: u64 = 20 << 10;

/// What a call does to the content of a file that is at the path.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Intent {
    /// Nothing is there, as the guard has seen.
    Create,
    /// Nothing: it moves the file.
    Keep,
    /// Nothing: it sets the mode or the time, for all of the file's names.
    SetMode,
    Append,
    Overwrite,
    /// It removes the name.
    Discard,
}

#[derive(Clone, Copy)]
pub(crate) enum Met {
    AsExpected,
    /// What the caller has found is no longer there, so the call has to be checked anew.
    Outdated,
    /// Another command has not let go of the path in time. Nothing has been saved.
    Claimed,
}

impl Intent {
    fn destroys(self) -> bool {
        matches!(self, Self::Append | Self::Overwrite | Self::Discard)
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Caller {
    /// None for an undo, whose steps stay open until its end.
    pub(crate) call: Option<Syscall>,
    /// The person has allowed files to be destroyed unsaved.
    pub(crate) may_lose: bool,
    /// What the call destroys was a regular file a moment ago, so it can be opened at once.
    pub(crate) expects_file: bool,
}

/// A step whose result is not known yet.
#[derive(Clone)]
pub(super) struct Pending {
    pub(super) syscall: Syscall,
    /// The number of the latest call that touched it, and what that call found.
    pub(super) call: u64,
    pub(super) found: State,
    pub(super) intent: Intent,
    /// An earlier call may have opened the file, which may be written at any moment.
    pub(super) may_have_writer: bool,
    pub(super) open_file: Option<OpenFile>,
}

/// A file that has been seen open for writing. What others put in its place is not the command's work.
#[derive(Clone)]
pub(super) struct OpenFile {
    pub(super) seen: FileState,
    /// By this it is followed wherever they move it.
    pub(super) handle: Option<Arc<File>>,
}

impl OpenFile {
    pub(super) fn is_missing_from(&self, state: &State) -> bool {
        *state != State::Unknown && state.file().is_none_or(|it| !it.is_same_file(&self.seen))
    }
}

pub(super) struct Files {
    pub(super) folder: Arc<Path>,
    journal: File,
    journal_end: u64,
    pub(super) shelves: Shelves,
}

#[derive(Default)]
pub(super) struct Record {
    pub(super) steps: Vec<Step>,
    /// The latest step of each path.
    pub(super) latest: HashMap<OsString, usize>,
    /// By inode: the steps whose old content is still only in the project.
    pub(super) unsaved: HashMap<u64, Vec<usize>>,
    /// By inode: the steps whose old content is a link in the store.
    pub(super) linked: HashMap<u64, Vec<usize>>,
    pub(super) pending: BTreeMap<usize, Pending>,
    /// Each thread's latest call, as long as the kernel may not have carried that out.
    /// A swap is recorded as two calls, and this is the first.
    pub(super) in_flight: BTreeMap<RawPid, u64>,
    pub(super) calls: u64,
    /// The steps of the latest batch that was settled, in order.
    pub(super) looked_at: Vec<usize>,
    /// Lines that are not in the journal yet.
    pub(super) lines: Vec<u8>,
    pub(super) files: Option<Files>,
    /// By inode: the names of each file that has several in the project.
    names: Option<HashMap<u64, Vec<PathBuf>>>,
    pub(super) lost: usize,
    pub(super) skipped: usize,
    /// How many new files, and how many bytes in all, have been copied as the command left them.
    pub(super) copies: (usize, u64),
    pub(super) git_notes: GitNotes,
    /// The steps whose file someone else has taken away, and that could not be followed.
    pub(super) vanished: HashSet<usize>,
}

pub(super) struct Recorder {
    pub(super) site: Arc<Site>,
    pub(super) about: About,
    record: Mutex<Record>,
    /// Held while the files of a batch are looked at. It is taken after `record`, which is then let go.
    pub(super) looking: Mutex<()>,
    rebuildable: Mutex<Rebuildable>,
    owned: Mutex<Owned>,
}

impl Recorder {
    pub(super) fn new(site: Arc<Site>, about: About) -> Self {
        let made_list = site.store.project_folder(&site.root).join("made");
        let owned = Owned::new(made_list.with_file_name("owned")).into();
        Self {
            rebuildable: Rebuildable::new(site.root.clone(), site.home.clone(), made_list).into(),
            record: Mutex::default(),
            looking: Mutex::default(),
            owned,
            site,
            about,
        }
    }

    pub(super) fn record(&self) -> MutexGuard<'_, Record> {
        lock_soon(&self.record)
    }

    pub(super) fn rebuildable(&self) -> MutexGuard<'_, Rebuildable> {
        lock_soon(&self.rebuildable)
    }

    pub(super) fn owned(&self) -> MutexGuard<'_, Owned> {
        self.owned.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// To be called before a call changes these paths. After an error the call must not go ahead.
    pub(super) fn touch<'a>(
        &self,
        paths: impl IntoIterator<Item = (&'a Path, Intent)>,
        caller: Caller,
    ) -> Result<Met, Unsaved> {
        let mut record = self.record();
        record.calls += 1;
        let (call, mut at_stake, mut met) = (record.calls, None, Met::AsExpected);
        if let Some(syscall) = caller.call {
            record
                .in_flight
                .entry(syscall.thread.as_raw_pid())
                .or_insert(call);
        }
        let mut moving: Option<(&Path, Found)> = None;
        for (path, intent) in paths {
            let expects_file = caller.expects_file && intent.destroys();
            // The kernel refuses the call too if the keeper cannot reach the path.
            let opened = || self.site.tree.look_into(path).ok();
            let look =
                || (expects_file.then(opened).flatten()).or_else(|| self.site.tree.look(path).ok());
            let Some(found) = (intent == Intent::Create).then(Found::absent).or_else(look) else {
                continue;
            };
            if expects_file && found.state == State::Absent {
                met = Met::Outdated;
                continue;
            }
            let is_shared = found.names > 1 && found.state.file().is_some();
            if is_shared && matches!(intent, Intent::Append | Intent::Overwrite | Intent::SetMode) {
                for other in self.other_names(&mut record, path, &found) {
                    self.touch_one(&mut record, &other, intent, &found, caller)?;
                }
            } else if matches!(intent, Intent::Create | Intent::Keep) {
                record.names = None;
            }
            let from = moving.take().filter(|_| caller.call.is_some());
            match self.touch_one(&mut record, path, intent, &found, caller) {
                Ok(true) => at_stake = Some((path, found)),
                Ok(false) => moving = (intent == Intent::Keep).then_some((path, found)),
                Err(_)
                    if from.is_some_and(|(from, new)| {
                        self.is_replaced_by_copy(&record, (from, &new), (path, &found))
                    }) => {}
                Err(file) => return Err(file),
            }
        }
        match (self.flush(&mut record), at_stake) {
            (Err(why), Some((path, found))) => record.lose(path, &found, why, caller).and(Ok(met)),
            _ => Ok(met),
        }
    }

    /// True if the call destroys something that only the journal can bring back.
    fn touch_one(
        &self,
        record: &mut Record,
        path: &Path,
        intent: Intent,
        found: &Found,
        caller: Caller,
    ) -> Result<bool, Unsaved> {
        let destroys = intent.destroys();
        let goes_on = |number: &usize| match &record.steps[*number].after {
            State::Unknown => !record.has_lost_path(*number, &found.state),
            after => after.is_same_version(&found.state),
        };
        let mut changed = Vec::new();
        let number = match record.latest.get(path.as_os_str()).copied().filter(goes_on) {
            Some(number) => number,
            None if record.steps.len() < MAX_STEPS => {
                changed.push(record.steps.len());
                let number = record.begin_step(path, found, self.can_rebuild(path, &found.state));
                record.steps[number].git_note =
                    record
                        .git_notes
                        .before(&self.site.tree, &self.site.git, path);
                number
            }
            None if destroys
                && found.state.file().is_some()
                && !self.can_rebuild(path, &found.state) =>
            {
                return record
                    .lose(path, found, Shortage::Paths, caller)
                    .and(Ok(false));
            }
            None => {
                record.skipped += 1;
                return Ok(false);
            }
        };
        self.await_look(record, number);
        let was_pending = record.pending.contains_key(&number);
        let step = &mut record.steps[number];
        let (is_new, was) = (
            !changed.is_empty(),
            (std::mem::take(&mut step.after), step.has_same_content),
        );
        if was.0 != State::Unknown {
            step.has_same_content = false;
            Line::after(number, step).append_to(&mut record.lines);
        }
        // Nobody edits these by hand, so they need no look before the command's end.
        let can_wait = intent != Intent::Discard
            && (self.is_in_cache(step) || self.site.git.kind(path) == Some(GitFile::Object));
        if can_wait {
            record.pending.remove(&number);
        } else if let Some(syscall) = caller.call {
            let (call, found) = (record.calls, found.state.clone());
            let pending = Pending {
                syscall,
                call,
                found,
                intent,
                may_have_writer: was_pending,
                open_file: None,
            };
            record.pending.insert(number, pending);
        }
        if intent != Intent::Discard && found.names > 1 {
            record.drop_idle_link(&found.state);
        }
        let saved = match found.state.file().filter(|_| destroys) {
            Some(file) => self.save_for_steps(record, path, file, found, intent, caller),
            None => Ok(Vec::new()),
        };
        changed.extend(saved.iter().flatten());
        changed.dedup();
        for number in changed {
            Line::before(number, &record.steps[number]).append_to(&mut record.lines);
        }
        if saved.is_err() && is_new {
            record.put_step_back(number, found.state.clone(), true);
        } else if saved.is_err() && was.0 != State::Unknown && !was_pending {
            record.put_step_back(number, was.0, was.1);
        }
        let has_content = found.state.stamp().is_some_and(|stamp| stamp.size > 0);
        Ok(saved?
            .iter()
            .any(|it| has_content && !record.steps[*it].is_rebuildable))
    }

    pub(super) fn is_in_cache(&self, step: &Step) -> bool {
        step.is_rebuildable
            && (step.before.is_folder()
                || self.rebuildable().is_in_cache(&self.site.tree, &step.path))
    }

    fn can_rebuild(&self, path: &Path, state: &State) -> bool {
        let (mut known, tree) = (self.rebuildable(), &self.site.tree);
        known.read_index_before(tree, path);
        match state {
            State::Folder { .. } => known.is_cache(tree, path),
            _ if known.is_in_cache(tree, path) => true,
            _ => (state.stamp()).is_some_and(|stamp| known.is_made_by_agent(tree, path, stamp)),
        }
    }

    /// A change in place reaches all names of a file. Finding them takes one walk through the project.
    fn other_names(&self, record: &mut Record, path: &Path, found: &Found) -> Vec<PathBuf> {
        let tree = &self.site.tree;
        let Some(stamp) = found
            .state
            .stamp()
            .filter(|_| !self.can_rebuild(path, &found.state))
        else {
            return Vec::new();
        };
        let names = record.names.get_or_insert_with(|| {
            let mut names = HashMap::<u64, Vec<PathBuf>>::new();
            tree.walk(|path, entry| {
                if !entry.is_folder && names.len() < MAX_STEPS {
                    names.entry(entry.inode).or_default().push(path.into());
                }
                !entry.is_folder || !self.rebuildable().is_cache(tree, path)
            });
            names.retain(|_, paths| paths.len() > 1);
            names
        });
        let others = names.get(&stamp.inode).into_iter().flatten();
        let others = others.filter(|other| *other != path && tree.state(other) == found.state);
        others.cloned().collect()
    }

    /// The folder of the change, which is made when it is first needed.
    pub(super) fn files<'a>(&self, record: &'a mut Record) -> Result<&'a mut Files, Shortage> {
        let (site, about) = (&self.site, &self.about);
        let create = || {
            let (folder, journal) = site.store.create_change(&site.root, &about.id)?;
            let written = Header::write(&folder, about, None);
            written.inspect_err(|_| drop(std::fs::remove_dir_all(&folder)))?;
            io::Result::Ok((folder, journal))
        };
        if let Some(files) = record.files.take() {
            return Ok(record.files.insert(files));
        }
        let mut allowance = Allowance::new(site.store.clone());
        let (folder, journal) = create().or_else(|_| {
            allowance.clear_disk();
            create()
        })?;
        let mut shelves = Shelves::new(folder.clone(), allowance);
        shelves.add_overhead(OVERHEAD_BYTES);
        Ok(record.files.insert(Files {
            folder: folder.into(),
            journal,
            journal_end: 0,
            shelves,
        }))
    }

    /// Lines that could not be written are kept for the next try.
    pub(super) fn flush(&self, record: &mut Record) -> Result<(), Shortage> {
        if record.lines.is_empty() {
            return Ok(());
        }
        let mut lines = std::mem::take(&mut record.lines);
        let written = self.files(record).and_then(|files| {
            files.journal.write_all_at(&lines, files.journal_end)?;
            files.journal_end += lines.len() as u64;
            files.shelves.add_overhead(lines.len() as u64);
            Ok(())
        });
        if written.is_ok() {
            lines.clear();
        }
        record.lines = lines;
        written
    }

    /// For a folder that an undo had opened before it noted its state.
    pub(super) fn set_mode_before(&self, folder: &Path, mode: u32) {
        let record = &mut *self.record();
        if let Some(&number) = record.latest.get(folder.as_os_str()) {
            record.steps[number].before = State::Folder { mode };
            Line::before(number, &record.steps[number]).append_to(&mut record.lines);
        }
    }

    /// None once the path is settled. It does not wait, since a large file may be being saved.
    pub(super) fn activity(&self, path: &Path) -> Option<Activity> {
        let Ok(record) = self.record.try_lock() else {
            return Some(Activity::Calling);
        };
        Some(match record.pending[&record.pending_at(path)?].open_file {
            Some(_) => Activity::Writing,
            None => Activity::Calling,
        })
    }

    /// The content that `path` had before this change, if that has been saved.
    pub(super) fn saved(&self, path: &Path) -> Option<Source> {
        let record = self.record();
        record.source(
            record.steps[*record.latest.get(path.as_os_str())?]
                .before
                .file()?,
        )
    }
}

impl Record {
    pub(super) fn pending_at(&self, path: &Path) -> Option<usize> {
        let number = self.latest.get(path.as_os_str()).copied();
        number.filter(|it| self.pending.contains_key(it))
    }

    /// Whether someone else has taken the file of this step from its path, which now has `now`.
    fn has_lost_path(&self, number: usize, now: &State) -> bool {
        let open = self
            .pending
            .get(&number)
            .and_then(|it| it.open_file.as_ref());
        self.vanished.contains(&number) || open.is_some_and(|it| it.is_missing_from(now))
    }

    fn begin_step(&mut self, path: &Path, found: &Found, is_rebuildable: bool) -> usize {
        let number = self.steps.len();
        let earliest = self.steps.last().map_or(0, |last| last.time + 1);
        self.steps.push(Step {
            path: path.into(),
            time: earliest.max(step_time()),
            before: found.state.clone(),
            is_rebuildable,
            ..Step::default()
        });
        self.latest.insert(path.into(), number);
        if let Some(stamp) = found.state.stamp() {
            let waiting = self.unsaved.entry(stamp.inode).or_default();
            // If someone else has changed the file, it no longer has the content that earlier steps need.
            waiting.retain(|it| {
                self.steps[*it].is_appended || self.steps[*it].before.stamp() == Some(stamp)
            });
            waiting.push(number);
        }
        number
    }

    pub(super) fn source(&self, file: &FileState) -> Option<Source> {
        let folder = Arc::clone(&self.files.as_ref()?.folder);
        Some(Source::Stored(folder, file.content?, file.stamp))
    }

    pub(super) fn lose(
        &mut self,
        path: &Path,
        found: &Found,
        why: Shortage,
        caller: Caller,
    ) -> Result<(), Unsaved> {
        self.lost += usize::from(caller.may_lose);
        caller.may_lose.then_some(()).ok_or_else(|| Unsaved {
            path: shown(path, false),
            bytes: found.state.stamp().map_or(0, |stamp| stamp.size),
            why,
        })
    }
}
