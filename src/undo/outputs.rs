//! What an undo does differently for a build's outputs. They get their old times back, since with a
//! new time, old output would pass for fresh.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use super::history::Change;
use super::recorder::Recorder;
use super::state::{Stamp, Step};
use super::tree::Tree;

/// Whether the file at `path` is most likely a tool's work, and not a source. `open` gives its content.
pub(super) fn is_output<R: Read>(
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

/// The outputs that several changes have written, and that are still as one of them has left them.
/// Two builds that run at once overwrite each other's files, so their steps need not fit together.
pub(super) fn shared_outputs<'a>(tree: &Tree, steps: &[(&Change, &'a Step)]) -> HashSet<&'a Path> {
    let mut by_path = HashMap::<&Path, Vec<(&Change, &Step)>>::new();
    for &(change, step) in steps {
        by_path.entry(&step.path).or_default().push((change, step));
    }
    by_path.retain(|path, steps| {
        // While a build runs, its files are not known as an agent's yet.
        let follows = |pair: &[(&Change, &Step)]| {
            let ((earlier, _), (later, step)) = (pair[0], pair[1]);
            step.is_rebuildable || later.listed.about.started_at < earlier.listed.summary.ended_at
        };
        let is_shared = steps.iter().any(|it| !std::ptr::eq(it.0, steps[0].0));
        is_shared && steps[0].1.is_rebuildable && steps.windows(2).all(follows) && {
            let now = tree.state(path);
            steps.iter().any(|it| it.1.after.is_same_version(&now))
        }
    });
    by_path.into_keys().collect()
}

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
