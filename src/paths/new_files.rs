//! Whether a path that does not exist yet is meant as a file or as a folder.

use std::path::Path;

/// Before a path in `write_paths`, this says that a missing one is to be a file.
pub(crate) const NEW_FILE_PREFIX: &str = "file:";

/// Whether a path that does not exist is probably meant as a file.
pub(crate) fn is_named_like_a_file(path: &Path) -> bool {
    path.extension().is_some_and(|ending| {
        ending != "d" && ending.to_string_lossy().starts_with(char::is_alphabetic)
    })
}
