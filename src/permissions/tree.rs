//! Protected paths and patterns, compiled for the guard. Looking a path up takes one step for each
//! of its names, however many entries there are. A test holds it to the answers of [`PathSet`].
//!
//! [`PathSet`]: super::PathSet

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::names::{ProtectedNames, holds_dependencies};
use super::paths::{ANY_FOLDERS, is_pattern, name_matches};

/// Why a path is protected. The later one is the stricter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Hold {
    /// It has a name that is protected at any depth, or something with such a name leads to it.
    Name,
    /// An entry names its place.
    Place,
}

type NodeId = usize;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PathTree(Vec<Node>);

#[derive(Clone, Debug, Default, PartialEq)]
struct Node {
    plain: HashMap<OsString, NodeId>,
    wild: Wildcards,
    /// The nodes that are reached along with this one.
    also: Vec<NodeId>,
    /// For a `**`: the folders that it goes through.
    repeats: Option<Folders>,
    hold: Option<Hold>,
    /// A protected path without wildcards lies below.
    is_pinned: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Folders {
    All,
    WithoutDependencies,
}

/// Names with wildcards. Each is filed under the plain text that it starts or ends with, so that
/// only those that may match are tried.
#[derive(Clone, Debug, Default, PartialEq)]
struct Wildcards {
    by_start: Index,
    by_end: Index,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Index {
    lengths: BTreeSet<usize>,
    patterns: HashMap<Vec<u8>, Vec<(String, NodeId)>>,
}

/// How far a path has matched the entries.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Position {
    nodes: Vec<NodeId>,
    is_name: bool,
    is_place: bool,
}

impl Position {
    /// The position inside a protected folder.
    pub(crate) fn protected() -> Self {
        Self {
            is_name: true,
            ..Self::default()
        }
    }

    pub(crate) fn hold(&self) -> Option<Hold> {
        let name = self.is_name.then_some(Hold::Name);
        self.is_place.then_some(Hold::Place).or(name)
    }

    /// Whether neither this path nor any below it is protected.
    pub(crate) fn is_clear(&self) -> bool {
        self.nodes.is_empty() && self.hold().is_none()
    }
}

impl Default for PathTree {
    fn default() -> Self {
        Self(vec![Node::default()])
    }
}

impl PathTree {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.len() == 1
    }

    /// Protects `path`, in which a wildcard is a letter like any other. False if it was added before.
    pub(crate) fn add_path(&mut self, path: &Path, hold: Hold) -> bool {
        let mut at = 0;
        for name in path {
            self.0[at].is_pinned = true;
            at = self.plain_child(at, name);
        }
        let before = self.0[at].hold;
        self.0[at].hold = before.max(Some(hold));
        before.is_none()
    }

    pub(crate) fn add_pattern(&mut self, pattern: &Path) {
        self.add_below(0, pattern, Hold::Place);
    }

    /// Protects `names` in those of their roots that `is_wanted`.
    pub(crate) fn add_names(&mut self, names: &ProtectedNames, is_wanted: impl Fn(&Path) -> bool) {
        let roots: Vec<_> = names.roots.iter().filter(|root| is_wanted(root)).collect();
        if roots.is_empty() {
            return;
        }
        let any = self.new_node(Some(Folders::WithoutDependencies));
        for pattern in names.patterns.iter() {
            self.add_below(any, pattern, Hold::Name);
        }
        for root in roots {
            let root = self.plain_node(root);
            self.0[root].also.push(any);
        }
    }

    /// What is protected below `link` is then protected below `target` too.
    pub(crate) fn add_link(&mut self, link: &Position, target: &Path) {
        let target = self.plain_node(target);
        self.0[target].also.extend(&link.nodes);
    }

    pub(crate) fn find(&self, path: &Path) -> Position {
        let mut start = Position::default();
        self.enter(&mut start, 0);
        path.iter().fold(start, |at, name| self.step(&at, name))
    }

    /// The position of `name` in the folder that is `at`.
    pub(crate) fn step(&self, at: &Position, name: &OsStr) -> Position {
        let mut next = Position {
            nodes: Vec::new(),
            ..*at
        };
        for &id in &at.nodes {
            let node = &self.0[id];
            let stays = match node.repeats {
                Some(Folders::WithoutDependencies) => !holds_dependencies(name),
                repeats => repeats.is_some(),
            };
            let plain = node.plain.get(name).copied();
            let reached = stays.then_some(id).into_iter().chain(plain);
            for id in reached.chain(node.wild.matches(name)) {
                self.enter(&mut next, id);
            }
        }
        next
    }

    /// Whether a protected path lies below, which would change if this folder were replaced.
    pub(crate) fn is_pinned(&self, at: &Position) -> bool {
        at.nodes.iter().any(|&id| self.0[id].is_pinned)
    }

    /// Whether the path matches the start of an entry, as `.github` does of `.github/hooks`.
    pub(crate) fn is_partial_match(&self, at: &Position) -> bool {
        at.nodes.iter().any(|&id| self.0[id].repeats.is_none())
    }

    fn enter(&self, position: &mut Position, id: NodeId) {
        if position.nodes.contains(&id) {
            return;
        }
        let node = &self.0[id];
        position.nodes.push(id);
        position.is_name |= node.hold == Some(Hold::Name);
        position.is_place |= node.hold == Some(Hold::Place);
        for &other in &node.also {
            self.enter(position, other);
        }
    }

    fn add_below(&mut self, mut at: NodeId, pattern: &Path, hold: Hold) {
        for name in pattern {
            at = if name == ANY_FOLDERS {
                self.any_folders(at)
            } else if is_pattern(name) {
                self.wild_child(at, &name.to_string_lossy())
            } else {
                self.plain_child(at, name)
            };
        }
        self.0[at].hold = self.0[at].hold.max(Some(hold));
    }

    fn new_node(&mut self, repeats: Option<Folders>) -> NodeId {
        self.0.push(Node {
            repeats,
            ..Node::default()
        });
        self.0.len() - 1
    }

    fn plain_node(&mut self, path: &Path) -> NodeId {
        path.iter().fold(0, |at, name| self.plain_child(at, name))
    }

    fn plain_child(&mut self, parent: NodeId, name: &OsStr) -> NodeId {
        let known = self.0[parent].plain.get(name).copied();
        known.unwrap_or_else(|| {
            let child = self.new_node(None);
            self.0[parent].plain.insert(name.into(), child);
            child
        })
    }

    fn wild_child(&mut self, parent: NodeId, pattern: &str) -> NodeId {
        let unused = self.0.len();
        let child = self.0[parent].wild.file(pattern, unused);
        if child == unused {
            self.new_node(None);
        }
        child
    }

    fn any_folders(&mut self, parent: NodeId) -> NodeId {
        let mut others = self.0[parent].also.iter().copied();
        let known = others.find(|&id| self.0[id].repeats == Some(Folders::All));
        known.unwrap_or_else(|| {
            let child = self.new_node(Some(Folders::All));
            self.0[parent].also.push(child);
            child
        })
    }
}

impl Wildcards {
    /// The node of `pattern`, which becomes `unused` if it has none yet.
    fn file(&mut self, pattern: &str, unused: NodeId) -> NodeId {
        let start = pattern.split(['*', '?', '[']).next().unwrap_or_default();
        let end = pattern.rsplit(['*', '?', ']']).next().unwrap_or_default();
        let (index, key) = if start.len() >= end.len() {
            (&mut self.by_start, start)
        } else {
            (&mut self.by_end, end)
        };
        index.lengths.insert(key.len());
        let filed = index.patterns.entry(key.into()).or_default();
        if let Some((_, id)) = filed.iter().find(|(other, _)| other == pattern) {
            return *id;
        }
        filed.push((pattern.into(), unused));
        unused
    }

    fn matches(&self, name: &OsStr) -> impl Iterator<Item = NodeId> {
        let bytes = name.as_encoded_bytes();
        let starts = self.by_start.lengths.range(..=bytes.len());
        let starts = starts.filter_map(move |&length| self.by_start.patterns.get(&bytes[..length]));
        let ends = self.by_end.lengths.range(..=bytes.len());
        let ends = ends
            .filter_map(move |&length| self.by_end.patterns.get(&bytes[bytes.len() - length..]));
        (starts.chain(ends).flatten())
            .filter(move |(pattern, _)| name_matches(pattern, &name.to_string_lossy()))
            .map(|(_, id)| *id)
    }
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::permissions::PathSet;

    fn paths(names: &'static [&'static str]) -> impl Strategy<Value = Vec<PathBuf>> {
        let path = prop::collection::vec(prop::sample::select(names), 1..5);
        prop::collection::vec(path.prop_map(PathBuf::from_iter), 1..6)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn the_tree_protects_what_the_verdict_does(
            entries in paths(&["**", "**", "a", "vendor", "a*", "*b", "*", "?b", "[ab]*", "a*[b]", "é*"]),
            given in paths(&["a", "ab", "b", "vendor", "node_modules", "éb", "a*"]),
        ) {
            let root = Path::new("/p");
            let mut entries: Vec<_> = entries.iter().map(|rest| Path::new("$PROJECT").join(rest)).collect();
            let names = ProtectedNames::take_from(&mut entries, [root].into_iter());
            let others = PathSet::new(entries.iter().map(|entry| root.join(entry.strip_prefix("$PROJECT").unwrap())));
            let mut tree = PathTree::default();
            tree.add_names(&names, |_| true);
            others.iter().for_each(|pattern| tree.add_pattern(pattern));
            for path in given.iter().map(|rest| root.join(rest)) {
                let expected = others.holds(&path) || names.holds(&path);
                prop_assert_eq!(tree.find(&path).hold().is_some(), expected, "{:?}", path);
            }
        }
    }

    #[test]
    fn a_step_visits_no_more_nodes_in_a_long_list() {
        let mut tree = PathTree::default();
        for number in 0..5000 {
            tree.add_path(format!("/p/m{number}/config").as_ref(), Hold::Place);
            tree.add_pattern(format!("/p/**/m{number}-*").as_ref());
        }
        assert_eq!(tree.find("/p/m77".as_ref()).nodes.len(), 2);
        let filed = tree
            .0
            .iter()
            .flat_map(|node| node.wild.by_start.patterns.values());
        assert_eq!(filed.map(Vec::len).max(), Some(1));
        assert!(tree.find("/p/a/m77-b".as_ref()).hold().is_some());
    }
}
