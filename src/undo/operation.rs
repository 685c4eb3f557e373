//! What a call is about to do, and what that means for each path.

use std::path::{Path, PathBuf};

use super::recorder::Intent;
use super::site::Site;
use super::tree::Tree;

/// The paths are absolute, and have no symlinks in them.
#[derive(Clone, Copy)]
pub(crate) enum Operation<'a> {
    /// Opens it for writing, or truncates it.
    Write(&'a Path),
    /// Opens it for writing at its end only.
    Append(&'a Path),
    /// Makes something where nothing is.
    Make(&'a Path),
    /// Sets its mode or its time.
    SetMode(&'a Path),
    /// Sets a folder's mode so that its owner cannot look into it.
    Close(&'a Path),
    Remove(&'a Path),
    Rename {
        /// Each is None if it lies outside the folders that undo covers.
        from: Option<&'a Path>,
        to: Option<&'a Path>,
        /// If a folder is renamed: a path by which the keeper can list it.
        folder: Option<&'a Path>,
        /// What is at `to` is moved away too, by another operation.
        swaps: bool,
    },
}

impl<'a> Operation<'a> {
    pub(super) fn paths(self) -> [Option<&'a Path>; 2] {
        match self {
            Self::Write(path)
            | Self::Append(path)
            | Self::Make(path)
            | Self::SetMode(path)
            | Self::Close(path)
            | Self::Remove(path) => [Some(path), None],
            Self::Rename { from, to, .. } => [from, to],
        }
    }

    pub(super) fn moves_folder(self) -> bool {
        matches!(
            self,
            Self::Rename {
                folder: Some(_),
                ..
            }
        )
    }

    /// Each path as the change names it, with all that is in a renamed folder.
    pub(super) fn intents(self, site: &Site) -> Vec<(PathBuf, Intent)> {
        let named = |path| site.named(path).to_owned();
        let (from, to, folder, swaps) = match self {
            Self::Write(path) => return vec![(named(path), Intent::Overwrite)],
            Self::Append(path) => return vec![(named(path), Intent::Append)],
            Self::Make(path) => return vec![(named(path), Intent::Create)],
            Self::Remove(path) => return vec![(named(path), Intent::Discard)],
            Self::SetMode(path) | Self::Close(path) => {
                return vec![(named(path), Intent::SetMode)];
            }
            Self::Rename {
                from,
                to,
                folder,
                swaps,
            } => (from.map(named), to.map(named), folder, swaps),
        };
        let keeps = |is_kept| {
            if is_kept {
                Intent::Keep
            } else {
                Intent::Discard
            }
        };
        let leaving = keeps(to.is_some());
        let mut paths: Vec<_> = from.iter().map(|from| (from.clone(), leaving)).collect();
        paths.extend(to.iter().map(|to| (to.clone(), keeps(swaps))));
        if let Some(Ok(folder)) = folder.map(Tree::open) {
            folder.walk(|inside, _| {
                paths.extend(from.iter().map(|from| (from.join(inside), leaving)));
                paths.extend(to.iter().map(|to| (to.join(inside), Intent::Keep)));
                true
            });
        }
        paths
    }
}
