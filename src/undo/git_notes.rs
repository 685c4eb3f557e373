//! What a change needs to know of git's files that it has left alone: packed refs, and where `HEAD` led.

use std::path::{Path, PathBuf};

use super::git_paths::{GitPaths, common_folder};
use super::state::{GitNote, Head, Stamp, Step};
use super::tree::Tree;
use crate::git;

pub(super) const MAX_REF_BYTES: u64 = 64 << 10;
pub(super) const MAX_PACKED_BYTES: u64 = 256 << 20;
pub(super) const PACKED_REFS: &str = "packed-refs";

#[derive(Default)]
pub(super) struct GitNotes {
    /// The `packed-refs` that was read last.
    packed: Option<(PathBuf, Stamp, Vec<u8>)>,
}

/// What the file of a ref says.
pub(super) fn ref_value(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end().into()
}

impl GitNotes {
    /// For a step that begins now.
    pub(super) fn before(
        &mut self,
        tree: &Tree,
        git: &GitPaths,
        path: &Path,
    ) -> Option<Box<GitNote>> {
        let note = match git.as_ref_name(path) {
            Some((folder, name)) => GitNote::Packed(self.packed(tree, folder, name)?),
            None => GitNote::Head {
                before: self.head(tree, git.as_head(path)?),
                after: None,
            },
        };
        Some(note.into())
    }

    /// For a step whose change ends now. True if its note has changed.
    pub(super) fn complete(&mut self, tree: &Tree, git: &GitPaths, step: &mut Step) -> bool {
        let Some(GitNote::Head {
            after: after @ None,
            ..
        }) = step.git_note.as_deref_mut()
        else {
            return false;
        };
        *after = git.as_head(&step.path).and_then(|it| self.head(tree, it));
        after.is_some()
    }

    fn head(&mut self, tree: &Tree, folder: &Path) -> Option<Head> {
        let read = |path: PathBuf| Some(ref_value(&tree.read_small(&path, MAX_REF_BYTES)?));
        let (text, common) = (read(folder.join("HEAD"))?, common_folder(folder));
        let commit = match git::symbolic_target(&text) {
            Some(name) => read(common.join(name)).or_else(|| self.packed(tree, common, name)),
            None => Some(text.clone()),
        };
        Some(Head { text, commit })
    }

    fn packed(&mut self, tree: &Tree, folder: &Path, name: &Path) -> Option<String> {
        let path = folder.join(PACKED_REFS);
        let stamp = tree.state(&path).stamp()?;
        if !self
            .packed
            .as_ref()
            .is_some_and(|it| it.0 == path && it.1 == stamp)
        {
            let bytes = tree.read_small(&path, MAX_PACKED_BYTES)?;
            self.packed = Some((path, stamp, bytes));
        }
        git::packed_value(&self.packed.as_ref()?.2, name)
    }
}
