//! The `.env` files as they once were, so that an old change is shown with the secrets of its time masked.

use std::collections::HashSet;
use std::io;
use std::path::Path;
use std::sync::Arc;

use super::format::Line;
use super::history::History;
use super::recorder::{Record, Recorder};
use super::source::Source;
use super::state::{Shelf, State, Step};
use super::text::MAX_TEXT_BYTES;

/// Of the copies in one change.
const MAX_COPIED_BYTES: u64 = 1 << 20;
/// Past this, the texts of the oldest changes are left out.
const MAX_PAST_BYTES: usize = 64 << 20;

impl Recorder {
    /// Copies the project's `.env` files, which the person may edit where no journal sees it.
    /// Each is a step that changes nothing.
    pub(super) fn copy_env_files(&self, record: &mut Record) {
        let site = &self.site;
        let is_in_diff = |step: &Step| {
            step.is_change() && !step.is_rebuildable && site.git.folder_of(&step.path).is_none()
        };
        let Some(list) = (site.env_files.get()).filter(|_| record.steps.iter().any(is_in_diff))
        else {
            return;
        };
        let mut room = MAX_COPIED_BYTES;
        for path in list()
            .iter()
            .filter_map(|it| it.strip_prefix(&site.root).ok())
        {
            let Some(mut file) = site.tree.state(path).file().copied() else {
                continue;
            };
            let Some(bytes) = Source::Disk(path.into(), file.stamp).bytes(&site.tree, room) else {
                continue;
            };
            room -= file.stamp.size;
            let packed = self
                .files(record)
                .and_then(|it| it.shelves.pack(&bytes, Shelf::Kept));
            file.content = packed.ok();
            let step = Step {
                path: path.into(),
                time: record.steps.last().map_or(0, |last| last.time + 1),
                before: State::File(file),
                after: State::File(file),
                has_same_content: true,
                ..Step::default()
            };
            Line::before(record.steps.len(), &step).append_to(&mut record.lines);
            Line::after(record.steps.len(), &step).append_to(&mut record.lines);
            record.steps.push(step);
        }
    }
}

impl History {
    /// Each known version of the files that `is_meant` by their absolute path, wherever they have been
    /// moved since. Oldest first, and without repeats. An error if a journal cannot be read.
    pub(crate) fn past_texts(&self, is_meant: impl Fn(&Path) -> bool) -> io::Result<Vec<String>> {
        let (mut stamps, mut sources) = (HashSet::new(), Vec::new());
        for listed in self.list().0 {
            let steps = match self.load(&listed) {
                // It has been dropped just now.
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => continue,
                change => change?.steps,
            };
            let files = || {
                steps.iter().flat_map(|step| {
                    let both = step.before.file().into_iter().chain(step.after.file());
                    both.map(|file| (&step.path, file))
                })
            };
            let meant = files().filter(|(path, _)| is_meant(&self.root().join(path)));
            stamps.extend(meant.map(|(_, file)| file.stamp));
            let known = files().filter(|(_, file)| stamps.contains(&file.stamp));
            sources.extend(known.map(|(path, file)| match file.content {
                Some(content) => Source::Stored(Arc::clone(&listed.folder), content, file.stamp),
                None => Source::Disk(path.clone(), file.stamp),
            }));
        }
        let (mut texts, mut seen, mut bytes) = (Vec::new(), HashSet::new(), 0);
        for source in sources.iter().rev() {
            let text = source
                .bytes(&self.site.tree, MAX_TEXT_BYTES)
                .unwrap_or_default();
            let text = String::from_utf8_lossy(&text).into_owned();
            if seen.insert(text.clone()) {
                bytes += text.len();
                texts.push(text);
            }
            if bytes > MAX_PAST_BYTES {
                break;
            }
        }
        texts.reverse();
        Ok(texts)
    }
}
