//! Tells whether content is the person's or a teammate's, by records that no command can write.
//! In doubt it is not.

use std::path::Path;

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

pub(super) struct Origins<'a> {
    /// A folder that only keepers write.
    scratch: &'a Path,
    made: Made,
    /// The project's repository comes first.
    sources: Vec<Source>,
}

/// What is to be at the path `name` in the working tree at `top`.
pub(super) struct Content<'a> {
    pub(super) top: &'a Path,
    pub(super) name: &'a Path,
    pub(super) entry: &'a Entry,
}

impl<'a> Origins<'a> {
    /// None if the repository is in doubt.
    pub(super) fn read(ledger: &'a Ledger, repository: &Path) -> Option<Self> {
        let relays = ledger.relays.iter().flat_map(|it| it.read_dir()).flatten();
        let relays = relays.flatten().map(|entry| entry.path());
        let relays = relays.filter(|it| it.extension().is_some_and(|it| it == "git"));
        let own = Source::Project(repository.into());
        Some(Self {
            scratch: &ledger.folder,
            made: ledger.made(repository)?,
            sources: [own].into_iter().chain(relays.map(Source::Relay)).collect(),
        })
    }

    /// Whether a commit of the person's or a teammate's put it there, or pinned a submodule that has it.
    pub(super) fn is_committed(&self, content: &Content<'_>) -> bool {
        (self.sources.iter()).any(|it| self.is_brought(it, content) || self.is_pinned(it, content))
    }

    /// The same for a path in a submodule, by the commits of its own remote.
    pub(super) fn is_on_a_remote(&self, content: &Content<'_>) -> bool {
        (self.sources.iter())
            .any(|it| matches!(it, Source::Relay(_)) && self.is_brought(it, content))
    }

    fn is_brought(&self, source: &Source, content: &Content<'_>) -> bool {
        let mut wanted = versions(source.folder(), content.entry);
        wanted.retain(|version| self.counts(source, &version.id));
        let is_sought =
            |commit: &str, it: &Version| wanted.contains(it) && self.counts(source, commit);
        !wanted.is_empty() && source.has(content.name, self.scratch, is_sought) == Some(true)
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
                && self.counts(source, commit)
        };
        source.has(outermost, self.scratch, is_sought) == Some(true)
    }

    /// Whether the commit `pin` of the submodule `at` has the content.
    fn pin_has(&self, content: &Content<'_>, at: &Path, pin: &Version) -> Option<bool> {
        let (mut at, mut commit) = (at.to_owned(), pin.id.clone());
        for _ in 0..MAX_NESTED_SUBMODULES {
            let tree = content.top.join(&at);
            let repository = git::own_git_folder(&tree).unwrap_or(tree.join(".git"));
            let name = content.name.strip_prefix(&at).ok()?;
            match Trees::open(&repository, self.scratch)?.find(&commit, name)? {
                Found::Nothing => return None,
                Found::Blob(it) => return Some(versions(&repository, content.entry).contains(&it)),
                Found::Submodule(inner, pin) => (at, commit) = (at.join(inner), pin.id),
            }
        }
        None
    }

    /// Whether an object is the person's or a teammate's.
    fn counts(&self, source: &Source, id: &str) -> bool {
        let (held, made) = (held_since(source.folder(), id), self.made.at(id));
        match source {
            Source::Project(_) => held.is_some() && made.is_none(),
            // What an agent has pushed comes back too, but a confined command had that first.
            Source::Relay(_) => held.is_some_and(|time| made.is_none_or(|it| time < it)),
        }
    }
}
