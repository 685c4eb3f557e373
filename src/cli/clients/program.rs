//! The path by which clients are to start this program.

use std::path::{Path, PathBuf};

/// Below the home folder.
pub(super) const LASTING_COPY: &str = ".local/share/mcp-wezterm/bin/mcp-wezterm";

/// Whether `program` is in an environment that `uvx` or `pipx run` made in its cache, from where
/// it may be removed at any time.
pub(super) fn is_in_cache(program: &Path) -> bool {
    let environment = program
        .ancestors()
        .nth(2)
        .filter(|root| root.join("pyvenv.cfg").exists());
    let above = environment
        .into_iter()
        .flat_map(|root| root.ancestors().skip(1));
    above
        .map(|folder| folder.join("CACHEDIR.TAG"))
        .any(|tag: PathBuf| tag.exists())
}
