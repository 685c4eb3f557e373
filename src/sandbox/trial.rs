//! Finds out whether a workspace works here, by running a command in one.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use rustix::process::{Pid, WaitOptions, waitpid};

use super::lookups::{Lookups, Neighbour};
use super::storage::Storage;
use super::walls::{OwnPaths, Sandbox};
use crate::environment::{find_program, own_path};
use crate::paths::real;
use crate::permissions::{Connection, Permissions, Project};
use crate::sys::Streams;

/// The guard judges each of these, by a path or by a descriptor.
const SCRIPT: &str = "mkdir -p a/b && echo x > a/b/f && chmod 600 a/b/f && ln a/b/f a/g && rm -r a";
const MAX_COMPLAINT_BYTES: u64 = 1024;

struct NothingStored;

impl Lookups for NothingStored {
    fn is_granted(&self, _: &Connection) -> bool {
        false
    }

    fn neighbour(&self, _: Pid) -> Option<Neighbour> {
        None
    }
}

/// Uses a project of its own, and leaves nothing behind.
pub(crate) fn try_workspace(permissions: impl FnOnce(&Project) -> Permissions) -> io::Result<()> {
    let name = format!("mcp-wezterm-trial-{}", crate::random::secret());
    let folder = real(&std::env::temp_dir()).join(name);
    DirBuilder::new().mode(0o700).create(&folder)?;
    let project = Project {
        root: folder.join("project"),
        git_folder: None,
    };
    let outcome = fs::create_dir(&project.root).and_then(|()| {
        let mut permissions = permissions(&project);
        permissions.state.projects = folder.join("storage");
        let storage = Storage::open(&permissions, &project)?;
        let outcome = run(&permissions, &project.root);
        let _ = [storage.tmp, storage.shm].map(fs::remove_dir_all);
        outcome
    });
    let _ = fs::remove_dir_all(folder);
    outcome
}

fn run(permissions: &Permissions, root: &Path) -> io::Result<()> {
    let sandbox = Sandbox::prepare(
        permissions,
        OwnPaths::default(),
        Arc::new(NothingStored),
        None,
    )?;
    let bash =
        find_program("bash", &own_path()).ok_or_else(|| io::Error::other("bash is not on PATH"))?;
    let mut command = Command::new(bash);
    sandbox.set_variables(&mut command);
    command
        .args(["--norc", "-c", SCRIPT])
        .env_remove("BASH_ENV")
        .current_dir(root);
    let (input, (output, to_output)) = (File::open("/dev/null")?, io::pipe()?);
    let streams = Streams {
        files: &[input.as_fd(), to_output.as_fd(), to_output.as_fd()],
        is_terminal: false,
    };
    let pid = sandbox.spawn(&command, &streams)?;
    drop(to_output);
    let mut complaint = Vec::new();
    output
        .take(MAX_COMPLAINT_BYTES)
        .read_to_end(&mut complaint)?;
    match waitpid(Some(pid), WaitOptions::empty())? {
        Some((_, status)) if status.exit_status() == Some(0) => Ok(()),
        _ => Err(io::Error::other(format!(
            "it could not change its own files ({}). Look for a seccomp profile or security module that forbids process_vm_readv",
            String::from_utf8_lossy(&complaint).trim()
        ))),
    }
}
