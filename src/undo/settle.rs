//! Notes what a command has left at each path.
//!
//! That is done as soon as the call is over and the file is closed, and not at the command's end. An
//! edit that the person makes in between would otherwise pass for the command's, and be undone with it.

use std::fs::File;
use std::io::Seek;
use std::path::Path;
use std::sync::{Arc, PoisonError};

use rustix::process::Pid;

use super::format::Line;
use super::git_paths::GitFile;
use super::recorder::{Intent, OpenFile, Pending, Record, Recorder};
use super::state::{Digest, FileState, Shelf, State, Step, step_time};
use super::text::{MAX_TEXT_BYTES, is_text};
use super::tree::{Tree, read_bytes, stamp_of};
use crate::git;
use crate::sys::has_writer;

/// The new text of a file is copied, for its diff and as the base of a merge. Past these limits it is
/// known only until someone edits it outside the walls.
const MAX_COPIED_NEW_FILES: usize = 1000;
const MAX_COPIED_BYTES: u64 = 128 << 20;
pub(super) const MAX_INDEX_BYTES: u64 = 64 << 20;
/// Steps are settled in batches, since each use of the record's lock can put the guard to sleep.
const BATCH_STEPS: usize = 64;
/// A batch ends early once this much of its files has been read.
const BATCH_BYTES: usize = 1 << 20;
/// Each takes a descriptor. If a further open file is taken from its path, what it holds is not known.
const MAX_FOLLOWED_FILES: usize = 32;

#[derive(Clone, Copy, PartialEq)]
enum Urgency {
    /// Only if the call is over and no program has the file open for writing.
    IfClosed,
    /// A file that is still open is noted as it is now, and again once it has been closed.
    Now,
    /// For the last time.
    Final,
}

/// A step as it was when its batch began.
struct Taken {
    number: usize,
    step: Step,
    pending: Option<Pending>,
    is_in_flight: bool,
    has_room: bool,
}

/// What was found at its path.
#[derive(Default)]
struct Sight {
    after: State,
    bytes: Option<Vec<u8>>,
    has_same_content: bool,
    is_open: bool,
    /// The file, if it was found to have a writer.
    open_file: Option<OpenFile>,
    /// Whether it is open is not known, so the step is left for the command's end.
    is_left: bool,
    /// Its folder may have been renamed, and the command has not deleted it.
    has_vanished: bool,
}

impl Recorder {
    /// Another call from `thread` shows that its last one is over. Returns the number of steps so far.
    pub(super) fn note_call(&self, thread: Pid) -> usize {
        let mut record = self.record();
        record.in_flight.remove(&thread.as_raw_pid());
        record.steps.len()
    }

    /// Settles what it can, and returns how many steps are left.
    pub(super) fn settle_closed(&self) -> usize {
        self.settle(&self.pending(), Urgency::IfClosed);
        let mut record = self.record();
        let _ = self.flush(&mut record);
        if record.pending.is_empty() {
            record.in_flight.clear();
        }
        record.pending.len()
    }

    /// For a path that a later change takes over while its file is still open.
    pub(super) fn release(&self, path: &Path) {
        let number = self.record().pending_at(path);
        self.settle(number.as_slice(), Urgency::Final);
    }

    /// Settles all below a folder that is about to become unreadable, but not the folder itself.
    pub(super) fn settle_below(&self, folder: &Path) {
        let is_below = |step: &Step| {
            step.after == State::Unknown && step.path.starts_with(folder) && step.path != folder
        };
        self.settle_all(is_below, Urgency::Now);
    }

    fn settle_all(&self, is_meant: impl Fn(&Step) -> bool, urgency: Urgency) {
        let record = self.record();
        let numbers = (0..record.steps.len()).filter(|it| !record.vanished.contains(it));
        let numbers: Vec<_> = numbers.filter(|it| is_meant(&record.steps[*it])).collect();
        drop(record);
        self.settle(&numbers, urgency);
    }

    fn pending(&self) -> Vec<usize> {
        self.record().pending.keys().copied().collect()
    }

    /// The disk is read without the record's lock, so that the guard need not wait. `numbers` are sorted.
    fn settle(&self, mut numbers: &[usize], urgency: Urgency) {
        while !numbers.is_empty() {
            let mut record = self.record();
            let batch = &numbers[..numbers.len().min(BATCH_STEPS)];
            let looking = self.looking.lock().unwrap_or_else(PoisonError::into_inner);
            record.looked_at = batch.into();
            let taken: Vec<_> = batch.iter().map(|it| record.take_up(*it)).collect();
            drop(record);
            let (mut seen, mut held_bytes) = (Vec::new(), 0);
            for taken in taken {
                numbers = &numbers[1..];
                let sight = self.look(&taken, urgency);
                held_bytes += (sight.iter().flat_map(|it| &it.bytes))
                    .map(Vec::len)
                    .sum::<usize>();
                seen.extend(sight.map(|sight| (taken, sight)));
                if held_bytes > BATCH_BYTES {
                    break;
                }
            }
            drop(looking);
            for (taken, sight) in &mut seen {
                self.compare(&taken.step, sight);
            }
            let mut record = self.record();
            for (taken, sight) in &mut seen {
                self.note(&mut record, taken, std::mem::take(sight), urgency);
            }
        }
    }

    /// Holds a call back while its file is being looked at, so that it cannot meet the lease that this takes.
    pub(super) fn await_look(&self, record: &Record, number: usize) {
        if record.looked_at.binary_search(&number).is_ok() {
            drop(self.looking.lock());
        }
    }

    /// What the step has left so far, and its file if that had to be opened.
    fn find(&self, taken: &Taken) -> (Sight, Option<Arc<File>>) {
        let (tree, step, pending) = (&self.site.tree, &taken.step, taken.pending.as_ref());
        let mut sight = Sight::default();
        if let Some(file) = pending.and_then(Pending::handle).cloned() {
            sight.after = Tree::describe(&file).map_or(State::Unknown, |it| it.state);
            return (sight, (&*file).rewind().ok().and(Some(file)));
        }
        // What `openat` has touched is a regular file, so the look can open it at once.
        let is_file = pending.is_some_and(|it| it.syscall.number == libc::SYS_openat);
        let found = is_file.then(|| tree.look_into(&step.path).ok()).flatten();
        let mut opened = found.as_ref().and_then(|it| it.opened.take());
        sight.after = found.map_or_else(|| tree.state(&step.path), |it| it.state);
        let in_flight = pending.filter(|_| taken.is_in_flight);
        if let Some(call) = in_flight.filter(|it| !is_carried_out(it, &sight.after)) {
            sight.is_open = call.syscall.may_be_under_way();
            (sight.after, opened) = (tree.state(&step.path), None);
        }
        (sight, opened.map(Arc::new))
    }

    /// None if there is nothing new to note.
    fn look(&self, taken: &Taken, urgency: Urgency) -> Option<Sight> {
        let (tree, step, pending) = (&self.site.tree, &taken.step, taken.pending.as_ref());
        let (mut sight, opened) = self.find(taken);
        if urgency == Urgency::IfClosed && (pending.is_none() || sight.is_open) {
            return None;
        }
        if pending.is_some_and(|it| it.has_lost_file(&sight.after)) {
            return Some(Sight {
                has_vanished: true,
                ..Sight::default()
            });
        }
        let is_cached = sight.after.file().is_some() && self.is_in_cache(step);
        // A program may still be writing it, and no lease is spent on a cache.
        if is_cached && urgency == Urgency::IfClosed {
            sight.is_left = true;
        } else if let State::File(file) = &mut sight.after
            && !is_cached
            && self.site.git.kind(&step.path) != Some(GitFile::Object)
            && let Some(opened) =
                opened.or_else(|| tree.read(&step.path, file.stamp).ok().map(Arc::new))
        {
            if !sight.is_open {
                let writer = has_writer(&opened);
                let was_seen_open = pending.is_some_and(|it| it.open_file.is_some());
                sight.is_open = writer == Some(true);
                sight.open_file = (sight.is_open && !was_seen_open).then(|| OpenFile {
                    seen: *file,
                    handle: Some(Arc::clone(&opened)),
                });
                if urgency == Urgency::IfClosed && writer != Some(false) {
                    sight.is_left = writer.is_none();
                    return Some(sight).filter(|it| it.is_left || !was_seen_open);
                }
            }
            // It may have been written and closed since the first look.
            if let Ok(status) = opened.metadata() {
                file.stamp = stamp_of(&status);
            }
            let size = file.stamp.size;
            sight.bytes = (self.needs_bytes(step, &sight.after, taken.has_room))
                .then(|| read_bytes(&*opened, size).ok())
                .flatten();
        }
        Some(sight)
    }

    /// Finds out whether the content has changed, and drops the bytes unless they are to be copied.
    fn compare(&self, step: &Step, sight: &mut Sight) {
        let is_same = self.has_same_content(step, sight.after.file(), sight.bytes.as_deref());
        let is_index = || self.site.git.kind(&step.path) == Some(GitFile::Index);
        sight.has_same_content = is_same;
        sight.bytes.take_if(|_| is_same);
        if let State::File(file) = &mut sight.after {
            let uncopied = (sight.bytes)
                .take_if(|it| !(is_index() || is_text(it)) || self.is_ignored_and_new(step));
            file.digest = uncopied.map(|it| Digest::of(&it));
        }
    }

    fn note(&self, record: &mut Record, taken: &Taken, mut sight: Sight, urgency: Urgency) {
        let (number, step) = (taken.number, &taken.step);
        let call = |pending: Option<&Pending>| pending.map(|it| it.call);
        if call(record.pending.get(&number)) != call(taken.pending.as_ref()) {
            return;
        }
        if sight.is_left {
            return drop(record.pending.remove(&number));
        }
        if let Some(file) = sight.open_file.take() {
            record.follow(number, file);
        }
        if sight.is_open && urgency == Urgency::IfClosed {
            return;
        }
        if sight.has_vanished {
            record.vanished.insert(number);
        }
        if !sight.is_open || urgency == Urgency::Final {
            record.pending.remove(&number);
            record.drop_idle_link(&sight.after);
        }
        if let Some(file) = sight.after.file() {
            sight.has_same_content |= record.note_stamp(file).contains(&number);
        }
        if let (State::File(file), Some(bytes)) = (&mut sight.after, sight.bytes)
            && record.has_room_for_copy(step)
            && let Ok(files) = self.files(record)
        {
            file.content = files.shelves.pack(&bytes, Shelf::Kept).ok();
            record.copies.0 += usize::from(step.before == State::Absent);
            record.copies.1 += bytes.len() as u64;
        }
        let is_followed = |it: &Pending| it.writes() && it.handle().is_some();
        let step = &mut record.steps[number];
        if taken.pending.as_ref().is_some_and(is_followed) {
            step.open_until = Some(step_time());
        }
        (step.after, step.has_same_content) = (sight.after, sight.has_same_content);
        Line::after(number, step).append_to(&mut record.lines);
    }

    fn needs_bytes(&self, step: &Step, after: &State, has_room: bool) -> bool {
        let Some(after) = after.file() else {
            return false;
        };
        let stamp = after.stamp;
        let max_bytes = match self.site.git.kind(&step.path) {
            Some(GitFile::Index) => MAX_INDEX_BYTES,
            _ => MAX_TEXT_BYTES,
        };
        stamp.size <= max_bytes
            && !step.is_rebuildable
            && match step.before.file() {
                Some(before)
                    if before.content.is_none() && before.is_surely(after) && !step.is_appended =>
                {
                    false
                }
                Some(before) => has_room || before.stamp.size == stamp.size,
                None => has_room,
            }
    }

    /// The stamp alone would miss a write within one tick of the clock.
    fn has_same_content(
        &self,
        step: &Step,
        after: Option<&FileState>,
        bytes: Option<&[u8]>,
    ) -> bool {
        let Some((before, after)) = step.before.file().zip(after) else {
            return false;
        };
        let is_index = self.site.git.kind(&step.path) == Some(GitFile::Index);
        if before.stamp.size != after.stamp.size && !is_index {
            return false;
        }
        if step.is_appended {
            return before.stamp.inode == after.stamp.inode;
        }
        let old = bytes.and_then(|_| self.record().source(before));
        match (old.and_then(|old| old.bytes(&self.site.tree, MAX_INDEX_BYTES))).zip(bytes) {
            // `git status` rewrites the index to note the times of files.
            Some((old, new)) => old == new || (is_index && self.has_same_entries(step, old, new)),
            None => before.stamp == after.stamp || after.stamp.size + before.stamp.size == 0,
        }
    }

    fn has_same_entries(&self, step: &Step, old: Vec<u8>, new: &[u8]) -> bool {
        let read = |name: &str| {
            self.site
                .tree
                .read_small(&step.path.with_file_name(name), MAX_INDEX_BYTES)
        };
        let both = git::whole_index(old, read).zip(git::whole_index(new.into(), read));
        both.is_some_and(|(old, new)| git::has_same_entries(&old, &new))
    }

    pub(super) fn is_ignored_and_new(&self, step: &Step) -> bool {
        let (mut known, tree) = (self.rebuildable(), &self.site.tree);
        let is_folder = step.after.is_folder();
        step.before == State::Absent
            && (known.is_in_cache(tree, &step.path)
                || (known.is_ignored(tree, &step.path, is_folder)
                    && !self.owned().holds(&step.path)))
    }

    /// With `is_final`, files that are still open are not followed any further.
    pub(super) fn settle_rest(&self, is_final: bool) {
        let urgency = if is_final {
            Urgency::Final
        } else {
            Urgency::Now
        };
        self.settle(&self.pending(), urgency);
        self.settle_all(|step| step.after == State::Unknown, urgency);
    }
}

impl Pending {
    fn handle(&self) -> Option<&Arc<File>> {
        self.open_file.as_ref()?.handle.as_ref()
    }

    fn writes(&self) -> bool {
        matches!(self.intent, Intent::Append | Intent::Overwrite)
    }

    /// Whether someone else has taken away the file that the call has opened.
    fn has_lost_file(&self, now: &State) -> bool {
        match &self.open_file {
            Some(open) => open.is_missing_from(now),
            None => *now == State::Absent && self.writes() && self.found.file().is_some(),
        }
    }
}

impl Record {
    fn take_up(&self, number: usize) -> Taken {
        let (step, pending) = (&self.steps[number], self.pending.get(&number));
        let first_call = |it: &Pending| self.in_flight.get(&it.syscall.thread.as_raw_pid());
        Taken {
            number,
            step: step.clone(),
            pending: pending.cloned(),
            is_in_flight: pending.is_some_and(|it| first_call(it).is_some_and(|at| *at <= it.call)),
            has_room: self.has_room_for_copy(step),
        }
    }

    fn follow(&mut self, number: usize, mut file: OpenFile) {
        if self.pending.values().filter_map(Pending::handle).count() >= MAX_FOLLOWED_FILES {
            file.handle = None;
        }
        if let Some(pending) = self.pending.get_mut(&number) {
            pending.open_file = Some(file);
        }
    }

    fn has_room_for_copy(&self, step: &Step) -> bool {
        let (new_files, bytes) = self.copies;
        bytes < MAX_COPIED_BYTES
            && (step.before != State::Absent || new_files < MAX_COPIED_NEW_FILES)
    }
}

/// Whether the path shows that the call is over. A new file is there before its creator has it open.
fn is_carried_out(call: &Pending, now: &State) -> bool {
    match (&call.found, now.file()) {
        (State::Absent, Some(new)) => new.stamp.size > 0,
        // Anyone may give the file a new time or mode before the call takes it away.
        (State::File(found), Some(now))
            if matches!(call.intent, Intent::Discard | Intent::Keep) =>
        {
            !found.is_same_file(now)
        }
        (State::File(found), Some(now)) if call.may_have_writer => {
            (found.stamp.inode, found.mode) != (now.stamp.inode, now.mode)
        }
        (found, _) => !found.is_same_version(now),
    }
}
