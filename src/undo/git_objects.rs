//! Keeps an undo from making git's files point at objects that have been pruned since.
//!
//! It checks that the object which a ref names is there, and does not walk that commit's history. An undo
//! never runs git, and never removes objects, since later commits may use them. Only a repository that the
//! change made goes whole.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::git_notes::{MAX_PACKED_BYTES, MAX_REF_BYTES, PACKED_REFS};
use super::git_paths::GitFile;
use super::history::Change;
use super::picture::Picture;
use super::plan::Node;
use super::settle::MAX_INDEX_BYTES;
use super::state::Step;
use super::versions::Version;
use crate::git;
use crate::paths::real;

/// How many folders of objects a repository can borrow from.
const MAX_ALTERNATES: usize = 64;

type Ids = BTreeSet<String>;

#[derive(Clone, Copy, PartialEq)]
enum Pointer {
    Refs,
    Reflog,
    Index,
}

/// A file that the undo makes point at other objects.
struct Need {
    path: PathBuf,
    kind: Pointer,
    ids: Ids,
}

impl Picture<'_, '_, '_> {
    pub(super) fn provide_objects(&mut self) {
        let versions = self.versions;
        let later = LazyCell::new(|| versions.load_later());
        self.provide_shared_indexes(&later);
        for (objects, needs) in self.needs() {
            let all = needs.iter().flat_map(|it| &it.ids).cloned().collect();
            let mut missing = self.missing(&objects, all);
            if !missing.is_empty() && self.restore_objects(&objects, &later, &missing) {
                missing = self.missing(&objects, missing);
            }
            for need in needs {
                match need.ids.intersection(&missing).next() {
                    None if need.kind == Pointer::Index => self.drop_stale_caches(&objects, &need.path),
                    None => {}
                    Some(_) if self.plan.force && need.kind == Pointer::Reflog => {
                        let log = self.read(&need.path, MAX_PACKED_BYTES).unwrap_or_default();
                        self.write(&need.path, git::reflog_without(&log, |id| missing.contains(id)));
                    }
                    Some(_) if self.plan.force && self.drop_packed(&need.path, &missing) => {}
Some(id) => self.give_up(&need.path, format!("it would point at object {id:.9}, which `git gc` or `git prune` has removed since, and which was not saved")),
                }
            }
        }
    }

    /// Brings `packed-refs` back without the refs to `missing` objects. False if one of those has another value now.
    fn drop_packed(&mut self, path: &Path, missing: &Ids) -> bool {
        let Some(wanted) = self
            .read(path, MAX_PACKED_BYTES)
            .filter(|_| path.ends_with(PACKED_REFS))
        else {
            return false;
        };
        let now = self
            .versions
            .tree()
            .read_small(path, MAX_PACKED_BYTES)
            .unwrap_or_default();
        let mut dead = git::packed_refs(&wanted);
        dead.retain(|_, id| missing.contains(id));
        if git::packed_refs(&now)
            .keys()
            .any(|name| dead.contains_key(name))
        {
            return false;
        }
        self.write(
            path,
            git::packed_without(&wanted, |name| dead.contains_key(name)),
        );
        self.plan.left.unsaved.insert(path.into());
        true
    }

    /// Not even `force` leaves a repository damaged.
    fn give_up(&mut self, path: &Path, why: String) {
        if self.plan.force {
            self.plan.targets.remove(path);
            self.plan.left.unsaved.insert(path.into());
        } else {
            self.plan.conflict(path, why);
        }
    }

    fn provide_shared_indexes(
        &mut self,
        later: &LazyCell<Vec<Change>, impl FnOnce() -> Vec<Change>>,
    ) {
        let git = &self.plan.history.site.git;
        let indexes = self
            .plan
            .targets
            .keys()
            .filter(|it| git.kind(it) == Some(GitFile::Index));
        let shared = |index: &PathBuf| {
            let name = git::shared_part(&self.read(index, MAX_INDEX_BYTES)?)?;
            Some((index.clone(), index.with_file_name(name))).filter(|it| !self.has_file(&it.1))
        };
        for (index, shared) in indexes.filter_map(shared).collect::<Vec<_>>() {
            let mut own = steps_in(later).filter(|(_, step)| step.path == shared);
            match own.find_map(|(change, step)| self.saved(change, step)) {
                Some((mode, version)) => self.put(&shared, mode, version),
                None => self.give_up(
                    &index,
                    "it is a split index, whose shared part git has removed since".into(),
                ),
            }
        }
    }

    /// By the folder of objects.
    fn needs(&self) -> BTreeMap<PathBuf, Vec<Need>> {
        let (git, tree) = (&self.plan.history.site.git, self.versions.tree());
        let (mut all, mut packed) = (BTreeMap::<_, Vec<_>>::new(), HashMap::new());
        for (path, target) in &self.plan.targets {
            let Some(kind) = self.pointer(path) else {
                continue;
            };
            let is_repository = |it: &&Path| {
                self.has_file(&it.join("HEAD")) && self.node(&it.join("objects")).is_folder()
            };
            let inside = path
                .ancestors()
                .skip(1)
                .take_while(|it| git.folder_of(it).is_some());
            // A repository that comes back whole is as sound as it was.
            let Some(folder) = { inside }
                .find(is_repository)
                .filter(|it| tree.state(it).is_folder())
            else {
                continue;
            };
            let mut ids = self.ids_in(path, kind, &target.wanted);
            if let Some((_, name)) = git.as_ref_name(path).filter(|_| target.wanted.is_absent()) {
                // Without its loose file, a ref has its packed value.
                let read = || {
                    git::packed_refs(
                        &self
                            .read(&folder.join(PACKED_REFS), MAX_PACKED_BYTES)
                            .unwrap_or_default(),
                    )
                };
                ids.extend(packed.entry(folder).or_insert_with(read).get(name).cloned());
            }
            let ids = &ids - &self.ids_in(path, kind, &Node::on_disk(path, &target.on_disk));
            let objects = folder.join("objects");
            // A partial clone fetches the content of files when it needs that.
            let is_partial = || {
                self.list(&objects.join("pack"))
                    .iter()
                    .any(|it| has_extension(it, "promisor"))
            };
            if kind != Pointer::Index || !is_partial() {
                all.entry(objects).or_default().push(Need {
                    path: path.clone(),
                    kind,
                    ids,
                });
            }
        }
        all
    }

    fn pointer(&self, path: &Path) -> Option<Pointer> {
        let (git, name) = (&self.plan.history.site.git, path.file_name()?.as_bytes());
        let is_ref = name.ends_with(b"HEAD")
            || matches!(name, b"orig-head" | b"onto")
            || path.ends_with(PACKED_REFS);
        match git.kind(path)? {
            GitFile::Index => Some(Pointer::Index),
            _ if git.is_reflog(path) => Some(Pointer::Reflog),
            GitFile::Other if is_ref || git.as_ref_name(path).is_some() => Some(Pointer::Refs),
            _ => None,
        }
    }

    fn ids_in(&self, path: &Path, kind: Pointer, node: &Node) -> Ids {
        let text = |version| self.versions.bytes(version, MAX_PACKED_BYTES);
        let ids = node.version().and_then(|version| match kind {
            Pointer::Refs => Some(git::leading_ids(&text(version)?, 1)),
            Pointer::Reflog => Some(git::leading_ids(&text(version)?, 2)),
            Pointer::Index => git::staged_ids(&self.whole_index(path, version)?),
        });
        ids.into_iter().flatten().collect()
    }

    /// An index also remembers trees and resolved conflicts, which it can do without.
    fn drop_stale_caches(&mut self, objects: &Path, path: &Path) {
        let Some(index) = self.read(path, MAX_INDEX_BYTES) else {
            return;
        };
        if self
            .missing(objects, git::remembered_ids(&index).into_iter().collect())
            .is_empty()
        {
            return;
        }
        let whole = self
            .node(path)
            .version()
            .and_then(|it| self.whole_index(path, it));
        if let Some(bare) = whole.and_then(|it| git::without_caches(&it)) {
            self.write(path, bare);
        }
    }

    fn missing(&self, objects: &Path, mut ids: Ids) -> Ids {
        let (site, mut folders, mut next) = (&self.plan.history.site, vec![objects.to_owned()], 0);
        while let Some(folder) = folders
            .get(next)
            .cloned()
            .filter(|_| !ids.is_empty() && next <= MAX_ALTERNATES)
        {
            next += 1;
            ids.retain(|id| !self.has_file(&git::loose_object(&folder, id)));
            for index in self.list(&folder.join("pack")) {
                if has_extension(&index, "idx") && self.has_file(&index.with_extension("pack")) {
                    self.strike_packed(self.node(&index).version(), &mut ids);
                }
            }
            let list = self
                .read(&folder.join("info/alternates"), MAX_REF_BYTES)
                .unwrap_or_default();
            for line in list
                .split(|&it| it == b'\n')
                .filter(|it| !it.is_empty() && it[0] != b'#')
            {
                let other = real(&site.root.join(&folder).join(OsStr::from_bytes(line)));
                folders.push(site.named(&other).into());
            }
        }
        ids
    }

    /// An index that cannot be read lists nothing, for git too.
    fn strike_packed(&self, index: Option<&Version>, ids: &mut Ids) {
        let source = index
            .filter(|_| !ids.is_empty())
            .and_then(|it| self.versions.find(it));
        if let Some(Ok(index)) = source.map(|it| it.open(self.versions.tree())) {
            let _ = git::strike_packed(index, ids);
        }
    }

    /// Brings back all that later commands have removed from `objects`, since a commit needs its whole
    /// history. It does nothing unless all of that was saved, and some of it is `missing`.
    fn restore_objects(&mut self, objects: &Path, later: &[Change], missing: &Ids) -> bool {
        let git = &self.plan.history.site.git;
        let is_object = |step: &Step| {
            step.path.starts_with(objects) && git.kind(&step.path) == Some(GitFile::Object)
        };
        let (mut saved, mut gone) = (BTreeMap::new(), HashSet::new());
        for (change, step) in
            steps_in(later).filter(|(_, it)| is_object(it) && !self.has_file(&it.path))
        {
            saved.extend(self.saved(change, step).map(|it| (&*step.path, it)));
            // A pack that a command has left, and that is gone unsaved, shows that someone else has pruned too.
            if step.before.file().is_some()
                || (step.after.file().is_some() && has_extension(&step.path, "pack"))
            {
                gone.insert(&*step.path);
            }
        }
        let mut left = missing.clone();
        left.retain(|id| !saved.contains_key(&*git::loose_object(objects, id)));
        for (_, (_, index)) in saved.iter().filter(|(path, _)| has_extension(path, "idx")) {
            self.strike_packed(Some(index), &mut left);
        }
        let helps = left.len() < missing.len() && gone.iter().all(|it| saved.contains_key(it));
        for (path, (mode, version)) in saved.into_iter().filter(|_| helps) {
            self.put(path, mode, version);
        }
        helps
    }

    fn saved(&self, change: &Change, step: &Step) -> Option<(u32, Version)> {
        let file = step.before.file()?;
        let version = Version::of(change, &step.path, file);
        self.versions.find(&version).map(|_| (file.mode, version))
    }
}

fn steps_in(changes: &[Change]) -> impl Iterator<Item = (&Change, &Step)> {
    changes
        .iter()
        .flat_map(|change| change.steps.iter().map(move |step| (change, step)))
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|it| it == extension)
}
