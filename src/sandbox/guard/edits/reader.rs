//! Runs git to read a repository's objects.
//!
//! It runs outside the walls, but never in the project's repository: git gets a git folder of the
//! keeper's, and of the project only the objects. So none of its settings or hooks is read.

use std::fs::File;
use std::io::{BufReader, Read, Take, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use super::objects::hash_of;
use crate::environment::own_command;
use crate::sandbox::toolchains::read_settings;
use crate::sys::create_private_folder;

/// Past either of these, the person is asked.
const MAX_TIME: Duration = Duration::from_secs(10);
const MAX_OUTPUT_BYTES: u64 = 64 << 20;

const OPTIONS: &str = "-c core.commitGraph=false -c core.multiPackIndex=false \
    -c core.quotePath=false --no-replace-objects --literal-pathspecs";

/// A git that is running. It ends with this.
pub(super) struct Reader {
    pub(super) input: Option<ChildStdin>,
    pub(super) output: BufReader<Take<ChildStdout>>,
    child: Child,
    watcher: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Reader {
    pub(super) fn start(git: &mut Command) -> Option<Self> {
        let mut child = git.spawn().ok()?;
        let handle = pidfd_open(Pid::from_child(&child), PidfdFlags::empty()).ok();
        let (done, waiting) = mpsc::channel::<()>();
        let watch = move || {
            let _ = waiting.recv_timeout(MAX_TIME);
            let _ = handle.map(|git| pidfd_send_signal(git, Signal::KILL));
        };
        Some(Self {
            watcher: Some((done, std::thread::Builder::new().spawn(watch).ok()?)),
            input: child.stdin.take(),
            output: BufReader::new(child.stdout.take()?.take(MAX_OUTPUT_BYTES)),
            child,
        })
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.input = None;
        if let Some((done, watcher)) = self.watcher.take() {
            drop(done);
            let _ = watcher.join();
        }
        // The keeper's loop may have reaped it already.
        let _ = self.child.wait();
    }
}

/// `git WORDS` in a git folder that only keepers write.
pub(super) fn git_in(folder: &Path, words: &str) -> Option<Command> {
    let mut git = own_command("git")?;
    git.env_clear().env("GIT_DIR", folder).envs([
        ("GIT_CONFIG_NOSYSTEM", "1"),
        ("GIT_CONFIG_GLOBAL", "/dev/null"),
        ("GIT_NO_LAZY_FETCH", "1"),
        ("GIT_FLUSH", "1"),
    ]);
    git.args(OPTIONS.split_whitespace().chain(words.split_whitespace()));
    git.stdin(Stdio::piped()).stdout(Stdio::piped());
    git.stderr(Stdio::null());
    Some(git)
}

/// `git WORDS` with the objects of `repository`. `scratch` is a folder that only keepers write.
pub(super) fn git_with_objects(repository: &Path, scratch: &Path, words: &str) -> Option<Command> {
    let is_long = hash_of(repository)? == &ring::digest::SHA256;
    let format = if is_long { "sha256" } else { "sha1" };
    let mut git = git_in(&empty_repository(scratch, format)?, words)?;
    git.env("GIT_OBJECT_DIRECTORY", repository.join("objects"));
    let shallow = repository.join("shallow");
    if shallow.symlink_metadata().is_ok_and(|it| it.is_file()) {
        git.env("GIT_SHALLOW_FILE", shallow);
    }
    Some(git)
}

fn empty_repository(scratch: &Path, format: &str) -> Option<PathBuf> {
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
