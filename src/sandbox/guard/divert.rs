//! Decides which calls go to the drafts of protected files, and which the ledger of objects has to hear of.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::FileType;
use rustix::io::{Errno, Result};

use super::call::{Call, Reply};
use super::edits::arrival::Arrival;
use super::edits::calls::act_out;
use super::edits::desk::is_draft;
use super::edits::moving::act_out_move;
use super::edits::wish::Wish;
use super::file_arguments::rename_flags;
use super::file_calls::Effect;
use super::listener::errno_of;
use super::program::{adds_worktree, is_git};
use super::protected::{Area, Protection};
use super::rules::GuardRules;
use super::subject::Subject;
use crate::paths::Compare;
use crate::sandbox::refusals::Refusal;
use crate::sys::link_to;
use crate::sys::processes::arguments;

pub(super) enum Route {
    /// The rules' verdict stands.
    Usual,
    Draft(Reply),
    /// Finished drafts are settled first, and then the call is checked again.
    Wait,
}

/// A call that changes `subject`.
pub(super) struct Case<'a> {
    pub(super) rules: &'a Arc<GuardRules>,
    pub(super) call: &'a Call,
    pub(super) protection: &'a Protection,
    pub(super) effect: Effect,
    pub(super) subject: &'a Subject,
    /// The protected path that is in its way.
    pub(super) objection: Option<PathBuf>,
}

impl Case<'_> {
    /// `from` is what a rename or link brings to the subject.
    pub(super) fn route(
        self,
        from: Option<&Subject>,
        wish: Option<Wish>,
        judged: Result<()>,
    ) -> Result<Route> {
        let (desk, path) = (&self.rules.desk, self.subject.path.clone());
        let is_git = is_git(self.rules, self.call);
        let is_lock = path.extension().is_some_and(|it| it == "lock");
        if is_git
            && desk.is_git_stopped()
            && self.protection.covers(&path)
            && !(is_lock && self.effect == Effect::Remove)
        {
            return Err(Errno::ACCESS);
        }
        if let Some((from, objection)) = from.zip(self.objection.as_ref())
            && is_git
            && self.is_git_mv(from)
        {
            let (rules, from, objection) =
                (Arc::clone(self.rules), from.path.clone(), objection.clone());
            let act = move |call: &Call| act_out_move(&rules, call, (&from, &path), objection);
            return Ok(Route::Draft(Reply::Later(Box::new(act))));
        }
        if let Some(protected) = &self.objection
            && (self.effect == Effect::MakeFolder || path.ends_with(".git"))
            && adds_worktree(self.rules, self.call)
        {
            self.rules.refusals.add(Refusal::Other {
                what: format!(
                    "a worktree at or below {}, which is protected (PROTECTED_PATHS)",
                    protected.display()
                ),
                way: "add it in another folder of the project, such as `.worktrees/NAME`".into(),
            });
            desk.stop_git();
            return Err(Errno::ACCESS);
        }
        let has_draft = desk.has_draft(&path);
        let restrictions = self.rules.restrictions();
        let area_of = |path: &Path| self.protection.area(&restrictions, path);
        let area = (judged.is_err() || has_draft)
            .then(|| area_of(&path))
            .flatten();
        let is_open = match area {
            Some(Area::Tree) => true,
            Some(Area::Hooks) if self.effect == Effect::MakeSymlink => false,
            Some(Area::Hooks) => {
                !is_git
                    || !self
                        .protection
                        .hook_templates(&restrictions, &path)
                        .is_empty()
            }
            // git also writes it again as it is, whenever it updates the submodule along with the project.
            Some(Area::SubmoduleLink) => {
                is_git && matches!(self.effect, Effect::Remove | Effect::Open)
            }
            _ => false,
        };
        let is_editable = is_open && !self.subject.is_unlinked && !desk.is_own_file(&path);
        // git has no way on if one of these fails, and yet does not stop.
        let is_checkout = is_git
            && !is_lock
            && (matches!(area, Some(Area::Tree | Area::ClosedTree))
                || (is_open && area == Some(Area::SubmoduleLink)))
            && matches!(
                self.effect,
                Effect::Open | Effect::Remove | Effect::MakeFolder | Effect::MakeSymlink
            );
        if let Some(wish) = wish.filter(|_| is_editable && (self.objection.is_some() || has_draft))
        {
            let rules = Arc::clone(self.rules);
            let act = move |call: &Call| act_out(&rules, call, &path, wish, is_checkout);
            return Ok(Route::Draft(Reply::Later(Box::new(act))));
        }
        let is_about_drafts = is_editable || is_draft(&self.subject.seen);
        if !is_about_drafts && desk.has_due(Some(self.call.thread)) {
            return Ok(Route::Wait);
        }
        if let Some(protected) = self.objection {
            self.rules.refusals.add(Refusal::Protected(protected));
            // git tries to remove each folder that it has taken a file from.
            if is_checkout && self.subject.kind() != Some(FileType::Directory) {
                desk.stop_git();
            }
        }
        Ok(Route::Usual)
    }

    /// git also renames each lock file that it has written.
    fn is_git_mv(&self, from: &Subject) -> bool {
        self.effect == Effect::Rename
            && rename_flags(self.call) == 0
            && from.path != self.subject.path.with_added_extension("lock")
            && arguments(self.call.thread).iter().any(|word| word == "mv")
    }

    /// Tells the ledger what the call brings into a repository. For any other path it only compares names.
    pub(super) fn note_objects(&self, from: Option<&Subject>) -> Result<()> {
        let swaps = self.call.number == libc::SYS_renameat2
            && self.call.int(4).cast_unsigned() & libc::RENAME_EXCHANGE != 0;
        let brought = |from: &Subject| match (&from.file, from.kind()) {
            (Some(file), Some(FileType::RegularFile)) => Arrival::File(link_to(file).into()),
            _ => Arrival::Other,
        };
        match (self.effect, from) {
            (_, Some(from)) if swaps => (self.note(from, || brought(self.subject)))
                .and_then(|()| self.note(self.subject, || brought(from))),
            (_, Some(from)) => self.note(self.subject, || brought(from)),
            (Effect::Open | Effect::Plant, _) => self.note(self.subject, || Arrival::Written),
            (Effect::MakeSymlink, _) => self.note(self.subject, || Arrival::Other),
            _ => Ok(()),
        }
    }

    fn note(&self, subject: &Subject, arrival: impl FnOnce() -> Arrival) -> Result<()> {
        let path = &subject.path;
        if !path.mentions("/objects") {
            return Ok(());
        }
        let restrictions = self.rules.restrictions();
        let own = restrictions.git.iter().map(|git| git.common.clone());
        let others = restrictions.name_roots.iter().map(|root| root.join(".git"));
        let Some((inside, repository)) = own.chain(others).find_map(|repository| {
            Some((
                path.strip_prefix(repository.join("objects")).ok()?,
                repository,
            ))
        }) else {
            return Ok(());
        };
        let (ledger, repository) = (
            &self.rules.desk.ledger,
            self.protection.on_disk(&repository),
        );
        ledger
            .note(&repository, inside, &arrival())
            .map_err(|cause| {
                self.rules.refusals.add(Refusal::Other {
                    what: format!(
                        "a new git object, since its origin could not be noted ({cause})"
                    ),
                    way: "have the person make room in the server's state folder".into(),
                });
                errno_of(cause)
            })
    }
}
