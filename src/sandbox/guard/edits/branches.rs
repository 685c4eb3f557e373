//! Tells where the person last left each branch, by taking back what confined commands have done to it.
//!
//! Each such move is a line in the ledger: the ref's name, its old id and its new one.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::arrival::Arrival;
use crate::git;
use crate::sys::has_writer;

const KINDS: [&str; 3] = ["refs/heads", "refs/remotes", "refs/stash"];
const PACKED: &str = "packed-refs";
/// In place of the old id of a new ref.
const NONE: &str = "-";
/// In place of a new id that cannot be told. No ref at or below the name counts any more.
const UNKNOWN: &str = "?";
const MAX_FILE_BYTES: u64 = 64 << 20;
const MAX_REF_FILES: usize = 20_000;

/// Whether a change at `inside` a git folder can move a branch.
pub(in crate::sandbox::guard) fn is_watched(inside: &Path) -> bool {
    let is_near = |kind: &&str| inside.starts_with(kind) || Path::new(kind).starts_with(inside);
    let is_sound = |name: &str| {
        !name.is_empty() && !name.ends_with(".lock") && !name.contains(char::is_whitespace)
    };
    inside == Path::new(PACKED)
        || (KINDS.iter().any(is_near) && inside.to_str().is_some_and(is_sound))
}

/// The ledger's lines for a change to a watched path.
pub(super) fn moves(repository: &Path, name: &Path, arrival: &Arrival) -> String {
    let line = |name: &Path, old: Option<String>, new: &str| match old.as_deref() {
        Some(old) if old == new => String::new(),
        old => format!("\n{} {} {new}", name.display(), old.unwrap_or(NONE)),
    };
    let packed = || read(&repository.join(PACKED)).unwrap_or_default();
    let old = || loose(repository, name).unwrap_or_else(|| git::packed_value(&packed(), name));
    match (name == Path::new(PACKED), arrival) {
        (true, Arrival::Removal) => String::new(),
        // What `packed-refs` has for it counts again.
        (false, Arrival::Removal) => git::packed_value(&packed(), name)
            .map_or_else(String::new, |new| line(name, old(), &new)),
        (is_packed, arrival) => match (is_packed, finished(arrival)) {
            (true, None) => line("refs".as_ref(), None, UNKNOWN),
            (false, None) => line(name, None, UNKNOWN),
            (false, Some(text)) => {
                id_in(&text).map_or_else(String::new, |new| line(name, old(), &new))
            }
            (true, Some(text)) => {
                let before = git::packed_refs(&packed());
                let after = git::packed_refs(&text).into_iter();
                let changed =
                    after.filter(|(name, new)| is_watched(name) && before.get(name) != Some(new));
                let moved = |(name, new): (PathBuf, String)| {
                    let old = loose(repository, &name).unwrap_or(before.get(&name).cloned());
                    line(&name, old, &new)
                };
                changed.map(moved).collect()
            }
        },
    }
}

/// Each branch that exists, and the id that it had when the person last moved it.
pub(super) fn as_left(repository: &Path, moves: &str) -> BTreeMap<PathBuf, String> {
    let (mut before, mut unknown) = (HashMap::<(&Path, &str), &str>::new(), Vec::new());
    for line in moves.lines() {
        match line.split(' ').collect::<Vec<_>>()[..] {
            [name, _, UNKNOWN] => unknown.push(name),
            [name, old, new] => {
                let name = Path::new(name);
                let first = before.get(&(name, old)).copied().unwrap_or(old);
                before.insert((name, new), first);
            }
            _ => {}
        }
    }
    let left = |(name, id): (PathBuf, String)| {
        let first = before.get(&(&*name, &*id)).map_or(&*id, |it| it).to_owned();
        let is_known = first != NONE && !unknown.iter().any(|it| name.starts_with(it));
        (is_known && is_watched(&name)).then_some((name, first))
    };
    present(repository).into_iter().filter_map(left).collect()
}

/// Empty if there are too many.
fn present(repository: &Path) -> BTreeMap<PathBuf, String> {
    let mut all = git::packed_refs(&read(&repository.join(PACKED)).unwrap_or_default());
    let (mut pending, mut count) = (KINDS.map(PathBuf::from).to_vec(), 0);
    while let Some(name) = pending.pop() {
        let path = repository.join(&name);
        if path.symlink_metadata().is_ok_and(|it| it.is_dir()) {
            let entries = path.read_dir().into_iter().flatten().flatten();
            pending.extend((entries.map(|it| name.join(it.file_name()))).take(MAX_REF_FILES));
        } else if let Some(id) = loose(repository, &name) {
            all.remove(&name);
            all.extend(id.map(|id| (name, id)));
        }
        count += 1;
        if count + pending.len() > MAX_REF_FILES {
            return BTreeMap::new();
        }
    }
    all
}

/// None if the ref has no file of its own, and else the id in that.
fn loose(repository: &Path, name: &Path) -> Option<Option<String>> {
    let path = repository.join(name);
    path.symlink_metadata().ok().filter(|it| !it.is_dir())?;
    Some(read(&path).and_then(|text| id_in(&text)))
}

fn id_in(text: &[u8]) -> Option<String> {
    git::leading_ids(text, 1).into_iter().next()
}

fn read(path: &Path) -> Option<Vec<u8>> {
    let flags = libc::O_NONBLOCK | libc::O_NOFOLLOW;
    read_whole(
        &File::options()
            .read(true)
            .custom_flags(flags)
            .open(path)
            .ok()?,
    )
}

fn read_whole(file: &File) -> Option<Vec<u8>> {
    let mut text = Vec::new();
    file.take(MAX_FILE_BYTES).read_to_end(&mut text).ok()?;
    ((text.len() as u64) < MAX_FILE_BYTES).then_some(text)
}

/// The content that arrives, unless it can still change.
fn finished(arrival: &Arrival) -> Option<Vec<u8>> {
    let Arrival::File(source) = arrival else {
        return None;
    };
    let file = File::open(source).ok()?;
    (file.metadata().ok()?.nlink() == 1 && has_writer(&file) != Some(true)).then_some(())?;
    read_whole(&file)
}
