//! The `.env` files as they once were, so that an old change is shown with the secrets of its time masked.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memchr::memmem;

use super::format::Line;
use super::history::History;
use super::recorder::{Record, Recorder};
use super::source::Source;
use super::state::{Shelf, State, Step};
use super::text::MAX_TEXT_BYTES;

/// A change with more versions of files than this is taken to show every secret.
const MAX_SEARCHED_FILES: usize = 200;
/// Of the copies in one change.
const MAX_COPIED_BYTES: u64 = 1 << 20;
/// Past this, the texts of the oldest changes are left out.
const MAX_PAST_BYTES: usize = 64 << 20;

impl Recorder {
    /// The `.env` files with a secret that the change's diff may show.
    fn env_files_in_diff(&self, record: &Record) -> Vec<PathBuf> {
        let site = &self.site;
        let is_in_diff = |step: &&Step| {
            step.is_change() && !step.is_rebuildable && site.git.folder_of(&step.path).is_none()
        };
        let sources = record.steps.iter().filter(is_in_diff).flat_map(|step| {
            let both = step.before.file().into_iter().chain(step.after.file());
            let both = both.filter(|file| file.stamp.size <= MAX_TEXT_BYTES);
            both.map(|file| {
                record
                    .source(file)
                    .unwrap_or_else(|| Source::Disk(step.path.clone(), file.stamp))
            })
        });
        let sources: Vec<_> = sources.take(MAX_SEARCHED_FILES + 1).collect();
        let list = site.env_files.get().filter(|_| !sources.is_empty());
        let mut files = list.map(|list| list()).unwrap_or_default();
        if !files.is_empty()
            && sources.len() <= MAX_SEARCHED_FILES
            && sources.iter().map(Source::size).sum::<u64>() <= MAX_TEXT_BYTES
        {
            let texts = sources
                .iter()
                .filter_map(|it| it.bytes(&site.tree, MAX_TEXT_BYTES));
            let text = texts.collect::<Vec<_>>().concat();
            files.retain(|(_, values)| {
                values
                    .iter()
                    .any(|it| memmem::find(&text, it.as_bytes()).is_some())
            });
        }
        files.into_iter().map(|(path, _)| path).collect()
    }

    /// Copies those files, since the person may edit them where no journal sees it.
    /// Each is a step that changes nothing.
    pub(super) fn copy_env_files(&self, record: &mut Record) {
        let (site, paths, mut room) =
            (&self.site, self.env_files_in_diff(record), MAX_COPIED_BYTES);
        for path in paths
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
