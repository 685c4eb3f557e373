//! Finds the calls that could change what git reads as its configuration. Each method returns the
//! result of a call that the keeper has carried out, or None for one that goes its usual way.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, FileType, Mode};
use rustix::io::Errno;

use super::gate::{Gate, Named, Stop};
use crate::paths::Compare;
use crate::sandbox::git_control::{Role, SIGNS, has_ref};
use crate::sandbox::git_question::Occasion;
use crate::sandbox::guard::file_calls::{Effect, mode_argument};
use crate::sandbox::guard::program::is_git;
use crate::sys::link_to;
use crate::undo::Operation;

const MAX_NEW_BRANCHES: usize = 1024;
const OWNER_EXECUTES: u32 = 0o100;

pub(in crate::sandbox::guard) type Outcome = Result<Option<i64>, Stop>;

impl Gate<'_> {
    /// Whether a rename to `path` is judged by its content, in place of its name.
    pub(in crate::sandbox::guard) fn takes_over(&self, from: Named<'_>, to: Named<'_>) -> bool {
        from.kind == Some(FileType::RegularFile) && self.role(to.path) == Some(Role::Config)
    }

    /// For a call with one path, before the rules for protected paths have seen it.
    pub(in crate::sandbox::guard) fn before_rules(
        &mut self,
        effect: Effect,
        file: Named<'_>,
        is_by_git: &dyn Fn() -> bool,
    ) -> Outcome {
        if effect == Effect::Remove {
            self.note_departure(file, false)?;
            return self.remove_from_worktree(file, is_by_git);
        }
        let Some(index) = mode_argument(self.call.number) else {
            return Ok(None);
        };
        if file.kind != Some(FileType::RegularFile) || self.role(file.path) != Some(Role::Config) {
            return Ok(None);
        }
        // `git init` turns this bit on and off, to learn whether the file system keeps it.
        let (mode, own) = (
            self.call.arguments[index] as u32,
            self.place(file.path)?.look()?,
        );
        if (own.metadata()?.permissions().mode() ^ mode) & 0o7777 != OWNER_EXECUTES || !is_by_git()
        {
            return Ok(None);
        }
        self.record(Operation::SetMode(file.path))?;
        fs::chmod(link_to(&OwnedFd::from(own)), Mode::from_raw_mode(mode))?;
        Ok(Some(0))
    }

    /// For a call with one path that those rules allow.
    pub(in crate::sandbox::guard) fn after_rules(
        &mut self,
        effect: Effect,
        file: Named<'_>,
        open_flags: Option<i32>,
    ) -> Outcome {
        let path = file.path;
        if matches!(effect, Effect::Remove | Effect::Label)
            || file.kind == Some(FileType::Directory)
        {
            return Ok(None);
        }
        if effect != Effect::MakeFolder {
            self.check_old_remote(path)?;
        }
        if file.kind.is_none() {
            self.check_sign(path)?;
        }
        let is_judged = self.role(path).is_some() || self.is_index(path);
        let templates = match effect {
            Effect::Open => self.templates_of(path),
            _ => Vec::new(),
        };
        match (effect, is_judged || !templates.is_empty()) {
            (Effect::Open, true) => {
                let flags = open_flags.unwrap_or(libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC);
                return self.open_draft(file, flags, templates).map(Some);
            }
            (Effect::Alter, true) if self.call.number == libc::SYS_truncate => {
                return Err(self.refuse(path, "it can only be written anew"));
            }
            (Effect::Plant | Effect::MakeSymlink, true) => {
                return Err(self.refuse(path, "it has to be a plain file"));
            }
            (Effect::MakeSymlink, false) if self.watches(path) => {
                let target = self.call.read_path(self.call.arguments[0])?;
                self.check_symlink(path, OsStr::from_bytes(&target).as_ref())?;
            }
            _ => {}
        }
        Ok(None)
    }

    /// The templates that git may be copying to `path`. The rules have let that pass by its name.
    fn templates_of(&self, path: &Path) -> Vec<PathBuf> {
        match path.mentions("hooks") {
            true => (self.files.protection).hook_templates(&self.rules.restrictions(), path),
            false => Vec::new(),
        }
    }

    /// `file` is about to be removed, or to be renamed with all that is in it.
    fn note_departure(&self, file: Named<'_>, is_renamed: bool) -> Result<(), Stop> {
        let path = file.path;
        let with_content = is_renamed && file.kind == Some(FileType::Directory);
        let matters = with_content
            || Role::by_name(path).is_some()
            || SIGNS.iter().any(|sign| path.is_named(sign));
        match matters && file.kind.is_some() && self.watches(path) {
            true => self.inspect(path, |it| it.departure(&self.on_disk(path), with_content)),
            false => Ok(()),
        }
    }

    /// For a rename or a hard link. `flags` are those of `renameat2`.
    pub(in crate::sandbox::guard) fn pair(
        &mut self,
        effect: Effect,
        (from, to): (Named<'_>, Named<'_>),
        flags: u32,
    ) -> Outcome {
        let (is_link, swaps) = (effect == Effect::Link, flags & libc::RENAME_EXCHANGE != 0);
        // `mv` tries this first, also for a folder that it is to move something into.
        if to.kind.is_some() && (is_link || flags & libc::RENAME_NOREPLACE != 0) {
            return Err(Errno::EXIST.into());
        }
        if is_link && (self.role(from.path).is_some() || self.is_index(from.path)) {
            return Err(self.refuse(from.path, "it could be written by its other name"));
        }
        if !is_link {
            self.note_departure(from, true)?;
        }
        if swaps {
            self.note_departure(to, true)?;
        }
        for (from, to) in [(from, to), (to, from)]
            .into_iter()
            .take(1 + usize::from(swaps))
        {
            if !self.watches(to.path) {
                continue;
            }
            self.check_old_remote(to.path)?;
            if to.kind.is_none() {
                self.check_sign(to.path)?;
            }
            match (from.kind, self.role(to.path)) {
                (Some(FileType::Directory), _) => {
                    self.anchor_submodules(from.path, to.path)?;
                    let (now, path) = (from.link()?, self.on_disk(to.path));
                    let found = self.inspect(to.path, |it| it.moved_folder(&now, &path))?;
                    self.settle_all(Occasion::Arrival, found)?;
                    if flags == 0 && !is_link && self.is_absorbed(from.path, to.path) {
                        return self.move_folder(from.path, to.path, &now).map(|()| Some(0));
                    }
                }
                (Some(FileType::RegularFile), Some(_)) if !swaps => {
                    return self.copy_over(from, to, !is_link).map(|()| Some(0));
                }
                (Some(FileType::RegularFile), None) if self.is_index(to.path) && !is_link => {
                    self.check_renamed_index(from, to.path)?;
                }
                (_, role) if role.is_some() || self.is_index(to.path) => {
                    return Err(self.refuse(to.path, "it has to be a plain file"));
                }
                (Some(FileType::Symlink), None) => {
                    if let Some(link) = from.file {
                        let target = fs::readlinkat(link, "", Vec::new())?;
                        self.check_symlink(to.path, OsStr::from_bytes(target.as_bytes()).as_ref())?;
                    }
                }
                (Some(FileType::RegularFile), None) => self.note_branch(to),
                _ => {}
            }
        }
        Ok(None)
    }

    /// Whether git moves a nested repository's git folder to where submodules have theirs.
    fn is_absorbed(&self, from: &Path, to: &Path) -> bool {
        from.ends_with(".git")
            && self.watches(from)
            && (self.rules.restrictions().git.iter()).any(|git| git.is_among_submodules(to))
            && is_git(self.rules, self.call)
    }

    /// The project's `.git` is a mount of its own, into which a command can rename nothing.
    fn move_folder(&self, from: &Path, to: &Path, folder: &Path) -> Result<(), Stop> {
        let (source, destination) = (self.place(from)?, self.place(to)?);
        self.record(Operation::Rename {
            from: Some(from),
            to: Some(to),
            folder: Some(folder),
            swaps: false,
        })?;
        Ok(source.rename(&destination)?)
    }

    /// git mends a submodule's `.git` only after it has moved it, and may be ended before that. So the
    /// file first gets an absolute path, which holds in both places.
    fn anchor_submodules(&self, from: &Path, to: &Path) -> Result<(), Stop> {
        // The rules let no other program move a submodule.
        if !self.watches(from) || !is_git(self.rules, self.call) {
            return Ok(());
        }
        let (now, later) = (self.on_disk(from), self.on_disk(to));
        for (file, own) in self.inspect(to, |it| it.straying_submodules(&now, &later))? {
            let path = self.files.protection.named(&file).ok_or(Errno::ACCESS)?;
            let content = [b"gitdir: ", own.as_os_str().as_bytes(), b"\n"].concat();
            self.write(&path, &self.place(&path)?, &content)?;
        }
        Ok(())
    }

    /// git keeps its lock, which is `from`, until the new content is in place.
    fn copy_over(&mut self, from: Named<'_>, to: Named<'_>, removes: bool) -> Result<(), Stop> {
        // Programs then copy it themselves, with their own rights.
        if from.path.parent() != to.path.parent() || !self.watches(from.path) {
            return Err(Errno::XDEV.into());
        }
        if from.path == to.path {
            return Ok(());
        }
        let source = self.place(from.path)?;
        let content = self.inspect(to.path, |_| source.content())?;
        self.replace(to.path, &content, to.kind.is_none())?;
        if removes {
            self.record(Operation::Remove(from.path))?;
            source.remove(AtFlags::empty())?;
        }
        Ok(())
    }

    fn check_symlink(&mut self, path: &Path, target: &Path) -> Result<(), Stop> {
        let on_disk = self.on_disk(path);
        let concerns = self.inspect(path, |it| it.symlink(&on_disk, target))?;
        self.settle(Occasion::Arrival, &on_disk, &concerns)
    }

    /// Something new at `path` may turn its folder into a git folder.
    fn check_sign(&mut self, path: &Path) -> Result<(), Stop> {
        if path.is_named("commondir") && self.watches(path) {
            return self.check_folder_of(path);
        }
        if !SIGNS.iter().any(|sign| path.is_named(sign)) || !self.watches(path) {
            return Ok(());
        }
        let config = path.with_file_name("config");
        let on_disk = self.on_disk(&config);
        let will_have = |sign: &&str| {
            path.is_named(sign) || on_disk.with_file_name(sign).symlink_metadata().is_ok()
        };
        if self.role(&config).is_some() || !SIGNS.iter().all(will_have) {
            return Ok(());
        }
        self.check_folder_of(path)?;
        let concerns = self.inspect(&config, |it| it.arrival(&on_disk, &on_disk))?;
        self.settle(Occasion::Arrival, &on_disk, &concerns)
    }

    fn note_branch(&mut self, to: Named<'_>) {
        let heads = || to.path.ancestors().find(|it| it.ends_with("refs/heads"));
        let common = to.kind.is_none().then(heads).flatten();
        if let Some(common) = common.and_then(|it| it.ancestors().nth(2))
            && let Ok(name) = to.path.strip_prefix(common)
            && self.files.git.new_branches.len() < MAX_NEW_BRANCHES
            && !has_ref(&self.on_disk(common), name)
        {
            let made = self.on_disk(to.path);
            self.files.git.new_branches.push(made);
        }
    }
}
