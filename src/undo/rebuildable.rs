//! Which files can be made again: those in caches, and the ignored ones that agents have made.
//! A file that git tracks is never among them.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::state::Stamp;
use super::tracked::Tracked;
use super::tree::Tree;
use crate::git;
use crate::paths::{Compare, stable_name};

const CACHES: &str = "node_modules bower_components .pnpm-store .parcel-cache .turbo .next .nuxt \
    __pycache__ site-packages .tox .nox .gradle";
/// These hold a build's output if git ignores them.
const OUTPUTS: &str = "build _build dist target .cache .venv";
const MAX_IGNORE_BYTES: u64 = 1 << 20;
/// A longer list is started anew. The files that were on it then count as the person's.
const MAX_MADE_BYTES: u64 = 2 << 20;
/// What is known of more folders than this is forgotten, and looked up again.
const MAX_FOLDERS: usize = 200_000;

/// The ignore lists that hold in a folder, each with its own folder. The nearest comes first.
type Lists = Vec<Arc<(PathBuf, Gitignore)>>;

/// It remembers each folder as it was when first asked about, since `rm -r` removes its `.gitignore`
/// and `CACHEDIR.TAG` at some point.
pub(super) struct Rebuildable {
    home: PathBuf,
    /// One line for each version of an ignored file that an agent has made.
    made_list: PathBuf,
    made: Option<HashSet<String>>,
    caches: HashMap<OsString, bool>,
    ignored: HashMap<OsString, bool>,
    rules: HashMap<OsString, Lists>,
    tracked: Tracked,
}

impl Rebuildable {
    pub(super) fn new(root: PathBuf, home: PathBuf, made_list: PathBuf) -> Self {
        Self {
            home,
            made_list,
            made: None,
            caches: HashMap::new(),
            ignored: HashMap::new(),
            rules: HashMap::new(),
            tracked: Tracked::new(root),
        }
    }

    pub(super) fn forget_folders(&mut self) {
        self.caches.clear();
        self.ignored.clear();
        self.rules.clear();
        self.tracked.forget_folders();
    }

    /// To be called before any call on `path`.
    pub(super) fn read_index_before(&mut self, tree: &Tree, path: &Path) {
        self.tracked.read_before(tree, path);
    }

    pub(super) fn is_tracked(&mut self, tree: &Tree, path: &Path) -> bool {
        self.tracked.has(tree, path)
    }

    pub(super) fn is_in_cache(&mut self, tree: &Tree, path: &Path) -> bool {
        path.parent()
            .is_some_and(|at| self.looks_like_cache(tree, at))
            && !self.is_tracked(tree, path)
    }

    /// Whether all in `folder` is part of one.
    pub(super) fn is_cache(&mut self, tree: &Tree, folder: &Path) -> bool {
        self.looks_like_cache(tree, folder) && !self.is_tracked(tree, folder)
    }

    /// Whether `folder` is one, or lies in one. Outside the project nothing is.
    fn looks_like_cache(&mut self, tree: &Tree, folder: &Path) -> bool {
        if let Some(&known) = self.caches.get(folder.as_os_str()) {
            return known;
        }
        let Some(name) = folder.file_name().filter(|_| folder.is_relative()) else {
            return false;
        };
        if self.caches.len() > MAX_FOLDERS {
            self.forget_folders();
        }
        let is_among = |names: &str| names.split_whitespace().any(|one| name == one);
        let is_cache = folder
            .parent()
            .is_some_and(|at| self.looks_like_cache(tree, at))
            || is_among(CACHES)
            || tree.state(&folder.join("CACHEDIR.TAG")).file().is_some()
            || (is_among(OUTPUTS) && self.matches_ignores(tree, folder, true));
        self.caches.insert(folder.into(), is_cache);
        is_cache
    }

    pub(super) fn is_ignored(&mut self, tree: &Tree, path: &Path, is_folder: bool) -> bool {
        self.matches_ignores(tree, path, is_folder) && !self.is_tracked(tree, path)
    }

    fn matches_ignores(&mut self, tree: &Tree, path: &Path, is_folder: bool) -> bool {
        let Some(parent) = path.parent().filter(|_| path.is_relative()) else {
            return false;
        };
        if is_folder && let Some(&known) = self.ignored.get(path.as_os_str()) {
            return known;
        }
        let is_gits = || path.mentions(".git") && path.iter().any(|name| name == ".git");
        let is_ignored = self.matches_ignores(tree, parent, true)
            || (!is_gits() && self.is_listed(tree, parent, path, is_folder));
        if is_folder {
            self.ignored.insert(path.into(), is_ignored);
        }
        is_ignored
    }

    /// The nearest list that mentions `path` decides.
    fn is_listed(&mut self, tree: &Tree, parent: &Path, path: &Path, is_folder: bool) -> bool {
        let lists = self.lists(tree, parent);
        let mut found = lists.iter().map(|list| {
            let (folder, rules) = &**list;
            rules.matched(path.inside(folder).unwrap_or(path), is_folder)
        });
        found
            .find(|it| !it.is_none())
            .is_some_and(|it| it.is_ignore())
    }

    fn lists(&mut self, tree: &Tree, folder: &Path) -> Lists {
        if let Some(known) = self.rules.get(folder.as_os_str()) {
            return known.clone();
        }
        let own = self.read_rules(tree, folder).filter(|it| !it.is_empty());
        let mut lists = Vec::from_iter(own.map(|rules| Arc::new((folder.into(), rules))));
        lists.extend(
            folder
                .parent()
                .into_iter()
                .flat_map(|it| self.lists(tree, it)),
        );
        self.rules.insert(folder.into(), lists.clone());
        lists
    }

    fn read_rules(&self, tree: &Tree, folder: &Path) -> Option<Gitignore> {
        let read = |name: &str| tree.read_small(&folder.join(name), MAX_IGNORE_BYTES);
        let mut lists = Vec::new();
        if folder.as_os_str().is_empty() {
            lists.extend(git::global_ignores(&self.home, MAX_IGNORE_BYTES));
            lists.extend(read(".git/info/exclude"));
        }
        lists.extend(read(".gitignore"));
        let mut rules = GitignoreBuilder::new(".");
        for list in &lists {
            let text = String::from_utf8_lossy(list);
            for line in text.trim_start_matches('\u{feff}').lines() {
                // git passes over a pattern that it cannot read, too.
                let _ = rules.add_line(None, line);
            }
        }
        lists.first().and_then(|_| rules.build().ok())
    }

    /// Whether this very version of an ignored file is an agent's work.
    pub(super) fn is_made_by_agent(&mut self, tree: &Tree, path: &Path, stamp: Stamp) -> bool {
        let made = self.made.get_or_insert_with(|| {
            let list = std::fs::read_to_string(&self.made_list).unwrap_or_default();
            list.lines().map(String::from).collect()
        });
        !made.is_empty() && made.contains(&key(path, stamp)) && !self.is_tracked(tree, path)
    }

    /// A file that cannot be noted counts as the person's, which is the safe side.
    pub(super) fn note_made<'a>(&self, files: impl Iterator<Item = (&'a Path, Stamp)>) {
        let lines: String = files.map(|(path, stamp)| key(path, stamp) + "\n").collect();
        if lines.is_empty() {
            return;
        }
        if (self.made_list.metadata()).is_ok_and(|list| list.len() > MAX_MADE_BYTES) {
            let _ = std::fs::remove_file(&self.made_list);
        }
        let mut options = File::options();
        let list = options.append(true).create(true).mode(0o600);
        let _ = (list.open(&self.made_list)).and_then(|mut list| list.write_all(lines.as_bytes()));
    }
}

fn key(path: &Path, stamp: Stamp) -> String {
    let version = format!("{} {} {}", stamp.inode, stamp.size, stamp.modified);
    stable_name(&[path, version.as_ref()])
}
