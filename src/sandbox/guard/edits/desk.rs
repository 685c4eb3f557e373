//! The open drafts of a sandbox, and what has been refused in its present command.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::process::Pid;

use super::disk::read_file;
use super::ledger::Ledger;
use super::remotes::Remotes;
use crate::paths::real;
use crate::permissions::Permissions;
use crate::sandbox::file_edits::{Entry, Setback};
use crate::sandbox::namespace::Namespace;
use crate::sandbox::questions::Questions;
use crate::sys::{has_writer, this_program};

/// Drafts that git writes, and those of git's own files, get this number,
/// and only for this number are `fstat` and `close` trapped.
/// git puts what `fstat` says in its index, so the real file has to be there by then.
pub(in crate::sandbox::guard) const WATCHED_DESCRIPTOR: i32 = 1023;
pub(super) const DRAFT_NAME: &str = "protected-draft";
pub(super) const MAX_DRAFTS: usize = 64;

#[derive(Clone)]
pub(super) enum Wanted {
    Absent,
    Folder,
    /// In memory, and open for reading only. Its mode is the one that the real file is to get.
    File(Arc<File>),
    Symlink(Arc<Path>),
}

impl Wanted {
    pub(super) fn read(&self) -> std::io::Result<Entry> {
        match self {
            Self::Absent => Ok(Entry::Absent),
            Self::Folder => Ok(Entry::Folder),
            Self::File(file) => read_file(file),
            Self::Symlink(text) => Ok(Entry::Symlink(Arc::clone(text))),
        }
    }
}

#[derive(Clone)]
pub(super) struct Draft {
    /// As the rules name it.
    pub(super) path: PathBuf,
    pub(super) before: Entry,
    pub(super) wanted: Wanted,
    /// An empty file or folder is at the path meanwhile, since `chmod` and `mv` look before they act.
    pub(super) has_placeholder: bool,
    /// The thread of the git whose checkout this is part of.
    pub(super) git: Option<Pid>,
    pub(super) removal: Removal,
}

/// Why a path is removed, if it is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Removal {
    /// To follow a commit, or to be written anew.
    InPassing,
    /// The `.git` of a submodule, by a git that goes to a commit without that submodule.
    Outdated,
    /// By `rm` or `git rm`.
    OnPurpose,
    /// By `git am` or `git apply`, which remove all the files of a patch before they write any.
    ByPatch,
    /// The same, once it has turned out to need a yes. That waits for git's end, in case it is written anew.
    PutOff,
    /// The person has let git remove the submodule that it lies in.
    WithSubmodule,
}

#[derive(Default)]
pub(super) struct State {
    /// A folder comes before what is in it.
    pub(super) drafts: Vec<Draft>,
    /// After one no, nothing more is asked in this command. This is a clause that says why.
    pub(super) declined: Option<String>,
    pub(super) setback: Option<Setback>,
    /// A thread is settling what an ended command has left.
    pub(super) is_finishing: bool,
    /// The gits that have begun to store a fetch in this command.
    pub(super) receivers: Vec<Pid>,
}

pub(in crate::sandbox) struct Desk {
    state: Mutex<State>,
    /// Held while drafts are changed or settled, and so also while the person thinks.
    pub(super) turn: Mutex<()>,
    pub(super) questions: Arc<Questions>,
    pub(super) namespace: Option<Arc<Namespace>>,
    pub(in crate::sandbox::guard) ledger: Ledger,
    pub(super) remotes: Remotes,
    pub(super) project: Option<PathBuf>,
    /// The server's own files, which no answer opens.
    pub(super) own_files: Vec<PathBuf>,
}

impl Desk {
    pub(in crate::sandbox) fn new(
        permissions: &Permissions,
        questions: Arc<Questions>,
        namespace: Option<Arc<Namespace>>,
    ) -> Self {
        let own_files = permissions.own_files.iter().cloned();
        Self {
            state: Mutex::default(),
            turn: Mutex::default(),
            questions,
            namespace,
            ledger: Ledger::new(permissions),
            remotes: Remotes::new(permissions),
            project: permissions.project.as_ref().map(|it| it.root.clone()),
            own_files: own_files.chain([this_program()]).collect(),
        }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn take_turn(&self) -> MutexGuard<'_, ()> {
        self.turn.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(in crate::sandbox::guard) fn begin_command(&self) {
        let mut state = self.state();
        (state.declined, state.setback) = (None, None);
        state.receivers.clear();
        self.ledger.close();
        self.remotes.forget();
    }

    /// Whether a call that touches no protected path may have to wait, or fail.
    pub(in crate::sandbox::guard) fn is_busy(&self) -> bool {
        let state = self.state();
        !state.drafts.is_empty() || state.setback == Some(Setback::GitStopped)
    }

    pub(in crate::sandbox::guard) fn is_git_stopped(&self) -> bool {
        self.state().setback == Some(Setback::GitStopped)
    }

    /// git would go on without the file. So it can change nothing more in this command.
    pub(in crate::sandbox::guard) fn stop_git(&self) {
        self.state().setback = Some(Setback::GitStopped);
    }

    pub(in crate::sandbox::guard) fn is_own_file(&self, path: &Path) -> bool {
        (self.own_files.iter()).any(|own| path.starts_with(own) || path.starts_with(real(own)))
    }

    pub(in crate::sandbox::guard) fn has_draft(&self, path: &Path) -> bool {
        self.draft(path).is_some()
    }

    pub(in crate::sandbox::guard) fn has_due(&self, caller: Option<Pid>) -> bool {
        !self.due(caller, None).is_empty()
    }

    pub(super) fn draft(&self, path: &Path) -> Option<Draft> {
        let state = self.state();
        state.drafts.iter().find(|it| it.path == path).cloned()
    }

    /// Whether something at or below `path` is still on the disk, though the command has removed it.
    pub(super) fn has_removal(&self, path: &Path) -> bool {
        let state = self.state();
        state
            .drafts
            .iter()
            .any(|it| matches!(it.wanted, Wanted::Absent) && it.path.starts_with(path))
    }

    pub(super) fn put(&self, draft: Draft) {
        let drafts = &mut self.state().drafts;
        match drafts.iter_mut().find(|it| it.path == draft.path) {
            Some(known) => *known = draft,
            None => drafts.push(draft),
        }
    }

    pub(super) fn forget(&self, path: &Path) {
        self.state().drafts.retain(|it| it.path != path);
    }

    /// The drafts that are finished when `caller` makes a call, and that of the path `also`.
    pub(super) fn due(&self, caller: Option<Pid>, also: Option<&Path>) -> Vec<Draft> {
        let is_finished = |draft: &Draft| match (&draft.wanted, draft.git) {
            _ if Some(&*draft.path) == also => true,
            (Wanted::File(file), _) => has_writer(file) != Some(true),
            (Wanted::Absent, Some(git)) if draft.removal == Removal::PutOff => has_ended(git),
            // git replaces a file by removing it and making it again.
            (Wanted::Absent, Some(git)) => Some(git) == caller || has_ended(git),
            _ => true,
        };
        let all = self.state().drafts.clone();
        let (mut due, open): (Vec<_>, Vec<_>) = all.into_iter().partition(is_finished);
        due.retain(|it| !open.iter().any(|inner| inner.path.starts_with(&it.path)));
        due
    }
}

/// Whether a call is about a draft's own descriptor. `seen` is the path that the kernel gives that.
pub(in crate::sandbox::guard) fn is_draft(seen: &Path) -> bool {
    let name = seen.as_os_str().as_encoded_bytes().strip_prefix(b"/memfd:");
    name.is_some_and(|name| name.starts_with(DRAFT_NAME.as_bytes()))
}

pub(super) fn has_ended(thread: Pid) -> bool {
    std::fs::read_link(format!("/proc/{}/exe", thread.as_raw_pid())).is_err()
}
