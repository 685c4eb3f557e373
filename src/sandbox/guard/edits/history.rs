//! Finds the commits that gave a path some content.
//!
//! This runs git outside the walls, but never in the project's repository: git gets a git folder of the
//! keeper's, and of the project only the objects. So none of its settings or hooks is read.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use super::ledger::create_private_folder;
use crate::environment::own_command;
use crate::git;
use crate::sandbox::toolchains::read_settings;

/// Past any of these, the person is asked.
const MAX_TIME: Duration = Duration::from_secs(10);
const MAX_OUTPUT_BYTES: u64 = 16 << 20;
const MAX_REF_FILES: usize = 20_000;

const LOG: &str = "-c core.commitGraph=false -c core.multiPackIndex=false -c core.quotePath=false \
    --no-replace-objects --literal-pathspecs log --format=%H --raw -c --root --no-abbrev --no-renames \
    --full-history --ignore-missing";

/// A file in a commit.
pub(super) struct Sought<'a> {
    pub(super) name: &'a Path,
    pub(super) blob: &'a str,
    pub(super) is_executable: bool,
}

impl Sought<'_> {
    /// Whether a commit for which `counts` holds brought it into the project's `repository`.
    /// `scratch` is a folder that only keepers can write.
    pub(super) fn is_in_project(
        &self,
        repository: &Path,
        scratch: &Path,
        counts: impl Fn(&str) -> bool,
    ) -> Option<bool> {
        let mut git = git_in(&empty_repository(scratch, self.blob.len())?)?;
        git.env("GIT_OBJECT_DIRECTORY", repository.join("objects"));
        let shallow = repository.join("shallow");
        if shallow.symlink_metadata().is_ok_and(|it| it.is_file()) {
            git.env("GIT_SHALLOW_FILE", shallow);
        }
        self.search(git.arg("--stdin"), &tips(repository).join("\n"), counts)
    }

    /// The same among what a relay has fetched from a remote.
    pub(super) fn is_fetched(&self, relay: &Path, counts: impl Fn(&str) -> bool) -> Option<bool> {
        self.search(git_in(relay)?.arg("--glob=refs/fetched/*"), "", counts)
    }

    fn search(
        &self,
        git: &mut Command,
        input: &str,
        counts: impl Fn(&str) -> bool,
    ) -> Option<bool> {
        let mut child = git.arg("--").arg(self.name).spawn().ok()?;
        let handle = pidfd_open(Pid::from_child(&child), PidfdFlags::empty()).ok();
        let (done, waiting) = mpsc::channel::<()>();
        let watch = move || {
            let _ = waiting.recv_timeout(MAX_TIME);
            handle.map(|git| pidfd_send_signal(git, Signal::KILL))
        };
        let watcher = std::thread::Builder::new().spawn(watch).ok()?;
        // git reads all of this before it prints anything.
        let _ = child.stdin.take()?.write_all(input.as_bytes());
        let output = BufReader::new(child.stdout.take()?.take(MAX_OUTPUT_BYTES));
        let mut commit = String::new();
        let is_found = output.lines().map_while(Result::ok).any(|line| {
            if !line.is_empty() && !line.starts_with(':') {
                commit = line;
                return false;
            }
            self.is_result_of(&line) && counts(&commit)
        });
        drop(done);
        // The keeper's loop may have reaped it already.
        let _ = (watcher.join(), child.wait());
        Some(is_found)
    }

    /// `line` is in git's raw format: a colon for each parent, the modes, the ids, a status and the path.
    fn is_result_of(&self, line: &str) -> bool {
        let Some((fields, name)) = line.split_once('\t') else {
            return false;
        };
        let parents = fields.bytes().take_while(|byte| *byte == b':').count();
        let fields: Vec<_> = fields[parents..].split(' ').collect();
        let mode = ["100644", "100755"][usize::from(self.is_executable)];
        Path::new(name) == self.name
            && fields.get(parents) == Some(&mode)
            && fields.get(2 * parents + 1) == Some(&self.blob)
    }
}

fn git_in(folder: &Path) -> Option<Command> {
    let mut git = own_command("git")?;
    git.env_clear().env("GIT_DIR", folder).envs([
        ("GIT_CONFIG_NOSYSTEM", "1"),
        ("GIT_CONFIG_GLOBAL", "/dev/null"),
        ("GIT_NO_LAZY_FETCH", "1"),
        ("GIT_FLUSH", "1"),
    ]);
    git.args(LOG.split_whitespace()).stderr(Stdio::null());
    git.stdin(Stdio::piped()).stdout(Stdio::piped());
    Some(git)
}

fn empty_repository(scratch: &Path, id_digits: usize) -> Option<PathBuf> {
    let format = if id_digits == 40 { "sha1" } else { "sha256" };
    let folder = scratch.join(format!("{format}.git"));
    let config = format!(
        "[core]\nrepositoryformatversion = 1\nbare = true\n[extensions]\nobjectformat = {format}\n"
    );
    create_private_folder(&folder.join("refs")).ok()?;
    for (name, text) in [("config", &*config), ("HEAD", "ref: refs/heads/none\n")] {
        if read_settings(&folder.join(name)).as_deref() != Some(text) {
            let mut file = File::options();
            let file = file.write(true).create(true).truncate(true).mode(0o600);
            file.open(folder.join(name))
                .ok()?
                .write_all(text.as_bytes())
                .ok()?;
        }
    }
    Some(folder)
}

/// Where the search starts. A command can write any of these, so they prove nothing.
fn tips(repository: &Path) -> Vec<String> {
    let mut files = [
        "HEAD",
        "ORIG_HEAD",
        "FETCH_HEAD",
        "packed-refs",
        "logs/refs/stash",
        "refs",
    ]
    .map(|name| repository.join(name))
    .to_vec();
    let (mut ids, mut next) = (Vec::new(), 0);
    while let Some(file) = files.get(next).filter(|_| next < MAX_REF_FILES).cloned() {
        next += 1;
        match file.symlink_metadata() {
            Ok(found) if found.is_dir() => {
                let entries = file.read_dir().into_iter().flatten().flatten();
                let room = MAX_REF_FILES.saturating_sub(files.len());
                files.extend(entries.map(|entry| entry.path()).take(room));
            }
            Ok(found) if found.is_file() => {
                let text = read_settings(&file).unwrap_or_default();
                ids.extend(git::leading_ids(text.as_bytes(), 2));
            }
            _ => {}
        }
    }
    ids.sort();
    ids.dedup();
    ids
}
