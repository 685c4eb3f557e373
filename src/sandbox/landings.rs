//! Finds the files that a command has written in the project's own home or `/tmp`. Outside the
//! sandbox they have other paths, which the agent has to be told.
//!
//! Tools fill both with files that nobody asks for. So only these count: the paths that the command's
//! text names, and new entries at the top that look like results.

use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use rustix::time::{ClockId, clock_gettime};

use super::settings;
use crate::paths::is_below;

const MAX_NAMED_PATHS: usize = 32;
const MAX_SEARCHED_ENTRIES: usize = 1024;
const MAX_LANDINGS: usize = 3;
/// A longer one is the random part of a temporary name.
const MAX_EXTENSION_BYTES: usize = 5;
/// Programs leave these in `/tmp` for their own use. The last three may be those of another agent's compiler.
const SCRATCH_EXTENSIONS: [&str; 7] = ["lock", "pid", "tmp", "sock", "s", "o", "res"];

/// A time of change, in seconds and nanoseconds, and a size. None for a missing file.
type Stamp = Option<((i64, i64), u64)>;

fn stamp(path: &Path) -> Stamp {
    let found = path.symlink_metadata().ok()?;
    Some(((found.ctime(), found.ctime_nsec()), found.len()))
}

/// Mount points have no permissions, or are symlinks.
fn is_commands(found: &std::fs::Metadata) -> bool {
    found.mode() & 0o777 != 0 && !found.is_symlink()
}

/// A path as the command sees it, and as everybody else does.
#[derive(Clone, PartialEq)]
pub(super) struct Landing {
    pub(super) seen: PathBuf,
    pub(super) real: PathBuf,
}

/// What those folders were like when a command began.
#[derive(Default)]
pub(super) struct Watch {
    folders: Vec<(Landing, Stamp)>,
    named: Vec<(Landing, Stamp)>,
    /// The real paths at the top of those folders.
    shared: Vec<PathBuf>,
    began: (i64, i64),
}

impl Watch {
    /// Of two `folders` the inner one comes first. `shared` are the paths in them that are the real ones.
    pub(super) fn begin(
        folders: &[Landing],
        shared: &[&[PathBuf]],
        home: &Path,
        command: &str,
    ) -> Self {
        let stamped = |landing: Landing| {
            let stamp = stamp(&landing.real);
            (landing, stamp)
        };
        let landing = |word: &str| {
            let in_home = ["~/", "$HOME/", "${HOME}/"]
                .iter()
                .find_map(|start| word.strip_prefix(start));
            let seen = in_home.map_or_else(|| word.into(), |rest| home.join(rest));
            let (folder, rest) = folders
                .iter()
                .find_map(|folder| Some((folder, seen.strip_prefix(&folder.seen).ok()?)))?;
            let is_plain = rest
                .components()
                .all(|part| matches!(part, Component::Normal(_)));
            let is_own = is_plain
                && rest != Path::new("")
                && !shared.iter().any(|paths| is_below(&seen, paths));
            let real = folder.real.join(rest);
            is_own.then_some(Landing { seen, real })
        };
        let words = command.split(|c: char| c.is_whitespace() || "\"'`<>|&;(),=:".contains(c));
        let named = words
            .filter(|word| word.starts_with(['/', '~', '$']))
            .filter_map(landing);
        // A tool's `config` command writes its file without naming it.
        let settings = settings::names().filter(|_| command.contains(" config "));
        let named = named
            .take(MAX_NAMED_PATHS)
            .chain(settings.filter_map(|name| landing(&format!("~/{name}"))));
        // The clock that the times of files come from.
        let now = clock_gettime(ClockId::RealtimeCoarse);
        Self {
            folders: folders.iter().cloned().map(stamped).collect(),
            named: named.map(stamped).collect(),
            shared: (shared.iter().copied().flatten())
                .filter(|path| path.parent() == Some(home))
                .cloned()
                .collect(),
            began: (now.tv_sec, now.tv_nsec),
        }
    }

    /// The named paths that an earlier command has made, and this one has left as they were.
    pub(super) fn unchanged(&self) -> impl Iterator<Item = &Path> {
        let is_kept = |(landing, before): &&(Landing, Stamp)| {
            landing
                .real
                .symlink_metadata()
                .is_ok_and(|found| is_commands(&found))
                && stamp(&landing.real) == *before
        };
        self.named
            .iter()
            .filter(is_kept)
            .map(|(landing, _)| &*landing.seen)
    }

    pub(super) fn landings(&self) -> Vec<Landing> {
        let has_changed = |(landing, before): &&(Landing, Stamp)| {
            let now = stamp(&landing.real);
            now.is_some() && now != *before
        };
        let named = self
            .named
            .iter()
            .filter(has_changed)
            .map(|(landing, _)| landing.clone());
        let folders = self.folders.iter().filter(has_changed);
        let mut all: Vec<Landing> = Vec::new();
        for landing in
            named.chain(folders.flat_map(|(folder, before)| self.results_in(folder, *before)))
        {
            let is_known = self.shared.contains(&landing.seen)
                || all
                    .iter()
                    .any(|known| known.seen.starts_with(&landing.seen));
            all.extend((!is_known && all.len() < MAX_LANDINGS).then_some(landing));
        }
        all
    }

    fn results_in(&self, folder: &Landing, before: Stamp) -> impl Iterator<Item = Landing> {
        let entries = folder.real.read_dir().into_iter().flatten().flatten();
        entries.take(MAX_SEARCHED_ENTRIES).filter_map(move |entry| {
            let (found, seen) = (entry.metadata().ok()?, folder.seen.join(entry.file_name()));
            let is_dotted = entry.file_name().as_encoded_bytes().starts_with(b".");
            let is_result = if folder.seen == Path::new("/tmp") {
                let is_telling = |end: &OsStr| {
                    end.len() <= MAX_EXTENSION_BYTES
                        && !SCRATCH_EXTENSIONS.iter().any(|scratch| end == *scratch)
                };
                found.is_file() && !is_dotted && seen.extension().is_some_and(is_telling)
            } else {
                // Such as a `.bashrc`, which an installer believes it has added to.
                !is_dotted
                    || (found.is_file()
                        && (seen.is_file()
                            || settings::names().any(|name| entry.file_name() == name)))
            };
            let changed = (found.ctime(), found.ctime_nsec());
            let is_new =
                changed >= self.began && before.is_none_or(|(earlier, _)| changed > earlier);
            (is_result && is_new && is_commands(&found)).then(|| Landing {
                seen,
                real: entry.path(),
            })
        })
    }
}
