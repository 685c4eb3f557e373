//! The entries of `PROTECTED_PATHS` that start with `$PROJECT/**/`, which hold at any depth.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::paths::{ANY_FOLDERS, Comparer, PathSet, name_matches};
use crate::config::PROJECT;

/// Whether only a package manager puts things in a folder of this name.
fn holds_only_packages(name: &OsStr) -> bool {
    matches!(
        name.as_encoded_bytes(),
        b"node_modules"
            | b"bower_components"
            | b"jspm_packages"
            | b".pnpm-store"
            | b".npm"
            | b".yarn"
            | b".bun"
            | b"site-packages"
            | b"dist-packages"
            | b"__pypackages__"
            | b".eggs"
            | b".venv"
            | b".tox"
            | b".nox"
            | b".pixi"
            | b".conda"
            | b".bundle"
            | b".gradle"
            | b".m2"
            | b".terraform"
            | b".terragrunt-cache"
            | b".dart_tool"
            | b".pub-cache"
            | b".stack-work"
            | b"dist-newstyle"
            | b"_opam"
            | b".zig-cache"
            | b".build"
            | b"_deps"
            | b"vcpkg_installed"
            | b".cache"
    )
}

/// Whether other people's code is unpacked in a folder of this name. A person may also keep
/// repositories of their own in those that are named here.
pub(crate) fn holds_dependencies(name: &OsStr) -> bool {
    holds_only_packages(name) || matches!(name.as_encoded_bytes(), b"vendor" | b"deps" | b"target")
}

/// Patterns that hold in each folder of some projects, except among their dependencies.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProtectedNames {
    pub(crate) roots: Vec<PathBuf>,
    /// Relative to any folder in a root.
    pub(crate) patterns: PathSet,
}

impl ProtectedNames {
    /// Takes the entries that are of this kind out of `entries`.
    pub(crate) fn take_from<'a>(
        entries: &mut Vec<PathBuf>,
        roots: impl Iterator<Item = &'a Path>,
    ) -> Self {
        let (start, mut patterns) = (Path::new(PROJECT).join(ANY_FOLDERS), Vec::new());
        entries.retain(|entry| match entry.strip_prefix(&start) {
            Ok(rest) if rest.iter().any(|name| name != ANY_FOLDERS) => {
                patterns.push(rest.into());
                false
            }
            _ => true,
        });
        let roots = roots.filter(|_| !patterns.is_empty());
        let mut roots: Vec<_> = roots.map(PathBuf::from).collect();
        roots.sort();
        roots.dedup();
        Self {
            roots,
            patterns: PathSet::new(patterns),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.roots.is_empty()
    }

    /// Whether `path` matches, or lies below a match.
    pub(crate) fn holds(&self, path: &Path) -> bool {
        self.holds_by(path, name_matches)
    }

    /// The same for a caller who compares the names itself.
    pub(crate) fn holds_by(&self, path: &Path, same: Comparer) -> bool {
        let mut inside = (self.roots.iter()).filter_map(|root| path.strip_prefix(root).ok());
        inside.any(|rest| {
            let mut rest = rest.iter();
            while !self.patterns.holds_by(rest.as_path(), same) {
                if rest.next().is_none_or(holds_dependencies) {
                    return false;
                }
            }
            true
        })
    }
}
