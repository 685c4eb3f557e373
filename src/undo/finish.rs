//! Ends a change: notes what can only be known now, and writes its summary.

use std::collections::HashSet;

use super::format::{Author, Header, Line};
use super::recorder::{Record, Recorder};
use super::state::{Shelf, Step};
use super::summary::{Brief, Summary, outcomes};
use crate::clock::Moment;

impl Recorder {
    /// Ends the change, and returns its summary unless it has changed nothing. With `is_final`, files
    /// that are still open are not followed any further. Otherwise this is to be called again once they are closed.
    pub(super) fn finish(&self, is_final: bool) -> Option<Summary> {
        self.settle_rest(is_final);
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
