//! Random work by several agents and a person, undone in random order, against a model.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::clock::Moment;
use crate::permissions::Project;
use crate::sys::syscall::Syscall;

const NAMES: [&str; 9] = ["a", "b", "d", "d/a", "d/b", "d/e", "d/e/a", "e", "e/a"];

#[derive(Clone, Debug, PartialEq)]
enum Thing {
    Folder(u32),
    File(u32, Vec<u8>),
    Symlink(PathBuf),
}

type Model = BTreeMap<PathBuf, Thing>;

#[derive(Clone, Debug)]
enum Op {
    Write,
    Append,
    MakeFolder,
    Symlink,
    SetMode(u32),
    Remove,
    Rename(&'static str),
    Link(&'static str),
}

#[derive(Clone, Debug)]
enum Event {
    /// By this agent, or by the person, whom no journal sees.
    Command(Option<usize>, Vec<(Op, &'static str)>),
    Undo(prop::sample::Index),
}

fn event() -> impl Strategy<Value = Event> {
    let name = || prop::sample::select(&NAMES[..]);
    let op = prop_oneof![
        3 => Just(Op::Write),
        2 => Just(Op::Append),
        3 => Just(Op::MakeFolder),
        1 => Just(Op::Symlink),
        1 => prop::sample::select(&[0o700, 0o750, 0o755][..]).prop_map(Op::SetMode),
        2 => Just(Op::Remove),
        3 => name().prop_map(Op::Rename),
        1 => name().prop_map(Op::Link),
    ];
    let (who, ops) = (
        prop::option::weighted(0.8, 0..3_usize),
        prop::collection::vec((op, name()), 1..6),
    );
    prop_oneof![
        3 => (who, ops).prop_map(|(who, ops)| Event::Command(who, ops)),
        2 => any::<prop::sample::Index>().prop_map(Event::Undo),
    ]
}

struct Lab {
    _scratch: tempfile::TempDir,
    project: Project,
    store: Store,
    journals: Vec<Arc<Journal>>,
    writes: usize,
    /// Each change, with the project before and after it.
    changes: Vec<(String, Model, Model)>,
}

fn picture(root: &Path, folder: &Path, all: &mut Model) {
    for entry in folder.read_dir().unwrap().flatten() {
        let (path, found) = (entry.path(), entry.metadata().unwrap());
        let mode = found.permissions().mode() & 0o7777;
        let thing = if found.is_symlink() {
            Thing::Symlink(path.read_link().unwrap())
        } else if found.is_dir() {
            picture(root, &path, all);
            Thing::Folder(mode)
        } else {
            Thing::File(mode, fs::read(&path).unwrap())
        };
        all.insert(path.strip_prefix(root).unwrap().into(), thing);
    }
}

fn differences<'a>(one: &'a Model, other: &'a Model) -> Vec<&'a PathBuf> {
    let paths = one.keys().chain(other.keys());
    paths
        .filter(|path| one.get(*path) != other.get(*path))
        .collect()
}

impl Lab {
    fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let top = scratch.path().canonicalize().unwrap();
        let project = Project {
            root: top.join("project"),
            git_folder: None,
        };
        fs::create_dir_all(project.root.join("d/e")).unwrap();
        for name in ["a", "d/a", "d/e/a"] {
            fs::write(project.root.join(name), format!("the person's {name}\n")).unwrap();
        }
        let store = Store {
            folder: top.join("undo"),
            max_bytes: 64 << 20,
        };
        let journal = |_| Journal::open(&store, &project, &top).unwrap();
        Self {
            journals: (0..3).map(journal).collect(),
            _scratch: scratch,
            project,
            store,
            writes: 0,
            changes: Vec::new(),
        }
    }

    fn model(&self) -> Model {
        let mut all = Model::new();
        picture(&self.project.root, &self.project.root, &mut all);
        all
    }

    fn about() -> About {
        About {
            id: crate::random::command_id(),
            started_at: Moment::now(),
            ..About::default()
        }
    }

    /// As the guard and the kernel do it. A call that fails is part of the test.
    fn perform(&mut self, journal: Option<&Arc<Journal>>, op: &Op, name: &str) {
        let (root, thread) = (&self.project.root, rustix::thread::gettid());
        let path = root.join(name);
        let tell = |operation| {
            if matches!(operation, Operation::Make(path) if path.symlink_metadata().is_ok()) {
                return;
            }
            journal.inspect(|it| {
                let call = Some(Syscall { thread, number: 0 });
                it.record(
                    operation,
                    Caller {
                        call,
                        ..Caller::default()
                    },
                    || true,
                )
                .unwrap();
            });
        };
        self.writes += 1;
        // Each version has a size of its own, so that the test does not depend on the clock.
        let text = format!("{}\n", "x".repeat(20 + self.writes));
        let _ = match op {
            Op::Write | Op::Append | Op::SetMode(_) if path.is_symlink() => Ok(()),
            Op::Write => {
                tell(Operation::Write(&path));
                fs::write(&path, text)
            }
            Op::Append => {
                tell(Operation::Write(&path));
                fs::read(&path).and_then(|old| fs::write(&path, [old, text.into()].concat()))
            }
            Op::MakeFolder => {
                tell(Operation::Make(&path));
                fs::create_dir(&path)
            }
            Op::Symlink => {
                tell(Operation::Make(&path));
                symlink(format!("nowhere-{}", self.writes), &path)
            }
            Op::SetMode(mode) => {
                tell(Operation::SetMode(&path));
                fs::set_permissions(&path, fs::Permissions::from_mode(*mode))
            }
            Op::Remove => {
                tell(Operation::Remove(&path));
                fs::remove_file(&path).or_else(|_| fs::remove_dir(&path))
            }
            Op::Rename(to) => {
                let to = root.join(to);
                tell(Operation::Rename {
                    from: Some(&path),
                    to: Some(&to),
                    folder: path.is_dir().then_some(&path),
                    swaps: false,
                });
                fs::rename(&path, to)
            }
            Op::Link(to) => {
                let to = root.join(to);
                tell(Operation::Make(&to));
                fs::hard_link(&path, to)
            }
        };
        journal.inspect(|journal| journal.note_call(thread));
    }

    fn run(&mut self, who: Option<usize>, ops: &[(Op, &str)]) {
        let (journal, before) = (who.map(|at| Arc::clone(&self.journals[at])), self.model());
        journal.iter().for_each(|it| it.begin(Self::about()));
        ops.iter()
            .for_each(|(op, name)| self.perform(journal.as_ref(), op, name));
        let (summary, after) = (journal.as_ref().and_then(|it| it.end()), self.model());
        assert!(
            journal.is_none() || summary.is_some() || before == after,
            "a change went unrecorded"
        );
        self.changes
            .extend(summary.map(|it| (it.brief.id, before, after)));
    }

    fn undo(&mut self, id: &str) -> Result<(), UndoError> {
        let history = History::of(&self.store, &self.project, &self.store.folder).unwrap();
        let changes = [history.load(&history.find(id).unwrap().unwrap()).unwrap()];
        let (before, plan) = (
            self.model(),
            Plan::new(&history, &changes, &Request::default()),
        );
        let summary = plan.apply(Self::about(), &mut |_| Ok(()))?.summary;
        let after = self.model();
        self.changes
            .extend(summary.map(|it| (it.brief.id, before, after)));
        Ok(())
    }

    /// `is_alone`: only agents have worked here, so the store knows all that ever was.
    fn check_undo(&mut self, at: usize, is_alone: bool) {
        let ((id, before, after), now) = (self.changes[at].clone(), self.model());
        let (touched, since) = (differences(&before, &after), differences(&after, &now));
        let meets = |one: &PathBuf| {
            since
                .iter()
                .any(|other| one.starts_with(other) || other.starts_with(one))
        };
        let is_clear = !touched.iter().copied().any(meets);
        let count = self.changes.len();
        match self.undo(&id) {
            Err(UndoError::Conflicts(paths)) => {
                // The person can destroy a file that was only moved, and so was never saved.
                assert!(
                    !is_clear || (!is_alone && paths.contains("not saved")),
                    "{paths}"
                );
                return assert_eq!(self.model(), now);
            }
            outcome => outcome.unwrap(),
        }
        let undone = self.model();
        for path in differences(&now, &undone) {
            let is_needed_folder =
                !now.contains_key(path) && touched.iter().any(|it| it.starts_with(path));
            let was_rewritten = before.contains_key(path) || after.contains_key(path);
            assert!(
                touched.contains(&path) || is_needed_folder || was_rewritten && !is_clear,
                "{path:?} is other work"
            );
        }
        for path in touched.iter().filter(|_| is_clear) {
            assert_eq!(undone.get(*path), before.get(*path), "{path:?}");
        }
        // The undo of the undo, and the undo of that, are always possible.
        for expected in [now, undone]
            .into_iter()
            .filter(|_| self.changes.len() > count)
            .collect::<Vec<_>>()
        {
            let last = self.changes.last().unwrap().0.clone();
            self.undo(&last).unwrap();
            assert_eq!(self.model(), expected);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(23), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_change_is_undone_exactly_or_not_at_all(events in prop::collection::vec(event(), 1..14)) {
        let _no_children = crate::CHILDREN.write();
        let (mut lab, mut is_alone) = (Lab::new(), true);
        let start = lab.model();
        for event in &events {
            match event {
                Event::Command(who, ops) => {
                    is_alone &= who.is_some();
                    lab.run(*who, ops);
                }
                Event::Undo(at) if !lab.changes.is_empty() => lab.check_undo(at.index(lab.changes.len()), is_alone),
                Event::Undo(_) => {}
            }
        }
        if is_alone {
            let history = History::of(&lab.store, &lab.project, &lab.store.folder).unwrap();
            let all: Vec<_> = history.list().0.iter().map(|it| history.load(it).unwrap()).collect();
            Plan::new(&history, &all, &Request::default()).apply(Lab::about(), &mut |_| Ok(())).unwrap();
            assert_eq!(lab.model(), start);
        }
    }
}
