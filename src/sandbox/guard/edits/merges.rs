//! Tells whether content is what git makes of two edits that are the person's or a teammate's, by
//! merging them again.
//!
//! git writes the file before it records what it has merged. So the three versions are guessed from the
//! content's lines. A wrong guess only costs time, since the result has to be the same to the byte.

use std::collections::HashMap;
use std::io::Read;
use std::path::Path;

use ring::digest::SHA256;

use super::history::Source;
use super::ledger::Ledger;
use super::objects::digest;
use super::origins::{Content, Known};
use super::reader::{Reader, git_with_objects};
use super::trees::{Trees, Version};
use super::versions::{git_mode, versions, with_lf};
use crate::sandbox::file_edits::Entry;
use crate::sys::create_private_folder;

/// Of a file that is merged again.
pub(super) const MAX_BYTES: usize = 256 << 10;
/// Of the pairs of edits that have all the content's lines, and of the guesses that git is run for.
const MAX_PAIRS: usize = 128;
const MAX_GUESSES: usize = 16;
/// Of a path's earlier merges, only the latest are merged further.
const MAX_EARLIER: usize = 16;
/// The same for the commits that may be a stash of it.
const MAX_STASHES: usize = 16;
/// A longer list of them is begun anew.
const MAX_LIST_BYTES: u64 = 1 << 20;
const MAX_LABEL_BYTES: usize = 256;

/// These start the lines that name our side, the base and their side of a conflict.
const MARKERS: [&str; 3] = ["<<<<<<< ", "||||||| ", ">>>>>>> "];
const DIVIDER: &str = "=======";
/// What git itself calls a side.
const GITS_LABELS: [&str; 5] = [
    "empty tree",
    "merged common ancestors",
    "Updated upstream",
    "Stash base",
    "Stashed changes",
];

/// The merges at one path of a working tree.
pub(super) struct Merges<'a> {
    pub(super) ledger: &'a Ledger,
    pub(super) project: &'a Path,
    /// That of the working tree.
    pub(super) repository: &'a Path,
    /// A merge that was made there also counts in a clone, but not the other way round.
    pub(super) projects_repository: Option<&'a Path>,
    pub(super) content: &'a Content<'a>,
}

impl Merges<'_> {
    /// Whether the content has been found to be such a merge before.
    pub(super) fn is_known(&self) -> bool {
        let (earlier, wanted) = (
            self.earlier(),
            versions(self.repository, self.content.entry),
        );
        wanted.iter().any(|it| earlier.contains(it))
    }

    /// Whether it is a merge of some of the `known` versions, and of earlier merges. `now` is at the path.
    pub(super) fn can_be_made(&self, mut known: Vec<Known>, now: &Entry) -> bool {
        let entry = self.content.entry;
        if known.is_empty() {
            return false;
        }
        known.extend(self.read_earlier().into_iter().flatten());
        let converted = with_lf(entry.bytes());
        let mut forms = converted.as_deref().into_iter().chain([entry.bytes()]);
        forms.any(|wanted| self.makes(wanted, &known, now) == Some(true))
    }

    /// The person's uncommitted edit, which a command has put in a stash. `is_persons` knows it by its content.
    pub(super) fn stashed(&self, is_persons: impl Fn(&Entry) -> bool) -> Option<Known> {
        let (source, scratch) = (Source::Project(self.repository.into()), &self.ledger.folder);
        let is_file = |_: &str, it: &Version| it.mode.starts_with("100");
        let latest = source.find(self.content.name, scratch, MAX_STASHES, is_file)?;
        let mut trees = Trees::open(self.repository, scratch)?;
        latest.into_iter().find_map(|(_, version)| {
            let bytes = trees.blob(&version.id).filter(|it| it.len() <= MAX_BYTES)?;
            let entry = Entry::File {
                bytes: bytes.clone().into(),
                mode: u32::from_str_radix(&version.mode, 8).ok()? & 0o777,
            };
            is_persons(&entry).then_some(Known {
                version,
                bytes,
                subjects: Vec::new(),
            })
        })
    }

    fn makes(&self, wanted: &[u8], known: &[Known], now: &Entry) -> Option<bool> {
        let labels = labels(wanted, known)?;
        let converted = with_lf(now.bytes());
        // In a nested repository, git has removed the file by now.
        let is_ours = |it: &[u8]| {
            *now == Entry::Absent || it == now.bytes() || Some(it) == converted.as_deref()
        };
        let mode = git_mode(self.content.entry)?;
        let texts: Vec<_> = known.iter().map(|it| &*it.bytes).chain([&[][..]]).collect();
        let has_mode = |at: usize| known.get(at).is_some_and(|it| it.version.mode == mode);
        let mut guesses = guesses(wanted, &texts, is_ours).into_iter();
        let scratch = self.ledger.folder.join(crate::random::word(16) + ".tmp");
        create_private_folder(&scratch).ok()?;
        let is_made = guesses.any(|[ours, base, theirs]| {
            let sides = [texts[ours], texts[base], texts[theirs]];
            (has_mode(ours) || has_mode(theirs))
                && self.gives(wanted, sides, &labels, &scratch) == Some(true)
        });
        let _ = std::fs::remove_dir_all(scratch);
        if is_made && labels == [None; 3] {
            self.note();
        }
        Some(is_made)
    }

    /// `sides` and `labels` are ours, the base's and theirs.
    fn gives(
        &self,
        wanted: &[u8],
        sides: [&[u8]; 3],
        labels: &[Option<&str>; 3],
        scratch: &Path,
    ) -> Option<bool> {
        let files = ["ours", "base", "theirs"].map(|name| scratch.join(name));
        for (file, bytes) in files.iter().zip(sides) {
            std::fs::write(file, bytes).ok()?;
        }
        let styles = match labels[1] {
            Some(_) => &["--diff3", "--zdiff3"][..],
            None => &[""],
        };
        // `git merge` uses the second, which `merge-file` has had since git 2.44.
        for algorithm in ["", "--diff-algorithm=histogram"] {
            for style in styles {
                let words = format!("merge-file -p {algorithm} {style}");
                let mut git = git_with_objects(self.repository, &self.ledger.folder, &words)?;
                git.args(labels.iter().flat_map(|it| ["-L", it.unwrap_or("none")]));
                let (mut git, mut merged) = (Reader::start(git.args(&files))?, Vec::new());
                git.output.read_to_end(&mut merged).ok()?;
                if merged == wanted {
                    return Some(true);
                }
            }
        }
        Some(false)
    }

    /// A command commits the result, so it would count as an agent's from then on.
    fn note(&self) -> Option<()> {
        let line = |it: &Version| format!("{} {} {}\n", self.key(self.repository), it.mode, it.id);
        let all = versions(self.repository, self.content.entry);
        let list = self.ledger.file(self.project, "merged").ok()?;
        let lines: String = all.iter().map(line).collect();
        self.ledger
            .add_or_restart(&list, &lines, MAX_LIST_BYTES)
            .ok()
    }

    /// The latest come first.
    fn earlier(&self) -> Vec<Version> {
        let list = (self.ledger.file(self.project, "merged")).and_then(std::fs::read_to_string);
        let list = list.unwrap_or_default();
        let keys =
            [Some(self.repository), self.projects_repository].map(|it| Some(self.key(it?) + " "));
        let version = |line: &str| {
            let (mode, id) = keys
                .iter()
                .flatten()
                .find_map(|key| line.strip_prefix(key))?
                .split_once(' ')?;
            let (mode, id) = (mode.into(), id.into());
            Some(Version { mode, id })
        };
        list.lines().rev().filter_map(version).collect()
    }

    fn read_earlier(&self) -> Option<Vec<Known>> {
        let earlier = Some(self.earlier()).filter(|it| !it.is_empty())?;
        let mut trees = Trees::open(self.repository, &self.ledger.folder)?;
        let known = |version: Version| {
            Some(Known {
                bytes: trees.blob(&version.id)?,
                version,
                subjects: Vec::new(),
            })
        };
        let latest = earlier.into_iter().take(MAX_EARLIER);
        Some(latest.filter_map(known).collect())
    }

    fn key(&self, repository: &Path) -> String {
        let repository = repository.strip_prefix(self.project).unwrap_or(repository);
        let [repository, name] =
            [repository, self.content.name].map(|it| it.as_os_str().as_encoded_bytes());
        digest(&SHA256, &[repository, &[0], name])
    }
}

/// An empty file is not, since a git that fails prints the same.
pub(super) fn is_mergeable(entry: &Entry) -> bool {
    matches!(entry, Entry::File { bytes, .. } if (1..=MAX_BYTES).contains(&bytes.len()))
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| *byte == b'\n')
}

/// What follows each of the [`MARKERS`] in `text`. An agent chooses those words, by a branch's name or
/// a commit's subject. So this is None unless each is a plain name, alone or with a `known` subject.
fn labels<'a>(text: &'a [u8], known: &[Known]) -> Option<[Option<&'a str>; 3]> {
    let is_plain = |name: &str| {
        name.len() <= MAX_LABEL_BYTES
            && (name.chars()).all(|it| it.is_alphanumeric() || "._-/~^@+".contains(it))
    };
    let is_known = |subject: &str| {
        known
            .iter()
            .flat_map(|it| &it.subjects)
            .any(|it| it == subject)
    };
    let mut labels = [None; 3];
    for (label, marker) in labels.iter_mut().zip(MARKERS) {
        let Some(found) = lines(text).find_map(|it| it.strip_prefix(marker.as_bytes())) else {
            continue;
        };
        let found = str::from_utf8(found).ok()?;
        let found = *label.insert(found.strip_suffix('\r').unwrap_or(found));
        let rest = found.strip_prefix("parent of ").unwrap_or(found);
        let is_harmless = match rest.split_once(" (") {
            Some((name, subject)) => is_plain(name) && is_known(subject.strip_suffix(')')?),
            None => is_plain(rest) || GITS_LABELS.contains(&rest),
        };
        is_harmless.then_some(())?;
    }
    Some(labels)
}

/// Which of `texts` may be ours, the base and theirs of `wanted`. The likeliest come first: in a clean
/// merge, each line is there as often as in both sides together, less than in the base.
fn guesses(wanted: &[u8], texts: &[&[u8]], is_ours: impl Fn(&[u8]) -> bool) -> Vec<[usize; 3]> {
    let is_marker = |line: &[u8]| {
        let mut starts = MARKERS.iter().chain(&[DIVIDER]);
        starts.any(|it| line.starts_with(it.as_bytes()))
    };
    let mut places = HashMap::new();
    for line in lines(wanted).filter(|it| !is_marker(it)) {
        let next = places.len();
        places.entry(line).or_insert(next);
    }
    // The last count is that of all the lines which `wanted` lacks.
    let count = |text: &[u8]| {
        let mut counts = vec![0_i32; places.len() + 1];
        for line in lines(text).filter(|it| !is_marker(it)) {
            counts[places.get(line).copied().unwrap_or(places.len())] += 1;
        }
        counts
    };
    let (goal, counts) = (
        count(wanted),
        Vec::from_iter(texts.iter().map(|it| count(it))),
    );
    let shows_base = lines(wanted).any(|it| it.starts_with(MARKERS[1].as_bytes()));
    let has_all = |sides: &[usize]| {
        (0..places.len()).all(|line| sides.iter().any(|it| counts[*it][line] > 0))
    };
    let all = || 0..texts.len();
    let pairs = (all().filter(|it| is_ours(texts[*it])))
        .flat_map(|ours| all().map(move |theirs| (ours, theirs)))
        .filter(|&(ours, theirs)| ours != theirs && (shows_base || has_all(&[ours, theirs])));
    let mut found: Vec<_> = (pairs.take(MAX_PAIRS))
        .flat_map(|(ours, theirs)| all().map(move |base| [ours, base, theirs]))
        .filter(|it| it[1] != it[0] && it[1] != it[2] && has_all(it))
        .collect();
    found.sort_by_cached_key(|sides| {
        let [ours, base, theirs] = sides.map(|it| &counts[it]);
        let misses = (0..goal.len()).map(|at| goal[at].abs_diff(ours[at] + theirs[at] - base[at]));
        misses.sum::<u32>()
    });
    found.truncate(MAX_GUESSES);
    found
}
