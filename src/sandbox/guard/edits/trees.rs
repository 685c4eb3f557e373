//! Finds what a commit has at a path. Each object on the way is checked against its id, so the answer
//! holds whoever wrote the repository's files.

use std::io::{BufRead, Read, Write};
use std::path::{Path, PathBuf};

use ring::digest::Algorithm;

use super::objects::{digest, hash_of};
use super::reader::{Reader, git_with_objects};
use crate::git;

const FOLDER: &str = "40000";
pub(super) const SUBMODULE: &str = "160000";

/// An entry of a tree.
#[derive(PartialEq)]
pub(super) struct Version {
    pub(super) mode: String,
    pub(super) id: String,
}

pub(super) enum Found {
    Nothing,
    /// A file or a symlink.
    Blob(Version),
    /// The path leads through the submodule at this path, which is pinned to this commit.
    Submodule(PathBuf, Version),
}

pub(super) struct Trees {
    git: Reader,
    hash: &'static Algorithm,
}

impl Trees {
    pub(super) fn open(repository: &Path, scratch: &Path) -> Option<Self> {
        let mut git = git_with_objects(repository, scratch, "cat-file --batch")?;
        Some(Self {
            hash: hash_of(repository)?,
            git: Reader::start(&mut git)?,
        })
    }

    /// None if an object is missing or false.
    pub(super) fn find(&mut self, commit: &str, name: &Path) -> Option<Found> {
        let hash_bytes = self.hash.output_len();
        let commit = self.read("commit", commit)?;
        let top = commit.strip_prefix(b"tree ")?;
        let mut at = Version {
            id: String::from_utf8(top.get(..2 * hash_bytes)?.into()).ok()?,
            mode: FOLDER.into(),
        };
        let mut above = PathBuf::new();
        for part in name {
            match &*at.mode {
                FOLDER => above.push(part),
                SUBMODULE => return Some(Found::Submodule(above, at)),
                _ => return Some(Found::Nothing),
            }
            let tree = self.read("tree", &at.id)?;
            match entry(&tree, part.as_encoded_bytes(), hash_bytes) {
                Some(next) => at = next,
                None => return Some(Found::Nothing),
            }
        }
        Some(match &*at.mode {
            FOLDER | SUBMODULE => Found::Nothing,
            _ => Found::Blob(at),
        })
    }

    fn read(&mut self, kind: &str, id: &str) -> Option<Vec<u8>> {
        id.bytes().all(|it| it.is_ascii_hexdigit()).then_some(())?;
        let (input, output) = (self.git.input.as_mut()?, &mut self.git.output);
        input.write_all(format!("{id}\n").as_bytes()).ok()?;
        // The id, the kind and the size, or the id and "missing".
        let (mut line, mut bytes) = (String::new(), Vec::new());
        output.read_line(&mut line).ok()?;
        let size: u64 = line.split_whitespace().nth(2)?.parse().ok()?;
        let with_line_end = size.saturating_add(1);
        output.take(with_line_end).read_to_end(&mut bytes).ok()?;
        bytes.pop();
        let header = format!("{kind} {size}\0");
        (digest(self.hash, &[header.as_bytes(), &bytes]) == id).then_some(bytes)
    }
}

/// Each entry of a tree is a mode, a space, a name, a zero and a hash.
fn entry(mut tree: &[u8], name: &[u8], hash_bytes: usize) -> Option<Version> {
    loop {
        let (head, rest) = tree.split_at(memchr::memchr(0, tree)?);
        let (hash, rest) = rest[1..].split_at_checked(hash_bytes)?;
        let (mode, own) = head.split_at(memchr::memchr(b' ', head)?);
        if own[1..] == *name {
            return Some(Version {
                mode: String::from_utf8_lossy(mode).trim_start_matches('0').into(),
                id: git::hex(hash),
            });
        }
        tree = rest;
    }
}
