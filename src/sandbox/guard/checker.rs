//! The steps of checking one call that changes a file. `files` has their order.

use std::ffi::OsString;
use std::fs::Permissions;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::sync::Arc;

use rustix::fs::{self, Access, FileType};
use rustix::io::{Errno, Result};

use super::call::{Call, LOOK_AGAIN, Reply};
use super::divert::{Case, Route};
use super::edits::wish::{Source, Wish};
use super::edits::{fetches, settle};
use super::file_arguments::{has_rename_flag, locate, read_name};
use super::file_calls::{Effect, FileCall, Name};
use super::git_files::gate::Gate;
use super::hard_links;
use super::listener::errno_of;
use super::order::Order;
use super::program::is_git;
use super::protected::{Act, Change, Objection, is_pack_index};
use super::resolve::{Target, resolve};
use super::rules::{Files, GuardRules};
use super::subject::Subject;
use crate::paths::is_below;
use crate::sandbox::refusals::Refusal;
use crate::sys::link_to;

/// The kernel puts this after the path of a name that has been removed. A file can also be called that.
const REMOVED: &[u8] = b" (deleted)";

/// Checks all of a call again after it has been held.
type CheckAgain = fn(&Arc<GuardRules>, &Call, &'static FileCall) -> Result<i64>;

pub(super) struct Checker<'a> {
    check_again: CheckAgain,
    rules: &'a Arc<GuardRules>,
    call: &'a Call,
    files: &'a mut Files,
    /// The protected path that is in the call's way. It is refused unless the person can be asked.
    objection: Option<PathBuf>,
}

impl<'a> Checker<'a> {
    pub(super) fn new(
        rules: &'a Arc<GuardRules>,
        call: &'a Call,
        files: &'a mut Files,
        check_again: CheckAgain,
    ) -> Self {
        Self {
            check_again,
            rules,
            call,
            files,
            objection: None,
        }
    }

    pub(super) fn gate(&mut self) -> Gate<'_> {
        Gate {
            rules: self.rules,
            files: self.files,
            call: self.call,
        }
    }

    pub(super) fn order(&mut self) -> &mut Order {
        &mut self.files.order
    }

    /// For a call that fails if something is at its path.
    pub(super) fn find_new(&mut self, name: Name) -> Result<Subject> {
        let (start, typed) = read_name(self.call, name)?;
        if let Some(seen) = self.files.neighbours.spell_out(self.call, start, &typed)
            && let Some(path) = self.files.protection.name_missing(&seen)
        {
            return Ok(Subject {
                file: None,
                status: None,
                seen,
                path,
                is_unlinked: false,
                name: (name, false),
            });
        }
        let subject = self.find(name, false)?;
        if subject.file.is_none() {
            self.files.neighbours.note(&subject.seen);
        }
        Ok(subject)
    }

    pub(super) fn find(&mut self, name: Name, follows: bool) -> Result<Subject> {
        let subject = self.describe(name, follows)?;
        // If it was removed in the moment after it was found, the call will lead somewhere else.
        if memchr::memmem::find(subject.seen.as_os_str().as_bytes(), REMOVED).is_some()
            && !subject.is_current(self.call)
        {
            return Err(LOOK_AGAIN);
        }
        Ok(subject)
    }

    fn describe(&mut self, name: Name, follows: bool) -> Result<Subject> {
        let target = locate(self.call, name, follows)?;
        // Lets tests play a guard that loses the processor at this point.
        #[cfg(feature = "test-hooks")]
        if std::env::var_os("MCP_WEZTERM_TEST_SLOW_LOOKUP").is_some() {
            std::thread::sleep(std::time::Duration::from_micros(20));
        }
        let (seen, path) = self.files.protection.name(&target)?;
        let Some(path) = path else {
            return Err(self.refuse(Refusal::Write(seen)));
        };
        let file = target.existing();
        let status = file.as_ref().map(fs::fstat).transpose()?;
        let text = seen.as_os_str().as_bytes();
        let is_unlinked = text.ends_with(REMOVED) && {
            let named = resolve(self.call, libc::AT_FDCWD, text, false);
            status.is_some_and(|status| !has_inode(named, status.st_ino))
        };
        Ok(Subject {
            is_unlinked,
            name: (name, follows),
            file,
            status,
            seen,
            path,
        })
    }

    /// A rename, or a new hard link.
    pub(super) fn check_pair(
        &mut self,
        effect: Effect,
        from: &Subject,
        to: &Subject,
    ) -> Result<()> {
        let kind = from.kind().ok_or(Errno::NOENT)?;
        if effect == Effect::Link {
            self.protect(Act::Link, from)?;
            self.protect(Act::MoveHere(&from.path, kind), to)?;
            if !is_pack_index(&from.path) && !is_pack_index(&to.path) {
                (self.files.hard_links).link(&from.metadata()?, from.is_unlinked);
            }
            return Ok(());
        }
        self.protect(Act::MoveAway, from)?;
        self.protect(Act::MoveHere(&from.path, kind), to)?;
        match to
            .kind()
            .filter(|_| has_rename_flag(self.call, libc::RENAME_EXCHANGE))
        {
            Some(kind) => self.protect(Act::MoveHere(&to.path, kind), from),
            None => Ok(()),
        }
    }

    pub(super) fn protect(&mut self, act: Act<'_>, subject: &Subject) -> Result<()> {
        let (rules, call) = (self.rules, self.call);
        let change = Change {
            act,
            path: &subject.path,
            kind: subject.kind(),
            is_by_git: &|| is_git(rules, call),
            link_text: &|| Some(OsString::from_vec(call.read_path(call.arguments[0]).ok()?).into()),
        };
        match self.files.protection.check(&rules.restrictions(), &change) {
            Ok(()) => Ok(()),
            Err(Objection::Moot(errno)) => Err(errno),
            Err(Objection::Refused(Refusal::Protected(path))) => {
                self.objection = Some(path);
                Err(Errno::ACCESS)
            }
            Err(Objection::Refused(refusal)) => Err(self.refuse(refusal)),
        }
    }

    /// Takes a call that the rules have `judged` to the drafts, if it concerns those or has to wait for
    /// them. None if it can go on. `from` is what a rename or link brings to `subject`.
    pub(super) fn divert(
        &mut self,
        shape: &'static FileCall,
        judged: Result<()>,
        open_flags: Option<i32>,
        from: Option<&Subject>,
        subject: &Subject,
    ) -> Result<Option<Reply>> {
        let (rules, call, objection) = (self.rules, self.call, self.objection.take());
        if objection.is_some() || rules.desk.is_busy() {
            let wish = match from {
                Some(from) if shape.effect == Effect::Rename => self.receiving(from),
                Some(_) => None,
                None => Wish::of(call, shape, open_flags),
            };
            let case = Case {
                rules,
                call,
                effect: shape.effect,
                subject,
                objection,
                protection: &self.files.protection,
            };
            match case.route(from, wish, judged)? {
                Route::Usual => {}
                Route::Draft(reply) => return Ok(Some(reply)),
                Route::Wait => {
                    let (rules, check_again) = (Arc::clone(rules), self.check_again);
                    return Ok(Some(Reply::Later(Box::new(move |call| {
                        settle::before_call(&rules, call)?;
                        check_again(&rules, call, shape)
                    }))));
                }
            }
        }
        judged?;
        if shape.effect == Effect::Open
            && let Some(repository) = fetches::begins(rules, call, &subject.path)
        {
            let (rules, check_again) = (Arc::clone(rules), self.check_again);
            return Ok(Some(Reply::Later(Box::new(move |call| {
                fetches::note_tips(&rules, call.thread, &repository);
                check_again(&rules, call, shape)
            }))));
        }
        let case = Case {
            rules,
            call,
            effect: shape.effect,
            subject,
            objection: None,
            protection: &self.files.protection,
        };
        case.note_objects(from).map(|()| None)
    }

    /// What a rename of `from` wants of a protected path. None unless the command may read and remove `from`.
    fn receiving(&mut self, from: &Subject) -> Option<Wish> {
        let is_plain = matches!(from.kind(), Some(FileType::RegularFile | FileType::Symlink))
            && !has_rename_flag(self.call, !libc::RENAME_NOREPLACE);
        let folder = match self.rules.desk.has_draft(&from.path) {
            _ if !is_plain => return None,
            true => None,
            false => {
                let is_free = self.protect(Act::MoveAway, from).is_ok();
                self.objection = None;
                let is_own = is_below(&from.path, &self.rules.writable)
                    && !is_below(&from.path, &self.rules.restrictions().hidden);
                Some(from.folder(self.call).filter(|_| is_free && is_own)?)
            }
        };
        Some(Wish::Receive {
            from: Source {
                path: from.path.clone(),
                folder,
            },
            replaces: !has_rename_flag(self.call, libc::RENAME_NOREPLACE),
        })
    }

    /// Whether a writable file of a workspace may have a name that the command cannot write.
    pub(super) fn has_names_outside(&mut self, subject: &Subject) -> Result<bool> {
        let has_others = |names: u64| names > (!subject.is_unlinked).into();
        if subject.kind() != Some(FileType::RegularFile)
            || !(subject.status).is_some_and(|it| has_others(it.st_nlink as _))
            || !(subject.path.parent()).is_some_and(|folder| is_below(folder, &self.rules.writable))
        {
            return Ok(false);
        }
        let (file, restrictions) = (subject.metadata()?, self.rules.restrictions());
        // Undo has had a name for it until now, if a removal has failed.
        if !has_others(file.nlink()) {
            return Ok(false);
        }
        let Files {
            protection,
            hard_links,
            ..
        } = &mut *self.files;
        if !hard_links.is_private(&file) {
            let Some((project, is_protected)) = protection.project_on_disk(&restrictions) else {
                return Ok(false);
            };
            hard_links.count(&project, is_protected);
        }
        Ok(!hard_links.is_private(&file))
    }

    /// Gives the name a copy of the file, so that the call changes only that. It is then checked anew.
    pub(super) fn separate(
        &self,
        subject: &Subject,
        effect: Effect,
        mode: Option<u32>,
    ) -> Result<Reply> {
        let refuse = || self.refuse(Refusal::HardLink(subject.seen.clone()));
        let (Some(file), Some(last)) = (&subject.file, subject.seen.file_name()) else {
            return Err(refuse());
        };
        // No copy is made for a call that will fail anyway.
        if effect == Effect::Open {
            fs::access(link_to(file), Access::WRITE_OK)?;
        }
        let is_hidden = self.rules.restrictions().move_would_expose(&subject.path);
        if is_hidden || subject.is_unlinked {
            return Err(refuse());
        }
        let folder = subject.folder(self.call).ok_or_else(refuse)?;
        let copy = hard_links::separate(file, &folder, last.as_ref()).map_err(|_| refuse())?;
        let own = copy.metadata().map_err(errno_of)?;
        if has_inode(locate(self.call, subject.name.0, true), own.ino()) {
            return Err(LOOK_AGAIN);
        }
        // The call names a descriptor, which stays with the original.
        let mode = Permissions::from_mode(mode.ok_or_else(refuse)?);
        copy.set_permissions(mode).map_err(errno_of)?;
        Ok(Reply::Done(0))
    }

    pub(super) fn refuse(&self, refusal: Refusal) -> Errno {
        self.rules.refusals.add(refusal);
        Errno::ACCESS
    }
}

fn has_inode(found: Result<Target>, inode: u64) -> bool {
    let Ok(Target::Existing(file)) = found else {
        return false;
    };
    fs::fstat(file).is_ok_and(|status| status.st_ino == inode)
}
