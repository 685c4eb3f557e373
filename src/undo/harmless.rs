//! Calls that destroy nothing, and so need no yes though their file cannot be saved.

use std::collections::HashSet;
use std::path::Path;
use std::sync::{MutexGuard, PoisonError};

use super::format::Line;
use super::recorder::{Record, Recorder};
use super::site::Site;
use super::source::Source;
use super::state::{State, Step};
use super::tree::Found;

/// An append to a further file that cannot be saved is asked about.
const MAX_APPENDED_FILES: usize = 4096;

impl Site {
    pub(super) fn appended(&self) -> MutexGuard<'_, HashSet<u64>> {
        self.appended.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Recorder {
    /// Notes that the old content of these steps stays at the start of the file. False if it cannot.
    pub(super) fn let_append(&self, record: &mut Record, inode: u64, numbers: &[usize]) -> bool {
        let mut inodes = self.site.appended();
        if inodes.len() >= MAX_APPENDED_FILES {
            return false;
        }
        inodes.insert(inode);
        for &number in numbers {
            let step = &mut record.steps[number];
            if !std::mem::replace(&mut step.is_appended, true) {
                Line::before(number, step).append_to(&mut record.lines);
            }
        }
        true
    }

    /// Whether a rename puts a copy that the command has made in the place of its original, as `git gc`
    /// does with a pack that it has written again.
    pub(super) fn is_replaced_by_copy(
        &self,
        record: &Record,
        (from, new): (&Path, &Found),
        (path, old): (&Path, &Found),
    ) -> bool {
        let Some((new, old)) = new.state.file().zip(old.state.file()) else {
            return false;
        };
        let is_idle = |step: &Step| step.path == path && !step.is_change();
        let mut waiting = record.unsaved.get(&old.stamp.inode).into_iter().flatten();
        let copy = Source::Disk(from.into(), new.stamp);
        let original = Source::Disk(path.into(), old.stamp);
        new.mode == old.mode
            && !record.unsaved.contains_key(&new.stamp.inode)
            && waiting.all(|number| is_idle(&record.steps[*number]))
            && copy
                .has_same_bytes(&original, &self.site.tree)
                .unwrap_or(false)
    }
}

impl Record {
    /// For a call that is held: the step is as it was before, whatever becomes of the file's time.
    pub(super) fn put_step_back(&mut self, number: usize, after: State, has_same_content: bool) {
        self.pending.remove(&number);
        let step = &mut self.steps[number];
        (step.after, step.has_same_content) = (after, has_same_content);
        Line::after(number, step).append_to(&mut self.lines);
    }
}
