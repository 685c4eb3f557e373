//! The first stage of an undo: what each path is to become, and where other work is in the way.
//! It takes the steps back from the last to the first, on a picture of the project. Nothing is written.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::chosen::Chosen;
use super::git_paths::GitFile;
use super::history::{Change, History};
use super::left::{Left, NOT_SAVED};
use super::outputs::shared_outputs;
use super::source::Source;
use super::state::{Stamp, State, Step};
use super::text::{self, MAX_TEXT_BYTES};
use super::times::Rewritten;
use super::versions::{Version, Versions};
use crate::git;

#[derive(Default)]
pub(crate) struct Request {
    /// Absolute. If there are any, only they and what is below them are taken back.
    pub(crate) paths: Vec<PathBuf>,
    /// Later edits give way, and what was not saved is passed over.
    pub(crate) force: bool,
}

/// What is at a path in the picture.
#[derive(Clone, Debug)]
pub(super) enum Node {
    File {
        mode: u32,
        version: Version,
    },
    /// Anything else, which its state describes in full.
    Other(State),
}

/// A path that the undo has looked at.
pub(super) struct Target {
    pub(super) on_disk: State,
    pub(super) wanted: Node,
    /// For a file that gets other content: where that is.
    pub(super) source: Option<Source>,
    pub(super) is_rebuildable: bool,
}

pub(crate) struct Plan<'a> {
    pub(super) history: &'a History,
    pub(super) force: bool,
    /// Once the plan is made, only those that change.
    pub(super) targets: BTreeMap<PathBuf, Target>,
    /// With the reason for each.
    pub(super) conflicts: BTreeMap<PathBuf, String>,
    /// The paths whose later edits have been kept.
    pub(super) merged: HashSet<PathBuf>,
    pub(super) left: Left,
    pub(super) rewritten: Rewritten,
    /// One of the request's paths covers no step.
    pub(super) misses_paths: bool,
    /// Those paths leave some steps out.
    pub(super) is_partial: bool,
    /// The folders that had to be made readable, with their modes.
    pub(super) opened: Vec<(PathBuf, u32)>,
    /// The git folders that the changes have made for submodules. Each goes whole, or git would not clone it again.
    pub(super) new_submodules: HashSet<PathBuf>,
}

struct Planner<'a, 'b> {
    plan: Plan<'a>,
    versions: &'b Versions<'b>,
    /// The stamps of the files that a change has moved, and their old paths that are still to come.
    moved: HashMap<(&'b str, Stamp), &'b Path>,
    /// What such a file has become since, and its mode if that is new too. It is moved back with those.
    edited: HashMap<Stamp, (Version, Option<u32>)>,
    /// The git folders that the changes have made. All else in them goes with them.
    new_repositories: HashSet<&'b Path>,
    /// The outputs that go back although their steps do not fit together.
    shared_outputs: HashSet<&'b Path>,
}

impl Node {
    pub(super) fn of(change: &Change, path: &Path, state: &State) -> Self {
        match state {
            State::File(file) => Self::File {
                mode: file.mode,
                version: Version::of(change, path, file),
            },
            other => Self::Other(other.clone()),
        }
    }

    pub(super) fn on_disk(path: &Path, state: &State) -> Self {
        match state {
            State::File(file) => Self::File {
                mode: file.mode,
                version: Version::on_disk(path, file.stamp),
            },
            other => Self::Other(other.clone()),
        }
    }

    pub(super) fn is_same(&self, other: &Self, versions: &Versions<'_>) -> bool {
        match (self, other) {
            (
                Self::File { mode, version },
                Self::File {
                    mode: others,
                    version: other,
                },
            ) => mode == others && versions.are_same(version, other),
            (Self::Other(one), Self::Other(other)) => one.is_same_version(other),
            _ => false,
        }
    }

    pub(super) fn version(&self) -> Option<&Version> {
        match self {
            Self::File { version, .. } => Some(version),
            Self::Other(_) => None,
        }
    }

    pub(super) fn is_absent(&self) -> bool {
        matches!(self, Self::Other(State::Absent))
    }

    pub(super) fn is_folder(&self) -> bool {
        matches!(self, Self::Other(State::Folder { .. }))
    }
}

impl<'a> Plan<'a> {
    pub(crate) fn new(history: &'a History, changes: &[Change], request: &Request) -> Self {
        let site = &history.site;
        let is_meant = |path: &Path| {
            let mut paths = request.paths.iter();
            request.paths.is_empty() || paths.any(|it| site.root.join(path).starts_with(it))
        };
        let Chosen {
            steps,
            blocked,
            is_partial,
        } = Chosen::new(&site.root, changes, &request.paths);
        let versions = Versions::new(history, changes);
        let mut planner = Planner {
            plan: Plan {
                history,
                force: request.force,
                targets: BTreeMap::new(),
                conflicts: BTreeMap::new(),
                merged: HashSet::new(),
                left: Left::default(),
                rewritten: Rewritten::default(),
                misses_paths: !request.paths.iter().all(|path| {
                    steps
                        .iter()
                        .any(|(_, step)| site.root.join(&step.path).starts_with(path))
                }),
                is_partial,
                opened: Vec::new(),
                new_submodules: HashSet::new(),
            },
            versions: &versions,
            moved: HashMap::new(),
            edited: HashMap::new(),
            new_repositories: HashSet::new(),
            shared_outputs: shared_outputs(&site.tree, &steps),
        };
        planner
            .plan
            .open_folders(steps.iter().map(|(_, step)| *step));
        for (change, step) in &steps {
            if let Some(stamp) = step
                .before
                .stamp()
                .filter(|it| step.after.stamp() != Some(*it))
            {
                planner
                    .moved
                    .insert((&change.listed.about.id, stamp), &step.path);
            }
            if step.before == State::Absent && site.git.folder_of(&step.path) == Some(&step.path) {
                planner.new_repositories.insert(&step.path);
            }
        }
        planner.find_new_submodules(&steps);
        let mut refs = HashMap::new();
        for (change, step) in steps.iter().rev() {
            let done = refs.entry(&change.listed.about.id).or_insert_with(|| {
                planner
                    .plan
                    .picture(&versions)
                    .take_back_refs(change, &is_meant)
            });
            if !done.contains(&*step.path) {
                planner.take_back(change, step);
            }
        }
        for (path, why) in blocked.into_iter().filter(|_| !request.force) {
            planner.plan.conflict(path, why);
        }
        planner.find_content();
        planner.plan.picture(&versions).provide_objects();
        planner
            .plan
            .fit_structure(steps.iter().map(|(_, step)| step.time).min());
        let stays = |path: &Path| is_meant(path) && !planner.plan.targets.contains_key(path);
        planner.plan.rewritten = Rewritten::find(&site.tree, changes, stays);
        planner.plan
    }

    pub(super) fn target(&mut self, path: &Path) -> &mut Target {
        let tree = &self.history.site.tree;
        self.targets.entry(path.into()).or_insert_with(|| {
            let mut on_disk = tree.state(path);
            if let Some((_, mode)) = self.opened.iter().find(|(folder, _)| folder == path) {
                on_disk = State::Folder { mode: *mode };
            }
            Target {
                wanted: Node::on_disk(path, &on_disk),
                on_disk,
                source: None,
                is_rebuildable: false,
            }
        })
    }

    pub(super) fn conflict(&mut self, path: &Path, why: impl Into<String>) {
        self.conflicts.entry(path.into()).or_insert(why.into());
    }
}

impl<'b> Planner<'_, 'b> {
    /// One that was only moved there, as by `git submodule absorbgitdirs`, is not new.
    fn find_new_submodules(&mut self, steps: &[(&'b Change, &'b Step)]) {
        let git = &self.plan.history.site.git;
        let made = |name: &'static str| {
            steps
                .iter()
                .filter(move |(_, step)| step.before == State::Absent && step.path.ends_with(name))
        };
        let with_objects: HashSet<_> = made("objects")
            .filter_map(|it| it.1.path.parent())
            .collect();
        for (change, head) in made("HEAD") {
            let is_moved = |stamp| self.moved.contains_key(&(&*change.listed.about.id, stamp));
            if let Some(folder) = head.path.parent().filter(|it| with_objects.contains(it))
                && git.folder_of(folder).is_some_and(|top| top != folder)
                && git.kind(&head.path) == Some(GitFile::Other)
                && !head.after.stamp().is_some_and(is_moved)
            {
                self.plan.new_submodules.insert(folder.into());
            }
        }
    }

    fn take_back(&mut self, change: &'b Change, step: &'b Step) {
        let (path, git) = (&*step.path, &self.plan.history.site.git);
        let kind = git.kind(path);
        let is_in_new_repository = git
            .folder_of(path)
            .is_some_and(|it| self.new_repositories.contains(it))
            || self
                .plan
                .new_submodules
                .iter()
                .any(|it| path.starts_with(it));
        if kind == Some(GitFile::Object) && step.before == State::Absent && !is_in_new_repository {
            return;
        }
        let target = self.plan.target(path);
        target.is_rebuildable = step.is_rebuildable;
        let now = target.wanted.clone();
        let mut before = Node::of(change, path, &step.before);
        let (after, id) = (
            Node::of(change, path, &step.after),
            &*change.listed.about.id,
        );
        if let Some(stamp) = step.before.stamp() {
            self.moved.remove(&(id, stamp));
            if let (Some((edited, new_mode)), Node::File { mode, version }) =
                (self.edited.remove(&stamp), &mut before)
            {
                (*version, *mode) = (edited, new_mode.unwrap_or(*mode));
            }
        }
        let was_moved_here =
            (step.after.file()).filter(|it| self.moved.contains_key(&(id, it.stamp)));
        let is_as_left = now.is_same(&after, self.versions);
        let wanted = if !is_as_left && now.is_same(&before, self.versions) {
            return;
        } else if let (Some(left), Node::File { mode, version }) = (was_moved_here, &now)
            // With only a new time, it could no longer be found by its stamp.
            && (!is_as_left || version.stamp != left.stamp)
        {
            if !is_as_left {
                self.plan
                    .merged
                    .insert(self.moved[&(id, left.stamp)].into());
            }
            let new_mode = Some(*mode).filter(|it| *it != left.mode);
            self.edited.insert(left.stamp, (version.clone(), new_mode));
            before
        } else if is_as_left {
            before
        } else if let Some(merged) = self.merge(path, &after, &now, &before, kind) {
            self.plan.merged.insert(path.into());
            merged
        } else if self.plan.force
            || self.shared_outputs.contains(path)
            || (is_in_new_repository && self.is_trifle(path, kind, &now, &after))
        {
            before
        } else if matches!(kind, Some(GitFile::Remark | GitFile::Object)) {
            return;
        } else if step.is_rebuildable {
            self.plan.left.changed.insert(path.into());
            return;
        } else {
            return self.plan.conflict(path, why_in_conflict(&now, step));
        };
        self.plan.target(path).wanted = wanted;
    }

    /// Whether git has only made a remark, or noted the times of files.
    fn is_trifle(&self, path: &Path, kind: Option<GitFile>, now: &Node, after: &Node) -> bool {
        let bytes = |node: &Node| self.plan.whole_index(self.versions, path, node.version()?);
        let has_same_entries = || Some(git::has_same_entries(&bytes(now)?, &bytes(after)?));
        kind == Some(GitFile::Remark)
            || (kind == Some(GitFile::Index) && has_same_entries() == Some(true))
    }

    /// `now`, less the difference between `before` and `after`. The mode and the content are merged apart.
    fn merge(
        &self,
        path: &Path,
        after: &Node,
        now: &Node,
        before: &Node,
        kind: Option<GitFile>,
    ) -> Option<Node> {
        let pick = |after: u32, now: u32, before: u32| {
            let is_clear = now == after || now == before || after == before;
            is_clear.then_some(if after == before { now } else { before })
        };
        match (after, now, before) {
            // A folder that was made goes whatever its mode is now, and one that is back stays.
            (Node::Other(State::Folder { .. }), _, _) if now.is_folder() && before.is_absent() => {
                Some(before.clone())
            }
            _ if after.is_absent() && now.is_folder() && before.is_folder() => Some(now.clone()),

            (Node::File { .. }, Node::File { .. }, Node::Other(State::Absent)) => self
                .is_trifle(path, kind.filter(|it| *it == GitFile::Index), now, after)
                .then(|| before.clone()),
            (
                Node::File {
                    mode: after_mode,
                    version: base,
                },
                Node::File {
                    mode,
                    version: ours,
                },
                Node::File {
                    mode: before_mode,
                    version: theirs,
                },
            ) => Some(Node::File {
                mode: pick(*after_mode, *mode, *before_mode)?,
                version: self.merge_content(path, base, ours, theirs, kind)?,
            }),
            _ => None,
        }
    }

    fn merge_content(
        &self,
        path: &Path,
        base: &Version,
        ours: &Version,
        theirs: &Version,
        kind: Option<GitFile>,
    ) -> Option<Version> {
        let versions = self.versions;
        if versions.are_same(base, theirs) || versions.are_same(ours, theirs) {
            return Some(ours.clone());
        }
        if versions.are_same(base, ours) {
            return Some(theirs.clone());
        }
        let merged = match kind {
            Some(GitFile::Index) => {
                let [base, ours, theirs] =
                    [base, ours, theirs].map(|it| self.plan.whole_index(versions, path, it));
                git::merge_indexes(&base?, &ours?, &theirs?)
            }
            Some(GitFile::Remark | GitFile::Object) => None,
            _ => {
                let [base, ours, theirs] =
                    [base, ours, theirs].map(|it| versions.bytes(it, MAX_TEXT_BYTES));
                text::merge(&base?, &ours?, &theirs?)
            }
        };
        merged.map(Version::merged)
    }

    /// Drops the targets that stay as they are, and finds the content of the others.
    fn find_content(&mut self) {
        for (path, mut target) in std::mem::take(&mut self.plan.targets) {
            target.source = None;
            let on_disk = Node::on_disk(&path, &target.on_disk);
            let stays = match (&on_disk, &target.wanted) {
                (
                    Node::File { mode, version: now },
                    Node::File {
                        mode: wanted,
                        version,
                    },
                ) if self.versions.are_same(now, version) => mode == wanted,
                (_, Node::File { version, .. }) => {
                    target.source = self.versions.find(version);
                    if target.source.is_none() && (self.plan.force || target.is_rebuildable) {
                        self.plan.left.unsaved.insert(path.clone());
                    } else if target.source.is_none() {
                        self.plan.conflict(&path, NOT_SAVED);
                    }
                    target.source.is_none()
                }
                (Node::Other(now), Node::Other(wanted)) => now == wanted,
                (Node::File { .. }, Node::Other(_)) => false,
            };
            if !stays {
                self.plan.targets.insert(path, target);
            }
        }
    }
}

fn why_in_conflict(now: &Node, step: &Step) -> &'static str {
    match (now, &step.before, &step.after) {
        (Node::Other(State::Unknown), ..) => "it cannot be read",
        (_, _, State::Unknown) => "what the command left there is not known",
        (Node::Other(State::Absent), ..) => "it has been deleted or moved since",
        (_, _, State::Absent) => "something else has been put there since",
        (_, State::Absent, _) => "it was made by the change, and has been edited since",
        _ => "it has been changed since, and the two edits cannot be merged",
    }
}
