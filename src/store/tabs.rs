//! What is kept about WezTerm's tabs: those that are open, and the last one of each session.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::files::{private_file, read_small_json, small_json};
use super::folder::StateFolder;
use super::session_folder::SessionFolder;
use super::status::{Pane, SessionId};
use crate::clock::Moment;
use crate::random;
use crate::sys::create_private_folder;

/// What an open tab tells the others of itself, so that each can take a name of its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Card {
    pub(crate) since: Moment,
    /// None for the tab of an agent's jobs.
    pub(crate) session: Option<SessionId>,
    pub(crate) name: Option<String>,
    pub(crate) agent: Option<String>,
    /// Whether its command waits for a question that names no session.
    pub(crate) is_held: bool,
}

/// A card counts for as long as this holds its lock.
pub(crate) struct Posted {
    _lock: File,
}

pub(crate) fn folder(state: &StateFolder) -> PathBuf {
    state.data().join("tabs")
}

/// So that it can be watched.
pub(crate) fn create_folder(state: &StateFolder) -> io::Result<()> {
    create_private_folder(&folder(state))
}

pub(crate) fn post(state: &StateFolder, card: &Card) -> io::Result<Posted> {
    let (folder, name) = (folder(state), random::word(12));
    // It gets its name once it is locked, since a card without a lock is cleared.
    let draft = folder.join(format!(".{name}"));
    let mut file = private_file().write(true).create_new(true).open(&draft)?;
    let mut fill = || {
        file.lock()?;
        file.write_all(&serde_json::to_vec(card)?)?;
        fs::rename(&draft, folder.join(&name))
    };
    fill().inspect_err(|_| drop(fs::remove_file(&draft)))?;
    Ok(Posted { _lock: file })
}

/// The cards of the open tabs. Those of closed ones are cleared.
pub(crate) fn cards(state: &StateFolder) -> Vec<Card> {
    let read_live = |entry: fs::DirEntry| {
        (!entry.file_name().to_str()?.starts_with('.')).then_some(())?;
        let file = private_file().read(true).open(entry.path()).ok()?;
        match file.try_lock_shared() {
            Err(TryLockError::WouldBlock) => small_json(file),
            _ => fs::remove_file(entry.path()).ok().and(None),
        }
    };
    let entries = fs::read_dir(folder(state)).into_iter().flatten();
    entries.flatten().filter_map(read_live).collect()
}

/// The entry that comes and goes in [`folder`] once a pane is in its place.
pub(crate) fn placed_sign(pane: u64) -> String {
    format!(".placed-{pane}")
}

pub(crate) fn tell_placed(state: &StateFolder, pane: u64) -> io::Result<()> {
    let sign = folder(state).join(placed_sign(pane));
    private_file()
        .write(true)
        .create(true)
        .truncate(true)
        .open(&sign)?;
    fs::remove_file(sign)
}

/// The tab that a session was last given, unless the person closed it.
pub(crate) struct LastTab(PathBuf);

impl LastTab {
    pub(crate) fn of(session: &SessionFolder) -> Self {
        Self(session.path().join("tab"))
    }

    pub(crate) fn get(&self) -> Option<Pane> {
        read_small_json(&self.0)
    }

    pub(crate) fn set(&self, pane: &Pane) -> io::Result<()> {
        let mut options = private_file();
        let options = options.write(true).create(true).truncate(true);
        options.open(&self.0)?.write_all(&serde_json::to_vec(pane)?)
    }

    pub(crate) fn forget(&self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// Leaves the link by which the Lua module finds `program`.
pub(crate) fn link_program(state: &StateFolder, program: &Path) -> io::Result<()> {
    let link = state.data().join("program");
    if fs::read_link(&link).is_ok_and(|target| target == program) {
        return Ok(());
    }
    let draft = link.with_extension(random::word(8));
    symlink(program, &draft)?;
    fs::rename(&draft, link).inspect_err(|_| drop(fs::remove_file(&draft)))
}
