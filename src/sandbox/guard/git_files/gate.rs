//! Turns a judgement of one of git's files into a question, a refusal or a write.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

use crate::git::Concern;
use crate::paths::is_below;
use crate::sandbox::git_arrivals::Findings;
use crate::sandbox::git_control::{Branches, Inspector, Role};
use crate::sandbox::git_indexes::has_index_name;
use crate::sandbox::git_question::{GitChange, Occasion};
use crate::sandbox::git_reading::{MAX_CONTROL_BYTES, MAX_INDEX_BYTES, read_up_to};
use crate::sandbox::guard::call::Call;
use crate::sandbox::guard::edits::fetches::note_remotes;
use crate::sandbox::guard::listener::errno_of;
use crate::sandbox::guard::rules::{Files, GuardRules};
use crate::sandbox::guard::subject::Subject;
use crate::sandbox::links::open_resolved;
use crate::sandbox::refusals::Refusal;
use crate::sandbox::want::Want;
use crate::sys::link_to;
use crate::undo::Operation;

const NEW_FILE_MODE: Mode = Mode::from_raw_mode(0o666);

/// Why a call does not go on now.
pub(in crate::sandbox::guard) enum Stop {
    Fail(Errno),
    Ask(Want),
}

impl From<Errno> for Stop {
    fn from(errno: Errno) -> Self {
        Self::Fail(errno)
    }
}

impl From<io::Error> for Stop {
    fn from(cause: io::Error) -> Self {
        Self::Fail(errno_of(cause))
    }
}

/// A file that a call names.
#[derive(Clone, Copy)]
pub(in crate::sandbox::guard) struct Named<'a> {
    pub(in crate::sandbox::guard) file: Option<&'a OwnedFd>,
    /// As the rules name it.
    pub(in crate::sandbox::guard) path: &'a Path,
    pub(in crate::sandbox::guard) kind: Option<FileType>,
}

impl Subject {
    pub(in crate::sandbox::guard) fn named(&self) -> Named<'_> {
        Named {
            file: self.file.as_ref(),
            path: &self.path,
            kind: self.kind(),
        }
    }
}

impl Named<'_> {
    /// A path by which the keeper reaches this very file.
    pub(super) fn link(&self) -> Result<PathBuf, Errno> {
        Ok(link_to(self.file.ok_or(Errno::NOENT)?).into())
    }
}

pub(in crate::sandbox::guard) struct Gate<'a> {
    pub(in crate::sandbox::guard) rules: &'a GuardRules,
    pub(in crate::sandbox::guard) files: &'a mut Files,
    pub(in crate::sandbox::guard) call: &'a Call,
}

impl Gate<'_> {
    /// Whether git's files are judged at `path`. Where the command cannot write, the kernel refuses.
    pub(super) fn watches(&self, path: &Path) -> bool {
        let rules = self.rules.restrictions();
        rules.git.as_ref().is_some_and(|git| git.watches(path))
            && is_below(path, &self.files.git.write)
    }

    pub(super) fn on_disk(&self, path: &Path) -> PathBuf {
        self.files.protection.on_disk(path)
    }

    pub(super) fn role(&self, path: &Path) -> Option<Role> {
        Role::by_name(path).filter(|_| self.watches(path))?;
        Role::of(path, &self.on_disk(path.parent()?))
    }

    /// `work` gets paths on the disk. If it fails, so does the call, with a note about `path`.
    pub(super) fn inspect<T>(
        &self,
        path: &Path,
        work: impl FnOnce(&Inspector) -> io::Result<T>,
    ) -> Result<T, Stop> {
        let git = self.rules.restrictions().git.clone().ok_or(Errno::ACCESS)?;
        let state = &self.files.git;
        let inspector = Inspector {
            former: Some(state.former.clone()),
            ..Inspector::new(&git, &state.write, &state.home, |it| self.on_disk(it))
        };
        work(&inspector).map_err(|cause| self.refuse(path, &cause.to_string()))
    }

    pub(super) fn refuse(&self, path: &Path, why: &str) -> Stop {
        self.rules.refusals.add(Refusal::GitConfig {
            what: format!(
                "a change to {}, which is protected as git's configuration ({why})",
                path.display()
            ),
            way: String::new(),
        });
        Errno::ACCESS.into()
    }

    /// Passes if there is no concern, or the person has said yes to exactly these.
    pub(super) fn settle(
        &mut self,
        occasion: Occasion,
        path: &Path,
        concerns: &[Concern],
    ) -> Result<(), Stop> {
        if concerns.is_empty() {
            return Ok(());
        }
        let change = GitChange::new(occasion, path, concerns);
        if !change.can_be_shown() {
            return Err(self.refuse(path, "too much changes for one question"));
        }
        let want = Want::GitConfig(change);
        if !self.rules.questions.has_yes(&want) {
            return Err(Stop::Ask(want));
        }
        // The new settings may name hooks or includes, which are protected from now on.
        self.files.protection.forget_survey();
        Ok(())
    }

    pub(super) fn settle_all(&mut self, occasion: Occasion, found: Findings) -> Result<(), Stop> {
        (found.iter()).try_for_each(|(path, concerns)| self.settle(occasion, path, concerns))
    }

    /// Judges `new` as the content of `path`, and writes it there. `is_new`: nobody has used that file yet.
    pub(super) fn replace(&mut self, path: &Path, new: &[u8], is_new: bool) -> Result<(), Stop> {
        let (place, on_disk) = (self.place(path)?, self.on_disk(path));
        let concerns = self.inspect(path, |inspector| {
            let old = place.content()?;
            if Role::by_name(path) == Some(Role::Pointer) && !old.is_empty() && old != new {
                inspector.departure(&on_disk, false)?;
            }
            match is_new && old.is_empty() && path.ends_with("config") {
                true => inspector.whole(&on_disk, new),
                false => inspector.change(
                    &on_disk,
                    (&old, new),
                    Branches::Made(&self.files.git.new_branches),
                ),
            }
        })?;
        self.settle(Occasion::Change, &on_disk, &concerns)?;
        if let Some(repository) = path.parent().filter(|it| self.is_a_projects(it))
            && path.ends_with("config")
        {
            let (ledger, repository) = (&self.rules.desk.ledger, self.on_disk(repository));
            self.inspect(path, |_| {
                note_remotes(ledger, &repository, (&place.content()?, new))
            })?;
        }
        self.write(path, &place, new)
    }

    /// Whether it is the repository of this project, or of another that the command can write.
    fn is_a_projects(&self, repository: &Path) -> bool {
        (self.rules.restrictions().git.iter()).any(|git| {
            git.common == repository || git.others.iter().any(|it| it.join(".git") == repository)
        })
    }

    pub(super) fn write(&self, path: &Path, place: &Place, content: &[u8]) -> Result<(), Stop> {
        let exists = place.look().is_ok();
        if exists && place.content()? == content {
            return Ok(());
        }
        self.record(if exists {
            Operation::Write(path)
        } else {
            Operation::Make(path)
        })?;
        Ok(place.write(content)?)
    }

    pub(super) fn record(&self, operation: Operation<'_>) -> Result<(), Stop> {
        let recording = self.files.recording.as_ref();
        let recorded = recording.map_or(Ok(Ok(())), |it| it.record(self.call, operation, &[]))?;
        recorded.map_err(|file| Stop::Ask(Want::Unsaved(file)))
    }

    /// `path` as the keeper reaches it, past any read-only mount.
    pub(super) fn place(&self, path: &Path) -> Result<Place, Stop> {
        if is_below(path, &self.rules.restrictions().hidden) {
            return Err(self.refuse(path, "it is hidden"));
        }
        let on_disk = self.on_disk(path);
        let (folder, name) = on_disk
            .parent()
            .zip(on_disk.file_name())
            .ok_or(Errno::INVAL)?;
        Ok(Place {
            folder: open_resolved(folder)?,
            name: name.into(),
        })
    }
}

/// A name in a folder that is held open. No symlink is followed.
pub(super) struct Place {
    folder: OwnedFd,
    name: PathBuf,
}

impl Place {
    fn open(&self, flags: OFlags) -> io::Result<File> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC | OFlags::NONBLOCK;
        let file = File::from(fs::openat(&self.folder, &self.name, flags, NEW_FILE_MODE)?);
        match file.metadata()?.is_file() {
            true => Ok(file),
            false => Err(Errno::ACCESS.into()),
        }
    }

    /// The file, if it is a regular one, opened neither for reading nor for writing.
    pub(super) fn look(&self) -> io::Result<File> {
        self.open(OFlags::PATH)
    }

    /// Empty if nothing is there.
    pub(super) fn content(&self) -> io::Result<Vec<u8>> {
        match self.look() {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            file => read_up_to(link_to(&OwnedFd::from(file?)).as_ref(), self.max_bytes()),
        }
    }

    pub(super) fn max_bytes(&self) -> u64 {
        match has_index_name(&self.name) {
            true => MAX_INDEX_BYTES,
            false => MAX_CONTROL_BYTES,
        }
    }

    pub(super) fn remove(&self, flags: AtFlags) -> Result<(), Errno> {
        fs::unlinkat(&self.folder, &self.name, flags)
    }

    pub(super) fn rename(&self, to: &Self) -> Result<(), Errno> {
        fs::renameat(&self.folder, &self.name, &to.folder, &to.name)
    }

    /// The file stays the same one, since replacing it would take its mount out of every sandbox.
    fn write(&self, content: &[u8]) -> io::Result<()> {
        let mut file = self.open(OFlags::WRONLY | OFlags::CREATE)?;
        let found = file.metadata()?;
        if found.nlink() > 1 {
            self.remove(AtFlags::empty())?;
            file = self.open(OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?;
            file.set_permissions(found.permissions())?;
        }
        // Blank lines mean nothing to git. They take the room first, so that a full disk leaves the old
        // settings whole, and they cover the old end, so that no reader sees it after the new settings.
        let (old, new) = (file.metadata()?.len(), content.len() as u64);
        let blank = |bytes: u64| vec![b'\n'; bytes as usize];
        if old > 0 {
            file.write_all_at(&blank(new.saturating_sub(old)), old)?;
        }
        file.write_all_at(&[content, &blank(old.saturating_sub(new))].concat(), 0)?;
        file.set_len(new)
    }
}
