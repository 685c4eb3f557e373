//! Which files a repository tracks, by its index.

use std::fs;
use std::path::{Path, PathBuf};

use super::entries::Entries;
use super::project::own_git_folder;

const MAX_INDEX_BYTES: u64 = 256 << 20;

pub(crate) struct Index {
    top: PathBuf,
    git_folder: PathBuf,
}

impl Index {
    /// That of the nearest repository above `file`.
    pub(crate) fn around(file: &Path) -> Option<Self> {
        let mut above = file.ancestors().skip(1);
        let top = above.find(|folder| folder.join(".git").exists())?;
        Some(Self {
            top: top.into(),
            git_folder: own_git_folder(top).unwrap_or(top.join(".git")),
        })
    }

    pub(crate) fn file(&self) -> PathBuf {
        self.git_folder.join("index")
    }

    /// False also if the index cannot be read, or keeps the entry in a shared part.
    pub(crate) fn tracks(&self, file: &Path) -> bool {
        let look = || {
            let wanted = file.strip_prefix(&self.top).ok()?.as_os_str();
            let found = self.file().metadata().ok()?;
            let is_sensible = found.is_file() && found.len() <= MAX_INDEX_BYTES;
            let index = is_sensible.then(|| fs::read(self.file()).ok())??;
            Some(Entries::parse(&index)?.has(wanted.as_encoded_bytes()))
        };
        look().unwrap_or(false)
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    fn repository(init: &str, version: u8) -> tempfile::TempDir {
        let top = tempfile::tempdir().unwrap();
        // The long name makes version 4 spell a number in two bytes, and `-N` adds more flags.
        let script = format!(
            "git init -q {init} && mkdir web && long=$(printf %0200d 0) && \
             touch .env .env.test $long planned web/.env web/.env.local zz && \
             git add .env.test $long web/.env && git add -N planned && \
             git update-index --index-version {version}"
        );
        let _children = crate::CHILDREN.read();
        let mut shell = Command::new("sh");
        shell.args(["-c", &script]).current_dir(&top).env_clear();
        shell.env("PATH", std::env::var_os("PATH").unwrap());
        assert!(shell.env("HOME", top.path()).status().unwrap().success());
        top
    }

    fn tracks(top: &Path, name: &str) -> bool {
        let file = top.join(name);
        Index::around(&file).unwrap().tracks(&file)
    }

    #[test]
    fn reads_what_git_writes_in_each_format() {
        for init in ["", "--object-format=sha256"] {
            for version in [3, 4] {
                let top = repository(init, version);
                for name in [".env.test", "planned", "web/.env"] {
                    assert!(tracks(top.path(), name), "{name} {init} {version}");
                }
                for name in [".env", "web", "web/.env.local", "zz"] {
                    assert!(!tracks(top.path(), name), "{name} {init} {version}");
                }
            }
        }
    }

    #[test]
    fn a_damaged_or_missing_index_tracks_nothing() {
        let top = repository("", 3);
        let file = top.path().join(".git/index");
        let whole = fs::read(&file).unwrap();
        let last_name = memchr::memmem::find(&whole, b"web/.env").unwrap();
        for length in 0..=last_name + "web/.env".len() {
            assert!(Entries::parse(&whole[..length]).is_none());
        }
        fs::remove_file(file).unwrap();
        assert!(!tracks(top.path(), "web/.env"));
    }
}
