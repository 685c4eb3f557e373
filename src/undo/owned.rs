//! The paths from which a command has taken a file of the person's. What a command puts there later may
//! be that file again, as after `git stash -a` and `git stash pop`, so it never counts as an agent's work.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::paths::stable_name;
use crate::sys::{Draft, replace_file};

/// A longer list is cut down to its latest paths.
const MAX_LIST_BYTES: u64 = 8 << 20;
const MAX_KEPT_PATHS: usize = 250_000;

pub(super) struct Owned {
    /// One line for each path.
    list: PathBuf,
    /// The inner None is for a list that cannot be read.
    known: Option<Option<HashSet<String>>>,
}

impl Owned {
    pub(super) fn new(list: PathBuf) -> Self {
        Self { list, known: None }
    }

    pub(super) fn holds(&mut self, path: &Path) -> bool {
        let read = || match std::fs::read_to_string(&self.list) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Some(HashSet::new()),
            text => Some(text.ok()?.lines().map(String::from).collect()),
        };
        let known = self.known.get_or_insert_with(read).as_ref();
        known.is_none_or(|known| known.contains(&stable_name(&[path])))
    }

    /// Other commands may have added to the list too, so it is read again after this.
    pub(super) fn add<'a>(&mut self, paths: impl Iterator<Item = &'a Path>) -> io::Result<()> {
        self.known = None;
        let lines: String = paths.map(|path| stable_name(&[path]) + "\n").collect();
        if lines.is_empty() {
            return Ok(());
        }
        let mut options = File::options();
        let mut list = options
            .append(true)
            .create(true)
            .mode(0o600)
            .open(&self.list)?;
        list.write_all(lines.as_bytes())?;
        if list.metadata()?.len() <= MAX_LIST_BYTES {
            return Ok(());
        }
        let (text, mut seen) = (std::fs::read_to_string(&self.list)?, HashSet::new());
        let latest = text
            .split_inclusive('\n')
            .rev()
            .filter(|line| seen.insert(*line));
        let mut latest: Vec<_> = latest.take(MAX_KEPT_PATHS).collect();
        latest.reverse();
        replace_file(&self.list, Draft::Random, |file| {
            file.write_all(latest.concat().as_bytes())
        })
    }
}
