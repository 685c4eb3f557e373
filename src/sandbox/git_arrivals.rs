//! Judges a configuration that is not written, but that git would begin to read: its folder is renamed,
//! becomes a git folder, or is added to an index.

use std::ffi::OsStr;
use std::fs::DirEntry;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use super::git_control::{INNER_FOLDERS, Inspector, Role, SIGNS, plain_target};
use super::git_indexes::{check_git_folder, is_git_folder};
use super::git_reading::{MAX_INDEX_BYTES, check_settled, read_control, read_up_to};
use crate::git::{self, Concern};
use crate::paths::{is_below, real};

/// Of the repositories that one index newly leads to.
const MAX_REPOSITORIES: usize = 4096;

/// A path, and what needs a yes there.
pub(super) type Findings = Vec<(PathBuf, Vec<Concern>)>;

impl Inspector {
    /// For the file that `now` leads to, which git is to read at `path`.
    pub(super) fn arrival(&self, now: &Path, path: &Path) -> io::Result<Vec<Concern>> {
        let found = match now.symlink_metadata() {
            Ok(found) if !found.is_dir() => found,
            _ => return Ok(Vec::new()),
        };
        check_settled(now, &found)?;
        self.whole(path, &read_control(now)?)
    }

    /// For all that is in the folder that `now` leads to, which is to get the path `path`.
    pub(super) fn moved_folder(&self, now: &Path, path: &Path) -> io::Result<Findings> {
        let mut found = Vec::new();
        if is_git_folder(path, now) {
            check_git_folder(now)?;
        }
        each_entry(now, path, |folder, entry, path| {
            let (kind, now) = (entry.file_type()?, entry.path());
            let concerns = if kind.is_dir() {
                if is_git_folder(path, &now) {
                    check_git_folder(&now)?;
                }
                Vec::new()
            } else if Role::of(path, folder).is_some() {
                self.arrival(&now, path)?
            } else if kind.is_symlink() {
                self.symlink(path, &now.read_link()?)?
            } else {
                Vec::new()
            };
            found.extend((!concerns.is_empty()).then(|| (path.into(), concerns)));
            Ok(())
        })?;
        Ok(found)
    }

    /// The `.git` files of submodules that would lead astray once `folder` has the path `to`, each with its git folder.
    pub(super) fn straying_submodules(
        &self,
        folder: &Path,
        to: &Path,
    ) -> io::Result<Vec<(PathBuf, PathBuf)>> {
        let mut found = Vec::new();
        each_entry(folder, to, |tree, entry, to| {
            if to.ends_with(".git")
                && entry.file_type()?.is_file()
                && let Some(own) = git::own_git_folder(tree)
                && is_below(&own, &self.own)
                && !own.join("commondir").exists()
                && plain_target(to, &read_control(&entry.path())?).as_ref() != Some(&own)
            {
                found.push((entry.path(), own));
            }
            Ok(())
        })?;
        Ok(found)
    }

    /// Notes the remotes of each repository that is about to lose the file or folder at `path`.
    pub(super) fn departure(&self, path: &Path, with_content: bool) -> io::Result<()> {
        let Some((former, folder)) = self.former.as_ref().zip(path.parent()) else {
            return Ok(());
        };
        let config = path.with_file_name("config");
        if SIGNS.iter().any(|sign| path.ends_with(sign)) && Role::of(&config, folder).is_some() {
            former.note(&config)?;
        }
        if Role::of(path, folder).is_some() {
            former.note(path)?;
        }
        if !with_content {
            return Ok(());
        }
        each_entry(path, path, |folder, _, path| match Role::of(path, folder) {
            Some(_) => former.note(path),
            None => Ok(()),
        })
    }

    /// For a symlink to `target` that is to be at `path`.
    pub(super) fn symlink(&self, path: &Path, target: &Path) -> io::Result<Vec<Concern>> {
        self.check_symlink(path, target)?;
        (self.former.as_ref()).map_or(Ok(Vec::new()), |it| it.in_symlink(path, target))
    }

    /// A `.git` file may lead to where submodules and worktrees have their git folders.
    fn check_symlink(&self, path: &Path, target: &Path) -> io::Result<()> {
        let is_list = |at: &Path| {
            let is_git = |it: &Path| it.ends_with(".git") || self.own.iter().any(|own| own == it);
            INNER_FOLDERS.iter().any(|name| at.ends_with(name)) && at.parent().is_some_and(is_git)
        };
        let descends = target
            .components()
            .all(|it| matches!(it, Component::Normal(_)));
        // Hooks have rules of their own, but samples have none.
        let is_hook = || {
            let git = path
                .parent()
                .filter(|it| it.ends_with("hooks"))
                .and_then(Path::parent);
            git.is_some_and(|git| ["HEAD", "objects"].iter().all(|it| git.join(it).exists()))
                && path.extension().is_none_or(|it| it != "sample")
        };
        match descends || !path.ancestors().any(is_list) || is_hook() {
            true => Ok(()),
            false => Err(io::Error::other(
                "a symlink there could lead git to another configuration",
            )),
        }
    }

    /// For the repositories that `index` adds to the one in the git folder `own`.
    pub(super) fn staged(&self, own: &Path, index: &[u8]) -> io::Result<Findings> {
        let mut added = submodules(own, index)?;
        if added.is_empty() {
            return Ok(Vec::new());
        }
        let before = submodules(own, &read_up_to(&own.join("index"), MAX_INDEX_BYTES)?);
        let before = before.unwrap_or_default();
        added.retain(|name| before.binary_search(name).is_err());
        let trees = self.trees_of(own);
        let in_each = |name: &PathBuf| Vec::from_iter(trees.iter().map(|tree| tree.join(name)));
        let mut pending: Vec<_> = added.iter().flat_map(in_each).collect();
        let (mut found, mut count) = (Vec::new(), 0);
        while let Some(tree) = pending.pop() {
            let own = git::own_git_folder(&tree).unwrap_or_else(|| real(&tree.join(".git")));
            if !own.is_dir() || is_below(&own, &self.own) {
                continue;
            }
            count += 1;
            if count > MAX_REPOSITORIES {
                return Err(io::Error::other(format!(
                    "it adds more than {MAX_REPOSITORIES} repositories"
                )));
            }
            let inner = submodules(&own, &read_up_to(&own.join("index"), MAX_INDEX_BYTES)?)?;
            pending.extend(inner.iter().map(|name| tree.join(name)));
            let concerns = self.standing(&own)?;
            found.extend((!concerns.is_empty()).then_some((tree, concerns)));
        }
        Ok(found)
    }

    /// The folders whose files the index in `own` may be about.
    fn trees_of(&self, own: &Path) -> Vec<PathBuf> {
        let text = |name| String::from_utf8(read_control(&own.join(name)).ok()?).ok();
        let back = text("gitdir").filter(|it| !it.is_empty());
        let marker = back.map_or(own.into(), |back| real(&own.join(back.trim_end())));
        let mut all = Vec::from_iter(
            marker
                .parent()
                .filter(|_| marker.ends_with(".git"))
                .map(PathBuf::from),
        );
        let config = git::Config::parse(&text("config").unwrap_or_default());
        all.extend(
            config
                .values("core", "worktree")
                .map(|it| real(&own.join(it))),
        );
        let leads_here = |root: &&PathBuf| {
            git::own_git_folder(root).unwrap_or_else(|| real(&root.join(".git"))) == own
        };
        all.extend(self.watched.iter().filter(leads_here).cloned());
        all.sort();
        all.dedup();
        all
    }
}

/// Visits all that is in the folder that `now` leads to: its folder, itself, and its path below `path`.
fn each_entry(
    now: &Path,
    path: &Path,
    mut visit: impl FnMut(&Path, &DirEntry, &Path) -> io::Result<()>,
) -> io::Result<()> {
    let mut pending = vec![(now.to_owned(), path.to_owned())];
    let user = rustix::process::geteuid().as_raw();
    while let Some((folder, path)) = pending.pop() {
        let entries = match folder.read_dir() {
            // A container's data folder, say, which the command can have had no part in.
            Err(_) if folder.metadata().is_ok_and(|it| it.uid() != user) => continue,
            entries => entries?,
        };
        for entry in entries {
            let entry = entry?;
            let path = path.join(entry.file_name());
            visit(&folder, &entry, &path)?;
            if entry.file_type()?.is_dir() {
                pending.push((entry.path(), path));
            }
        }
    }
    Ok(())
}

/// The paths, in order, at which the index of `own` has a repository.
fn submodules(own: &Path, index: &[u8]) -> io::Result<Vec<PathBuf>> {
    let shared = |name: &str| read_up_to(&own.join(name), MAX_INDEX_BYTES).ok();
    let names = git::submodule_names(index, shared);
    let names = names.ok_or_else(|| io::Error::other("an index cannot be read"))?;
    let mut paths = Vec::from_iter(names.iter().map(|it| PathBuf::from(OsStr::from_bytes(it))));
    paths.sort();
    Ok(paths)
}
