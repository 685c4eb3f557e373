//! The state file: each session, and how far its output has been read.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read, Write};

use serde::{Deserialize, Serialize};

use super::files::{lock, private_file, with_suffix};
use super::folder::StateFolder;
use super::status::{SessionId, SessionInfo};
use crate::random;
use crate::sys::{Draft, replace_file};

const FORMAT: u32 = 1;
/// Tells this file from the Python server's, which has the same name.
const PRODUCT: &str = "mcp-wezterm";
const MAX_STATE_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Saved {
    #[serde(flatten)]
    pub(crate) about: SessionInfo,
    /// By [`super::Stream`].
    pub(crate) cursors: [u64; 2],
}

/// New records, and None for the sessions that are gone.
pub(crate) type Changes = BTreeMap<SessionId, Option<Saved>>;

#[derive(Serialize, Deserialize)]
struct Document {
    product: String,
    format: u32,
    sessions: BTreeMap<SessionId, Saved>,
}

/// None when there is a file, but not one that this version may change.
fn read(folder: &StateFolder) -> io::Result<Option<BTreeMap<SessionId, Saved>>> {
    let mut text = Vec::new();
    match private_file().read(true).open(folder.file()) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => 0,
        file => file?.take(MAX_STATE_BYTES).read_to_end(&mut text)?,
    };
    if text.is_empty() {
        return Ok(Some(BTreeMap::new()));
    }
    let document = serde_json::from_slice::<Document>(&text).ok();
    let ours = document.filter(|d| d.product == PRODUCT && d.format == FORMAT);
    Ok(ours.map(|document| document.sessions))
}

/// Without a readable record a session is read from its start, which repeats text but skips none.
pub(crate) fn load_saved(folder: &StateFolder) -> BTreeMap<SessionId, Saved> {
    read(folder).ok().flatten().unwrap_or_default()
}

/// Merges `changes` into the file, leaving other servers' records as they are.
pub(crate) fn store_saved(folder: &StateFolder, changes: &Changes) -> io::Result<()> {
    folder.create()?;
    let lock_file = private_file()
        .append(true)
        .create(true)
        .open(folder.data().join("lock"))?;
    lock(&lock_file)?;
    let mut sessions = match read(folder)? {
        Some(sessions) => sessions,
        None => set_aside(folder).map(|()| BTreeMap::new())?,
    };
    for (id, change) in changes {
        let Some(mut new) = change.clone() else {
            sessions.remove(id);
            continue;
        };
        // A server that was displaced may save after the one that took over.
        if let Some(old) = sessions.get(id) {
            new.cursors = [0, 1].map(|stream| new.cursors[stream].max(old.cursors[stream]));
        }
        sessions.insert(id.clone(), new);
    }
    let document = Document {
        product: PRODUCT.into(),
        format: FORMAT,
        sessions,
    };
    let bytes = serde_json::to_vec(&document)?;
    replace_file(folder.file(), Draft::Fixed, |file| file.write_all(&bytes))
}

fn set_aside(folder: &StateFolder) -> io::Result<()> {
    if !folder.file().is_file() {
        return Err(io::Error::other("STATE_FILE is not a regular file"));
    }
    let aside = with_suffix(folder.file(), &format!(".kept-{}", random::word(6)));
    fs::rename(folder.file(), &aside)?;
    tracing::warn!(
        "the state file is damaged, foreign or newer; it is kept as {}, and sessions are found from their keepers",
        aside.display()
    );
    Ok(())
}
