//! Follows symlinks as the kernel does, but lets the caller judge each one.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Linux gives up with `ELOOP` after as many.
const MAX_LINKS: usize = 40;

/// What the caller has found at one name of a path.
pub(crate) enum Step {
    /// It is no symlink, or does not exist.
    Plain,
    Link(PathBuf),
    /// It cannot be told, or must not be followed. The remaining names are taken as written.
    Stop,
}

/// `path` without symlinks, and whether all of them were followed. Its end need not exist.
pub(crate) fn follow_links(path: &Path, mut look: impl FnMut(&Path) -> Step) -> (PathBuf, bool) {
    let names = |path: &Path| -> Vec<OsString> { path.iter().rev().map(Into::into).collect() };
    let (mut later, mut real) = (names(path), PathBuf::new());
    let (mut links, mut is_complete) = (0, true);
    while let Some(name) = later.pop() {
        if name == ".." {
            real.pop();
        } else if name != "." {
            real.push(name);
            match is_complete.then(|| look(&real)) {
                None | Some(Step::Plain) => {}
                Some(Step::Link(target)) if links < MAX_LINKS => {
                    links += 1;
                    real.pop();
                    later.append(&mut names(&target));
                }
                Some(Step::Link(_) | Step::Stop) => is_complete = false,
            }
        }
    }
    (real, is_complete)
}

/// `path` with every symlink followed, whoever made it.
pub(crate) fn real(path: &Path) -> PathBuf {
    match follow_links(path, |at| at.read_link().map_or(Step::Plain, Step::Link)) {
        (real, true) if real.is_absolute() => real,
        _ => path.into(),
    }
}

/// Each symlink on the way to `path`, and where they lead.
pub(crate) fn links_and_target(path: &Path) -> (Vec<PathBuf>, PathBuf) {
    let mut links = Vec::new();
    let (target, _) = follow_links(path, |at| {
        let target = at.read_link().inspect(|_| links.push(at.into()));
        target.map_or(Step::Plain, Step::Link)
    });
    (links, target)
}
