//! Finds what commits have put at a path.

use std::io::{BufRead, Write};
use std::path::{Path, PathBuf};

use super::reader::{Reader, git_in, git_with_objects};
use super::trees::{Ancestry, Trees, Version};
use crate::git;
use crate::sandbox::toolchains::read_settings;

const MAX_REF_FILES: usize = 20_000;

const LOG: &str = "log --format=%H --raw -c --root --no-abbrev --no-renames --full-history \
    --ignore-missing --ignore-submodules=none";

/// Where commits are looked for.
pub(super) enum Source {
    Project(PathBuf),
    /// A repository on this machine that no agent can write.
    Local(PathBuf),
    /// What has been fetched from one remote.
    Relay(PathBuf),
    /// A repository that commands can write, as far as it descends from these commits, which a remote
    /// has named to the keeper.
    Named(PathBuf, Vec<String>),
}

impl Source {
    pub(super) fn named(repository: &Path, tips: Vec<String>) -> Option<Self> {
        (!tips.is_empty()).then(|| Self::Named(repository.into(), tips))
    }

    pub(super) fn folder(&self) -> &Path {
        let (Self::Project(folder)
        | Self::Local(folder)
        | Self::Relay(folder)
        | Self::Named(folder, _)) = self;
        folder
    }

    /// Up to `limit` commits for which `is_sought` holds, with what each put at `name`. The newest come
    /// first. `scratch` is a folder that only keepers write.
    pub(super) fn find(
        &self,
        name: &Path,
        scratch: &Path,
        limit: usize,
        mut is_sought: impl FnMut(&str, &Version) -> bool,
    ) -> Option<Vec<(String, Version)>> {
        let from = |tips| {
            Some((
                git_with_objects(self.folder(), scratch, LOG)?,
                "--stdin",
                tips,
            ))
        };
        let (mut git, start, input) = match self {
            Self::Project(folder) | Self::Local(folder) => from(tips(folder))?,
            Self::Named(_, tips) => from(tips.clone())?,
            Self::Relay(folder) => (git_in(folder, LOG)?, "--glob=refs/fetched/*", Vec::new()),
        };
        // `git log` believes an object's file whatever its hash is.
        let mut proof = match self {
            Self::Named(folder, tips) => {
                Some(Ancestry::new(Trees::open(folder, scratch)?, tips, name))
            }
            _ => None,
        };
        let mut git = Reader::start(git.args([start, "--"]).arg(name))?;
        // git reads all of this before it prints anything.
        let _ = git.input.take()?.write_all(input.join("\n").as_bytes());
        let mut commit = String::new();
        let lines = (&mut git.output).lines().map_while(Result::ok);
        let found = lines.filter_map(|line| {
            if !line.is_empty() && !line.starts_with(':') {
                commit = line;
                return None;
            }
            let version = result_of(&line, name).filter(|it| is_sought(&commit, it))?;
            (proof.as_mut().is_none_or(|it| it.has(&version))).then(|| (commit.clone(), version))
        });
        Some(found.take(limit).collect())
    }

    pub(super) fn has(
        &self,
        name: &Path,
        scratch: &Path,
        is_sought: impl FnMut(&str, &Version) -> bool,
    ) -> bool {
        self.find(name, scratch, 1, is_sought)
            .is_some_and(|found| !found.is_empty())
    }
}

/// `line` is in git's raw format: a colon for each parent, the modes, the ids, a status and the path.
fn result_of(line: &str, name: &Path) -> Option<Version> {
    let (fields, _) = (line.split_once('\t')).filter(|(_, own)| Path::new(own) == name)?;
    let parents = fields.bytes().take_while(|byte| *byte == b':').count();
    let fields: Vec<_> = fields[parents..].split(' ').collect();
    Some(Version {
        mode: (*fields.get(parents)?).into(),
        id: (*fields.get(2 * parents + 1)?).into(),
    })
}

/// Where the search starts. A command can write any of these, so they prove nothing.
pub(super) fn tips(repository: &Path) -> Vec<String> {
    let mut files = [
        "HEAD",
        "ORIG_HEAD",
        "FETCH_HEAD",
        "packed-refs",
        "logs/refs/stash",
        "MERGE_AUTOSTASH",
        "rebase-merge/autostash",
        "rebase-apply/autostash",
        "refs",
    ]
    .map(|name| repository.join(name))
    .to_vec();
    let (mut ids, mut next) = (Vec::new(), 0);
    while let Some(file) = files.get(next).filter(|_| next < MAX_REF_FILES).cloned() {
        next += 1;
        match file.symlink_metadata() {
            Ok(found) if found.is_dir() => {
                let entries = file.read_dir().into_iter().flatten().flatten();
                let room = MAX_REF_FILES.saturating_sub(files.len());
                files.extend(entries.map(|entry| entry.path()).take(room));
            }
            Ok(found) if found.is_file() => {
                let text = read_settings(&file).unwrap_or_default();
                ids.extend(git::leading_ids(text.as_bytes(), 2));
            }
            _ => {}
        }
    }
    ids.sort();
    ids.dedup();
    ids
}
