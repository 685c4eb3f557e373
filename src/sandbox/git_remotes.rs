//! Remembers where a repository pushed to once it is removed or moved away, so that another one cannot
//! take its place unasked. The records outlast the command, and lie in folders that mirror the disk's.

use std::collections::BTreeMap;
use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::git_reading::{MAX_CONTROL_BYTES, read_control};
use crate::git::{self, Concern};
use crate::paths::real;
use crate::secrets::without_logins;
use crate::sys::{Draft, replace_file};

const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// Of the records that are searched below one symlink.
const MAX_ENTRIES: usize = 65_536;
const ENDING: &str = "remotes";

/// By the remote's name, without logins.
type PushUrls = BTreeMap<String, Vec<String>>;

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Record {
    git_folder: String,
    remotes: PushUrls,
}

/// The folder of the records. Each `file` below is a `config`, a `commondir` or a `.git` file on the disk.
#[derive(Clone)]
pub(super) struct FormerRemotes(pub(super) PathBuf);

impl FormerRemotes {
    /// git is about to stop reading `file` as it is now.
    pub(super) fn note(&self, file: &Path) -> io::Result<()> {
        let folder = file.parent().unwrap_or(file);
        let git_folder = match file.ends_with(".git") {
            true => git::own_git_folder(folder),
            false => Some(git::common_git_folder(folder)),
        };
        let Some(git_folder) = git_folder else {
            return Ok(());
        };
        let mut remotes = urls_in(&git_folder)?;
        if remotes.is_empty() {
            return Ok(());
        }
        let path = self.record_of(file);
        for (name, urls) in read(&path)?.remotes {
            remotes.entry(name).or_insert(urls);
        }
        let bytes = serde_json::to_vec(&Record {
            git_folder: git_folder.to_string_lossy().into(),
            remotes,
        })?;
        let write = || {
            if bytes.len() as u64 > MAX_CONTROL_BYTES {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            let mut folders = DirBuilder::new();
            (folders.recursive(true).mode(0o700)).create(path.parent().unwrap_or(&self.0))?;
            replace_file(&path, Draft::Random, |it| it.write_all(&bytes))
        };
        write().map_err(|cause| {
            io::Error::other(format!(
                "its remotes could not be noted in the server's state folder: {cause}"
            ))
        })
    }

    /// For the remotes that the configuration `file` gains by going from `old` to `new`.
    pub(super) fn in_config(
        &self,
        file: &Path,
        old: &[u8],
        new: &[u8],
    ) -> io::Result<Vec<Concern>> {
        let mut former = read(&self.record_of(file))?.remotes;
        // A worktree's own `config` counts as soon as its `commondir` is gone.
        let folder = file.parent().unwrap_or(file);
        if file.ends_with("config") && folder.join("commondir").exists() {
            former.extend(urls_in(folder)?);
        }
        let (old, mut new) = (push_urls(old), push_urls(new));
        // A first remote gets the pushes whatever its name.
        new.retain(|name, _| {
            old.is_empty() || (!old.contains_key(name) && former.contains_key(name))
        });
        Ok(differences(&former, &new))
    }

    /// For a `file` that is to lead to `git_folder`.
    pub(super) fn in_pointer(&self, file: &Path, git_folder: &Path) -> io::Result<Vec<Concern>> {
        let former = read(&self.record_of(file))?;
        if former.remotes.is_empty() || Path::new(&former.git_folder) == git_folder {
            return Ok(Vec::new());
        }
        let new = urls_in(git_folder)?;
        Ok(match new.is_empty() {
            true => all_become(former.remotes, git_folder),
            false => differences(&former.remotes, &new),
        })
    }

    /// For a symlink at `path`, which takes the place of every repository that was at or below it.
    pub(super) fn in_symlink(&self, path: &Path, target: &Path) -> io::Result<Vec<Concern>> {
        let mirror = self.mirror(path);
        let mut found = all_become(read(&mirror.with_added_extension(ENDING))?.remotes, target);
        let (mut pending, mut count) = (vec![mirror], 0);
        while let Some(folder) = pending.pop() {
            for entry in folder.read_dir().into_iter().flatten() {
                let entry = entry?;
                count += 1;
                if count > MAX_ENTRIES {
                    return Err(io::Error::other("too many repositories were there"));
                } else if entry.file_type()?.is_dir() {
                    pending.push(entry.path());
                } else if entry.path().extension().is_some_and(|it| it == ENDING) {
                    found.extend(all_become(read(&entry.path())?.remotes, target));
                }
            }
        }
        Ok(found)
    }

    /// A repository is known by the folder in which the person runs git.
    fn record_of(&self, file: &Path) -> PathBuf {
        let mut folders = file.ancestors().skip(1);
        let place = folders.find(|it| !it.ends_with(".git")).unwrap_or(file);
        self.mirror(place).with_added_extension(ENDING)
    }

    fn mirror(&self, path: &Path) -> PathBuf {
        self.0.join(path.strip_prefix("/").unwrap_or(path))
    }
}

/// Empty if there is none, or it is too old.
fn read(record: &Path) -> io::Result<Record> {
    use io::ErrorKind::{InvalidFilename, NotADirectory, NotFound};
    let found = match record.metadata() {
        Err(cause) if matches!(cause.kind(), NotFound | NotADirectory | InvalidFilename) => {
            return Ok(Record::default());
        }
        found => found?,
    };
    if !found.is_file() || found.modified()?.elapsed().is_ok_and(|age| age > KEPT_FOR) {
        return Ok(Record::default());
    }
    serde_json::from_slice(&read_control(record)?)
        .map_err(|_| io::Error::other(format!("{} is damaged: remove it", record.display())))
}

fn urls_in(git_folder: &Path) -> io::Result<PushUrls> {
    let config = real(&git::common_git_folder(git_folder).join("config"));
    Ok(push_urls(&read_control(&config)?))
}

fn push_urls(config: &[u8]) -> PushUrls {
    let settings = git::parse_settings(&String::from_utf8_lossy(config));
    let by_key = |key: &str| {
        let mut all = PushUrls::new();
        for it in (settings.iter()).filter(|it| it.section == "remote" && it.key == key) {
            if let Some((name, url)) = it.subsection.clone().zip(it.value.clone()) {
                (all.entry(name).or_default()).push(without_logins(&url).unwrap_or(url));
            }
        }
        all
    };
    let mut all = by_key("url");
    all.extend(by_key("pushurl"));
    all
}

fn differences(former: &PushUrls, new: &PushUrls) -> Vec<Concern> {
    let differs = |(name, urls): &(&String, &Vec<String>)| {
        former.get(*name) != Some(urls) && former.values().any(|it| it != *urls)
    };
    let concern = |(name, urls): (&String, &Vec<String>)| Concern {
        key: format!("remote.{name}.url"),
        old: (former.get(name).cloned())
            .unwrap_or_else(|| former.values().flatten().cloned().collect()),
        new: urls.clone(),
    };
    new.iter().filter(differs).map(concern).collect()
}

fn all_become(former: PushUrls, other: &Path) -> Vec<Concern> {
    let concern = |(name, old)| Concern {
        key: format!("remote.{name}.url"),
        old,
        new: vec![format!("whatever is set in {}", other.display())],
    };
    former.into_iter().map(concern).collect()
}
