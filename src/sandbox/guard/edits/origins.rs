//! Tells whether a branch of the person's or a teammate's has some content at a path now, by records
//! that no command can write. In doubt it has not.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::branches;
use super::history::Sought;
use super::ledger::{Ledger, Made, REMOTE_BRANCHES};
use super::objects::held_since;
use super::trees::{Found, Trees, Version};
use super::versions::versions;
use crate::git;
use crate::sandbox::file_edits::Entry;

const MAX_NESTED_SUBMODULES: usize = 8;

pub(super) struct Origins<'a> {
    /// A folder that only keepers write.
    scratch: &'a Path,
    made: Made,
    /// The project's repository comes first.
    sources: Vec<Source>,
}

/// The project's repository, or a relay with what has been fetched from one remote.
struct Source {
    folder: PathBuf,
    is_relay: bool,
    /// The branches that no confined command has put where they are.
    tips: Vec<String>,
}

/// A change to the path `name` in the working tree at `top`.
pub(super) struct Move<'a> {
    pub(super) top: &'a Path,
    pub(super) name: &'a Path,
    pub(super) from: &'a Entry,
    pub(super) to: &'a Entry,
}

impl<'a> Origins<'a> {
    /// None if the repository is in doubt.
    pub(super) fn read(ledger: &'a Ledger, repository: &Path) -> Option<Self> {
        let made = ledger.made(repository)?;
        let left = (ledger.moves(repository)).map(|it| branches::as_left(repository, &it));
        // The person's own fetch also brings the branches that an agent has pushed.
        let left = (left.into_iter().flatten())
            .filter(|(name, id)| !name.starts_with("refs/remotes") || made.at(id).is_none());
        let own = Source {
            folder: repository.into(),
            is_relay: false,
            tips: left.map(|(_, id)| id).collect(),
        };
        let relays = ledger.relays.iter().flat_map(|it| it.read_dir()).flatten();
        let relays = relays.flatten().map(|entry| entry.path());
        let relays = relays.filter(|it| it.extension().is_some_and(|it| it == "git"));
        let relays = relays.map(|folder| {
            let listed = std::fs::read(folder.join(REMOTE_BRANCHES)).unwrap_or_default();
            let mut tips = git::leading_ids(&listed, 1);
            tips.retain(|id| came_first(&made, &folder, id));
            Source {
                folder,
                is_relay: true,
                tips,
            }
        });
        Some(Self {
            scratch: &ledger.folder,
            sources: [own].into_iter().chain(relays).collect(),
            made,
        })
    }

    /// Whether the move leads to what a branch has now.
    pub(super) fn is_current(&self, change: &Move<'_>) -> bool {
        self.sources.iter().any(|it| self.has(it, change))
    }

    /// The same for a path in a submodule, by the branches of its own remote.
    pub(super) fn is_on_a_remote(&self, change: &Move<'_>) -> bool {
        (self.sources.iter()).any(|it| it.is_relay && self.has(it, change))
    }

    fn has(&self, source: &Source, change: &Move<'_>) -> bool {
        let trees = (!source.tips.is_empty()).then(|| Trees::open(&source.folder, self.scratch));
        let Some(mut trees) = trees.flatten() else {
            return false;
        };
        let found = (source.tips.iter()).filter_map(|tip| trees.find(tip, change.name));
        let found: BTreeSet<_> = found.collect();
        drop(trees);
        let is_written = |version: &Version| {
            self.counts(source, &version.id) && self.is_brought(source, change.name, version)
        };
        found.iter().any(|found| match found {
            // A relay may be that of another repository, which never had the file.
            Found::Nothing => {
                *change.to == Entry::Absent
                    && (!source.is_relay
                        || versions(&source.folder, change.from).iter().any(is_written))
            }
            Found::Blob(it) => versions(&source.folder, change.to).contains(it) && is_written(it),
            Found::Submodule(at, pin) => {
                self.made.at(&pin.id).is_none()
                    && self.is_pinned(change, at, pin) == Some(true)
                    && self.is_brought(source, at, pin)
            }
        })
    }

    /// Whether the move leads to what the commit `pin` of the submodule `at` has.
    fn is_pinned(&self, change: &Move<'_>, at: &Path, pin: &Version) -> Option<bool> {
        let (mut at, mut commit) = (at.to_owned(), pin.id.clone());
        for _ in 0..MAX_NESTED_SUBMODULES {
            let tree = change.top.join(&at);
            let repository = git::own_git_folder(&tree).unwrap_or(tree.join(".git"));
            let name = change.name.strip_prefix(&at).ok()?;
            match Trees::open(&repository, self.scratch)?.find(&commit, name)? {
                Found::Nothing => return Some(*change.to == Entry::Absent),
                Found::Blob(it) => return Some(versions(&repository, change.to).contains(&it)),
                Found::Submodule(inner, pin) => (at, commit) = (at.join(inner), pin.id),
            }
        }
        None
    }

    fn is_brought(&self, source: &Source, name: &Path, version: &Version) -> bool {
        let counts = |commit: &str| self.counts(source, commit);
        Sought { name, version }.is_brought(&source.folder, self.scratch, &source.tips, counts)
            == Some(true)
    }

    /// Whether an object is the person's or a teammate's. A confined fetch adds a teammate's to the project.
    fn counts(&self, source: &Source, id: &str) -> bool {
        let is_fetched = |it: &Source| it.is_relay && came_first(&self.made, &it.folder, id);
        match source.is_relay {
            true => is_fetched(source),
            false if self.made.at(id).is_some() => self.sources.iter().any(is_fetched),
            false => held_since(&source.folder, id).is_some(),
        }
    }
}

/// What an agent has pushed comes back too, but a confined command had that first.
fn came_first(made: &Made, relay: &Path, id: &str) -> bool {
    held_since(relay, id).is_some_and(|time| made.at(id).is_none_or(|it| time < it))
}
