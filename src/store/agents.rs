//! The agents: one for each running server, known by a label such as `claude-code@app`.
//!
//! A server locks a file of that name while it lives. So no two have one label, and a server that
//! its client starts again gets its label back.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::files::{private_file, small_json};
use super::folder::StateFolder;
use super::reserve::with_room;
use crate::clock::Moment;
use crate::sys::create_private_folder;

const MAX_PART_CHARS: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Agent {
    pub(crate) label: String,
    pub(crate) client: Option<String>,
    /// The project that its server was started in.
    pub(crate) project: Option<String>,
    pub(crate) started_at: Moment,
    /// Until its first call.
    pub(crate) is_new: bool,
}

/// Holds a label until it is dropped.
pub(crate) struct Registration {
    pub(crate) agent: Agent,
    /// Its label without a number.
    wanted: String,
    lock: Option<File>,
}

/// Whether `text` could be a label. One names files, and is shown without escaping.
pub(crate) fn is_label(text: &str) -> bool {
    text.contains('@') && text.chars().all(|c| is_plain(c) || c == '@')
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.".contains(c)
}

fn first_choice(client: Option<&str>, project: Option<&Path>) -> String {
    let part = |text: Option<&str>, otherwise: &str| {
        let words = text.unwrap_or_default().split(|c| !is_plain(c));
        let joined = words
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join("-");
        let short: String = joined
            .to_ascii_lowercase()
            .chars()
            .take(MAX_PART_CHARS)
            .collect();
        match short.trim_matches(['-', '.']) {
            "" => otherwise.to_owned(),
            short => short.to_owned(),
        }
    };
    let client = client.map(|name| name.trim_end_matches("-mcp-client"));
    let folder = project.and_then(|root| root.file_name()?.to_str());
    format!("{}@{}", part(client, "agent"), part(folder, "home"))
}

/// Takes the first free label. Where nothing can be stored, the label is not sure to be unique.
pub(crate) fn arrive(
    state: &StateFolder,
    client: Option<String>,
    project: Option<&Path>,
) -> Registration {
    let wanted = first_choice(client.as_deref(), project);
    let agent = Agent {
        label: wanted.clone(),
        client,
        project: project.map(|root| root.display().to_string()),
        started_at: Moment::now(),
        is_new: true,
    };
    let mut registration = Registration {
        agent,
        wanted,
        lock: None,
    };
    registration.store(state, true);
    registration
}

impl Registration {
    /// The file by which others can tell that this server lives.
    pub(crate) fn lock_file(&self, state: &StateFolder) -> Option<PathBuf> {
        (self.lock.as_ref()).map(|_| state.agents().join(&self.agent.label))
    }

    /// For the first call. A server that has replaced another one takes that one's label now if it
    /// `may_move`, and so its pause, even if the two overlapped.
    pub(crate) fn settle(&mut self, state: &StateFolder, may_move: bool) {
        self.agent.is_new = false;
        self.store(state, may_move);
    }

    fn store(&mut self, state: &StateFolder, may_move: bool) {
        if (may_move || self.lock.is_none())
            && let Ok(Some((label, file))) = with_room(state, || self.lock_better_label(state))
        {
            (self.agent.label, self.lock) = (label, Some(file));
        }
        let write = |file: &File| {
            let text = serde_json::to_vec(&self.agent)?;
            file.write_all_at(&text, 0)?;
            file.set_len(text.len() as u64)
        };
        // Without that it is not listed, but the label is its own.
        let _ = with_room(state, || self.lock.as_ref().map_or(Ok(()), write));
    }

    /// None if it holds the first that it can have.
    fn lock_better_label(&self, state: &StateFolder) -> io::Result<Option<(String, File)>> {
        create_private_folder(&state.agents())?;
        let (mut label, mut number) = (self.wanted.clone(), 1);
        while self.lock.is_none() || label != self.agent.label {
            let file = private_file()
                .write(true)
                .create(true)
                .truncate(false)
                .open(state.agents().join(&label))?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => number += 1,
                Err(TryLockError::Error(cause)) => return Err(cause),
                Ok(()) => return Ok(Some((label, file))),
            }
            label = format!("{}-{number}", self.wanted);
        }
        Ok(None)
    }
}

/// Those whose server is running and has had a call, oldest first.
pub(crate) fn live(state: &StateFolder) -> Vec<Agent> {
    let mut all = present(state);
    all.retain(|agent| !agent.is_new);
    all
}

/// The same, with those that have made no call yet.
pub(crate) fn present(state: &StateFolder) -> Vec<Agent> {
    let entries = fs::read_dir(state.agents()).into_iter().flatten().flatten();
    let mut all: Vec<_> = entries
        .filter_map(|entry| holder(&entry.path()))
        .filter(|agent| is_label(&agent.label))
        .collect();
    all.sort_by_key(|agent| agent.started_at);
    all
}

/// The agent whose server has the lock on `file` now.
pub(super) fn holder(file: &Path) -> Option<Agent> {
    let file = private_file().read(true).open(file).ok()?;
    matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)).then_some(())?;
    small_json(file)
}

/// Whether a server has, or ever had, this label.
pub(crate) fn is_known(state: &StateFolder, label: &str) -> bool {
    is_label(label) && state.agents().join(label).exists()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_is_short_and_plain_whatever_the_client_calls_itself() {
        for (client, project, label) in [
            (
                Some("codex-mcp-client"),
                Some("/src/My App"),
                "codex@my-app",
            ),
            (
                Some("Visual Studio Code Insiders"),
                None,
                "visual-studio-co@home",
            ),
            (Some("../\x1b[2J"), Some("/src/日本"), "2j@home"),
            (None, Some("/src/.dotfiles"), "agent@dotfiles"),
        ] {
            assert_eq!(first_choice(client, project.map(Path::new)), label);
            assert!(is_label(label));
        }
    }
}
