//! Finds what has changed in the projects that agents can write, for a command that is to run
//! outside the walls. The kernel's change times are read, which a command cannot set.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use crate::clock::Moment;
use crate::git;
use crate::policy::Judgement;

/// Past this many, the rest counts as changed.
const MAX_ENTRIES: usize = 500_000;
const MAX_SHOWN: usize = 5;
/// These run nothing that they find in a folder.
const RUNS_NO_FILES: &str = "cd ls cat head tail wc grep sort uniq cut tr tee echo printf pwd true false test [ sleep \
    mkdir rmdir touch rm cp mv ln chmod chown kill pkill ps df du curl wget ping dig systemctl journalctl";
/// The files that tell common tools what to run.
const TASK_FILES: &str = "Makefile makefile GNUmakefile justfile Justfile Taskfile.yml package.json Dockerfile \
    compose.yaml docker-compose.yml setup.py pyproject.toml build.rs activate";
/// With one of these in its configuration, git may run a project's files.
const GIT_RUNS: [&str; 6] = [
    "hookspath",
    "fsmonitor",
    "[filter",
    "textconv",
    "driver",
    "[hook",
];

/// Two are equal if the same files that are likely to run were changed at the same times. So a log
/// that grows while the person reads does not make the question another one.
#[derive(Clone, Debug, Default, Eq)]
pub(crate) struct ChangedCode {
    likely_run: BTreeSet<(Moment, PathBuf)>,
    others: BTreeSet<(Moment, PathBuf)>,
}

impl PartialEq for ChangedCode {
    fn eq(&self, other: &Self) -> bool {
        self.likely_run == other.likely_run
    }
}

impl ChangedCode {
    /// Adds what has changed in `root` after `since`. `text` is the command.
    pub(super) fn scan(&mut self, root: &Path, since: Moment, text: &str) {
        let (mut waiting, mut seen) = (vec![root.to_owned()], 0);
        while let Some(path) = waiting.pop() {
            seen += 1;
            let Ok(found) = path.symlink_metadata() else {
                continue;
            };
            let entries = found.is_dir().then(|| fs::read_dir(&path));
            match entries {
                Some(Ok(entries)) if seen + waiting.len() < MAX_ENTRIES => {
                    let is_git = path.ends_with(".git");
                    let matters = |path: &PathBuf| {
                        !is_git || ["hooks", "config"].iter().any(|name| path.ends_with(name))
                    };
                    waiting.extend(entries.flatten().map(|entry| entry.path()).filter(matters));
                }
                // What cannot be looked at may have changed at any time.
                Some(_) => drop(self.others.insert((Moment::now(), path))),
                None => {
                    let time =
                        Duration::new(found.ctime().unsigned_abs(), found.ctime_nsec() as u32);
                    let time = Moment::from(UNIX_EPOCH + time);
                    let is_shallow = path
                        .strip_prefix(root)
                        .is_ok_and(|rest| rest.iter().count() <= 2);
                    let is_program = is_shallow && found.is_file() && found.mode() & 0o111 != 0;
                    let list = if is_program || is_likely_run(&path, text) {
                        &mut self.likely_run
                    } else {
                        &mut self.others
                    };
                    list.extend((time > since).then_some((time, path)));
                }
            }
        }
    }

    pub(super) fn latest(&self) -> Option<Moment> {
        let last = [self.likely_run.last(), self.others.last()];
        last.into_iter().flatten().map(|(time, _)| *time).max()
    }

    pub(super) fn keep_after(&mut self, since: Moment) {
        self.likely_run.retain(|(time, _)| *time > since);
        self.others.retain(|(time, _)| *time > since);
    }

    /// The first few names, from `folder`: those likely to run, then the newest.
    pub(super) fn names(&self, folder: &Path) -> Option<String> {
        let all = self.likely_run.iter().rev().chain(self.others.iter().rev());
        let name = |(_, path): &(Moment, PathBuf)| {
            path.strip_prefix(folder)
                .unwrap_or(path)
                .to_string_lossy()
                .into_owned()
        };
        let shown = all.take(MAX_SHOWN).map(name).collect::<Vec<_>>().join(", ");
        match self.likely_run.len() + self.others.len() {
            0 => None,
            1..=MAX_SHOWN => Some(shown),
            count => Some(format!("{shown} and {} more", count - MAX_SHOWN)),
        }
    }
}

fn is_likely_run(path: &Path, text: &str) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut words = text.split(|c: char| c.is_whitespace() || "/'\";&|()=<>".contains(c));
    let is_dependency = path
        .iter()
        .any(|part| part == "node_modules" || part == "site-packages");
    !is_dependency
        && (name.ends_with(".sh")
            || TASK_FILES.split_whitespace().any(|task| task == name)
            || words.any(|word| word == name))
}

/// Whether the command could run any file in `root`. In doubt, it could.
pub(super) fn may_run_files(judgement: &Judgement, text: &str, root: &Path, home: &Path) -> bool {
    let runs = |name: &String| match name.as_str() {
        "git" => git_may_run_files(text, root, home),
        name => {
            !RUNS_NO_FILES.split_whitespace().any(|plain| plain == name)
                || text.contains(&format!("/{name}"))
        }
    };
    judgement.has_other_programs
        || judgement.programs.is_empty()
        || judgement.programs.iter().any(runs)
}

fn git_may_run_files(text: &str, root: &Path, home: &Path) -> bool {
    let Some(repository) = git::project_around(root, home).map(|project| project.repository())
    else {
        return true;
    };
    let is_hook = |entry: fs::DirEntry| {
        entry
            .path()
            .extension()
            .is_none_or(|ending| ending != "sample")
    };
    let mut hooks = fs::read_dir(repository.join("hooks"))
        .into_iter()
        .flatten()
        .flatten();
    let names_program = |file: PathBuf| {
        let settings = fs::read_to_string(file).unwrap_or_default().to_lowercase();
        GIT_RUNS.iter().any(|key| settings.contains(key))
    };
    let is_plain = |rest: &str| {
        ["push", "fetch", "tag", "branch", "remote"]
            .contains(&rest.split_whitespace().next().unwrap_or_default())
    };
    // An agent can make a nested repository with any configuration, and only some subcommands never enter one.
    let stays_outside_submodules = text.split("git ").skip(1).all(is_plain);
    hooks.any(is_hook)
        || !stays_outside_submodules
        || root.join(".gitmodules").exists()
        || [
            repository.join("config"),
            home.join(".gitconfig"),
            home.join(".config/git/config"),
        ]
        .into_iter()
        .any(names_program)
}
