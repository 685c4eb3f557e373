//! The proxies that the person's git configuration names.

use std::path::{Path, PathBuf};

use super::git::user_settings;
use crate::git::Settings;
use crate::paths::{Step, follow_links, is_below};

/// The values of `http.proxy` and `http.<url>.proxy`. The keeper connects to these unasked, so
/// there are none if a part of the configuration, or a symlink to it, is below `agents_write`.
pub(super) fn read(home: &Path, agents_write: &[PathBuf]) -> Vec<String> {
    let settings = trusted(home, agents_write).unwrap_or_default();
    settings.values("http", "proxy").map(String::from).collect()
}

/// The one of those that holds for `url`, which is that of the longest `<url>` above it.
pub(super) fn for_url(home: &Path, agents_write: &[PathBuf], url: &str) -> Option<String> {
    let is_above = |start: &str| {
        let rest = url.strip_prefix(start.trim_end_matches('/'));
        rest.is_some_and(|it| it.is_empty() || it.starts_with('/'))
    };
    let settings = trusted(home, agents_write)?;
    let proxies = settings.all().filter(|it| {
        it.section == "http" && it.key == "proxy" && it.subsection.as_deref().is_none_or(is_above)
    });
    let closest = proxies.max_by_key(|it| it.subsection.as_ref().map(String::len));
    closest?.value.clone()
}

fn trusted(home: &Path, agents_write: &[PathBuf]) -> Option<Settings> {
    let is_trusted = |file: &PathBuf| {
        let (real, is_complete) = follow_links(file, |at| match at.read_link() {
            Err(_) => Step::Plain,
            Ok(_) if is_below(at, agents_write) => Step::Stop,
            Ok(target) => Step::Link(target),
        });
        is_complete && !is_below(&real, agents_write)
    };
    (user_settings(home).ok()).filter(|it| it.files.iter().all(is_trusted))
}
