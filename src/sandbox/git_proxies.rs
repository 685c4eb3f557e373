//! The proxies that the person's git configuration names.

use std::path::{Path, PathBuf};

use super::git::user_settings;
use crate::paths::{Step, follow_links, is_below};

/// The values of `http.proxy` and `http.<url>.proxy`. The keeper connects to these unasked, so
/// there are none if a part of the configuration, or a symlink to it, is below `agents_write`.
pub(super) fn read(home: &Path, agents_write: &[PathBuf]) -> Vec<String> {
    let is_trusted = |file: &PathBuf| {
        let (real, is_complete) = follow_links(file, |at| match at.read_link() {
            Err(_) => Step::Plain,
            Ok(_) if is_below(at, agents_write) => Step::Stop,
            Ok(target) => Step::Link(target),
        });
        is_complete && !is_below(&real, agents_write)
    };
    match user_settings(home) {
        Ok(settings) if settings.files.iter().all(is_trusted) => {
            settings.values("http", "proxy").map(String::from).collect()
        }
        _ => Vec::new(),
    }
}
