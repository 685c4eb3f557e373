//! Decides whether a change to a file touches a protected path. For most paths that is one lookup
//! in a [`PathTree`](crate::permissions::PathTree), with no look at the disk.
//!
//! | File | Job |
//! |---|---|
//! | `change`, `scope` | What is asked, and about which folders |
//! | `judge`, `moves` | The rules for one path, and for all that is in a folder that is renamed |
//! | `editable` | Which protected paths a yes can open |
//! | `places` | Where the project is, if the person has renamed it |
//! | `survey` | What symlinks and git's settings lead to |
//! | `repositories` | The files of submodules, and the hooks of nested repositories |
//! | `named_hooks` | The folder that the person's `core.hooksPath` names in each repository |
//! | `templates` | The hooks that the person gives each new repository |

mod change;
mod editable;
mod judge;
mod moves;
mod named_hooks;
mod places;
mod repositories;
mod scope;
mod survey;
mod templates;

use std::io;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;
use rustix::io::Errno;

use super::resolve::Target;
use crate::git;
use crate::paths::{Compare, is_below, real};
use crate::permissions::{Hold, Permissions, ProtectedNames};
use crate::sandbox::layout::Layout;
use crate::sandbox::refusals::Refusal;
use crate::sandbox::restrictions::Restrictions;
pub(super) use change::{Act, Change, Objection};
pub(super) use editable::Area;
use judge::{Judge, Recent};
use places::{Places, Whereabouts};
use scope::Scope;
use survey::{Survey, SurveyError};

/// Of the repositories that one command makes or removes, only the latest are remembered.
const MAX_RECENT: usize = 256;

pub(in crate::sandbox) struct Protection {
    scope: Scope,
    places: Places,
    survey: Option<Result<Survey, SurveyError>>,
    recent: Recent,
    /// Its roots are the clones and worktrees that this command has begun in an opened folder of no project.
    outlying: ProtectedNames,
}

impl Protection {
    /// `mounts` is the root folder of the commands' namespace.
    pub(in crate::sandbox) fn new(
        permissions: &Permissions,
        layout: &Layout,
        mounts: Option<BorrowedFd<'_>>,
    ) -> io::Result<Self> {
        let project = permissions.project.as_ref();
        let mut folders = layout.write.clone();
        folders.retain(|folder| !layout.restrictions.tree.find(folder).is_clear());
        let own = project.iter().flat_map(|project| project.folders());
        let own = own.filter(|folder| is_below(folder, &layout.write) && folder.exists());
        folders.extend(own.map(PathBuf::from));
        let opened: Vec<_> = permissions.opened(true).cloned().collect();
        let others = project
            .filter(|_| !opened.is_empty())
            .into_iter()
            .flat_map(|own| {
                let linked = git::worktrees(own)
                    .into_iter()
                    .filter(|it| it.git_folder.is_some());
                linked
                    .map(|it| it.root)
                    .filter(|it| !it.starts_with(&own.root))
            });
        Ok(Self {
            scope: Scope {
                worktrees: others.collect(),
                opened,
                home: real(&permissions.home),
                project: project.map(|project| project.root.clone()),
                state: permissions
                    .state
                    .all
                    .iter()
                    .map(|path| real(path))
                    .collect(),
            },
            places: Places::open(folders, mounts)?,
            survey: None,
            recent: Recent::default(),
            outlying: ProtectedNames {
                roots: Vec::new(),
                patterns: permissions.protected_names.patterns.clone(),
            },
        })
    }

    pub(super) fn begin_command(&mut self) {
        let is_outdated =
            |last: &mut Result<Survey, _>| last.as_ref().map_or(true, Survey::has_expired);
        self.survey.take_if(is_outdated);
        self.recent = Recent::default();
        if !std::mem::take(&mut self.outlying.roots).is_empty() {
            self.survey = None;
        }
    }

    pub(super) fn forget_survey(&mut self) {
        self.survey = None;
    }

    pub(super) fn on_disk(&self, named: &Path) -> PathBuf {
        self.places.now().on_disk(named)
    }

    pub(super) fn named(&self, on_disk: &Path) -> Option<PathBuf> {
        self.places.now().named(on_disk)
    }

    /// A writable folder whose path now leads to another one.
    pub(super) fn replaced_folder(&self) -> Option<PathBuf> {
        self.places.replaced()
    }

    pub(super) fn has_moved(&self) -> bool {
        self.places.have_moved()
    }

    /// The path of a command's file as the command sees it, and as the rules name it. The second is
    /// None in a folder that has only taken the project's old name.
    pub(super) fn name(&mut self, target: &Target) -> Result<(PathBuf, Option<PathBuf>), Errno> {
        self.places.name(target)
    }

    /// The same for a path as commands see it. None unless it is plain that nothing is there.
    pub(super) fn name_missing(&mut self, seen: &Path) -> Option<PathBuf> {
        self.places.name_missing(seen)
    }

    /// Whether `path` lies in the project, or in another folder that has protected paths.
    pub(super) fn covers(&self, path: &Path) -> bool {
        self.places.hold(path) || is_below(path, &self.outlying.roots)
    }

    /// The folder above the new clone or worktree that has `path`, if that lies in no project.
    pub(super) fn above_new_repository(&self, path: &Path) -> Option<PathBuf> {
        let top = self.outlying.roots.iter().find(|it| path.starts_with(it))?;
        top.parent().map(PathBuf::from)
    }

    /// None if [`Self::check`] has not judged a change yet, or could not.
    pub(super) fn area(&self, rules: &Restrictions, path: &Path) -> Option<Area> {
        let (survey, disk) = (self.survey.as_ref()?.as_ref().ok()?, || self.places.now());
        Some(self.judge(rules, survey, &disk).area(path))
    }

    /// Whether `path` is a protected one among the project's files, which a yes can open.
    pub(in crate::sandbox) fn is_editable(&mut self, rules: &Restrictions, path: &Path) -> bool {
        !self.allows(rules, path, Some(FileType::RegularFile), None)
            && self.area(rules, path) == Some(Area::Tree)
    }

    /// The files among the person's template hooks of which the hook at `path` would be a copy.
    pub(super) fn hook_templates(&self, rules: &Restrictions, path: &Path) -> Vec<PathBuf> {
        let (survey, disk) = (self.survey.iter().flatten(), || self.places.now());
        survey
            .flat_map(|it| self.judge(rules, it, &disk).templates_of(path))
            .collect()
    }

    /// Whether `bytes` are what the person's templates have for the hook at `path`, out of reach of `writable`.
    pub(super) fn is_template_content(
        &self,
        rules: &Restrictions,
        writable: &[PathBuf],
        path: &Path,
        bytes: &[u8],
    ) -> bool {
        self.hook_templates(rules, path).iter().any(|it| {
            !is_below(&real(it), writable) && templates::content(it).as_deref() == Some(bytes)
        })
    }

    /// Whether `path` is protected because something leads to it, such as a symlink, that may lie outside
    /// the repository at `tree`. Nothing outside leads into a folder that git has begun to fill.
    pub(super) fn serves_outside(&self, path: &Path, tree: &Path) -> bool {
        let mut survey = self.survey.iter().flatten();
        !survey.any(|it| {
            it.tree.find(path).hold() != Some(Hold::Place) && it.led_to.find(path).hold().is_none()
        }) && !(self.recent.begun.iter()).any(|folder| tree.starts_with(folder))
    }

    /// The person has let git remove the `.git` of the submodule in `tree`, so the rest may go too.
    pub(super) fn dismantle(&mut self, tree: &Path) {
        self.recent.dismantled.truncate(MAX_RECENT - 1);
        self.recent.dismantled.push_front(tree.into());
    }

    /// The project's path on the disk, and a test of whether a path on the disk is protected.
    pub(super) fn project_on_disk<'a>(
        &'a self,
        rules: &'a Restrictions,
    ) -> Option<(PathBuf, impl Fn(&Path) -> bool + 'a)> {
        let disk = self.places.now();
        let project = disk.on_disk(self.scope.project.as_ref()?);
        let is_protected = move |path: &Path| match (&self.survey, disk.named(path)) {
            (Some(Ok(survey)), Some(path)) => {
                let disk = || disk.clone();
                let judge = self.judge(rules, survey, &disk);
                is_pack_index(&path) || judge.reason(&path, &survey.tree.find(&path)).is_some()
            }
            _ => true,
        };
        Some((project, is_protected))
    }

    pub(super) fn check(
        &mut self,
        rules: &Restrictions,
        change: &Change<'_>,
    ) -> Result<(), Objection> {
        let matters = |path: &Path| self.covers(path) || !rules.tree.find(path).is_clear();
        if !matters(change.path) && !matches!(change.act, Act::MoveHere(from, _) if matters(from)) {
            let Some(top) = self.begun_outside(change) else {
                return Ok(());
            };
            if self.outlying.roots.len() >= MAX_RECENT {
                return Err(Objection::Refused(Refusal::Protected(change.path.into())));
            }
            self.outlying.roots.push(top.into());
            self.survey = None;
        }
        if self.survey.is_none() {
            self.run_survey(rules);
        }
        let disk = || self.places.now();
        match &self.survey {
            Some(Ok(survey)) => self.judge(rules, survey, &disk).check(change)?,
            // The way out, for a command that has written such a file itself.
            Some(Err(SurveyError::Settings(cause)))
                if change.act == Act::Remove
                    && disk().on_disk(change.path) == cause.file
                    && rules.tree.find(change.path).hold().is_none()
                    && !(rules.git.iter()).any(|git| git.is_among_submodules(change.path)) => {}
            Some(Err(cause)) => {
                return Err(Objection::Refused(Refusal::Unchecked(cause.to_string())));
            }
            None => return Err(Objection::Moot(Errno::ACCESS)),
        }
        self.remember(rules, change);
        Ok(())
    }

    /// The empty folder in which git begins a repository or worktree by this change, if the person has opened it.
    fn begun_outside<'c>(&self, change: &Change<'c>) -> Option<&'c Path> {
        let top = (change.path.parent()).filter(|_| change.path.is_named(".git"))?;
        (matches!(change.act, Act::MakeFolder | Act::Write)
            && is_below(top, &self.scope.opened)
            && top.read_dir().is_ok_and(|mut it| it.next().is_none())
            && (change.is_by_git)())
        .then_some(top)
    }

    fn run_survey(&mut self, rules: &Restrictions) {
        let mut survey = Survey::run(&self.scope, rules, &self.places.now());
        if let Ok(survey) = &mut survey {
            survey.tree.add_names(&self.outlying, |_| true);
        }
        self.survey = Some(survey);
    }

    /// Whether a command could put something of the type `replacement` in the place of what `was` at
    /// `path`. None leaves that there, and only changes its mode.
    pub(in crate::sandbox) fn allows(
        &mut self,
        rules: &Restrictions,
        path: &Path,
        was: Option<FileType>,
        replacement: Option<Option<FileType>>,
    ) -> bool {
        let making = match replacement {
            None => Some(Act::Alter),
            Some(None) => None,
            Some(Some(FileType::Directory)) => Some(Act::MakeFolder),
            Some(Some(FileType::Symlink)) => Some(Act::MakeSymlink),
            Some(Some(_)) => Some(Act::Write),
        };
        let is_removed = was.is_some() && replacement.is_some_and(|it| it != was);
        let removal = is_removed.then_some((Act::Remove, was));
        let making = making.map(|act| (act, was.filter(|_| !is_removed)));
        removal.into_iter().chain(making).all(|(act, kind)| {
            let is_by_git = &|| false;
            self.check(
                rules,
                &Change {
                    act,
                    path,
                    kind,
                    is_by_git,
                    link_text: &|| None,
                },
            )
            .is_ok()
        })
    }

    fn judge<'a>(
        &'a self,
        rules: &'a Restrictions,
        survey: &'a Survey,
        disk: &'a dyn Fn() -> Whereabouts,
    ) -> Judge<'a> {
        Judge {
            scope: &self.scope,
            recent: &self.recent,
            rules,
            survey,
            disk,
        }
    }

    /// Whether no symlink, setting or entry leads to `folder` or into it.
    fn is_apart(&self, folder: &Path) -> bool {
        let mut survey = self.survey.iter().flatten();
        survey.any(|it| {
            it.led_to.find(folder).is_clear() && !it.tree.is_pinned(&it.tree.find(folder))
        })
    }

    /// Notes a repository that `change` begins or takes apart.
    fn remember(&mut self, rules: &Restrictions, change: &Change<'_>) {
        let Change { act, path, .. } = *change;
        let tree = path.is_named(".git").then(|| path.parent()).flatten();
        let tree = tree.filter(|tree| self.scope.project.as_deref() != Some(tree));
        let is_module = act == Act::MakeFolder
            && (rules.git.as_ref()).is_some_and(|git| git.is_among_submodules(path));
        let (list, folder) = match (act, tree) {
            (Act::Remove, Some(tree)) => (&mut self.recent.dismantled, tree),
            (Act::MakeFolder | Act::Write, _) if tree.is_some() || is_module => {
                if change.kind.is_some() || !(change.is_by_git)() {
                    return;
                }
                let is_empty = |tree: &&Path| {
                    let entries = self.places.now().on_disk(tree).read_dir();
                    entries.is_ok_and(|mut entries| entries.next().is_none())
                };
                let tree = tree.filter(is_empty);
                // What led there may have been removed with an earlier clone.
                if tree.is_some_and(|it| !self.is_apart(it)) {
                    self.run_survey(rules);
                }
                let folder = tree.filter(|it| self.is_apart(it)).unwrap_or(path);
                (&mut self.recent.begun, folder)
            }
            _ => return,
        };
        if !list.iter().any(|known| folder.starts_with(known)) {
            list.truncate(MAX_RECENT - 1);
            list.push_front(folder.into());
        }
    }
}

/// The keeper has read which objects such a file lists, so it must not change under another name.
pub(super) fn is_pack_index(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "idx")
        && path.parent().is_some_and(|it| it.ends_with("objects/pack"))
}
