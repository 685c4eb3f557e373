//! Copies of the person's git configuration without its secrets, which take the originals' place.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use ring::digest::{SHA256, digest};

use super::links::Links;
use super::toolchains::read_settings;
use crate::git::{self, Setting};
use crate::paths::real;
use crate::permissions::{PathSet, Permissions};
use crate::secrets::without_secrets;
use crate::sys::{Draft, create_private_folder, replace_file};

/// git's own limit.
const MAX_INCLUDE_DEPTH: usize = 10;
const MAX_FILES: usize = 64;

/// All is empty if the configuration has no secret.
#[derive(Clone, Default)]
pub(super) struct GitCopies {
    /// What `GIT_CONFIG_GLOBAL` is to name.
    pub(super) global: Option<PathBuf>,
    /// Each file that holds a secret, or includes one that does, and its copy.
    pub(super) replaced: Vec<(PathBuf, PathBuf)>,
}

struct Copier<'a> {
    permissions: &'a Permissions,
    links: &'a mut Links,
    replaced: Vec<(PathBuf, PathBuf)>,
    files_read: usize,
}

impl GitCopies {
    pub(super) fn make(permissions: &Permissions, links: &mut Links) -> Self {
        let mut copier = Copier {
            permissions,
            links,
            replaced: Vec::new(),
            files_read: 0,
        };
        let tops = git::global_files(&permissions.home);
        // They are joined, since `git config --global` follows no include.
        let joined: String = tops.iter().map(|top| copier.text_of(top, 0).0).collect();
        Self {
            global: (!copier.replaced.is_empty()).then(|| copier.store(&joined)),
            replaced: copier.replaced,
        }
    }

    pub(super) fn originals(&self) -> impl Iterator<Item = PathBuf> {
        self.replaced.iter().map(|(original, _)| original.clone())
    }

    pub(super) fn copies(&self) -> impl Iterator<Item = PathBuf> {
        let copies = self.replaced.iter().map(|(_, copy)| copy);
        copies.chain(&self.global).cloned()
    }
}

impl Copier<'_> {
    /// What stands for `file` in another folder, and the copy that has this text if one is needed.
    fn text_of(&mut self, file: &Path, depth: usize) -> (String, Option<PathBuf>) {
        self.files_read += 1;
        let original = self.links.resolve_existing(file);
        // What an agent can write must not choose what is copied for it.
        let Some(original) = original.filter(|real| !self.links.is_untrusted(real)) else {
            let include = file.exists().then(|| Setting::include(file).to_string());
            return (include.unwrap_or_default(), None);
        };
        let hidden = PathSet::new(self.permissions.hidden.iter().map(real));
        if hidden.holds(&original) || self.permissions.hidden.holds(file) {
            return (String::new(), None);
        }
        let settings = git::parse_settings(&read_settings(&original).unwrap_or_default());
        let (mut text, mut is_changed) = (String::new(), false);
        for setting in settings {
            let cleaned = without_secrets(&setting);
            is_changed |= cleaned.as_ref() != Some(&setting);
            let Some(mut cleaned) = cleaned else { continue };
            if let Some(included) = setting.included_file(file, &self.permissions.home) {
                let is_followed = depth < MAX_INCLUDE_DEPTH && self.files_read < MAX_FILES;
                let copy = is_followed.then(|| self.text_of(&included, depth + 1).1);
                is_changed |= matches!(copy, Some(Some(_)));
                cleaned.move_include(&original, &copy.flatten().unwrap_or(included));
            }
            text += &cleaned.to_string();
        }
        let copy = is_changed.then(|| self.store(&text));
        self.replaced
            .extend(copy.clone().map(|copy| (original, copy)));
        (text, copy)
    }

    /// On a full disk, git has to do without the settings.
    fn store(&self, text: &str) -> PathBuf {
        let folder = real(&self.permissions.state.projects).join("git-settings");
        store_by_content(&folder, text)
    }
}

/// `text`, which is that of `file` alone, without its secrets and with includes that hold in any
/// folder. `original` is `file` without symlinks.
pub(super) fn without_git_secrets(text: &str, file: &Path, original: &Path, home: &Path) -> String {
    let (mut clean, mut is_changed) = (String::new(), false);
    for setting in git::parse_settings(text) {
        let mut cleaned = without_secrets(&setting);
        if let Some((cleaned, included)) = cleaned.as_mut().zip(setting.included_file(file, home)) {
            cleaned.move_include(original, &included);
        }
        is_changed |= cleaned.as_ref() != Some(&setting);
        clean.extend(cleaned.map(|cleaned| cleaned.to_string()));
    }
    if is_changed { clean } else { text.into() }
}

/// A copy is named by its content, and so never changes under a command that is running. It is
/// missing if it could not be written.
pub(super) fn store_by_content(folder: &Path, text: &str) -> PathBuf {
    let hash = digest(&SHA256, text.as_bytes());
    let name = hash.as_ref().iter().map(|byte| format!("{byte:02x}"));
    let copy = folder.join(name.collect::<String>());
    let write = || -> io::Result<()> {
        create_private_folder(folder)?;
        let draft = copy.with_added_extension(crate::random::word(8));
        let fill = |file: &mut File| file.write_all(text.as_bytes());
        replace_file(&draft, Draft::Fixed, fill)?;
        // Unlike a rename, this fails if another keeper came first, whose rules name its file.
        let _ = std::fs::hard_link(&draft, &copy);
        std::fs::remove_file(&draft)
    };
    if !copy.exists() {
        let _ = write();
    }
    copy
}
