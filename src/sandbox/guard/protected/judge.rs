//! The rules for a change to one path.

use std::collections::VecDeque;

use std::path::{Path, PathBuf};

use rustix::fs::FileType;
use rustix::io::Errno;

use super::change::{Act, Change, Objection};
use super::places::Whereabouts;
use super::repositories::Repositories;
use super::scope::{Scope, is_build_output};
use super::survey::Survey;
use crate::permissions::{Hold, Position};
use crate::sandbox::refusals::Refusal;
use crate::sandbox::restrictions::Restrictions;

/// Why a path is protected.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reason {
    Name,
    Hook,
    Submodule,
    Place,
}

/// What the current command has done to nested repositories.
#[derive(Default)]
pub(super) struct Recent {
    /// The folders in which git has begun one. git may make its own files there.
    pub(super) begun: VecDeque<PathBuf>,
    /// The folders whose `.git` has been removed. The rest of them may be removed too.
    pub(super) dismantled: VecDeque<PathBuf>,
}

#[derive(Clone, Copy)]
pub(super) struct Judge<'a> {
    pub(super) scope: &'a Scope,
    pub(super) recent: &'a Recent,
    pub(super) rules: &'a Restrictions,
    pub(super) survey: &'a Survey,
    pub(super) disk: &'a dyn Fn() -> Whereabouts,
}

impl Judge<'_> {
    pub(super) fn check(&self, change: &Change<'_>) -> Result<(), Objection> {
        let Change {
            act, path, kind, ..
        } = *change;
        let refuse = |path: &Path| Err(Objection::Refused(Refusal::Protected(path.into())));
        let at = self.survey.find(path);
        if let Some(reason) = self.reason(path, &at) {
            return match (act, kind) {
                (Act::MakeFolder, Some(_)) => Err(Objection::Moot(Errno::EXIST)),
                (Act::Remove | Act::Alter | Act::Close, None) => Err(Objection::Moot(Errno::NOENT)),
                (Act::Remove, _) if self.may_remove(path, reason) => Ok(()),
                _ if self.is_set_up_by_git(change, reason) => Ok(()),
                _ if self.repositories().is_some_and(|all| {
                    all.is_made_by_init(change, || self.copies_template(change))
                }) =>
                {
                    Ok(())
                }
                _ => refuse(path),
            };
        }
        // What takes the place of a folder above a protected path decides what is found there.
        let is_folder = kind == Some(FileType::Directory);
        let replaces_folder = match act {
            Act::MoveAway | Act::MoveHere(..) => true,
            Act::Write | Act::MakeSymlink | Act::Link => !is_folder,
            Act::Remove => !is_folder && kind.is_some(),
            Act::Close => is_folder,
            Act::MakeFolder | Act::Alter => false,
        };
        let is_move = matches!(act, Act::MoveAway | Act::MoveHere(..));
        let is_symlink = matches!(act, Act::MakeSymlink | Act::MoveHere(_, FileType::Symlink));
        if (replaces_folder && self.survey.tree.is_pinned(&at))
            || (is_move && self.rules.move_would_expose(path))
            || (is_symlink
                && self.leads_to_protected(path, &at)
                && !self.links_template_hooks(change))
            || self.would_activate_hooks(change)
        {
            return refuse(path);
        }
        let is_made = kind.is_none() && !matches!(act, Act::Remove | Act::Alter | Act::Close);
        if let Some(hooks) = is_made.then(|| self.unseen_named_hooks(path)).flatten() {
            return refuse(&hooks);
        }
        match act {
            // It lies in the project's own `/tmp`, say. Programs then copy it, and each file is judged.
            Act::MoveHere(from, FileType::Directory) if !(self.disk)().on_disk(from).exists() => {
                Err(Objection::Moot(Errno::XDEV))
            }
            Act::MoveHere(from, FileType::Directory) => {
                (self.obstacle_to_move(from, path, change.is_by_git))
                    .map_or(Ok(()), |path| refuse(&path))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn reason(&self, path: &Path, at: &Position) -> Option<Reason> {
        let repositories = self.repositories();
        let repositories = repositories.as_ref();
        match at.hold() {
            Some(Hold::Place) => Some(Reason::Place),
            _ if repositories.is_some_and(|all| all.belongs_to_submodule(path)) => {
                Some(Reason::Submodule)
            }
            _ if repositories.is_some_and(|all| all.hook(path).is_some()) => Some(Reason::Hook),
            hold => (hold.is_some() || self.is_in_named_hooks(path)).then_some(Reason::Name),
        }
    }

    /// Whether a symlink at `path` would decide what is found at a protected path.
    pub(super) fn leads_to_protected(&self, path: &Path, at: &Position) -> bool {
        self.survey.tree.is_partial_match(at)
            || self.leads_to_named_hooks(path)
            || self.repositories().is_some_and(|all| {
                all.is_hooks(path) || (path.ends_with(".git") && all.may_have_hooks(path))
            })
    }

    /// A build's output or a clone can be removed, whatever names it has brought along.
    pub(super) fn may_remove(&self, path: &Path, reason: Reason) -> bool {
        let inside = path
            .parent()
            .and_then(|folder| self.scope.inside_project(folder));
        let Some(inside) = inside else {
            return reason == Reason::Name && self.is_begun(path);
        };
        let is_built = inside.iter().any(is_build_output);
        let is_clone = |folder: &Path| {
            self.recent.dismantled.iter().any(|known| known == folder)
                || self.repositories().is_some_and(|all| all.is_nested(folder))
        };
        match reason {
            Reason::Name => {
                is_built
                    || path
                        .ancestors()
                        .skip(1)
                        .take(inside.iter().count())
                        .any(is_clone)
            }
            Reason::Hook => is_built || self.is_template_hook(path),
            Reason::Submodule | Reason::Place => false,
        }
    }

    /// Whether git makes one of its own files for a new clone, worktree or submodule. Those of the working
    /// tree go by way of drafts, as in any checkout.
    fn is_set_up_by_git(&self, change: &Change<'_>, reason: Reason) -> bool {
        // What git writes there is compared with the template, which a rename or a link would get past.
        let is_copy =
            || !matches!(change.act, Act::MoveHere(..) | Act::Link) && self.copies_template(change);
        let is_gits = match reason {
            Reason::Name => self.is_among_gits_files(change.path),
            Reason::Submodule => self
                .repositories()
                .is_some_and(|all| all.hook(change.path).is_none() || is_copy()),
            Reason::Hook => is_copy(),
            Reason::Place => false,
        };
        is_gits && self.is_begun(change.path) && (change.is_by_git)()
    }

    pub(super) fn is_begun(&self, path: &Path) -> bool {
        (self.recent.begun.iter()).any(|folder| path.starts_with(folder))
    }

    /// A branch or a submodule can have any name. A `.git` in a protected folder is no place for files.
    fn is_among_gits_files(&self, path: &Path) -> bool {
        let is_plain = |it: &Path| self.survey.tree.find(it).hold().is_none();
        let dot_git = path
            .ancestors()
            .find(|it| it.ends_with(".git") && self.is_begun(it));
        dot_git.is_some_and(|it| it == path || is_plain(it))
            || (self.rules.git.iter()).any(|git| git.is_among_submodules(path))
    }

    /// Whether git gives a new repository the symlink that the person's templates have as their `hooks`.
    fn links_template_hooks(&self, change: &Change<'_>) -> bool {
        self.is_begun(change.path)
            && self
                .repositories()
                .is_some_and(|all| all.is_hooks(change.path))
            && change.act == Act::MakeSymlink
            && (change.link_text)().is_some_and(|it| self.survey.templates.are_behind(&it))
            && (change.is_by_git)()
    }

    fn would_activate_hooks(&self, change: &Change<'_>) -> bool {
        let is_persons =
            |hook: &Path| self.survey.templates.has_copy_at(hook) && (change.is_by_git)();
        change.kind.is_none()
            && !matches!(change.act, Act::Remove | Act::Alter | Act::Close)
            && (self.repositories())
                .is_some_and(|all| all.would_activate_hooks(change.path, is_persons))
    }

    fn is_template_hook(&self, path: &Path) -> bool {
        let hook = self.repositories().and_then(|all| all.hook(path));
        hook.is_some_and(|name| self.survey.templates.has(name))
    }

    pub(super) fn templates_of(&self, path: &Path) -> Vec<PathBuf> {
        let inside = self.repositories().and_then(|all| all.inside_hooks(path));
        inside.map_or(Vec::new(), |it| {
            self.survey.templates.originals(it).collect()
        })
    }

    pub(super) fn repositories(&self) -> Option<Repositories<'_>> {
        let rules = self.rules.git.as_ref()?;
        Some(Repositories {
            rules,
            disk: self.disk,
        })
    }
}
