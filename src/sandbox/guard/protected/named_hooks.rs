//! A relative `core.hooksPath` in the person's own configuration names a folder in every repository,
//! also in one that the running command makes.

use std::path::{Path, PathBuf};

use super::judge::Judge;
use crate::paths::{Compare, real};

impl Judge<'_> {
    /// Whether `path` is such a folder, or lies in one.
    pub(super) fn is_in_named_hooks(&self, path: &Path) -> bool {
        (self.survey.named_hooks.iter()).any(|name| {
            path.ancestors()
                .any(|it| self.is_in_repository_at(it, name))
        })
    }

    /// Whether `path` is on the way to one.
    pub(super) fn leads_to_named_hooks(&self, path: &Path) -> bool {
        let starts = self.survey.named_hooks.iter().flat_map(|it| it.ancestors());
        (starts.filter(|it| *it != "")).any(|start| self.is_in_repository_at(path, start))
    }

    /// What would become hooks, though it is not protected so far, if `path` were made.
    pub(super) fn unseen_named_hooks(&self, path: &Path) -> Option<PathBuf> {
        let tree = path.is_named(".git").then(|| path.parent())??;
        let folders = self.survey.named_hooks.iter().map(|name| tree.join(name));
        folders
            .filter(|it| self.has_hooks_protected(it))
            .find(|it| {
                let on_disk = (self.disk)().on_disk(it);
                let is_used =
                    (on_disk.read_dir()).map_or(on_disk.exists(), |mut it| it.next().is_some());
                (is_used || real(&on_disk) != on_disk) && self.survey.tree.find(it).hold().is_none()
            })
    }

    /// Whether `path` is `name` below the top level of a repository.
    fn is_in_repository_at(&self, path: &Path, name: &Path) -> bool {
        let has_git = |tree: &Path| {
            let dot_git = (self.disk)().on_disk(&tree.join(".git"));
            dot_git.symlink_metadata().is_ok()
        };
        path.ends_with(name)
            && self.has_hooks_protected(path)
            && (path.ancestors().nth(name.iter().count())).is_some_and(has_git)
    }

    fn has_hooks_protected(&self, path: &Path) -> bool {
        (self.repositories()).is_some_and(|all| all.may_have_hooks(path))
    }
}
