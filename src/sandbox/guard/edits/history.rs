//! Finds what commits have put at a path.

use std::io::{BufRead, Write};
use std::path::{Path, PathBuf};

use super::reader::{Reader, git_in, git_with_objects};
use super::trees::Version;
use crate::git;
use crate::sandbox::toolchains::read_settings;

const MAX_REF_FILES: usize = 20_000;

const LOG: &str = "log --format=%H --raw -c --root --no-abbrev --no-renames --full-history \
    --ignore-missing --ignore-submodules=none";

/// Where commits are looked for.
pub(super) enum Source {
    Project(PathBuf),
    /// What has been fetched from one remote.
    Relay(PathBuf),
}

impl Source {
    pub(super) fn folder(&self) -> &Path {
        let (Self::Project(folder) | Self::Relay(folder)) = self;
        folder
    }

    /// Whether `is_sought` holds for a commit and what it put at `name`. The newest come first.
    /// `scratch` is a folder that only keepers write.
    pub(super) fn has(
        &self,
        name: &Path,
        scratch: &Path,
        mut is_sought: impl FnMut(&str, &Version) -> bool,
    ) -> Option<bool> {
        let (mut git, start, input) = match self {
            Self::Project(folder) => (
                git_with_objects(folder, scratch, LOG)?,
                "--stdin",
                tips(folder),
            ),
            Self::Relay(folder) => (git_in(folder, LOG)?, "--glob=refs/fetched/*", Vec::new()),
        };
        let mut git = Reader::start(git.args([start, "--"]).arg(name))?;
        // git reads all of this before it prints anything.
        let _ = git.input.take()?.write_all(input.join("\n").as_bytes());
        let mut commit = String::new();
        let mut lines = (&mut git.output).lines().map_while(Result::ok);
        Some(lines.any(|line| {
            if !line.is_empty() && !line.starts_with(':') {
                commit = line;
                return false;
            }
            result_of(&line, name).is_some_and(|version| is_sought(&commit, &version))
        }))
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
fn tips(repository: &Path) -> Vec<String> {
    let mut files = [
        "HEAD",
        "ORIG_HEAD",
        "FETCH_HEAD",
        "packed-refs",
        "logs/refs/stash",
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
