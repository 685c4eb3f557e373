//! Which files are hidden or protected right now. No path in [`Restrictions`] has a symlink in it.

use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use super::git::GitRules;
use crate::paths::{find, is_below, links_and_target, real};
use crate::permissions::{Hold, PathSet, PathTree, Permissions, is_pattern};

/// The names that are protected at any depth, in the projects that a command can write.
#[derive(Clone, Default)]
pub(super) struct Names {
    tree: PathTree,
    roots: Vec<PathBuf>,
}

impl Names {
    pub(super) fn new(permissions: &Permissions, write: &[PathBuf]) -> Self {
        let own = permissions.project.as_ref().map(|project| &project.root);
        let own_git = permissions
            .project
            .as_ref()
            .and_then(|project| project.git_folder.as_ref());
        let mut roots = permissions.protected_names.roots.clone();
        roots.retain(|root| {
            // A worktree in another project's `.claude` is a project like any other.
            let is_above_own = own.is_some_and(|own| own != root && own.starts_with(root));
            let is_near = |folder: &PathBuf| {
                root.starts_with(folder) || (folder.starts_with(root) && Some(folder) != own_git)
            };
            permissions.writes
                && write.iter().any(is_near)
                && (!is_above_own || is_below(root, write))
        });
        let mut tree = PathTree::default();
        tree.add_names(&permissions.protected_names, |root| {
            roots.iter().any(|it| it == root)
        });
        Self { tree, roots }
    }

    /// The matches at the top of each project. Only these get a mount, since finding the others
    /// would make every command wait for a walk through the project.
    fn at_the_top(&self) -> Vec<PathBuf> {
        let mut all = Vec::new();
        for root in &self.roots {
            let (at, entries) = (self.tree.find(root), root.read_dir().into_iter().flatten());
            // A worktree in `.claude` is protected as a whole, and its symlinks are no settings.
            if at.hold().is_some() {
                continue;
            }
            let names = entries.flatten().map(|entry| entry.file_name());
            let held = names.filter(|name| self.tree.step(&at, name).hold().is_some());
            all.extend(held.map(|name| root.join(name)));
        }
        all.sort();
        all
    }
}

/// What the patterns match, and what git's settings name. It is repeated before each command.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Search {
    hidden: Vec<PathBuf>,
    protected: Vec<PathBuf>,
    git: Option<GitRules>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Restrictions {
    /// Those that lie inside the readable and writable paths. They need not exist.
    pub(super) hidden: Vec<PathBuf>,
    /// Those that lie inside the writable paths. They need not exist.
    pub(super) protected: Vec<PathBuf>,
    /// Those, and the patterns and names, which also keep a command from making a new match.
    pub(super) tree: PathTree,
    /// The projects in which names are protected at any depth.
    pub(super) name_roots: Vec<PathBuf>,
    pub(super) git: Option<GitRules>,
    /// Hidden files in the writable paths, which would be in sight under another name.
    pub(super) fixed: Vec<PathBuf>,
}

impl Search {
    /// `**` is searched only in `roots`.
    pub(super) fn run(
        permissions: &Permissions,
        roots: &[PathBuf],
        names: &Names,
    ) -> io::Result<Self> {
        let is_near = |at: &Path| is_below(at, roots) || roots.iter().any(|r| r.starts_with(at));
        let matches = |set: &PathSet| -> io::Result<Vec<_>> {
            let patterns = set.iter().filter(|path| is_pattern(path));
            let each = patterns.map(|pattern| find(pattern, is_near).map_err(io::Error::other));
            Ok(each.collect::<io::Result<Vec<_>>>()?.concat())
        };
        let mut protected = names.at_the_top();
        if permissions.writes {
            protected.extend(matches(&permissions.protected)?);
        }
        let project = permissions.project.as_ref();
        let git = project
            .and_then(|project| GitRules::new(project, &permissions.protected, &names.roots));
        if let Some(git) = &git {
            let ask = |cause| io::Error::other(format!("{cause}. Ask the person to correct that"));
            protected.extend(git.also_protected(&permissions.home).map_err(ask)?);
        }
        let hidden = matches(&permissions.hidden)?;
        Ok(Self {
            hidden,
            protected,
            git,
        })
    }

    /// All that was found, and all that is named outright.
    pub(super) fn paths<'a>(
        &'a self,
        permissions: &'a Permissions,
    ) -> impl Iterator<Item = &'a Path> {
        let found = self.hidden.iter().map(PathBuf::as_path);
        let named = permissions.hidden.iter().filter(|path| !is_pattern(path));
        named.chain(found).chain(self.protected_paths(permissions))
    }

    fn protected_paths<'a>(
        &'a self,
        permissions: &'a Permissions,
    ) -> impl Iterator<Item = &'a Path> {
        let own_files = permissions
            .own_files
            .iter()
            .filter(|_| permissions.is_workspace);
        let others = self
            .protected
            .iter()
            .chain(own_files)
            .chain([&permissions.state.grants]);
        let named = permissions
            .protected
            .iter()
            .filter(|path| !is_pattern(path));
        named
            .chain(others.map(PathBuf::as_path))
            .filter(|_| permissions.writes)
    }

    /// Without those that the user could not read anyway. A pattern in the last name stays in the
    /// list as a missing file would, so that a match that is made later is not readable either.
    pub(super) fn hidden(&self, permissions: &Permissions, write: &[PathBuf]) -> Vec<PathBuf> {
        let home = real(&permissions.home);
        // One that is missing may appear while a command runs, but hardly outside the home folder.
        let matters = |path: &PathBuf| {
            let may_open = |mode| access(path, mode).is_ok();
            may_open(Access::READ_OK)
                || (path.is_dir() && may_open(Access::EXEC_OK))
                || path.starts_with(&home)
                || is_below(path, write)
        };
        let named = permissions
            .hidden
            .iter()
            .filter(|path| !path.parent().is_some_and(is_pattern));
        // A server with another configuration may have put something there.
        let has_entries = |folder: &Path| folder.read_dir().is_ok_and(|mut it| it.next().is_some());
        let undo = Some(&permissions.state.undo)
            .filter(|it| permissions.max_undo_bytes > 0 || has_entries(it));
        let all = named.chain(self.hidden.iter().chain(undo).map(PathBuf::as_path));
        outermost(all.map(real).filter(matters).collect())
    }
}

impl Restrictions {
    pub(super) fn new(
        permissions: &Permissions,
        search: &Search,
        names: &Names,
        mut hidden: Vec<PathBuf>,
        read: &[PathBuf],
        write: &[PathBuf],
    ) -> Self {
        hidden.retain(|path| is_below(path, read) || is_below(path, write));
        let program = permissions
            .project
            .as_ref()
            .map(|_| crate::sys::this_program());
        let protected = search
            .protected_paths(permissions)
            .chain(program.as_deref());
        let mut protected: Vec<_> = protected
            .flat_map(|path| {
                let (links, target) = links_and_target(path);
                links.into_iter().chain([target])
            })
            .collect();
        // A root is what the person granted, whatever a setting in it says.
        protected.retain(|path| is_below(path, write) && !write.contains(path));
        let protected = outermost(protected);
        let patterns = permissions
            .protected
            .iter()
            .filter(|path| permissions.writes && is_pattern(path));
        let mut tree = names.tree.clone();
        patterns.for_each(|pattern| tree.add_pattern(&real(pattern)));
        for path in &protected {
            tree.add_path(path, Hold::Place);
        }
        let is_fixed = |path: &&PathBuf| is_below(path, write) && path.exists();
        Self {
            fixed: hidden.iter().filter(is_fixed).cloned().collect(),
            hidden,
            protected,
            tree,
            name_roots: names.roots.clone(),
            git: search.git.clone(),
        }
    }

    pub(super) fn protects_anything(&self) -> bool {
        !self.tree.is_empty()
    }

    pub(super) fn protects(&self, path: &Path) -> bool {
        self.tree.find(path).hold().is_some()
    }

    pub(super) fn move_would_expose(&self, path: &Path) -> bool {
        self.fixed.iter().any(|hidden| hidden.starts_with(path))
    }
}

/// Sorted, and without those that lie inside another.
pub(super) fn outermost(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    paths
}
