//! The hooks that the person's `init.templateDir` gives each new repository. `git init --template`
//! can bring others of the same names, so a hook counts by what it holds.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// A larger hook is not compared.
const MAX_HOOK_BYTES: u64 = 8 << 20;

/// The path of each.
pub(super) struct Templates(pub(super) Vec<PathBuf>);

impl Templates {
    pub(super) fn has(&self, name: &OsStr) -> bool {
        self.0.iter().any(|hook| hook.ends_with(name))
    }

    /// Whether the templates' folder of hooks is a symlink with this `text`.
    pub(super) fn are_behind(&self, text: &Path) -> bool {
        let mut folders = self.0.iter().filter_map(|hook| hook.parent());
        folders.any(|it| it.read_link().is_ok_and(|it| it == text))
    }

    /// Where the templates have what a folder of hooks has at `inside`.
    pub(super) fn originals<'a>(&'a self, inside: &'a Path) -> impl Iterator<Item = PathBuf> + 'a {
        self.0.iter().filter_map(move |hook| {
            let is_its = inside.starts_with(hook.file_name()?);
            Some(hook.parent().filter(|_| is_its)?.join(inside))
        })
    }

    /// `hook` is on the disk, directly in a folder of hooks.
    pub(super) fn has_copy_at(&self, hook: &Path) -> bool {
        let name = Path::new(hook.file_name().unwrap_or_default());
        self.originals(name).any(|it| is_copy(hook, &it))
    }
}

/// None unless it is a regular file of a hook's size.
pub(super) fn content(file: &Path) -> Option<Vec<u8>> {
    let found = file.symlink_metadata().ok()?;
    (found.is_file() && found.len() <= MAX_HOOK_BYTES).then(|| std::fs::read(file).ok())?
}

fn is_copy(copy: &Path, original: &Path) -> bool {
    if original.is_symlink() || copy.is_symlink() {
        return copy.read_link().ok() == original.read_link().ok();
    }
    if original.is_dir() {
        return copy.read_dir().is_ok_and(|mut entries| {
            entries.all(|it| it.is_ok_and(|it| is_copy(&it.path(), &original.join(it.file_name()))))
        });
    }
    content(original).is_some_and(|bytes| content(copy) == Some(bytes))
}
