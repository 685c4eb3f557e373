//! Decides what git may do to a protected path without a question, and what a new symlink brings along.

use std::cell::OnceCell;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::desk::{Draft, Removal};
use super::disk::Spot;
use super::had::Had;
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
    project: &'a Path,
    /// These two are paths on the disk.
    root: PathBuf,
    repository: Option<PathBuf>,
    origins: OnceCell<Option<Origins<'a>>>,
}

impl<'a> Checkout<'a> {
    /// None without a project.
    pub(super) fn new(rules: &'a GuardRules) -> Option<Self> {
        let project = rules.desk.project.as_deref()?;
        let common = (rules.restrictions().git.as_ref()).map(|git| git.common.clone());
        let on_disk = |path: &Path| rules.files().protection.on_disk(path);
        Some(Self {
            rules,
            project,
            root: on_disk(project),
            repository: common.as_deref().map(on_disk),
            origins: OnceCell::new(),
        })
    }

    pub(super) fn had<'b>(&'b self, path: &'b Path) -> Option<Had<'b>> {
        Some(Had {
            ledger: &self.rules.desk.ledger,
            project: &self.root,
            name: path.strip_prefix(self.project).ok()?,
        })
    }

    pub(super) fn git_may_bring(&self, draft: &Draft, from: &Entry, to: &Entry) -> bool {
        let Some(had) = self.had(&draft.path) else {
            return false;
        };
        match (from, to, draft.removal) {
            (Entry::Folder, Entry::Absent, _) => true,
            _ if had.name.ends_with(".git") => false,
            (_, Entry::Absent, Removal::WithSubmodule) => true,
            (_, _, Removal::OnPurpose) => false,
            (_, Entry::Absent, _) => self.is_stored(had.name, from),
            _ => had.leads_back(from, to) || self.is_committed(had.name, to),
        }
    }

    /// The worktrees and submodules above `name` inside the project, nearest first, with their repositories.
    fn inner<'b>(&self, name: &'b Path) -> impl Iterator<Item = (&'b Path, PathBuf)> {
        let folders = name.ancestors().skip(1).filter(|it| *it != Path::new(""));
        folders.filter_map(|tree| {
            let own = git::own_git_folder(&self.root.join(tree))?;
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

    fn is_committed(&self, name: &Path, entry: &Entry) -> bool {
        let read = || Origins::read(&self.rules.desk.ledger, self.repository.as_ref()?);
        let Some(origins) = self.origins.get_or_init(read) else {
            return false;
        };
        let ask = |tree: &Path, test: fn(&Origins<'a>, &Content<'_>) -> bool| {
            let top = &self.root.join(tree);
            (name.strip_prefix(tree)).is_ok_and(|name| test(origins, &Content { top, name, entry }))
        };
        let is_worktree = |(_, it): &(&Path, PathBuf)| Some(it) == self.repository.as_ref();
        let worktree = self.inner(name).find(is_worktree);
        let submodule = self.inner(name).next().filter(|it| !is_worktree(it));
        ask(
            worktree.map_or(Path::new(""), |it| it.0),
            Origins::is_committed,
        ) || submodule.is_some_and(|(tree, _)| ask(tree, Origins::is_on_a_remote))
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
