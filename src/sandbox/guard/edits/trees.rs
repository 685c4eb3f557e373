//! Finds what a commit has at a path. Each object on the way is checked against its id, so the answer
//! holds whoever wrote the repository's files.

use std::collections::{HashSet, VecDeque};
use std::io::{BufRead, Read, Write};
use std::path::{Path, PathBuf};

use ring::digest::Algorithm;

use super::objects::{digest, hash_of};
use super::reader::{Reader, git_with_objects};
use crate::git;

const MAX_ANCESTORS: usize = 50_000;

const FOLDER: &str = "40000";
pub(super) const SUBMODULE: &str = "160000";

/// An entry of a tree.
#[derive(Clone, PartialEq)]
pub(super) struct Version {
    pub(super) mode: String,
    pub(super) id: String,
}

pub(super) enum Found {
    Nothing,
    /// A file, a symlink, or the commit that a submodule is pinned to.
    Entry(Version),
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
            FOLDER => Found::Nothing,
            _ => Found::Entry(at),
        })
    }

    pub(super) fn blob(&mut self, id: &str) -> Option<Vec<u8>> {
        self.read("blob", id)
    }

    /// The first line of a commit's message.
    pub(super) fn subject(&mut self, commit: &str) -> Option<String> {
        let commit = self.read("commit", commit)?;
        let commit = String::from_utf8_lossy(&commit);
        Some(commit.split_once("\n\n")?.1.lines().next()?.into())
    }

    /// The parents of a commit, or what a tag leads to.
    pub(super) fn earlier(&mut self, id: &str) -> Option<Vec<String>> {
        let (start, bytes) = match self.read_any(id)? {
            (kind, bytes) if kind == "commit" => ("parent ", bytes),
            (kind, bytes) if kind == "tag" => ("object ", bytes),
            _ => return None,
        };
        let text = String::from_utf8_lossy(&bytes);
        let header = text.lines().take_while(|line| !line.is_empty());
        Some(
            header
                .filter_map(|line| Some(line.strip_prefix(start)?.into()))
                .collect(),
        )
    }

    fn read(&mut self, kind: &str, id: &str) -> Option<Vec<u8>> {
        self.read_any(id)
            .and_then(|(found, bytes)| (found == kind).then_some(bytes))
    }

    /// An object's kind and content.
    fn read_any(&mut self, id: &str) -> Option<(String, Vec<u8>)> {
        id.bytes().all(|it| it.is_ascii_hexdigit()).then_some(())?;
        let (input, output) = (self.git.input.as_mut()?, &mut self.git.output);
        input.write_all(format!("{id}\n").as_bytes()).ok()?;
        // The id, the kind and the size, or the id and "missing".
        let (mut line, mut bytes) = (String::new(), Vec::new());
        output.read_line(&mut line).ok()?;
        let mut words = line.split_whitespace().skip(1);
        let (kind, size): (_, u64) = (words.next()?, words.next()?.parse().ok()?);
        let with_line_end = size.saturating_add(1);
        output.take(with_line_end).read_to_end(&mut bytes).ok()?;
        bytes.pop();
        let header = format!("{kind} {size}\0");
        (digest(self.hash, &[header.as_bytes(), &bytes]) == id).then(|| (kind.into(), bytes))
    }
}

/// Goes back from some commits, only as far as it is asked to.
pub(super) struct Ancestry<'a> {
    trees: Trees,
    name: &'a Path,
    pending: VecDeque<String>,
    seen: HashSet<String>,
    /// What the commits so far have at `name`.
    versions: Vec<Version>,
}

impl<'a> Ancestry<'a> {
    pub(super) fn new(trees: Trees, tips: &[String], name: &'a Path) -> Self {
        Self {
            trees,
            name,
            pending: tips.iter().cloned().collect(),
            seen: HashSet::new(),
            versions: Vec::new(),
        }
    }

    /// Whether one of the commits, or of those before them, has this version.
    pub(super) fn has(&mut self, version: &Version) -> bool {
        while !self.versions.contains(version) {
            let Some(id) = (self.pending.pop_front()).filter(|_| self.seen.len() < MAX_ANCESTORS)
            else {
                return false;
            };
            if !self.seen.insert(id.clone()) {
                continue;
            }
            self.pending
                .extend(self.trees.earlier(&id).into_iter().flatten());
            if let Some(Found::Entry(found)) = self.trees.find(&id, self.name)
                && !self.versions.contains(&found)
            {
                self.versions.push(found);
            }
        }
        true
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
