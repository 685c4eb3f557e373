//! Decides what git may do to a protected path without a question, and what a new symlink brings along.

use std::cell::OnceCell;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::desk::{Draft, Removal};
use super::disk::Spot;
use super::had::Had;
use super::history::Source;
use super::merges::{self, Merges, is_mergeable};
use super::objects::held_since;
use super::origins::{Content, Origins};
use super::versions::blob_ids;
use crate::git;
use crate::paths::{is_below, links_and_target};
use crate::sandbox::file_edits::Entry;
use crate::sandbox::guard::rules::GuardRules;

/// Of what one symlink leads to.
const MAX_LINKED_PATHS: usize = 256;
const MAX_LINKED_BYTES: usize = 8 << 20;

pub(super) struct Checkout<'a> {
    rules: &'a GuardRules,
    /// The protected path that is to change.
    path: PathBuf,
    project: PathBuf,
    /// These two are paths on the disk.
    root: PathBuf,
    repository: Option<PathBuf>,
    origins: OnceCell<Option<Origins<'a>>>,
}

impl<'a> Checkout<'a> {
    /// For the project that has `path`, which is the command's own unless a clone is made in another.
    pub(super) fn new(rules: &'a GuardRules, path: &Path) -> Option<Self> {
        let (own, roots) = (
            rules.desk.project.as_ref()?,
            rules.restrictions().name_roots.clone(),
        );
        // A new clone that lies in no project is judged like one in the folder above it.
        let above_new = rules.files().protection.above_new_repository(path);
        let project = [own]
            .into_iter()
            .chain(&roots)
            .chain(&above_new)
            .find(|it| path.starts_with(it))
            .unwrap_or(own);
        let common = (rules.restrictions().git.as_ref()).map(|git| git.common.clone());
        let on_disk = |path: &Path| rules.files().protection.on_disk(path);
        Some(Self {
            rules,
            path: path.into(),
            project: project.clone(),
            root: on_disk(project),
            repository: common.as_deref().map(on_disk),
            origins: OnceCell::new(),
        })
    }

    pub(super) fn had<'b>(&'b self, path: &'b Path) -> Option<Had<'b>> {
        Some(Had {
            ledger: &self.rules.desk.ledger,
            project: &self.root,
            name: path.strip_prefix(&self.project).ok()?,
        })
    }

    pub(super) fn git_may_bring(&self, draft: &Draft, from: &Entry, to: &Entry) -> bool {
        let Some(had) = self.had(&draft.path) else {
            return false;
        };
        match (from, to, draft.removal) {
            (Entry::Folder, Entry::Absent, _) => true,
            // The submodule's git folder stays, and its other files stay protected.
            (_, Entry::Absent, Removal::Outdated) => true,
            _ if had.name.ends_with(".git") => false,
            (_, Entry::Absent, Removal::WithSubmodule) => true,
            (_, _, Removal::OnPurpose) => false,
            (_, Entry::Absent, _) => self.is_stored(had.name, from),
            _ => {
                had.leads_back(from, to)
                    || self.is_committed(had.name, to)
                    || self.is_merged(had.name, from, to)
            }
        }
    }

    /// The worktrees, submodules and clones above `name` inside the project, nearest first, with their repositories.
    fn inner<'b>(&self, name: &'b Path) -> impl Iterator<Item = (&'b Path, PathBuf)> {
        let folders = name.ancestors().skip(1).filter(|it| *it != Path::new(""));
        folders.filter_map(|tree| {
            let top = self.root.join(tree);
            let plain = || Some(top.join(".git")).filter(|it| it.is_dir());
            let own = git::own_git_folder(&top).or_else(plain)?;
            Some((tree, git::common_git_folder(&own)))
        })
    }

    /// Whether git has this content, as it has that of a tracked or stashed file.
    fn is_stored(&self, name: &Path, entry: &Entry) -> bool {
        let holder = self.inner(name).next().map(|(_, repository)| repository);
        holder.or(self.repository.clone()).is_some_and(|holder| {
            (blob_ids(&holder, entry).iter()).any(|id| held_since(&holder, id).is_some())
        })
    }

    /// The working trees whose commits can speak for `name`, nearest first, with their repositories.
    fn trees<'b>(&self, name: &'b Path) -> Vec<(&'b Path, PathBuf)> {
        let (files, rules) = (self.rules.files(), self.rules.restrictions());
        let (path, is_linked) = (
            self.project.join(name),
            self.project.join(name) != self.path,
        );
        // A command can clone anything anywhere, and that must not decide what runs outside the clone.
        let keeps_to_itself = |tree: &Path| {
            let top = self.project.join(tree);
            let at = rules.tree.find(&top);
            // A clone at `.github` would make a hook of any repository's `hooks/x`.
            let keeps_meaning = (at.hold().is_none() && !rules.tree.is_partial_match(&at))
                || (name.strip_prefix(tree)).is_ok_and(|it| rules.protects(&self.project.join(it)));
            keeps_meaning
                && match is_linked {
                    true => self.path.starts_with(&top),
                    false => !files.protection.serves_outside(&path, &top),
                }
        };
        let inner = (self.inner(name)).filter(|(tree, repository)| {
            Some(repository) == self.repository.as_ref() || keeps_to_itself(tree)
        });
        let own = self.repository.clone().map(|it| (Path::new(""), it));
        inner.chain(own).collect()
    }

    /// Whether `test` holds in one of those, by the commits that the project has or else by those of
    /// the tree's own remotes. It also gets the tree's repository.
    fn in_any_tree(
        &self,
        name: &Path,
        entry: &Entry,
        test: impl Fn(&Origins<'a>, &Content<'_>, &Path) -> bool,
    ) -> bool {
        let (desk, trees) = (&self.rules.desk, self.trees(name));
        let read = || Origins::read(&desk.ledger, self.repository.as_ref()?);
        let Some(origins) = self.origins.get_or_init(read) else {
            return false;
        };
        let holds = |origins: &Origins<'a>, (tree, repository): &(&Path, PathBuf)| {
            let top = &self.root.join(tree);
            (name.strip_prefix(tree))
                .is_ok_and(|name| test(origins, &Content { top, name, entry }, repository))
        };
        let shallow = |repository: &Path| {
            Vec::from_iter(Source::named(repository, desk.ledger.shallow_tips()))
        };
        let remotes = |(tree, repository): &(&Path, PathBuf)| {
            let (writable, network) = (
                self.rules.files().git.write.clone(),
                self.rules.network.as_deref(),
            );
            desk.remotes
                .sources(&self.root.join(tree), repository, &writable, network)
        };
        // In the project's own repository, what a command has fetched cannot be told from what it has made.
        let mut clones = trees
            .iter()
            .filter(|it| Some(&it.1) != self.repository.as_ref());
        trees.iter().any(|it| holds(origins, it))
            || clones.any(|it| {
                holds(&origins.with(shallow(&it.1)), it) || holds(&origins.with(remotes(it)), it)
            })
    }

    fn is_committed(&self, name: &Path, entry: &Entry) -> bool {
        self.in_any_tree(name, entry, |origins, content, _| {
            origins.is_committed(content)
        })
    }

    /// Whether `to` is git's merge of such content.
    fn is_merged(&self, name: &Path, from: &Entry, to: &Entry) -> bool {
        is_mergeable(to)
            && self.in_any_tree(name, to, |origins, content, repository| {
                let merges = Merges {
                    ledger: &self.rules.desk.ledger,
                    project: &self.root,
                    repository,
                    projects_repository: self.repository.as_deref(),
                    content,
                };
                if merges.is_known() {
                    return true;
                }
                let mut known = origins.known(content.name, merges::MAX_BYTES);
                // A command can fill a nested working tree with any clone's files.
                let had = (self.had(&self.path)).filter(|_| content.top == self.root);
                let stashed = had.and_then(|it| merges.stashed(it.left_by_person(from)?));
                known
                    .extend(stashed.filter(|it| known.iter().all(|one| one.version != it.version)));
                merges.can_be_made(known, from)
            })
    }

    /// What a symlink at `path` with this `text` would lead to that an agent may have written.
    pub(super) fn behind(&self, path: &Path, text: &Path) -> io::Result<Vec<(PathBuf, Entry)>> {
        let folder = (self.rules.files().protection).on_disk(path.parent().unwrap_or(path));
        let (mut pending, mut found) = (vec![folder.join(text)], Vec::new());
        let (mut count, mut bytes) = (0, 0);
        while let Some(next) = pending.pop() {
            let (links, target) = links_and_target(&next);
            for at in links.iter().chain([&target]) {
                let Some(name) = self.open_to_commands(at)? else {
                    continue;
                };
                let entry = match Spot::at(at).and_then(|spot| spot.read()) {
                    Err(cause) if cause.kind() == ErrorKind::NotFound => Entry::Absent,
                    entry => entry?,
                };
                if entry == Entry::Folder {
                    for inner in at.read_dir()?.take(MAX_LINKED_PATHS + 1) {
                        pending.push(inner?.path());
                    }
                }
                (count, bytes) = (count + 1, bytes + entry.bytes().len());
                if count + pending.len() > MAX_LINKED_PATHS || bytes > MAX_LINKED_BYTES {
                    let size = MAX_LINKED_BYTES >> 20;
                    return Err(io::Error::other(format!(
                        "the symlink leads to more than {MAX_LINKED_PATHS} paths or {size} MiB"
                    )));
                }
                if !matches!(entry, Entry::Absent | Entry::Folder)
                    && !self.is_committed(name, &entry)
                {
                    found.push((name.to_owned(), entry));
                }
            }
        }
        found.sort_by(|one, other| one.0.cmp(&other.0));
        Ok(found)
    }

    /// The name in the project of a path on the disk. None if no command can have written there.
    fn open_to_commands<'b>(&self, at: &'b Path) -> io::Result<Option<&'b Path>> {
        let Ok(name) = at.strip_prefix(&self.root) else {
            return match is_below(at, &self.rules.writable) || self.root.starts_with(at) {
                true => Err(io::Error::other(
                    "the symlink leads out of the project, to where commands can write",
                )),
                false => Ok(None),
            };
        };
        let (path, rules) = (self.project.join(name), self.rules.restrictions());
        Ok((!rules.protects(&path) && !is_below(&path, &rules.hidden)).then_some(name))
    }
}
