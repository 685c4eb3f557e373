//! Tells whether content is the person's or a teammate's, by records that no command can write.
//! In doubt it is not.

use std::path::Path;

use super::fetches::Fetches;
use super::history::Source;
use super::ledger::{Ledger, Made};
use super::objects::held_since;
use super::trees::{Found, SUBMODULE, Trees, Version};
use super::versions::versions;
use crate::git;
use crate::sandbox::file_edits::Entry;

const MAX_NESTED_SUBMODULES: usize = 8;
/// Of the commits that a submodule has been pinned to, this many are tried, newest first.
const MAX_PINS: usize = 256;
/// Of the commits that have changed a path, the newest are tried as the sides of a merge.
const MAX_MERGED_COMMITS: usize = 64;

pub(super) struct Origins<'a> {
    ledger: &'a Ledger,
    made: Made,
    /// Into the project's repository.
    fetches: Option<Fetches<'a>>,
    sources: Vec<Source>,
}

/// What is to be at the path `name` in the working tree at `top`.
pub(super) struct Content<'a> {
    pub(super) top: &'a Path,
    pub(super) name: &'a Path,
    pub(super) entry: &'a Entry,
}

/// A version of a file that is the person's or a teammate's.
pub(super) struct Known {
    pub(super) version: Version,
    pub(super) bytes: Vec<u8>,
    /// Of the commits that brought it.
    pub(super) subjects: Vec<String>,
}

impl<'a> Origins<'a> {
    /// None if the repository is in doubt.
    pub(super) fn read(ledger: &'a Ledger, repository: &Path) -> Option<Self> {
        let relays = ledger.relays.iter().flat_map(|it| it.read_dir()).flatten();
        let relays = relays.flatten().map(|entry| entry.path());
        let relays = relays.filter(|it| it.extension().is_some_and(|it| it == "git"));
        let own = Source::Project(repository.into());
        Some(Self {
            ledger,
            made: ledger.made(repository)?,
            fetches: Fetches::read(ledger, repository),
            sources: [own].into_iter().chain(relays.map(Source::Relay)).collect(),
        })
    }

    /// The same test, of other commits.
    pub(super) fn with(&self, sources: Vec<Source>) -> Self {
        Self {
            ledger: self.ledger,
            made: self.made.clone(),
            fetches: None,
            sources,
        }
    }

    /// Whether a commit of the person's or a teammate's put it there, or pinned a submodule that has it.
    pub(super) fn is_committed(&self, content: &Content<'_>) -> bool {
        (self.sources.iter()).any(|it| self.is_brought(it, content) || self.is_pinned(it, content))
    }

    /// The latest files of at most `max_bytes` that such commits have put at `name`.
    pub(super) fn known(&self, name: &Path, max_bytes: usize) -> Vec<Known> {
        let (scratch, mut all) = (&self.ledger.folder, Vec::<Known>::new());
        for source in &self.sources {
            let is_sought = |commit: &str, it: &Version| {
                it.mode.starts_with("100") && self.vouches(source, commit, name, it)
            };
            let found = source.find(name, scratch, MAX_MERGED_COMMITS, is_sought);
            let found = found.filter(|it| !it.is_empty());
            let Some((found, mut trees)) =
                found.and_then(|it| Some((it, Trees::open(source.folder(), scratch)?)))
            else {
                continue;
            };
            for (commit, version) in found {
                // In a clone, only the version is proven, and not the commit.
                let subject = trees
                    .subject(&commit)
                    .filter(|_| !matches!(source, Source::Named(..)));
                if let Some(known) = all.iter_mut().find(|it| it.version == version) {
                    known.subjects.extend(subject);
                } else if let Some(bytes) =
                    trees.blob(&version.id).filter(|it| it.len() <= max_bytes)
                {
                    all.push(Known {
                        version,
                        bytes,
                        subjects: Vec::from_iter(subject),
                    });
                }
            }
        }
        all
    }

    fn is_brought(&self, source: &Source, content: &Content<'_>) -> bool {
        let mut wanted = versions(source.folder(), content.entry);
        wanted.retain(|it| self.fetches_of(source).is_some() || self.counts(source, &it.id));
        let is_sought = |commit: &str, it: &Version| {
            wanted.contains(it) && self.vouches(source, commit, content.name, it)
        };
        !wanted.is_empty() && source.has(content.name, &self.ledger.folder, is_sought)
    }

    fn is_pinned(&self, source: &Source, content: &Content<'_>) -> bool {
        let folders = content
            .name
            .ancestors()
            .skip(1)
            .filter(|it| *it != Path::new(""));
        let is_repository = |at: &&Path| git::own_git_folder(&content.top.join(at)).is_some();
        let Some(outermost) = folders.filter(is_repository).last() else {
            return false;
        };
        let mut tries = 0..MAX_PINS;
        let is_sought = |commit: &str, pin: &Version| {
            pin.mode == SUBMODULE
                && tries.next().is_some()
                && self.made.at(&pin.id).is_none()
                && self.pin_has(content, outermost, pin) == Some(true)
                && self.vouches(source, commit, outermost, pin)
        };
        source.has(outermost, &self.ledger.folder, is_sought)
    }

    /// Whether the commit `pin` of the submodule `at` has the content.
    fn pin_has(&self, content: &Content<'_>, at: &Path, pin: &Version) -> Option<bool> {
        let (mut at, mut commit) = (at.to_owned(), pin.id.clone());
        for _ in 0..MAX_NESTED_SUBMODULES {
            let tree = content.top.join(&at);
            let repository = git::own_git_folder(&tree).unwrap_or(tree.join(".git"));
            let name = content.name.strip_prefix(&at).ok()?;
            match Trees::open(&repository, &self.ledger.folder)?.find(&commit, name)? {
                Found::Nothing => return None,
                Found::Entry(it) => {
                    return Some(versions(&repository, content.entry).contains(&it));
                }
                Found::Submodule(inner, pin) => (at, commit) = (at.join(inner), pin.id),
            }
        }
        None
    }

    /// Whether `commit` is the person's or a teammate's, and so is the `version` that it put at `name`.
    fn vouches(&self, source: &Source, commit: &str, name: &Path, version: &Version) -> bool {
        let is_pin = version.mode == SUBMODULE;
        (self.counts(source, commit) && (is_pin || self.counts(source, &version.id)))
            || (self.fetches_of(source))
                .is_some_and(|it| it.have(&self.made, commit, name, version))
    }

    fn fetches_of(&self, source: &Source) -> Option<&Fetches<'a>> {
        (self.fetches.as_ref()).filter(|_| matches!(source, Source::Project(_)))
    }

    /// Whether an object is the person's or a teammate's.
    fn counts(&self, source: &Source, id: &str) -> bool {
        let (held, made) = (held_since(source.folder(), id), self.made.at(id));
        match source {
            Source::Project(_) | Source::Named(..) => held.is_some() && made.is_none(),
            // Agents may have worked there once, and the person may have fetched their work from here.
            Source::Local(folder) => {
                held.is_some()
                    && made.is_none()
                    && self
                        .ledger
                        .made(folder)
                        .is_some_and(|it| it.at(id).is_none())
            }
            // What an agent has pushed comes back too, but a confined command had that first.
            Source::Relay(_) => held.is_some_and(|time| made.is_none_or(|it| time < it)),
        }
    }
}
