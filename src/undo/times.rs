//! The modification times that an undo gives. Build tools go by them: a source has to look new, or what
//! was built in the meantime would stay, and an output has to look old, or it would pass for fresh.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use super::history::Change;
use super::recorder::Recorder;
use super::state::{Stamp, Step};
use super::tree::Tree;
use super::versions::Versions;

#[derive(Default)]
pub(super) struct Times {
    /// The files that the changes have written again with the same content, as builds do with their
    /// stamp files. Each has what is on the disk now, and its time before them.
    rewritten: BTreeMap<PathBuf, (Stamp, i64)>,
    /// The deleted files at whose path a command has put a newer one since.
    replaced: HashSet<PathBuf>,
}

impl Times {
    /// `deleted` are the files that come back where nothing is. `stays` tells the paths that the undo is
    /// about, and leaves as they are.
    pub(super) fn find(
        versions: &Versions<'_>,
        changes: &[Change],
        deleted: &HashMap<&Path, Stamp>,
        stays: impl Fn(&Path) -> bool,
    ) -> Self {
        let is_newer = |step: &&Step| {
            let both = step.after.stamp().zip(deleted.get(&*step.path));
            both.is_some_and(|(new, old)| new.modified > old.modified)
        };
        let mut replaced = HashSet::new();
        if !deleted.is_empty() {
            let mut note = |change: &Change| {
                let newer = change.steps.iter().filter(is_newer);
                replaced.extend(newer.map(|step| step.path.clone()));
            };
            changes.iter().for_each(&mut note);
            versions.load_others().for_each(|it| note(&it));
        }
        Self {
            rewritten: find_rewritten(versions.tree(), changes, stays),
            replaced,
        }
    }

    /// The time for a file that gets the version `old` back, or None for the present. `open` gives its content.
    pub(super) fn of<R: Read>(
        &self,
        recorder: &Recorder,
        path: &Path,
        old: Stamp,
        was_deleted: bool,
        open: impl FnOnce() -> io::Result<R>,
    ) -> Option<u64> {
        // People go by the dates of their notes and pictures, while git keeps none.
        let is_document = was_deleted
            && !self.replaced.contains(path)
            && !recorder.rebuildable().is_tracked(&recorder.site.tree, path);
        let time = u64::try_from(old.modified).ok().filter(|it| *it > 0);
        time.filter(|_| is_document || is_output(recorder, path, open))
    }

    /// A file that cannot be given its time keeps the one that it has, as do sources.
    pub(super) fn restore_rewritten(&self, recorder: &Recorder) {
        for (path, (stamp, old)) in &self.rewritten {
            if let Ok(file) = recorder.site.tree.read(path, *stamp)
                && let Ok(old) = u64::try_from(*old)
                && is_output(recorder, path, || Ok(&file))
            {
                let _ = file.set_modified(UNIX_EPOCH + Duration::from_nanos(old));
            }
        }
    }
}

fn find_rewritten(
    tree: &Tree,
    changes: &[Change],
    stays: impl Fn(&Path) -> bool,
) -> BTreeMap<PathBuf, (Stamp, i64)> {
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
    changed.collect()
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
