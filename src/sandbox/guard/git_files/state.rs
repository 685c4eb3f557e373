//! What the guard remembers about git's files.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use crate::paths::real;
use crate::permissions::Permissions;
use crate::sandbox::git_remotes::FormerRemotes;
use crate::sandbox::guard::call::Call;

/// What a program writes in place of a file that has to be judged first.
pub(super) struct Draft {
    /// The real file, which can be renamed or removed meanwhile.
    pub(super) place: OwnedFd,
    pub(super) content: File,
    pub(super) is_new: bool,
    /// What an index held before it was emptied.
    pub(super) former_index: Option<Vec<u8>>,
    /// For a hook: the person's templates, of which it has to be a copy.
    pub(super) templates: Vec<PathBuf>,
    /// The call that opened it.
    pub(super) call: Call,
}

pub(in crate::sandbox) struct GitState {
    /// What the commands can write, by the paths that it has on the disk.
    pub(in crate::sandbox::guard) write: Vec<PathBuf>,
    pub(super) home: PathBuf,
    pub(super) former: FormerRemotes,
    pub(super) drafts: Vec<Draft>,
    /// The refs of the branches that the running command has made.
    pub(super) new_branches: Vec<PathBuf>,
}

impl GitState {
    pub(in crate::sandbox) fn new(write: Vec<PathBuf>, permissions: &Permissions) -> Self {
        Self {
            write,
            home: real(&permissions.home),
            former: FormerRemotes(permissions.state.projects.with_file_name("former-remotes")),
            drafts: Vec::new(),
            new_branches: Vec::new(),
        }
    }

    pub(in crate::sandbox::guard) fn begin_command(&mut self) {
        self.new_branches.clear();
    }
}
