//! Which protected paths a yes can open, and which belong to a working tree.

use std::path::Path;

use super::change::{Act, Change};
use super::judge::{Judge, Reason};
use crate::paths::is_below;

/// Where a protected path lies.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::sandbox::guard) enum Area {
    /// Among the project's files.
    Tree,
    /// Among the hooks of a git folder.
    Hooks,
    /// In a working tree, where no answer opens it.
    ClosedTree,
    /// A submodule's `.git` file.
    SubmoduleLink,
    /// Among git's other files.
    Git,
}

impl Judge<'_> {
    /// A file's content is not known yet. So where it can, that goes by way of a draft, which is compared.
    pub(super) fn copies_template(&self, change: &Change<'_>) -> bool {
        self.templates_of(change.path)
            .iter()
            .any(|original| match change.act {
                Act::MakeFolder => original.is_dir(),
                Act::MakeSymlink => original
                    .read_link()
                    .is_ok_and(|it| Some(it) == (change.link_text)()),
                _ => self.area(change.path) != Area::Hooks,
            })
    }

    pub(super) fn area(&self, path: &Path) -> Area {
        let (repositories, disk) = (self.repositories(), (self.disk)());
        let has = |folder: &Path, name| disk.on_disk(&folder.join(name)).symlink_metadata().is_ok();
        let is_held = |path: &Path| self.reason(path, &self.survey.tree.find(path));
        let inside = self.scope.inside_project(path);
        let is_common = (self.rules.git.as_ref()).is_some_and(|it| path.starts_with(&it.common));
        let is_open = (inside.is_some() || is_common)
            && is_held(path).is_some()
            && !is_below(path, &self.rules.hidden);
        let depth = inside.map_or(usize::MAX, |it| it.iter().count());
        let own = || path.ancestors().take(depth);
        if repositories
            .as_ref()
            .is_some_and(|all| path.ancestors().any(|it| all.is_hooks(it)))
        {
            return if is_open { Area::Hooks } else { Area::Git };
        }
        if is_open
            && !is_common
            && depth > 1
            && path.ends_with(".git")
            && repositories.is_some_and(|all| all.leads_to_submodule(path))
        {
            return Area::SubmoduleLink;
        }
        if is_common
            || inside == Some(Path::new("HEAD"))
            || is_held(path) == Some(Reason::Submodule)
            || own().any(|it| it.ends_with(".git") || (has(it, "HEAD") && has(it, "objects")))
        {
            return Area::Git;
        }
        // A new clone or worktree has to be complete, also in another project, with a submodule in a
        // protected folder, or with a symlink such as `.github`.
        let tree = &self.survey.tree;
        if self.is_begun(path)
            && !is_below(path, &self.rules.hidden)
            && (is_held(path).is_some() || tree.is_partial_match(&tree.find(path)))
        {
            return Area::Tree;
        }
        let is_in_worktree = is_below(path, &self.scope.worktrees)
            && is_held(path).is_some()
            && !is_below(path, &self.rules.hidden);
        // Claude Code keeps the worktrees of its other sessions in `.claude`.
        match (is_open || is_in_worktree)
            && !own().any(|it| has(it, ".git") && is_held(it).is_some())
        {
            true => Area::Tree,
            false => Area::ClosedTree,
        }
    }
}
