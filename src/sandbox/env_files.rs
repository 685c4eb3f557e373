//! The `.env` files in folders that a command can read only because programs are in them. A folder
//! on `PATH` is often a checkout or a collection of scripts, with the person's keys beside them.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::restrictions::outermost;
use crate::paths::{is_below, real};
use crate::secrets::private_env_files;

/// Below the folders on `PATH`, and again below all toolchains. The topmost come first.
const MAX_SEARCHED_FOLDERS: usize = 256;
/// Package stores, which hold nothing of the person's and are too large to list.
const STORES: [&str; 2] = ["/nix", "/gnu/store"];

#[derive(Clone, Default)]
pub(super) struct EnvFiles {
    pub(super) found: Vec<PathBuf>,
    toolchains: Vec<PathBuf>,
    /// What a command can read for another reason.
    granted: Vec<PathBuf>,
    /// The toolchains' folders on `PATH`, and when each last got or lost an entry.
    on_path: Vec<(PathBuf, Option<SystemTime>)>,
}

fn modified(folder: &Path) -> Option<SystemTime> {
    folder.metadata().ok()?.modified().ok()
}

impl EnvFiles {
    /// Nothing is found before [`Self::search`].
    pub(super) fn new(mut toolchains: Vec<PathBuf>, granted: Vec<PathBuf>, path: &str) -> Self {
        let is_searched = |root: &PathBuf| {
            !is_below(root, &granted) && !STORES.iter().any(|store| root.starts_with(store))
        };
        toolchains.retain(is_searched);
        let on_path = std::env::split_paths(path)
            .map(|folder| real(&folder))
            .filter(|folder| is_below(folder, &toolchains) && is_searched(folder))
            .map(|folder| (folder, None))
            .collect();
        Self {
            found: Vec::new(),
            toolchains: outermost(toolchains),
            granted,
            on_path,
        }
    }

    pub(super) fn search(&mut self) {
        for (folder, time) in &mut self.on_path {
            *time = modified(folder);
        }
        let on_path: Vec<_> = self.on_path.iter().map(|(at, _)| at.clone()).collect();
        let files = private_env_files(&[&on_path, &self.toolchains], MAX_SEARCHED_FOLDERS);
        let is_exposed =
            |file: &PathBuf| is_below(file, &self.toolchains) && !is_below(file, &self.granted);
        self.found = outermost(files.into_iter().filter(is_exposed).collect());
    }

    pub(super) fn is_current(&self) -> bool {
        (self.on_path.iter()).all(|(folder, time)| modified(folder) == *time)
    }
}
