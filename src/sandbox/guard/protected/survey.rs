//! Finds the files that are protected only because something else leads to them: a symlink with a
//! protected name, a symlink among the person's dotfiles, or a setting of a nested repository.
//!
//! That takes a walk through the project, so it is done only once a command changes something.
//!
//! Symlinks are looked for in the project without its dependencies, in `~/.config`, and three folders deep
//! in the home's other dot folders, but not in caches or `bin` folders. A large survey is kept for a second
//! for each 10,000 entries, so a symlink that the person adds may take that long to count. Every change is
//! refused, with the reason, if it finds more than 20,000 paths, or if a git configuration has more than
//! 16 MiB or 256 includes.

use std::cell::RefCell;
use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::FileType;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, Instant};

use super::places::Whereabouts;
use super::scope::{Scope, is_build_output};
use super::templates::Templates;
use crate::git::{Settings, SettingsError};
use crate::paths::{config_folders, is_below, links_and_target};
use crate::permissions::{Hold, PathTree, Position, holds_dependencies};
use crate::sandbox::git;
use crate::sandbox::restrictions::Restrictions;

const MAX_FOUND: usize = 20_000;
/// A survey of up to as many entries is repeated for each command.
const QUICK_ENTRIES: u32 = 5_000;
/// A larger one is kept for this long for each entry, which is some hundred times what it took.
const KEPT_PER_ENTRY: Duration = Duration::from_micros(100);
/// How many folders deep the home's dot folders are searched, from the home or from the last symlink
/// into the project. `~/.config` is searched to any depth.
const DOT_FOLDER_DEPTH: usize = 3;

#[derive(Debug, thiserror::Error)]
pub(super) enum SurveyError {
    #[error(transparent)]
    Settings(#[from] SettingsError),
    #[error("symlinks and git's settings lead to more than {MAX_FOUND} protected paths")]
    TooMany,
}

pub(super) struct Survey {
    /// The sandbox's rules, and all that was found.
    pub(super) tree: PathTree,
    /// Only where the symlinks and settings lead.
    pub(super) led_to: PathTree,
    pub(super) templates: Templates,
    /// Relative to the top level of any repository.
    pub(super) named_hooks: Vec<PathBuf>,
    expires: Instant,
    /// The folder of the latest path, and its position. Most calls are about the same one as the last.
    latest: RefCell<Option<(PathBuf, Position)>>,
}

impl Survey {
    pub(super) fn run(
        scope: &Scope,
        rules: &Restrictions,
        disk: &Whereabouts,
    ) -> Result<Self, SurveyError> {
        let user = match rules.git {
            Some(_) => git::user_settings(&scope.home)?,
            None => Settings::default(),
        };
        let mut walk = Walk {
            scope,
            rules,
            disk,
            user: &user,
            tree: rules.tree.clone(),
            led_to: PathTree::default(),
            pending: Vec::new(),
            followed: HashSet::new(),
            found: 0,
            entries: 0,
        };
        let roots = rules.name_roots.iter().chain(&scope.project);
        for root in roots.collect::<HashSet<_>>() {
            (walk.pending).push((disk.on_disk(root), rules.tree.find(root)));
        }
        if scope.project.is_some() {
            walk.dotfiles()?;
        }
        if let Some(git) = &rules.git {
            let common = disk.on_disk(&git.common);
            let mut protect = |path: PathBuf| walk.protect(&path);
            git::of_submodules(&common, &user, &scope.home, &mut protect)?;
        }
        walk.folders()?;
        let large = Some(walk.entries).filter(|&entries| entries > QUICK_ENTRIES);
        Ok(Self {
            expires: Instant::now() + KEPT_PER_ENTRY * large.unwrap_or(0),
            latest: RefCell::default(),
            tree: walk.tree,
            led_to: walk.led_to,
            named_hooks: named_hooks(&user),
            templates: Templates(git::template_hooks(&user)),
        })
    }

    /// The position of `path` in [`Self::tree`].
    pub(super) fn find(&self, path: &Path) -> Position {
        let Some((folder, name)) = path.parent().zip(path.file_name()) else {
            return self.tree.find(path);
        };
        let mut latest = self.latest.borrow_mut();
        latest.take_if(|it| it.0.as_os_str() != folder.as_os_str());
        let (_, above) = latest.get_or_insert_with(|| (folder.into(), self.tree.find(folder)));
        self.tree.step(above, name)
    }

    pub(super) fn has_expired(&self) -> bool {
        self.expires <= Instant::now()
    }
}

/// Its paths are those on the disk.
struct Walk<'a> {
    scope: &'a Scope,
    rules: &'a Restrictions,
    disk: &'a Whereabouts,
    user: &'a Settings,
    tree: PathTree,
    led_to: PathTree,
    pending: Vec<(PathBuf, Position)>,
    /// Symlinks can form a circle.
    followed: HashSet<(PathBuf, Position)>,
    found: usize,
    entries: u32,
}

impl Walk<'_> {
    fn folders(&mut self) -> Result<(), SurveyError> {
        let rules = &self.rules.tree;
        while let Some((folder, at)) = self.pending.pop() {
            let entries = self.list(&folder);
            let is_repository = entries.iter().any(|(name, _)| name == ".git");
            if is_repository && at.hold().is_some() && !self.disk.is_whole(&folder) {
                // Claude Code keeps whole worktrees in `.claude`, and their symlinks are not settings.
                continue;
            }
            if is_repository
                && self
                    .rules
                    .git
                    .as_ref()
                    .is_some_and(|git| git.protects_hooks())
            {
                for path in git::hooks_of(&folder, self.user, &self.scope.home)? {
                    self.protect(&path)?;
                }
            }
            for (name, kind) in entries {
                if name == ".git" || holds_dependencies(&name) {
                    continue;
                }
                let (path, at) = (folder.join(&name), rules.step(&at, &name));
                if kind.is_dir() {
                    self.pending.push((path, at));
                } else if kind.is_symlink() && at.hold().is_some() {
                    self.protect(&path)?;
                } else if kind.is_symlink() && rules.is_partial_match(&at) && !path.is_file() {
                    self.follow(&path, at)?;
                }
            }
        }
        Ok(())
    }

    fn dotfiles(&mut self) -> Result<(), SurveyError> {
        let (home, mut seen) = (&self.scope.home, HashSet::new());
        let configs = config_folders(home).into_iter();
        let mut pending: Vec<_> = configs.map(|folder| (folder, usize::MAX)).collect();
        pending.insert(0, (home.clone(), DOT_FOLDER_DEPTH));
        while let Some((folder, mut depth)) = pending.pop() {
            let (_, folder) = links_and_target(&folder);
            let is_agents = self.disk.named(&folder).is_some();
            if is_agents || is_below(&folder, &self.scope.state) {
                continue;
            }
            let mut entries = self.list(&folder);
            if folder == *home {
                entries
                    .retain(|(name, _)| name.as_encoded_bytes().starts_with(b".") || name == "bin");
            }
            for (name, _) in entries.iter().filter(|(_, kind)| kind.is_symlink()) {
                let (_, target) = links_and_target(&folder.join(name));
                if let Some(named) = self.disk.named(&target) {
                    // A symlink to a build's result is the person's way to try it out.
                    let inside = self.scope.inside_project(&named);
                    if !inside.is_some_and(|rest| rest.iter().any(is_build_output)) {
                        self.protect(&folder.join(name))?;
                    }
                    depth = depth.max(DOT_FOLDER_DEPTH);
                } else if folder == *home && depth > 0 && seen.insert(target.clone()) {
                    // `~/.ssh` may lead to another disk, and its `config` from there into the project.
                    pending.push((target, depth - 1));
                }
            }
            entries.retain(|(name, kind)| kind.is_dir() && depth > 0 && may_hold_settings(name));
            let inner = entries.into_iter().map(|(name, _)| folder.join(name));
            let inner = inner.filter(|inner| !config_folders(home).contains(inner));
            pending.extend(inner.map(|inner| (inner, depth - 1)));
        }
        Ok(())
    }

    fn protect(&mut self, path: &Path) -> Result<(), SurveyError> {
        self.follow(path, Position::protected())
    }

    /// Keeps the symlinks in `path` as they are, and treats where they lead as if it were `at`.
    fn follow(&mut self, path: &Path, at: Position) -> Result<(), SurveyError> {
        let (links, target) = links_and_target(path);
        for link in links.iter().filter_map(|link| self.disk.named(link)) {
            if !self.rules.protects(&link) {
                self.led_to.add_path(&link, Hold::Name);
            }
            // Even one that has a protected name needs the folders above it kept in place.
            let is_new = self.tree.add_path(&link, Hold::Name);
            self.count(is_new)?;
        }
        // A whole project is what the person granted, whatever leads to it.
        let named = self.disk.named(&target);
        let Some(named) = named.filter(|_| !self.disk.is_whole(&target)) else {
            return Ok(());
        };
        self.led_to.add_path(&named, Hold::Name);
        if self.tree.find(&named).hold().is_some()
            || !self.followed.insert((target.clone(), at.clone()))
        {
            return Ok(());
        }
        if at.hold().is_some() {
            self.tree.add_path(&named, Hold::Name);
        } else {
            self.tree.add_link(&at, &named);
        }
        self.pending.push((target, at));
        self.count(true)
    }

    fn count(&mut self, is_new: bool) -> Result<(), SurveyError> {
        self.found += usize::from(is_new);
        (self.found <= MAX_FOUND)
            .then_some(())
            .ok_or(SurveyError::TooMany)
    }

    /// The guard keeps a command from closing a folder in which this has found something.
    fn list(&mut self, folder: &Path) -> Vec<(OsString, FileType)> {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let entries = entries.inspect(|_| self.entries = self.entries.saturating_add(1));
        let typed = entries.filter_map(|entry| Some((entry.file_name(), entry.file_type().ok()?)));
        typed
            .filter(|(name, kind)| !kind.is_file() || name == ".git")
            .collect()
    }
}

/// The person runs a program in `bin` on purpose, as they would in the project itself.
fn may_hold_settings(name: &OsStr) -> bool {
    let is_cache = name.to_string_lossy().to_lowercase().contains("cache");
    !is_cache && !holds_dependencies(name) && name != ".git" && name != "bin"
}

/// The values of `core.hooksPath` that lie below a repository's top level.
fn named_hooks(user: &Settings) -> Vec<PathBuf> {
    let plain = |path: PathBuf| {
        let parts = || path.components().filter(|it| *it != Component::CurDir);
        (parts().all(|it| matches!(it, Component::Normal(_)))).then(|| parts().collect::<PathBuf>())
    };
    let named = user.paths("core", "hookspath", Path::new(""));
    let named = named.into_iter().filter_map(plain);
    named.filter(|it| it != "" && it != ".git/hooks").collect()
}
