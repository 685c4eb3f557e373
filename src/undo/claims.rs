//! Lets commands take turns at a path, though each has a keeper of its own.
//!
//! A command claims a path from its call until the result has been noted. Otherwise another command
//! could overwrite a file that has just been moved there, before anyone has saved it. A claim is a lock
//! on one byte of the project's file `claims`, so it ends with its keeper.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::recorder::lock_soon;
use crate::paths::stable_hash;
use crate::sys::{create_private_folder, lock_byte, unlock_byte};

const FILE: &str = "claims";
/// The kernel searches all locks of a file for each new one. Past this many, the oldest claim ends.
const MAX_CLAIMS: usize = 64;
/// A program may keep a file open all day, so a claim ends this long after the call in any case.
const MAX_HOLD: Duration = Duration::from_millis(50);
/// A claim that lasts longer is one that is renewed all the time, as by a program that logs.
const MAX_WAIT: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_micros(500);

struct Claim {
    byte: i64,
    path: PathBuf,
    /// When its latest call was recorded. None while that is being done.
    since: Option<Instant>,
}

#[derive(Default)]
struct Held {
    file: Option<File>,
    claims: VecDeque<Claim>,
}

pub(super) struct Claims {
    folder: PathBuf,
    held: Mutex<Held>,
}

impl Claims {
    /// `folder` is the project's, in the store.
    pub(super) fn new(folder: PathBuf) -> Self {
        let held = Mutex::default();
        Self { folder, held }
    }

    /// Whether it had to wait for another command. [`Self::note_recorded`] has to follow.
    pub(super) fn take(&self, paths: [Option<&Path>; 2]) -> bool {
        let mut wanted = paths.map(|path| path.map(|it| (byte_of(it), it)));
        // With one order for all, no two commands wait for each other.
        wanted.sort();
        let mut waiting_since = None;
        for (byte, path) in wanted.into_iter().flatten() {
            // A disk that is too full for the file must not keep a command from freeing it.
            while !self.try_claim(byte, path).unwrap_or(true)
                && waiting_since.get_or_insert_with(Instant::now).elapsed() < MAX_WAIT
            {
                std::thread::sleep(RETRY);
            }
        }
        waiting_since.is_some()
    }

    pub(super) fn note_recorded(&self) {
        let (claims, now) = (&mut lock_soon(&self.held).claims, Instant::now());
        for claim in claims.iter_mut().rev().take_while(|it| it.since.is_none()) {
            claim.since = Some(now);
        }
    }

    fn try_claim(&self, byte: i64, path: &Path) -> io::Result<bool> {
        let Held { file, claims } = &mut *lock_soon(&self.held);
        let file = match file {
            Some(file) => file,
            None => {
                create_private_folder(&self.folder)?;
                file.insert(File::create(self.folder.join(FILE))?)
            }
        };
        match claims.iter().position(|it| it.byte == byte) {
            Some(at) => drop(claims.remove(at)),
            None if !lock_byte(file, byte)? => return Ok(false),
            None => {}
        }
        if claims.len() >= MAX_CLAIMS
            && let Some(oldest) = claims.pop_front()
        {
            unlock_byte(file, oldest.byte);
        }
        let (path, since) = (path.into(), None);
        claims.push_back(Claim { byte, path, since });
        Ok(true)
    }

    pub(super) fn release_settled(&self, is_pending: impl Fn(&Path) -> bool) {
        let Held { file, claims } = &mut *lock_soon(&self.held);
        let now = Instant::now();
        claims.retain(|claim| {
            let is_needed = |since| now - since < MAX_HOLD && is_pending(&claim.path);
            let stays = claim.since.is_none_or(is_needed);
            if let Some(file) = file.as_ref().filter(|_| !stays) {
                unlock_byte(file, claim.byte);
            }
            stays
        });
    }

    /// For the end of a change. The file is opened anew for the next, since the store may have been removed.
    pub(super) fn release_all(&self) {
        self.release_settled(|_| false);
        let mut held = lock_soon(&self.held);
        if held.claims.is_empty() {
            held.file = None;
        }
    }
}

fn byte_of(path: &Path) -> i64 {
    (stable_hash(&[path]) >> 2).cast_signed()
}
