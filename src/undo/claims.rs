//! Lets commands take turns at a path, though each has a keeper of its own.
//!
//! A command claims a path from its call until the result has been noted. Otherwise another command
//! could overwrite a file that has just been moved there, before anyone has saved it. A claim is a lock
//! on bytes of the project's file `claims`, so it ends with its keeper. The rename of a folder claims all
//! that is in it.
//!
//! A lock for each call would slow file-heavy work by a tenth. So a command that is alone locks all
//! bytes at once, and gives back those that it does not need when another command appears.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::claim_bytes::{self, PATHS, PRESENCE, WAITING, gate, overlap};
use super::lock::lock_soon;
use crate::sys::create_private_folder;
use crate::sys::range_locks::{is_locked_by_other, lock, lock_shared, unlock};

const FILE: &str = "claims";
/// The kernel searches all locks of a file for each new one. Past this many, the oldest claim ends.
const MAX_CLAIMS: usize = 64;
/// A program may keep a file open all day, so its claim ends this long after the call.
const MAX_HOLD: Duration = Duration::from_millis(50);
/// A call without effect looks unfinished for as long as its thread computes, so its claim ends too.
const MAX_CALL: Duration = Duration::from_secs(1);
/// A claim lasts longer only while a large file is saved, or if its keeper is held up.
const MAX_WAIT: Duration = Duration::from_secs(20);
/// How often a command that has all bytes looks whether it is still alone.
const WATCH: Duration = Duration::from_millis(10);
const RETRY: Duration = Duration::from_micros(500);

#[derive(Debug, PartialEq)]
pub(super) enum Turn {
    Alone,
    /// Another command may have changed the paths until now.
    Shared,
    Refused,
}

/// What a command is still doing at a path.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Activity {
    /// Its call is over, but the file is open for writing.
    Writing,
    Calling,
}

struct Claim {
    bytes: Range<i64>,
    path: PathBuf,
    taken_at: Instant,
    /// When its latest call was recorded. None while that is being done.
    since: Option<Instant>,
}

type Wanted<'a> = (Range<i64>, &'a Path);

/// What a command holds during one change.
struct Held {
    file: File,
    claims: VecDeque<Claim>,
    has_all: bool,
    is_watched: bool,
    /// It has waited in vain, and does not wait again until it has had a path.
    has_given_up: bool,
}

pub(super) struct Claims {
    folder: PathBuf,
    held: Arc<Mutex<Option<Held>>>,
}

impl Claims {
    /// `folder` is the project's, in the store.
    pub(super) fn new(folder: PathBuf) -> Self {
        let held = Arc::default();
        Self { folder, held }
    }

    /// [`Self::note_recorded`] has to follow.
    pub(super) fn take(&self, paths: [Option<&Path>; 2], are_folders: bool) -> Turn {
        let bytes_of = match are_folders {
            true => claim_bytes::of_folder,
            false => claim_bytes::of_path,
        };
        let wanted = paths.into_iter().flatten().map(|it| (bytes_of(it), it));
        let mut wanted: Vec<_> = wanted.collect();
        // With one order for all, no two commands wait for each other.
        wanted.sort_by_key(|(bytes, _)| (bytes.start, Reverse(bytes.end)));
        let (mut waiting, mut is_alone) = (None, true);
        for (number, (bytes, path)) in wanted.iter().enumerate() {
            loop {
                let mut slot = lock_soon(&self.held);
                if slot.is_none() {
                    *slot = Held::open(&self.folder).ok();
                }
                // The file is empty. Where it cannot be made, nothing can be saved either, so a call
                // that would destroy something is held for the person.
                let Some(held) = slot.as_mut() else { break };
                // A call that has its first path may be what the command at the gate waits for.
                let is_gated = number == 0 && !are_folders && held.is_gated(&wanted);
                if !is_gated && held.claim(bytes, path).unwrap_or(true) {
                    self.watch(held);
                    is_alone &= held.has_all;
                    break;
                }
                let folders = if are_folders { &wanted[..] } else { &[] };
                let (since, _) =
                    waiting.get_or_insert_with(|| (Instant::now(), self.queue(folders)));
                held.has_given_up |= since.elapsed() > MAX_WAIT;
                if held.has_given_up {
                    return Turn::Refused;
                }
                drop(slot);
                std::thread::sleep(RETRY);
            }
        }
        match is_alone && waiting.is_none() {
            true => Turn::Alone,
            false => Turn::Shared,
        }
    }

    /// Shows that a command waits, and keeps new calls out of `folders`, until the result is closed.
    fn queue(&self, folders: &[Wanted<'_>]) -> io::Result<File> {
        let file = File::open(self.folder.join(FILE))?;
        let gates = folders.iter().map(|(bytes, _)| gate(bytes));
        for bytes in gates.chain([WAITING]) {
            lock_shared(&file, bytes)?;
        }
        Ok(file)
    }

    /// This has a thread of its own, since the keeper's others may be saving a large file.
    fn watch(&self, held: &mut Held) {
        if !held.has_all || held.is_watched {
            return;
        }
        let slot = Arc::clone(&self.held);
        let watch = move || {
            loop {
                std::thread::sleep(WATCH);
                let mut slot = lock_soon(&slot);
                let Some(held) = slot.as_mut() else { return };
                if held.has_all && !held.is_alone() {
                    held.unlock_unclaimed();
                }
                held.is_watched = held.has_all;
                if !held.is_watched {
                    return;
                }
            }
        };
        let thread = std::thread::Builder::new().name("claims".into());
        held.is_watched = thread.spawn(watch).is_ok();
    }

    pub(super) fn note_recorded(&self) {
        let (mut held, now) = (lock_soon(&self.held), Instant::now());
        let newest = held.iter_mut().flat_map(|it| it.claims.iter_mut().rev());
        for claim in newest.take_while(|it| it.since.is_none()) {
            claim.since = Some(now);
        }
    }

    pub(super) fn release_settled(&self, activity: impl Fn(&Path) -> Option<Activity>) {
        if let Some(held) = lock_soon(&self.held).as_mut() {
            held.release(activity);
        }
    }

    /// For the end of a change. The file is opened anew for the next, since the store may have been removed.
    pub(super) fn close(&self, activity: impl Fn(&Path) -> Option<Activity>) {
        lock_soon(&self.held).take_if(|held| {
            held.release(activity);
            held.claims.is_empty()
        });
    }
}

impl Held {
    fn open(folder: &Path) -> io::Result<Self> {
        create_private_folder(folder)?;
        let mut options = File::options();
        let file = (options.read(true).write(true).create(true).truncate(false))
            .open(folder.join(FILE))?;
        lock_shared(&file, PRESENCE)?;
        Ok(Self {
            file,
            claims: VecDeque::new(),
            has_all: false,
            is_watched: false,
            has_given_up: false,
        })
    }

    /// False if another command has the path.
    fn claim(&mut self, bytes: &Range<i64>, path: &Path) -> io::Result<bool> {
        if self.claims.is_empty() && self.is_alone() {
            self.has_all = lock(&self.file, PATHS)?;
        }
        let taken_at = match self.claims.iter().position(|it| it.bytes == *bytes) {
            Some(at) if self.has_to_yield(&self.claims[at]) => return Ok(false),
            Some(at) => self.claims.remove(at).map(|it| it.taken_at),
            None if !self.has_all && !lock(&self.file, bytes.clone())? => return Ok(false),
            None => None,
        };
        if self.claims.len() >= MAX_CLAIMS
            && let Some(oldest) = self.claims.pop_front().filter(|_| !self.has_all)
            && !overlap(&oldest.bytes, bytes)
            && !self
                .claims
                .iter()
                .any(|it| overlap(&it.bytes, &oldest.bytes))
        {
            unlock(&self.file, oldest.bytes);
        }
        self.claims.push_back(Claim {
            bytes: bytes.clone(),
            path: path.into(),
            taken_at: taken_at.unwrap_or_else(Instant::now),
            since: None,
        });
        self.has_given_up = false;
        Ok(true)
    }

    /// Whether another command waits to rename a folder around one of these.
    fn is_gated(&self, wanted: &[Wanted<'_>]) -> bool {
        let is_shut = |(bytes, _): &Wanted<'_>| is_locked_by_other(&self.file, gate(bytes));
        !self.has_all && wanted.iter().any(is_shut)
    }

    /// A program that opens one file again and again must not keep it from the others.
    fn has_to_yield(&self, claim: &Claim) -> bool {
        claim.since.is_some()
            && claim.taken_at.elapsed() > MAX_HOLD
            && is_locked_by_other(&self.file, WAITING)
    }

    fn release(&mut self, activity: impl Fn(&Path) -> Option<Activity>) {
        let now = Instant::now();
        let is_needed = |claim: &Claim| {
            claim.since.is_none_or(|since| match activity(&claim.path) {
                Some(Activity::Calling) => now - since < MAX_CALL,
                Some(Activity::Writing) => now - since < MAX_HOLD,
                None => false,
            })
        };
        if self.claims.is_empty()
            || (self.has_all && self.claims.iter().rev().any(is_needed) && self.is_alone())
        {
            return;
        }
        self.claims.retain(is_needed);
        self.unlock_unclaimed();
    }

    fn unlock_unclaimed(&mut self) {
        let mut kept: Vec<_> = self.claims.iter().map(|it| &it.bytes).collect();
        kept.sort_unstable_by_key(|bytes| bytes.start);
        self.has_all = false;
        let mut start = PATHS.start;
        for bytes in kept {
            unlock(&self.file, start..bytes.start);
            start = start.max(bytes.end);
        }
        unlock(&self.file, start..PATHS.end);
    }

    fn is_alone(&self) -> bool {
        !is_locked_by_other(&self.file, PRESENCE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_that_was_alone_gives_back_all_but_its_pending_paths() {
        let folder = tempfile::tempdir().unwrap();
        let claim = |held: &mut Held, path: &str| {
            let is_claimed = held
                .claim(&claim_bytes::of_path(path.as_ref()), path.as_ref())
                .unwrap();
            held.claims
                .iter_mut()
                .for_each(|it| it.since = Instant::now().checked_add(MAX_WAIT * 100));
            is_claimed
        };
        let mut first = Held::open(folder.path()).unwrap();
        assert!(claim(&mut first, "settled") && claim(&mut first, "pending"));
        let mut second = Held::open(folder.path()).unwrap();
        assert!(!claim(&mut second, "other"));
        first.release(|path| (path == "pending").then_some(Activity::Calling));
        assert!(claim(&mut second, "other") && claim(&mut second, "settled"));
        assert!(!claim(&mut second, "pending") && !claim(&mut first, "other"));
        first.release(|_| None);
        assert!(claim(&mut second, "pending"));
    }

    #[test]
    fn a_command_that_is_held_up_keeps_only_its_own_paths() {
        let folder = tempfile::tempdir().unwrap();
        let [first, second] = [(); 2].map(|()| Claims::new(folder.path().into()));
        assert_eq!(
            first.take([Some("large".as_ref()), None], false),
            Turn::Alone
        );
        assert_eq!(
            second.take([Some("other".as_ref()), None], false),
            Turn::Shared
        );
    }
}
