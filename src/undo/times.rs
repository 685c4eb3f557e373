//! The modification times that an undo gives. Build tools go by them: a source has to look new, or what
//! was built in the meantime would stay, and an output has to look old, or it would pass for fresh.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use rustix::time::{ClockId, clock_gettime};

use super::history::Change;
use super::recorder::Recorder;
use super::state::{Stamp, Step};
use super::text::{TELLING_BYTES, is_text};
use super::tree::Tree;

const CLOCK_POLL: Duration = Duration::from_millis(20);

/// The files that the changes have written again with the same content, as builds do with their
/// stamp files. Each has what is on the disk now, and its time before them.
#[derive(Default)]
pub(super) struct Rewritten(BTreeMap<PathBuf, (Stamp, i64)>);

impl Rewritten {
    /// `stays` tells the paths that the undo is about, and leaves as they are.
    pub(super) fn find(tree: &Tree, changes: &[Change], stays: impl Fn(&Path) -> bool) -> Self {
        let mut steps: Vec<&Step> = changes.iter().flat_map(|it| &it.steps).collect();
        steps.sort_by_key(|step| step.time);
        let mut found = HashMap::<&Path, Option<(Stamp, i64)>>::new();
        for step in steps.into_iter().rev().filter(|it| stays(&it.path)) {
            let Some((before, after)) = step.before.stamp().zip(step.after.stamp()) else {
                continue;
            };
            let on_disk = || tree.state(&step.path).stamp().map(|it| (it, it.modified));
            if let Some((_, time)) = found.entry(&step.path).or_insert_with(on_disk)
                && *time == after.modified
            {
                *time = before.modified;
            }
        }
        let changed = found.into_iter().filter_map(|(path, times)| {
            Some((path.into(), times.filter(|(now, old)| *old < now.modified)?))
        });
        Self(changed.collect())
    }

    /// A file that cannot be given its time keeps the one that it has, as do sources.
    pub(super) fn restore_times(&self, recorder: &Recorder) {
        for (path, (stamp, old)) in &self.0 {
            if let Ok(file) = recorder.site.tree.read(path, *stamp)
                && let Ok(old) = u64::try_from(*old)
                && is_output(recorder, path, || Ok(&file))
            {
                let _ = file.set_modified(UNIX_EPOCH + Duration::from_nanos(old));
            }
        }
    }
}

/// The time for a file that gets the version `old` back, or None for the present. `open` gives its content.
pub(super) fn time_for<R: Read>(
    recorder: &Recorder,
    path: &Path,
    old: Stamp,
    was_deleted: bool,
    open: impl Fn() -> io::Result<R>,
) -> Option<u64> {
    // People go by the dates of their pictures and documents. Any text may be a source.
    let is_document = || {
        let mut start = Vec::new();
        !recorder.rebuildable().is_tracked(&recorder.site.tree, path)
            && open().is_ok_and(|it| {
                it.take(TELLING_BYTES as u64)
                    .read_to_end(&mut start)
                    .is_ok()
            })
            && !is_text(&start)
    };
    let time = u64::try_from(old.modified).ok().filter(|it| *it > 0);
    time.filter(|_| is_output(recorder, path, &open) || (was_deleted && is_document()))
}

/// Python knows a module by its size and the whole seconds of its time, and would run the old code.
/// `replaced` has each file that gets other content: what is on the disk, and its size afterwards.
pub(super) fn await_next_second<'a>(replaced: impl Iterator<Item = (&'a Path, Stamp, u64)>) {
    let modules = replaced.filter(|(path, now, size)| {
        now.size == *size && path.extension().is_some_and(|it| it == "py")
    });
    let times = modules.filter_map(|(_, now, _)| u64::try_from(now.modified).ok());
    let latest = times.map(|it| Duration::from_nanos(it).as_secs()).max();
    // The clock that the times of files come from.
    let now = || clock_gettime(ClockId::RealtimeCoarse).tv_sec;
    while latest == Some(now().cast_unsigned()) {
        std::thread::sleep(CLOCK_POLL);
    }
}

/// Whether the file at `path` is most likely a tool's work, and not a source. `open` gives its content.
fn is_output<R: Read>(
    recorder: &Recorder,
    path: &Path,
    open: impl FnOnce() -> io::Result<R>,
) -> bool {
    let (mut known, tree) = (recorder.rebuildable(), &recorder.site.tree);
    known.is_in_cache(tree, path) || known.is_ignored(tree, path, false) || {
        let mut start = [0; 4];
        let read = open().and_then(|mut content| content.read_exact(&mut start));
        // A program, an object file or a library.
        read.is_ok() && matches!(&start, b"\x7fELF" | b"!<ar")
    }
}
