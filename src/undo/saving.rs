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
        // Its time may have been set since, which no trapped call shows.
        let size_before = |number: &usize| Some(record.steps[*number].before.stamp()?.size);
        let is_appended = |number: &usize| record.steps[*number].is_appended;
        numbers.retain(|it| is_appended(it) || size_before(it) == Some(file.stamp.size));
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
                if before.stamp.size == file.stamp.size {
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
