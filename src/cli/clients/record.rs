//! The record of what `init` did to the clients' files. docs/architecture.md describes the format.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::client::{CLAUDE_RULE, Client, NAME};
use super::edits::Edit;
use super::entry::is_from_first_release;
use super::original::Original;
use super::report::say;
use super::settings_file;
use crate::cli::setup::Setup;
use crate::store::StateFolder;

const VERSION: u64 = 1;
const MAX_BYTES: u64 = 4 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Record {
    version: u64,
    /// In the order in which they were first changed.
    pub(super) files: Vec<Changed>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Changed {
    pub(super) client: Client,
    pub(super) path: PathBuf,
    /// The file and the folders above it, as far as they were not there.
    pub(super) made: Vec<PathBuf>,
    /// Whether the file held no settings, not even an empty object.
    pub(super) was_blank: bool,
    /// The oldest first.
    pub(super) edits: Vec<Edit>,
    /// None once somebody else has changed the file between two runs of `init`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) original: Option<Original>,
}

/// `uninit` writes what it says, so it lies with the grants, where no confined command can write.
fn place(state: &StateFolder) -> PathBuf {
    state.grants().join("init.json")
}

/// Keeps every other `init` and `uninit` waiting until the file is dropped. Load the record after it.
pub(super) fn lock(state: &StateFolder) -> io::Result<File> {
    let path = place(state).with_extension("lock");
    let take = || {
        state.create()?;
        let file = File::options()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(&path)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                say("Waiting for another init or uninit to end")?;
                file.lock()?;
            }
            outcome => outcome?,
        }
        Ok(file)
    };
    take().map_err(|cause: io::Error| {
        io::Error::other(format!(
            "{} cannot be locked: {cause}. Make its folder writable, and try again",
            path.display()
        ))
    })
}

impl Record {
    pub(super) fn load(state: &StateFolder) -> io::Result<Self> {
        let path = place(state);
        let read = || {
            let mut text = Vec::new();
            File::open(&path)?.take(MAX_BYTES).read_to_end(&mut text)?;
            let record: Value = serde_json::from_slice(&text)?;
            if record["version"].as_u64().is_some_and(|it| it > VERSION) {
                return Err(io::Error::other("a later release wrote it"));
            }
            Ok(serde_json::from_value(record)?)
        };
        match read() {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Self {
                version: VERSION,
                files: Vec::new(),
            }),
            outcome => outcome.map_err(|cause: io::Error| {
                io::Error::other(format!(
                    "{}, the record of what init did, cannot be read: {cause}. Use the release that wrote it, or delete it and change the clients' files by hand",
                    path.display()
                ))
            }),
        }
    }

    pub(super) fn save(&self, state: &StateFolder) -> io::Result<()> {
        let path = place(state);
        let write = || {
            if self.files.is_empty() {
                return match path.exists() {
                    true => fs::remove_file(&path),
                    false => Ok(()),
                };
            }
            let text = serde_json::to_vec_pretty(self)?;
            if text.len() as u64 > MAX_BYTES {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            state.create()?;
            settings_file::put(&path, &text, 0o600)
        };
        write().map_err(|cause| {
            let path = path.display();
            io::Error::other(format!("the record {path} cannot be written: {cause}"))
        })
    }

    /// Call it before the file's text is changed from `old` to `new`.
    pub(super) fn add_change(
        &mut self,
        client: Client,
        path: &Path,
        [old, new]: [&str; 2],
        edits: Vec<Edit>,
    ) {
        let is_first = self.files.iter().all(|file| file.path != path);
        let file = self.add(client, path, old.is_empty(), edits);
        let so_far = is_first
            .then(|| Original::new(old))
            .or(file.original.take());
        file.original = so_far.and_then(|it| it.follow(old, new));
    }

    fn add(
        &mut self,
        client: Client,
        path: &Path,
        was_blank: bool,
        edits: Vec<Edit>,
    ) -> &mut Changed {
        let known = self.files.iter().position(|file| file.path == path);
        let at = known.unwrap_or_else(|| {
            let missing = path.ancestors().take_while(|part| !part.exists());
            self.files.push(Changed {
                client,
                path: path.into(),
                made: missing.map(Into::into).collect(),
                was_blank,
                edits: Vec::new(),
                original: None,
            });
            self.files.len() - 1
        });
        let all = &mut self.files[at].edits;
        for edit in edits {
            // A step that is done again, after the person took it back, is still one step.
            let last = match edit {
                Edit::Added { .. } => all.iter().find(|old| **old == edit),
                _ => all.iter().rfind(|old| old.keys() == edit.keys()),
            };
            if last != Some(&edit) {
                all.push(edit);
            }
        }
        &mut self.files[at]
    }

    /// Adds what the `init` of release 0.1.0 wrote for `client`. That kept no record.
    pub(super) fn adopt(&mut self, client: Client, setup: &Setup) {
        let keys = |keys: [&str; 2]| keys.map(String::from).into();
        let entry = [client.servers_key(), NAME];
        for path in client.files(&setup.home) {
            let is_known = self.files.iter().any(|file| file.path == path);
            let found = settings_file::open(&path).map(|document| document.get(&entry));
            if is_known || !found.is_ok_and(|it| is_from_first_release(client, &it, &setup.state)) {
                continue;
            }
            self.add(client, &path, false, vec![Edit::Made { keys: keys(entry) }]);
            let (rules, allow) = (client.rules_file(&setup.home), ["permissions", "allow"]);
            let has_rule = |list: Value| {
                list.as_array()
                    .is_some_and(|it| it.contains(&CLAUDE_RULE.into()))
            };
            if client == Client::Claude
                && settings_file::open(&rules).is_ok_and(|document| has_rule(document.get(&allow)))
            {
                let (keys, element) = (keys(allow), CLAUDE_RULE.into());
                self.add(client, &rules, false, vec![Edit::Added { keys, element }]);
            }
        }
    }
}
