//! Saves a file's content before a call destroys it.

use std::path::Path;

use super::format::Line;
use super::git_paths::GitFile;
use super::recorder::{Caller, Intent, Record, Recorder};
use super::space::{Shortage, Unsaved};
use super::state::{Content, FileState, Form, Shelf, State};
use super::tree::Found;
use crate::sys::has_writer;

impl Recorder {
    /// Makes the next folder for links ahead of the guard, which takes as long as several deletions.
    pub(super) fn prepare_for_links(&self) {
        let next = (self.record().files.as_mut()).and_then(|it| it.shelves.next_link_folder());
        // If the shelf has been dropped meanwhile, it is not made again.
        let _ = next.map(std::fs::create_dir);
    }

    /// Saves `file` for the steps that began with it, under this name or another, and returns those.
    pub(super) fn save_for_steps(
        &self,
        record: &mut Record,
        path: &Path,
        file: &FileState,
        found: &Found,
        intent: Intent,
        caller: Caller,
    ) -> Result<Vec<usize>, Unsaved> {
        let Some(mut numbers) = record.unsaved.get(&file.stamp.inode).cloned() else {
            return Ok(Vec::new());
        };
        let is_appended = |number: &usize| record.steps[*number].is_appended;
        // It may have got a new time, or another program may have it open and write on.
        numbers.retain(|number| {
            let before = record.steps[*number].before.file();
            before.is_some_and(|it| {
                it.is_surely(file) || (is_appended(number) && it.is_same_file(file))
            })
        });
        if numbers.is_empty() {
            return Ok(numbers);
        }
        let (inode, has_grown) = (file.stamp.inode, numbers.iter().any(is_appended));
        let appends = intent == Intent::Append;
        if appends && has_grown && self.let_append(record, inode, &numbers) {
            return Ok(Vec::new());
        }
        // A link could not stand for the start of a file.
        let intent = if has_grown { Intent::Overwrite } else { intent };
        let shelf = match numbers.iter().all(|it| record.steps[*it].is_rebuildable) {
            true => Shelf::Spare,
            false => Shelf::Kept,
        };
        let mut save = || self.save(record, path, file, found, intent, shelf);
        let content = match (save(), shelf) {
            (Ok(content), _) => Some(content),
            (Err(_), Shelf::Spare) => {
                record.skipped += 1;
                None
            }
            (Err(_), Shelf::Kept) if appends && self.let_append(record, inode, &numbers) => {
                return Ok(Vec::new());
            }
            (Err(why), Shelf::Kept) => record.lose(path, found, why, caller).map(|()| None)?,
        };
        record.unsaved.remove(&file.stamp.inode);
        for number in &numbers {
            let step = &mut record.steps[*number];
            if let State::File(before) = &mut step.before {
                before.content = content;
                if !step.is_appended || before.stamp.size == file.stamp.size {
                    before.stamp = file.stamp;
                }
            }
            step.is_appended = false;
            step.moved_to = (step.path != path).then(|| path.into());
            if content.is_none() {
                Line::before(*number, step).append_to(&mut record.lines);
            }
        }
        numbers.retain(|_| content.is_some());
        if matches!(content, Some(Content(_, Form::Linked(_)))) {
            record.linked.insert(inode, numbers.clone());
        }
        Ok(numbers)
    }

    fn save(
        &self,
        record: &mut Record,
        path: &Path,
        file: &FileState,
        found: &Found,
        intent: Intent,
        shelf: Shelf,
    ) -> Result<Content, Shortage> {
        let (tree, stamp) = (&self.site.tree, file.stamp);
        if stamp.size == 0 {
            return Ok(Content(shelf, Form::Packed(0)));
        }
        let shelves = &mut self.files(record)?.shelves;
        let opened = (found.opened.take()).map_or_else(|| tree.read(path, stamp), Ok);
        // A link is as good as a copy only if nothing can write to the file afterwards.
        let never_changes =
            shelf == Shelf::Spare || self.site.git.kind(path) == Some(GitFile::Object);
        let is_final = |file| never_changes || (found.names == 1 && has_writer(file) != Some(true));
        let linked = match &opened {
            Ok(file) if intent == Intent::Discard && is_final(file) => {
                shelves.link(file, stamp, shelf)?
            }
            Err(_) if intent == Intent::Discard => {
                shelves.link(&tree.name(path, stamp)?, stamp, shelf)?
            }
            _ => None,
        };
        linked.map_or_else(|| shelves.copy(&opened?, path, stamp.size, shelf), Ok)
    }
}

impl Record {
    /// Removes the link to a file that is still in the project, as after a removal that has failed.
    /// It can still be written, so it counts as unsaved again.
    pub(super) fn drop_idle_link(&mut self, now: &State) {
        let Some(now) = now.file() else { return };
        for number in self.linked.remove(&now.stamp.inode).unwrap_or_default() {
            let step = &mut self.steps[number];
            if let State::File(before) = &mut step.before
                && before.is_same_file(now)
                && let Some((link, files)) = before.content.take().zip(self.files.as_mut())
            {
                files.shelves.discard(link, before.stamp);
                self.unsaved
                    .entry(now.stamp.inode)
                    .or_default()
                    .push(number);
                step.moved_to = None;
                Line::before(number, step).append_to(&mut self.lines);
            }
        }
    }

    /// A file that has not been saved is found by its stamp, so the steps that began with it get its
    /// present one. The command has not written it, so other content is another's work. Returns those steps.
    pub(super) fn note_stamp(&mut self, file: &FileState) -> Vec<usize> {
        let now = file.stamp;
        let mut numbers = self.unsaved.get(&now.inode).cloned().unwrap_or_default();
        numbers.retain(|&number| {
            let step = &mut self.steps[number];
            match &mut step.before {
                State::File(old) if old.is_surely(file) && !step.is_appended => {
                    if std::mem::replace(&mut old.stamp, now) != now {
                        Line::before(number, step).append_to(&mut self.lines);
                    }
                    true
                }
                _ => false,
            }
        });
        numbers
    }
}
