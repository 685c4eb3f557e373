//! Notes what a command has left at each path.
//!
//! That is done as soon as the call is over and the file is closed, and not at the command's end. An
//! edit that the person makes in between would otherwise pass for the command's, and be undone with it.

use std::collections::HashSet;
use std::path::Path;

use rustix::process::Pid;

use super::format::{Author, Header, Line};
use super::git_paths::GitFile;
use super::recorder::{Pending, Record, Recorder, Syscall};
use super::state::{FileState, Shelf, State, Step};
use super::summary::{Brief, Summary, outcomes};
use super::text::{MAX_TEXT_BYTES, is_text};
use super::tree::{read_bytes, stamp_of};
use crate::clock::Moment;
use crate::git;
use crate::sys::has_writer;

/// The new text of a file is copied, for its diff and as the base of a merge. Past these limits it is
/// known only until someone edits it outside the walls.
const MAX_COPIED_NEW_FILES: usize = 1000;
const MAX_COPIED_BYTES: u64 = 128 << 20;
pub(super) const MAX_INDEX_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Urgency {
    /// Only if the call is over and no program has the file open for writing.
    IfClosed,
    /// A file that is still open is noted as it is now, and again once it has been closed.
    Now,
    /// For the last time.
    Final,
}

impl Recorder {
    /// Another call from `thread` shows that its last one is over.
    pub(super) fn note_call(&self, thread: Pid) {
        self.record().in_flight.remove(&thread);
    }

    /// Settles what it can, and returns how many steps are left.
    pub(super) fn settle_closed(&self) -> usize {
        let numbers: Vec<_> = self.record().pending.keys().copied().collect();
        for number in numbers {
            self.settle(number, Urgency::IfClosed);
        }
        let mut record = self.record();
        let _ = self.flush(&mut record);
        if record.pending.is_empty() {
            record.in_flight.clear();
        }
        record.pending.len()
    }

    /// For a path that a later change takes over while its file is still open.
    pub(super) fn release(&self, path: &Path) {
        let record = self.record();
        let number = record.latest.get(path).copied();
        let number = number.filter(|number| record.pending.contains_key(number));
        drop(record);
        number.inspect(|number| self.settle(*number, Urgency::Final));
    }

    /// Settles all below a folder that is about to become unreadable.
    pub(super) fn settle_below(&self, folder: &Path) {
        let is_below = |step: &Step| step.path.starts_with(folder) && step.after == State::Unknown;
        self.settle_all(is_below, Urgency::Now);
    }

    fn settle_all(&self, is_meant: impl Fn(&Step) -> bool, urgency: Urgency) {
        let record = self.record();
        let numbers = 0..record.steps.len();
        let numbers: Vec<_> = numbers.filter(|it| is_meant(&record.steps[*it])).collect();
        drop(record);
        for number in numbers {
            self.settle(number, urgency);
        }
    }

    /// The disk is read without the lock, so that the guard need not wait.
    fn settle(&self, number: usize, urgency: Urgency) {
        let tree = &self.site.tree;
        let record = self.record();
        let (step, pending) = (
            record.steps[number].clone(),
            record.pending.get(&number).cloned(),
        );
        let is_in_flight = |it: &Pending| {
            record
                .in_flight
                .get(&it.syscall.thread)
                .is_some_and(|first| *first <= it.call)
        };
        let in_flight = pending.clone().filter(is_in_flight);
        drop(record);
        let is_current = |record: &Record| {
            let call = |pending: Option<&Pending>| pending.map(|it| it.call);
            call(record.pending.get(&number)) == call(pending.as_ref())
        };
        let (mut after, mut is_open, mut bytes) = (tree.state(&step.path), false, None);
        if let Some(call) = in_flight.filter(|it| !is_carried_out(&it.found, &after)) {
            is_open = may_be_in(call.syscall);
            after = tree.state(&step.path);
        }
        if urgency == Urgency::IfClosed && (pending.is_none() || is_open) {
            return;
        }
        if let Some(file) = after.file().copied().filter(|_| !self.is_in_cache(&step))
            && self.site.git.kind(&step.path) != Some(GitFile::Object)
            && let Ok(opened) = tree.read(&step.path, file.stamp)
        {
            // With the lock held, none of the command's calls can meet the lease that this takes.
            let mut record = self.record();
            match (is_open || !is_current(&record))
                .then_some(true)
                .or_else(|| has_writer(&opened))
            {
                // That cannot be told here, so the step is left for the command's end.
                None if urgency == Urgency::IfClosed => {
                    return drop(record.pending.remove(&number));
                }
                Some(true) if urgency == Urgency::IfClosed => return,
                writer => is_open = writer == Some(true),
            }
            let has_room = record.has_room_for_copy(&step);
            drop(record);
            // It may have been written and closed since the first look.
            if let (State::File(file), Ok(status)) = (&mut after, rustix::fs::fstat(&opened)) {
                file.stamp = stamp_of(&status);
            }
            let size = after.stamp().map_or(0, |stamp| stamp.size);
            bytes = (self.needs_bytes(&step, &after, has_room))
                .then(|| read_bytes(opened, size).ok())
                .flatten();
        }
        let has_same_content = self.has_same_content(&step, after.file(), bytes.as_deref());
        let is_index = self.site.git.kind(&step.path) == Some(GitFile::Index);
        let bytes = bytes.filter(|bytes| {
            !has_same_content && (is_index || is_text(bytes)) && !self.is_ignored_and_new(&step)
        });
        let mut record = self.record();
        if !is_current(&record) {
            return;
        }
        if let (State::File(file), Some(bytes)) = (&mut after, bytes)
            && record.has_room_for_copy(&step)
            && let Ok(files) = self.files(&mut record)
        {
            file.content = files.shelves.pack(&bytes, Shelf::Kept).ok();
            record.copies.0 += usize::from(step.before == State::Absent);
            record.copies.1 += bytes.len() as u64;
        }
        if !is_open || urgency == Urgency::Final {
            record.pending.remove(&number);
            record.drop_idle_link(number, &after);
        }
        let Record { steps, lines, .. } = &mut *record;
        (steps[number].after, steps[number].has_same_content) = (after, has_same_content);
        Line::after(number, &steps[number]).append_to(lines);
    }

    fn needs_bytes(&self, step: &Step, after: &State, has_room: bool) -> bool {
        let Some(stamp) = after.stamp() else {
            return false;
        };
        let max_bytes = match self.site.git.kind(&step.path) {
            Some(GitFile::Index) => MAX_INDEX_BYTES,
            _ => MAX_TEXT_BYTES,
        };
        stamp.size <= max_bytes
            && !step.is_rebuildable
            && match step.before.file() {
                Some(before) if before.content.is_none() && before.stamp == stamp => false,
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

    fn is_ignored_and_new(&self, step: &Step) -> bool {
        let (mut known, tree) = (self.rebuildable(), &self.site.tree);
        let is_folder = step.after.is_folder();
        step.before == State::Absent
            && (known.is_in_cache(tree, &step.path)
                || (known.is_ignored(tree, &step.path, is_folder)
                    && !self.owned().holds(&step.path)))
    }

    /// Ends the change, and returns its summary unless it has changed nothing. With `is_final`, files
    /// that are still open are not followed any further. Otherwise this is to be called again once they are closed.
    pub(super) fn finish(&self, is_final: bool) -> Option<Summary> {
        let urgency = if is_final {
            Urgency::Final
        } else {
            Urgency::Now
        };
        let pending: Vec<_> = self.record().pending.keys().copied().collect();
        for number in pending {
            self.settle(number, urgency);
        }
        self.settle_all(|step| step.after == State::Unknown, urgency);
        let mut record = self.record();
        self.mark_ignored(&mut record);
        self.note_git(&mut record);
        self.copy_env_files(&mut record);
        let is_recorded = self.flush(&mut record).is_ok();
        let outcomes = outcomes(record.steps.iter());
        let mut summary = Summary {
            brief: Brief::of(&self.about.id, &outcomes, &self.site.git),
            ended_at: Moment::now(),
            unsaved: record.lost,
            skipped: record.skipped,
            ..Summary::default()
        };
        if !is_recorded {
            summary.skipped = summary.brief.files().saturating_sub(summary.unsaved);
        }
        let is_change = summary.brief.files() + summary.unsaved + summary.skipped > 0;
        record.discard_unneeded();
        if !is_change && record.pending.is_empty() {
            if let Some(mut files) = record.files.take() {
                let _ = std::fs::remove_dir_all(&files.folder);
                files.shelves.close(true);
            }
        } else if let Some(files) = &mut record.files {
            summary.kept_bytes = files.shelves.bytes(Shelf::Kept);
            summary.spare_bytes = files.shelves.bytes(Shelf::Spare);
            summary.has_chunks = files.shelves.has_chunks;
            files.shelves.close(false);
            // Without its summary, the change is listed as interrupted, and can still be undone.
            let _ = Header::write(&files.folder, &self.about, Some(&summary));
        }
        is_change.then_some(summary)
    }

    /// Notes where `HEAD` has ended up, and which files git has begun to track.
    fn note_git(&self, record: &mut Record) {
        let (mut known, site) = (self.rebuildable(), &self.site);
        for (number, step) in record.steps.iter_mut().enumerate() {
            let is_tracked = step.is_rebuildable && known.is_tracked(&site.tree, &step.path);
            step.is_rebuildable &= !is_tracked;
            if record.git_notes.complete(&site.tree, &site.git, step) || is_tracked {
                Line::before(number, step).append_to(&mut record.lines);
            }
        }
    }

    /// The command may have written the `.gitignore` after the files that it lists.
    fn mark_ignored(&self, record: &mut Record) {
        self.rebuildable().forget_folders();
        let taken = record.steps.iter().filter(|step| {
            !step.is_rebuildable
                && step.before.file().is_some()
                && step.after.file().is_none()
                && self.site.git.folder_of(&step.path).is_none()
        });
        // A disk that is too full for this list is too full for that of the agents' files.
        let _ = self.owned().add(taken.map(|step| &*step.path));
        // A file of the person's stays theirs when it is moved, and so does one that an undo brings back.
        let persons = record.steps.iter().filter(|step| !step.is_rebuildable);
        let persons: HashSet<_> = persons.filter_map(|step| step.before.stamp()).collect();
        let is_made = |step: &Step| {
            self.about.undoes.is_empty()
                && !step.after.stamp().is_some_and(|it| persons.contains(&it))
        };
        let mut numbers = Vec::new();
        for (number, step) in record.steps.iter_mut().enumerate() {
            if !step.is_rebuildable
                && step.is_change()
                && is_made(step)
                && self.is_ignored_and_new(step)
            {
                step.is_rebuildable = true;
                numbers.push(number);
            }
        }
        if !numbers.is_empty() {
            Line::Rebuildable(numbers).append_to(&mut record.lines);
        }
        if self.about.author == Author::Person {
            return;
        }
        let mut known = self.rebuildable();
        let made = record
            .steps
            .iter()
            .filter(|step| step.is_rebuildable && is_made(step));
        let made = made.filter(|step| !known.is_in_cache(&self.site.tree, &step.path));
        let made: Vec<_> = made
            .filter_map(|it| Some((&*it.path, it.after.stamp()?)))
            .collect();
        known.note_made(made.into_iter());
    }
}

impl Record {
    fn has_room_for_copy(&self, step: &Step) -> bool {
        let (new_files, bytes) = self.copies;
        bytes < MAX_COPIED_BYTES
            && (step.before != State::Absent || new_files < MAX_COPIED_NEW_FILES)
    }

    /// Frees what was saved of files that are as they were.
    fn discard_unneeded(&mut self) {
        let content = |step: &Step| step.before.file().and_then(|file| file.content);
        let is_needed =
            |(number, step): &(usize, &Step)| step.is_change() || self.pending.contains_key(number);
        let (needed, idle): (Vec<_>, Vec<_>) = self.steps.iter().enumerate().partition(is_needed);
        // Steps that began with one file share its content.
        let needed: HashSet<_> = needed
            .iter()
            .filter_map(|(_, step)| content(step))
            .collect();
        let idle = idle
            .iter()
            .filter_map(|(_, step)| content(step).zip(step.before.stamp()));
        if let Some(files) = &mut self.files {
            for (content, stamp) in idle.filter(|(content, _)| !needed.contains(content)) {
                files.shelves.discard(content, stamp);
            }
        }
    }
}

/// Whether the path shows that the call is over. A new file is there before its creator has it open.
fn is_carried_out(found: &State, now: &State) -> bool {
    let is_new_and_empty = *found == State::Absent && now.stamp().is_some_and(|it| it.size == 0);
    !found.is_same_version(now) && !is_new_and_empty
}

/// False once the thread has ended, or waits in another call.
fn may_be_in(call: Syscall) -> bool {
    let now = std::fs::read_to_string(format!("/proc/{}/syscall", call.thread.as_raw_pid()));
    let first = now
        .as_deref()
        .ok()
        .and_then(|text| text.split_whitespace().next());
    first.is_some_and(|first| {
        first
            .parse()
            .ok()
            .is_none_or(|it: libc::c_long| it == call.number)
    })
}
