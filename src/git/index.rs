//! Which files a repository tracks, by its index, as gitformat-index(5) gives it.

use std::fs;
use std::path::{Path, PathBuf};

use super::project::own_git_folder;

const MAX_INDEX_BYTES: u64 = 256 << 20;
/// An entry starts with the file's times, numbers, mode, owners and size.
const STAT_BYTES: usize = 40;
/// Of SHA-1 and SHA-256. The index does not say which it has.
const HASH_BYTES: [usize; 2] = [20, 32];
const HAS_MORE_FLAGS: u16 = 0x4000;
const NAME_LENGTH: u16 = 0x0fff;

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
            (HASH_BYTES.iter()).find_map(|&hash| has_entry(&index, hash, wanted.as_encoded_bytes()))
        };
        look().unwrap_or(false)
    }
}

/// None if `index` is damaged, or its hashes have another length.
fn has_entry(index: &[u8], hash_bytes: usize, wanted: &[u8]) -> Option<bool> {
    let (version, rest) = index.strip_prefix(b"DIRC")?.split_first_chunk()?;
    let (count, mut rest) = rest.split_first_chunk()?;
    let (is_compressed, mut name) = (u32::from_be_bytes(*version) == 4, Vec::new());
    for _ in 0..u32::from_be_bytes(*count) {
        let mut at = STAT_BYTES + hash_bytes;
        let flags = u16::from_be_bytes(*rest.get(at..)?.first_chunk()?);
        at += if flags & HAS_MORE_FLAGS == 0 { 2 } else { 4 };
        let mut dropped = name.len();
        if is_compressed {
            dropped = read_number(rest, &mut at)?;
        }
        name.truncate(name.len().checked_sub(dropped)?);
        let end = at + memchr::memchr(0, rest.get(at..)?)?;
        name.extend_from_slice(&rest[at..end]);
        let length = usize::from(flags & NAME_LENGTH);
        if name.is_empty() || length != name.len().min(NAME_LENGTH.into()) {
            return None;
        }
        // The entries are sorted.
        if *name >= *wanted {
            return Some(name == wanted);
        }
        rest = rest.get((end + 1).next_multiple_of(if is_compressed { 1 } else { 8 })..)?;
    }
    Some(false)
}

/// Seven bits are in each byte, and the eighth says that more follow.
fn read_number(bytes: &[u8], at: &mut usize) -> Option<usize> {
    let mut number = 0_usize;
    loop {
        let byte = *bytes.get(*at)?;
        *at += 1;
        number = number.checked_add(usize::from(byte & 0x7f))?;
        if byte & 0x80 == 0 {
            return Some(number);
        }
        number = number.checked_add(1)?.checked_mul(0x80)?;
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
            assert_eq!(has_entry(&whole[..length], 20, b"web/.env"), None);
        }
        fs::remove_file(file).unwrap();
        assert!(!tracks(top.path(), "web/.env"));
    }

    #[test]
    fn a_number_that_overflows_is_damage() {
        assert_eq!(read_number(&[0x80, 0x48], &mut 0), Some(200));
        assert_eq!(read_number(&[0xff; 16], &mut 0), None);
    }
}
