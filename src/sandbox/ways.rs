//! The arguments that notes advise: `read_paths`, `write_paths` and `unconfined`.

use std::path::{Path, PathBuf};

use crate::paths::{NEW_FILE_PREFIX, is_named_like_a_file, real};
use crate::permissions::{PathSet, Permissions};
use crate::text::{clip, inert};

const MAX_SHOWN_CHARS: usize = 160;
/// The most paths that one call can open.
pub(super) const MAX_OPENED_PATHS: usize = 8;
/// Folders in the home folder that many programs share.
const SHARED_IN_HOME: [&str; 3] = [".cache", ".config", ".local"];
pub(super) const REPEAT: &str = "repeat exec_once or start_session with";

/// What a command wanted to make.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Entry {
    File,
    Folder,
    Unknown,
}

pub(super) fn shown(text: impl AsRef<Path>) -> String {
    inert(&clip(&text.as_ref().to_string_lossy(), MAX_SHOWN_CHARS))
}

/// For a command that no opened path would help.
pub(super) fn way_outside(permissions: &Permissions) -> String {
    match &permissions.asking_profile {
        Some(name) => format!(
            "send the command to exec_once with `unconfined: true`, which asks the person to run it under profile `{name}`"
        ),
        None => "ask the person to do it".into(),
    }
}

/// The argument that opens `path`.
pub(super) fn argument(name: &str, path: &Path) -> String {
    arguments(name, &[path.into()])
}

pub(super) fn arguments(name: &str, paths: &[PathBuf]) -> String {
    let paths: serde_json::Value = paths.iter().map(|path| path.to_string_lossy()).collect();
    format!(
        "{REPEAT} `{name}: {}`, which asks the person",
        inert(&paths.to_string())
    )
}

/// What has to be opened for a write to `path`: the folder that it is in, since programs replace
/// files and make others beside them. The home folder cannot be opened, so there it is the entry itself.
pub(super) fn way_to_write(path: &Path, entry: Entry, permissions: &Permissions) -> String {
    // A GPU's driver needs all of its devices.
    if path.to_string_lossy().starts_with("/dev/nvidia") && path.exists() {
        let devices = Path::new("/dev").read_dir().into_iter().flatten().flatten();
        let mut all: Vec<_> = devices.map(|entry| entry.path()).collect();
        all.retain(|device| {
            device.to_string_lossy().starts_with("/dev/nvidia") && !device.is_dir()
        });
        if (1..=MAX_OPENED_PATHS).contains(&all.len()) {
            return arguments("write_paths", &all);
        }
    }
    let home = real(&permissions.home);
    let first_missing = path.ancestors().take_while(|above| !above.exists()).last();
    let is_plain_file = path.is_file() || first_missing == Some(path);
    let is_too_wide = |folder: &&Path| {
        home.starts_with(folder)
            || folder.iter().count() <= 2
            || (folder.parent() == Some(&home)
                && SHARED_IN_HOME.iter().any(|name| folder.ends_with(name)))
    };
    let folder = path
        .parent()
        .filter(|folder| is_plain_file && !is_too_wide(folder));
    let target = folder.or(first_missing).unwrap_or(path);
    let is_kernels = ["/proc", "/sys"].iter().any(|top| target.starts_with(top));
    let is_own = permissions
        .own_files
        .iter()
        .any(|own| real(own).starts_with(target));
    let is_closed = PathSet::new(
        permissions
            .hidden
            .iter()
            .chain(permissions.protected.iter())
            .map(real),
    )
    .holds(target)
        || permissions.protected_names.holds(target);
    if home.starts_with(target)
        || is_kernels
        || is_own
        || is_closed
        || (!permissions.writes && !target.starts_with("/dev"))
    {
        return String::new();
    }
    // What does not exist is made first, as what its name suggests unless the path says otherwise.
    let entry = if target == path { entry } else { Entry::Folder };
    let text = match (entry, is_named_like_a_file(target)) {
        _ if target.exists() => target.into(),
        (Entry::File, false) => format!("{NEW_FILE_PREFIX}{}", target.display()).into(),
        (Entry::Folder, true) => target.join(""),
        _ => PathBuf::from(target),
    };
    argument("write_paths", &text)
}
